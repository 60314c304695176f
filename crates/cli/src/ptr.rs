//! `glacis ptr`.

use clap::Subcommand;
use glacis_model::names::HostName;
use glacis_wire::api::record::{SetDelegation, SetPtr};

use super::Plan;

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis ptr list 2001:db8:0:1::/64
  glacis ptr show 203.0.113.10
  glacis ptr set 203.0.113.10 mail.example.org
  glacis ptr delete 203.0.113.10
  glacis ptr delegate 2001:db8:0:1::/64 ns1.example.org ns2.example.org
  glacis ptr delegation 2001:db8:0:1::/64
  glacis ptr undelegate 2001:db8:0:1::/64")]
pub(crate) enum Verb {
    /// List the PTRs that are set in a /64
    List { ip: String },
    /// Show what reverse DNS answers for an address
    Show { ip: String },
    /// Set the PTR of an address
    Set { ip: String, name: HostName },
    /// Delete a PTR; an IPv4 address gets its default name back
    Delete { ip: String },
    /// Have your own name servers answer for a /64; its PTRs are kept, but not served
    Delegate {
        ip: String,
        #[arg(required = true)]
        nameservers: Vec<HostName>,
    },
    /// Show the name servers that a /64 is delegated to
    Delegation { ip: String },
    /// End the delegation of a /64
    Undelegate { ip: String },
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::List { ip } => {
                Self::list(&["addresses", &ip, "ptrs"], &["address", "name", "confirmation"])
            }
            Verb::Show { ip } => Self::get(&["addresses", &ip, "ptr"]),
            Verb::Set { ip, name } => Self::put(&["addresses", &ip, "ptr"], &SetPtr { name }),
            Verb::Delegate { ip, nameservers } => {
                Self::put(&["addresses", &ip, "delegation"], &SetDelegation { nameservers })
            }
            Verb::Delegation { ip } => Self::get(&["addresses", &ip, "delegation"]),
            Verb::Undelegate { ip } => {
                Self::delete(&["addresses", &ip, "delegation"], format!("Ended the delegation of {ip}."))
                    .ask(format!("End the delegation of {ip}?"))
            }
            Verb::Delete { ip } => {
                Self::delete(&["addresses", &ip, "ptr"], format!("Deleted the PTR of {ip}."))
                    .ask(format!("Delete the PTR of {ip}?"))
            }
        }
    }
}
