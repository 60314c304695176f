//! `glacis address`.

use std::net::Ipv4Addr;

use clap::Subcommand;
use glacis_model::names::Text;
use glacis_wire::api::{
    Empty,
    address::{Finding, Holders, NewAddress, Reason, Swap},
};
use serde::Deserialize;
use serde_json::Value;

use super::{
    Plan,
    input::{LEASE, moment},
    table,
};

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis address list --state leased --site ams
  glacis address show 203.0.113.10
  glacis address add LEASE
  glacis address add n1 --address 203.0.113.50
  glacis address primary 203.0.113.50
  glacis address release 203.0.113.11
  glacis address reserve 203.0.113.1 --reason gateway
  glacis address unreserve 203.0.113.1
  glacis address hold 203.0.113.11 --reason 'located in the wrong country'
  glacis address unhold 203.0.113.11
  glacis address check 203.0.113.11
  glacis address swap 203.0.113.10 --hold 'blocked by a registry'
  glacis address holders 203.0.113.10 --at 2026-03-01T14:05:00Z
  glacis address holders 203.0.113.10 --from 2026-03-01 --to 2026-03-07")]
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
    Add {
        #[arg(help = LEASE)]
        lease: String,
        /// This free address, in place of the one that has rested longest
        #[arg(long, value_name = "IP")]
        address: Option<Ipv4Addr>,
    },
    /// Make an IPv4 address the first of its lease, so that the former first can be given back
    Primary { ip: String },
    /// Give back an extra address
    Release { ip: String },
    /// Reserve an address or /64 as the operator's own
    Reserve {
        ip: String,
        #[arg(long)]
        reason: Text,
    },
    /// Give a reserved address back to its pool
    Unreserve { ip: String },
    /// Keep an address that is not leased out of the pool
    Hold {
        ip: String,
        #[arg(long)]
        reason: Text,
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
        hold: Option<Text>,
    },
    /// List who has held an address
    Holders {
        ip: String,
        /// Only at this time or, for a date, at any time of that day in UTC
        #[arg(long, value_parser = moment, value_name = "WHEN", conflicts_with_all = ["from", "to"])]
        at: Option<String>,
        /// Only at or after this time or date
        #[arg(long, value_parser = moment, value_name = "WHEN")]
        from: Option<String>,
        /// Only at or before this time, or the end of this date
        #[arg(long, value_parser = moment, value_name = "WHEN")]
        to: Option<String>,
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
            Verb::Add { lease, address } => {
                Self::post(&["leases", &lease, "addresses"], &NewAddress { address })
            }
            Verb::Primary { ip } => Self::put(&["addresses", &ip, "primary"], &Empty {}),
            Verb::Release { ip } => Self::delete(&["addresses", &ip], format!("Gave back {ip}."))
                .ask(format!("Give back {ip}, with its DNS records and port 25?")),
            Verb::Reserve { ip, reason } => Self::put(&["addresses", &ip, "reservation"], &Reason { reason }),
            Verb::Hold { ip, reason } => Self::put(&["addresses", &ip, "hold"], &Reason { reason }),
            Verb::Unhold { ip } => {
                Self::delete(&["addresses", &ip, "hold"], format!("{ip} is not held by hand."))
            }
            Verb::Check { ip } => Self::post(&["addresses", &ip, "check"], &Empty {}),
            Verb::Swap { ip, hold } => Self::post(&["addresses", &ip, "swap"], &Swap { hold })
                .ask(format!("Take {ip} from its machine, which must then configure the new address?")),
            Verb::Holders { ip, at, from, to } => Self::list(&["addresses", &ip, "holders"], &[])
                .query("at", at)
                .query("from", from)
                .query("to", to)
                .shown_by(holders),
            Verb::Unreserve { ip } => {
                Self::delete(&["addresses", &ip, "reservation"], format!("{ip} is not reserved."))
                    .ask(format!("Delete the PTRs of {ip}, and let it be handed out?"))
            }
        }
    }
}

/// The table of holders, or why there is none.
fn holders(answer: &Value) -> String {
    let Ok(Holders { finding, records_since, .. }) = Holders::deserialize(answer) else {
        return table::fields(answer);
    };
    let since = records_since.map(|since| format!("{since:.0}")).unwrap_or_default();
    match finding {
        Finding::Held => {
            table::table(&["since", "until", "customer", "lease", "external_ref"], &answer["items"])
        }
        Finding::Nobody => {
            "Nobody: the address is in one of our pools, and no lease had it then.\n".to_owned()
        }
        Finding::NotOurs => "Not ours: the address is in none of our pools.\n".to_owned(),
        Finding::BeforeRecords => {
            format!("Before our records: no holder is known, but those of this address begin at {since}.\n")
        }
    }
}
