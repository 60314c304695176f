//! `glacis address`.

use clap::Subcommand;
use serde_json::json;

use super::Plan;

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis address list --state leased --site ams
  glacis address add LEASE
  glacis address reserve 203.0.113.1 --reason gateway")]
pub(crate) enum Verb {
    /// List IPv4 addresses and /64s
    List {
        #[arg(long, value_parser = ["free", "leased", "resting", "held", "unchecked", "reserved"])]
        state: Option<String>,
        #[arg(long)]
        site: Option<String>,
        #[arg(long, value_name = "PREFIX")]
        pool: Option<String>,
        #[arg(long)]
        lease: Option<String>,
        #[arg(long)]
        customer: Option<String>,
    },
    /// Show an address
    Show { ip: String },
    /// Add an IPv4 address to a lease
    Add { lease: String },
    /// Give back an extra address
    Release { ip: String },
    /// Reserve an address or /64 as the operator's own
    Reserve {
        ip: String,
        #[arg(long)]
        reason: String,
    },
    /// Give a reserved address back to its pool
    Unreserve { ip: String },
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::List { state, site, pool, lease, customer } => Self::list(
                &["addresses"],
                &["prefix", "state", "customer", "lease", "smtp.state", "ptr", "note"],
            )
            .query("state", state)
            .query("site", site)
            .query("pool", pool)
            .query("lease", lease)
            .query("customer", customer),
            Verb::Show { ip } => Self::get(&["addresses", &ip]),
            Verb::Add { lease } => Self::post(&["leases", &lease, "addresses"], json!({})),
            Verb::Release { ip } => Self::delete(&["addresses", &ip], format!("Gave back {ip}."))
                .ask(format!("Give back {ip}, with its DNS records and port 25?")),
            Verb::Reserve { ip, reason } => {
                Self::put(&["addresses", &ip, "reservation"], json!({"reason": reason}))
            }
            Verb::Unreserve { ip } => {
                Self::delete(&["addresses", &ip, "reservation"], format!("{ip} is not reserved."))
                    .ask(format!("Delete the PTRs of {ip}, and let it be handed out?"))
            }
        }
    }
}
