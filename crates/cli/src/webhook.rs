//! `glacis webhook`.

use clap::Subcommand;
use glacis_model::names::Id;
use glacis_wire::api::webhook::NewWebhook;

use super::Plan;

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis webhook list
  glacis webhook show WEBHOOK
  glacis webhook create https://billing.example.org/glacis --events 'lease.*,smtp.request'
  glacis webhook delete WEBHOOK")]
pub(crate) enum Verb {
    /// List the webhooks
    List {
        #[arg(long)]
        customer: Option<String>,
    },
    /// Show a webhook, with its last problem and how many events wait for it
    Show { id: String },
    /// Register an endpoint; the key of its signatures is shown this once
    Create {
        #[arg(value_name = "URL")]
        endpoint: String,
        /// Actions such as lease.start, nouns such as smtp.*, or * for all
        #[arg(long, required = true, value_delimiter = ',', value_name = "TYPES")]
        events: Vec<String>,
        /// Make it this customer's own, for its events alone
        #[arg(long)]
        customer: Option<Id>,
    },
    /// Delete a webhook
    Delete { id: String },
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::List { customer } => {
                Self::list(&["webhooks"], &["id", "customer", "url", "events", "waiting", "problem"])
                    .query("customer", customer)
            }
            Verb::Show { id } => Self::get(&["webhooks", &id]),
            Verb::Create { endpoint, events, customer } => {
                Self::post(&["webhooks"], &NewWebhook { url: endpoint, events, customer })
            }
            Verb::Delete { id } => Self::delete(&["webhooks", &id], format!("Deleted {id}."))
                .ask(format!("Delete {id}, and the events that wait for it?")),
        }
    }
}
