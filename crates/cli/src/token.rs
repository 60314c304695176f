//! `glacis token`.

use clap::Subcommand;
use glacis_model::names::{Id, Text};
use glacis_wire::api::token::{NewCustomerToken, NewToken, Role};
use jiff::Timestamp;

use super::{
    Plan,
    input::{future, one_of},
    table::Columns,
};

const ROLES: [&str; 5] = ["operator", "provisioner", "customer", "node", "attester"];
const COLUMNS: Columns = &["id", "role", "customer", "site", "machine", "read_only", "expires_at", "name"];

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis token list --customer acme
  glacis token show TOKEN_ID
  glacis token create --customer acme --read-only --expires 90d
  glacis token create --role provisioner --name billing
  glacis token create --role node --site ams --json | jq -r .token > node.token
  glacis token revoke TOKEN_ID")]
pub(crate) enum Verb {
    /// List the tokens that are not revoked
    List {
        #[arg(long, value_parser = ROLES)]
        role: Option<String>,
        #[arg(long)]
        customer: Option<String>,
    },
    /// Show a token, without its secret
    Show { id: String },
    /// Make a token; its secret is shown this once
    Create {
        #[arg(long, value_parser = one_of::<Role>(&ROLES), default_value = "customer")]
        role: Role,
        /// For the role customer
        #[arg(long, required_unless_present = "role", conflicts_with_all = ["site", "machine"])]
        customer: Option<Id>,
        /// For the role node
        #[arg(long)]
        site: Option<Id>,
        /// For the role attester
        #[arg(long)]
        machine: Option<Id>,
        /// What it is for
        #[arg(long)]
        name: Option<Text>,
        /// It can change nothing
        #[arg(long)]
        read_only: bool,
        /// A time, or a span such as 90d
        #[arg(long, value_parser = future, value_name = "WHEN")]
        expires: Option<Timestamp>,
    },
    /// Revoke a token
    Revoke { id: String },
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::List { role, customer } => {
                Self::list(&["tokens"], COLUMNS).query("role", role).query("customer", customer)
            }
            Verb::Show { id } => Self::get(&["tokens", &id]),
            Verb::Create {
                role: Role::Customer,
                customer: Some(id),
                name,
                read_only,
                expires: expires_at,
                ..
            } => Self::post(&["customers", &id, "tokens"], &NewCustomerToken { name, read_only, expires_at }),
            Verb::Create { role, customer, site, machine, name, read_only, expires: expires_at } => {
                Self::post(
                    &["tokens"],
                    &NewToken { role, customer, site, machine, name, read_only, expires_at },
                )
            }
            Verb::Revoke { id } => {
                Self::delete(&["tokens", &id], format!("Revoked {id}.")).ask(format!("Revoke {id}?"))
            }
        }
    }
}
