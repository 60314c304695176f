//! `glacis address`.

use clap::Subcommand;
use jiff::Timestamp;
use serde_json::json;

use super::{Plan, input::past};

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis address list --state leased --site ams
  glacis address show 203.0.113.10
  glacis address add LEASE
  glacis address release 203.0.113.11
  glacis address reserve 203.0.113.1 --reason gateway
  glacis address unreserve 203.0.113.1
  glacis address hold 203.0.113.11 --reason 'located in the wrong country'
  glacis address unhold 203.0.113.11
  glacis address check 203.0.113.11
  glacis address swap 203.0.113.10 --hold 'blocked by a registry'
  glacis address holders 203.0.113.10 --at 2026-03-01T14:05:00Z")]
pub(crate) enum Verb {
    /// List IPv4 addresses and /64s
    List {
        #[arg(long, value_parser = ["free", "leased", "resting", "held", "unchecked", "reserved"])]
        state: Option<String>,
        /// Only those that some blocklist has
        #[arg(long)]
        listed: bool,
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
    /// Keep an address that is not leased out of the pool
    Hold {
        ip: String,
        #[arg(long)]
        reason: String,
    },
    /// Lift a hold that was made by hand
    Unhold { ip: String },
    /// Ask every blocklist about an address now
    Check { ip: String },
    /// Replace a leased address or /64 with a clean one; its DNS records follow
    Swap {
        ip: String,
        /// Also hold the old one by hand
        #[arg(long, value_name = "REASON")]
        hold: Option<String>,
    },
    /// List who has held an address
    Holders {
        ip: String,
        /// Only at this time
        #[arg(long, value_parser = past, value_name = "WHEN")]
        at: Option<Timestamp>,
    },
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::List { state, listed, site, pool, lease, customer } => Self::list(
                &["addresses"],
                &["prefix", "state", "customer", "lease", "reputation.status", "smtp.state", "ptr", "note"],
            )
            .query("state", state)
            .query("listed", listed.then_some(true))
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
            Verb::Hold { ip, reason } => Self::put(&["addresses", &ip, "hold"], json!({"reason": reason})),
            Verb::Unhold { ip } => {
                Self::delete(&["addresses", &ip, "hold"], format!("{ip} is not held by hand."))
            }
            Verb::Check { ip } => Self::post(&["addresses", &ip, "check"], json!({})),
            Verb::Swap { ip, hold } => Self::post(&["addresses", &ip, "swap"], json!({"hold": hold}))
                .ask(format!("Take {ip} from its machine, which must then configure the new address?")),
            Verb::Holders { ip, at } => Self::list(
                &["addresses", &ip, "holders"],
                &["since", "until", "customer", "lease", "external_ref"],
            )
            .query("at", at),
            Verb::Unreserve { ip } => {
                Self::delete(&["addresses", &ip, "reservation"], format!("{ip} is not reserved."))
                    .ask(format!("Delete the PTRs of {ip}, and let it be handed out?"))
            }
        }
    }
}
