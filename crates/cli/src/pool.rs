//! `glacis pool`.

use clap::Subcommand;
use glacis_model::{names::Id, net::PoolPrefix};
use glacis_wire::api::{
    pool::{NewPool, PoolPatch},
    zone::ClasslessName,
};

use super::{Plan, table::Columns};

const COLUMNS: Columns = &[
    "prefix",
    "site",
    "usage.size",
    "usage.leased",
    "usage.free",
    "usage.resting",
    "usage.held",
    "usage.unchecked",
    "usage.reserved",
    "draining",
];

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis pool list --site ams
  glacis pool show 203.0.113.0/24
  glacis pool create 203.0.113.0/24 --site ams
  glacis pool create 2001:db8::/48 --site ams
  glacis pool reverse-zone 192.0.2.64/26 64/26
  glacis pool drain 203.0.113.0/24
  glacis pool resume 203.0.113.0/24
  glacis pool delete 203.0.113.0/24")]
pub(crate) enum Verb {
    /// List the pools, with their use
    List {
        #[arg(long)]
        site: Option<String>,
    },
    /// Show a pool
    Show { prefix: String },
    /// Add a pool to a site
    Create {
        prefix: PoolPrefix,
        #[arg(long)]
        site: Id,
        /// For a pool in someone else's /24, the name that they gave its zone (RFC 2317), such as 0/25
        #[arg(long, value_name = "NAME")]
        reverse_zone: Option<ClasslessName>,
    },
    /// Give a pool smaller than a /24 a zone of its own (RFC 2317), or with no name put it in its /24's
    ReverseZone { prefix: String, name: Option<ClasslessName> },
    /// Hand out nothing more from a pool
    Drain { prefix: String },
    /// Hand out addresses from a draining pool again
    Resume { prefix: String },
    /// Delete a pool that has no leased address
    Delete { prefix: String },
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::List { site } => Self::list(&["pools"], COLUMNS).query("site", site),
            Verb::Show { prefix } => Self::get(&["pools", &prefix]),
            Verb::Create { prefix, site, reverse_zone } => {
                Self::post(&["pools"], &NewPool { site, prefix, reverse_zone })
            }
            Verb::ReverseZone { prefix, name } => {
                Self::patch(&["pools", &prefix], &PoolPatch { draining: None, reverse_zone: Some(name) })
                    .ask(format!("Move the reverse DNS of {prefix} to another zone?"))
            }
            Verb::Drain { prefix } => {
                Self::patch(&["pools", &prefix], &PoolPatch { draining: Some(true), reverse_zone: None })
            }
            Verb::Resume { prefix } => {
                Self::patch(&["pools", &prefix], &PoolPatch { draining: Some(false), reverse_zone: None })
            }
            Verb::Delete { prefix } => Self::delete(&["pools", &prefix], format!("Deleted pool {prefix}."))
                .ask(format!("Delete pool {prefix}, with its reservations, holds and reverse DNS?")),
        }
    }
}
