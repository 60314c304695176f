//! `glacis smtp`.

use clap::Subcommand;
use glacis_model::names::Text;
use glacis_wire::api::address::{Reason, SmtpDecision};

use super::{Plan, table::Columns};

const COLUMNS: Columns =
    &["prefix", "customer", "ptr", "reputation.status", "smtp.state", "smtp.changed_at", "smtp.reason"];

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis smtp request 203.0.113.10 --reason 'receipts for our shop'
  glacis smtp queue
  glacis smtp list
  glacis smtp open 203.0.113.10
  glacis smtp close 203.0.113.10 --reason 'spam reports'")]
pub(crate) enum Verb {
    /// Ask for port 25 on an IPv4 address or a /64
    Request {
        ip: String,
        /// What mail will be sent
        #[arg(long)]
        reason: Text,
    },
    /// List the requests that await an answer
    Queue,
    /// List the addresses that have port 25 open
    List,
    /// Open port 25
    Open {
        ip: String,
        /// The customer sees it
        #[arg(long)]
        reason: Option<Text>,
    },
    /// Close port 25, or refuse a request
    #[command(visible_alias = "refuse")]
    Close {
        ip: String,
        /// The customer sees it
        #[arg(long)]
        reason: Option<Text>,
    },
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        let decide =
            |ip: &str, open, reason| Self::put(&["addresses", ip, "smtp"], &SmtpDecision { open, reason });
        match verb {
            Verb::Request { ip, reason } => {
                Self::post(&["addresses", &ip, "smtp", "request"], &Reason { reason })
            }
            Verb::Queue => Self::list(&["addresses"], COLUMNS).query("smtp", Some("requested")),
            Verb::List => Self::list(&["addresses"], COLUMNS).query("smtp", Some("open")),
            Verb::Open { ip, reason } => decide(&ip, true, reason),
            Verb::Close { ip, reason } => {
                decide(&ip, false, reason).ask(format!("Leave {ip} unable to send mail?"))
            }
        }
    }
}
