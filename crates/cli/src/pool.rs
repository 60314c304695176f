//! `glacis pool`.

use clap::Subcommand;
use serde_json::json;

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
        prefix: String,
        #[arg(long)]
        site: String,
        /// For a pool in someone else's /24, the name that they gave its zone (RFC 2317), such as 0/25
        #[arg(long, value_name = "NAME")]
        reverse_zone: Option<String>,
    },
    /// Give a pool smaller than a /24 a zone of its own (RFC 2317), or with no name put it in its /24's
    ReverseZone { prefix: String, name: Option<String> },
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
                Self::post(&["pools"], json!({"site": site, "prefix": prefix, "reverse_zone": reverse_zone}))
            }
            Verb::ReverseZone { prefix, name } => {
                let clear = Vec::from_iter(name.is_none().then(|| "reverse_zone".to_owned()));
                Self::patch(&["pools", &prefix], json!({"reverse_zone": name}), &clear)
                    .ask(format!("Move the reverse DNS of {prefix} to another zone?"))
            }
            Verb::Drain { prefix } => Self::patch(&["pools", &prefix], json!({"draining": true}), &[]),
            Verb::Resume { prefix } => Self::patch(&["pools", &prefix], json!({"draining": false}), &[]),
            Verb::Delete { prefix } => Self::delete(&["pools", &prefix], format!("Deleted pool {prefix}."))
                .ask(format!("Delete pool {prefix}, with its reservations, holds and reverse DNS?")),
        }
    }
}
