//! `glacis customer`.

use clap::{Args, Subcommand};
use glacis_model::names::{CustomerId, Text};
use glacis_wire::api::{
    customer::{CustomerPatch, NewCustomer},
    token::NewSignInLink,
};

use super::Plan;

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis customer list --external-ref cus_1042
  glacis customer show acme
  glacis customer create acme --name 'Acme Inc.' --external-ref cus_1042
  glacis customer update acme --name 'Acme Ltd'
  glacis customer sign-in-link acme --name jo@acme.example
  glacis customer delete acme
  glacis token create --customer acme")]
pub(crate) enum Verb {
    /// List the customers
    List {
        #[arg(long)]
        external_ref: Option<String>,
    },
    /// Show a customer
    Show { id: String },
    /// Create a customer
    Create {
        /// A DNS label; the customer's names end in it
        id: CustomerId,
        #[command(flatten)]
        details: Details,
    },
    /// Change a customer
    Update {
        id: String,
        #[command(flatten)]
        details: Details,
        /// Unset a field
        #[arg(long, value_parser = ["name", "external-ref"])]
        clear: Vec<String>,
    },
    /// Make a link that signs the customer in to the console, once and within five minutes
    SignInLink {
        id: String,
        /// Who will use it, for the audit log
        #[arg(long)]
        name: Option<Text>,
        /// The session can only look
        #[arg(long)]
        read_only: bool,
    },
    /// Delete a customer that has no running lease
    Delete { id: String },
}

#[derive(Args)]
pub(crate) struct Details {
    #[arg(long)]
    name: Option<Text>,
    /// The billing system's own id
    #[arg(long)]
    external_ref: Option<Text>,
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::List { external_ref } => {
                Self::list(&["customers"], &["id", "name", "external_ref", "created_at"])
                    .query("external_ref", external_ref)
            }
            Verb::Show { id } => Self::get(&["customers", &id]),
            Verb::Create { id, details: Details { name, external_ref } } => {
                Self::post(&["customers"], &NewCustomer { id, name, external_ref })
            }
            Verb::Update { id, details: Details { name, external_ref }, clear } => {
                Self::patch_clearing(&["customers", &id], clear, |clear| CustomerPatch {
                    name: clear.field("name", name),
                    external_ref: clear.field("external-ref", external_ref),
                })
            }
            Verb::SignInLink { id, name, read_only } => {
                Self::post(&["customers", &id, "sign-in-links"], &NewSignInLink { name, read_only })
            }
            Verb::Delete { id } => Self::delete(&["customers", &id], format!("Deleted customer {id}."))
                .ask(format!("Delete customer {id} and revoke its tokens? Its id can never be used again.")),
        }
    }
}
