//! `glacis dns-key`.

use clap::Subcommand;
use glacis_model::names::Text;
use serde_json::json;

use super::Plan;

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis dns-key list acme
  glacis dns-key create acme --note certbot
  glacis dns-key revoke acme KEY")]
pub(crate) enum Verb {
    /// List a customer's keys, each with the reason if its last update was refused
    List { customer: String },
    /// Make a key that can set the customer's forward records and PTRs; its secret is shown this once
    Create {
        customer: String,
        #[arg(long, default_value = "hmac-sha256", value_parser = ["hmac-sha256", "hmac-sha384", "hmac-sha512"])]
        algorithm: String,
        /// What it is for
        #[arg(long)]
        note: Option<Text>,
    },
    /// Revoke a key
    Revoke { customer: String, id: String },
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::List { customer } => Self::list(
                &["customers", &customer, "dns-keys"],
                &["id", "name", "algorithm", "note", "problem"],
            ),
            Verb::Create { customer, algorithm, note } => Self::post(
                &["customers", &customer, "dns-keys"],
                &json!({"algorithm": algorithm, "note": note}),
            ),
            Verb::Revoke { customer, id } => {
                Self::delete(&["customers", &customer, "dns-keys", &id], format!("Revoked {id}."))
                    .ask(format!("Revoke the DNS key {id}?"))
            }
        }
    }
}
