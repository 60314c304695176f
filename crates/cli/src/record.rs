//! `glacis record`.

use std::net::IpAddr;

use clap::Subcommand;
use glacis_wire::api::record::SetRecord;

use super::{Plan, input::address};

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis record list acme
  glacis record show acme www
  glacis record set acme www 203.0.113.10 2001:db8:0:1::1
  glacis record set acme mail 203.0.113.10 --ptr --txt 'v=spf1 a -all'
  glacis record set acme _acme-challenge.www --txt TOKEN
  glacis record delete acme www")]
pub(crate) enum Verb {
    /// List a customer's names
    List { customer: String },
    /// Show a name
    Show { customer: String, label: String },
    /// Replace all that LABEL.CUSTOMER.DOMAIN has: addresses that the customer holds, and TXT records
    Set {
        customer: String,
        label: String,
        #[arg(required_unless_present = "txt", value_parser = address)]
        addresses: Vec<IpAddr>,
        /// A TXT record; can be repeated
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        txt: Vec<String>,
        /// Also make the name the PTR of each address
        #[arg(long)]
        ptr: bool,
    },
    /// Delete a name
    Delete { customer: String, label: String },
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::List { customer } => {
                Self::list(&["customers", &customer, "records"], &["name", "addresses", "txt"])
            }
            Verb::Show { customer, label } => Self::get(&["customers", &customer, "records", &label]),
            Verb::Set { customer, label, addresses, txt, ptr } => {
                Self::put(&["customers", &customer, "records", &label], &SetRecord { addresses, txt, ptr })
            }
            Verb::Delete { customer, label } => Self::delete(
                &["customers", &customer, "records", &label],
                format!("Deleted {label}.{customer}."),
            )
            .ask(format!("Delete the name {label}.{customer}?")),
        }
    }
}
