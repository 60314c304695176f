//! `glacis record`.

use clap::Subcommand;
use serde_json::json;

use super::Plan;

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis record set acme www 203.0.113.10 2001:db8:0:1::1
  glacis record list acme")]
pub(crate) enum Verb {
    /// List a customer's names
    List { customer: String },
    /// Show a name
    Show { customer: String, label: String },
    /// Point LABEL.CUSTOMER.DOMAIN at addresses that the customer holds
    Set {
        customer: String,
        label: String,
        #[arg(required = true)]
        addresses: Vec<String>,
    },
    /// Delete a name
    Delete { customer: String, label: String },
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::List { customer } => {
                Self::list(&["customers", &customer, "records"], &["name", "addresses"])
            }
            Verb::Show { customer, label } => Self::get(&["customers", &customer, "records", &label]),
            Verb::Set { customer, label, addresses } => {
                Self::put(&["customers", &customer, "records", &label], json!({"addresses": addresses}))
            }
            Verb::Delete { customer, label } => Self::delete(
                &["customers", &customer, "records", &label],
                format!("Deleted {label}.{customer}."),
            )
            .ask(format!("Delete the name {label}.{customer}?")),
        }
    }
}
