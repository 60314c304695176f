//! `glacis record`.

use std::net::IpAddr;

use clap::Subcommand;
use glacis_model::{
    names::{APEX, Target},
    rdata::{Caa, Mx, Srv},
};
use glacis_wire::api::record::SetRecord;

use super::{Plan, input::address};

#[derive(Subcommand)]
#[command(after_help = "CUSTOMER is @ for the operator's own names, which lie directly under the domain.
LABEL is @ for CUSTOMER.DOMAIN itself, and can begin with * for a wildcard.

Examples:
  glacis record list acme
  glacis record show acme www
  glacis record set acme www 203.0.113.10 2001:db8:0:1::1
  glacis record set acme mail 203.0.113.10 --ptr --txt 'v=spf1 a -all'
  glacis record set acme @ --mx '10 mail.acme.gpu.example.net' --caa '0 issue letsencrypt.org'
  glacis record set acme '*.apps' --cname www.acme.gpu.example.net
  glacis record set acme _sip._tcp --srv '0 5 5060 www.acme.gpu.example.net'
  glacis record delete acme www
  glacis record set @ @ --mx '10 mail.example.org'
  glacis record list @
  glacis record show @ @
  glacis record delete @ status")]
pub(crate) enum Verb {
    /// List a customer's names
    List { customer: String },
    /// Show a name
    Show { customer: String, label: String },
    /// Replace all the records of LABEL.CUSTOMER.DOMAIN
    Set {
        customer: String,
        label: String,
        /// Addresses that the customer holds
        #[arg(required_unless_present_any = ["txt", "mx", "cname", "srv", "caa"], value_parser = address)]
        addresses: Vec<IpAddr>,
        /// A TXT record; can be repeated
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        txt: Vec<String>,
        /// A mail server, with its full name; can be repeated
        #[arg(long, value_name = "PREFERENCE NAME")]
        mx: Vec<Mx>,
        /// Make the name an alias of this full name; it can then have nothing else
        #[arg(long, value_name = "NAME")]
        cname: Option<Target>,
        /// Where a service is; can be repeated
        #[arg(long, value_name = "PRIORITY WEIGHT PORT NAME")]
        srv: Vec<Srv>,
        /// Who may issue certificates; can be repeated
        #[arg(long, value_name = "FLAGS TAG VALUE")]
        caa: Vec<Caa>,
        /// Also make the name the PTR of each address
        #[arg(long)]
        ptr: bool,
    },
    /// Delete a name
    Delete { customer: String, label: String },
}

/// The route of a customer's names or the operator's, or of the one with `label`.
fn path<'a>(customer: &'a str, label: Option<&'a str>) -> Vec<&'a str> {
    let owner = if customer == APEX { Vec::new() } else { vec!["customers", customer] };
    owner.into_iter().chain(["records"]).chain(label).collect()
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::List { customer } => {
                Self::list(&path(&customer, None), &["name", "addresses", "txt", "mx", "cname", "srv", "caa"])
            }
            Verb::Show { customer, label } => Self::get(&path(&customer, Some(&label))),
            Verb::Set { customer, label, addresses, txt, mx, cname, srv, caa, ptr } => Self::put(
                &path(&customer, Some(&label)),
                &SetRecord { addresses, txt, mx, cname, srv, caa, ptr },
            ),
            Verb::Delete { customer, label } => {
                let name = match (label.as_str(), customer.as_str()) {
                    (APEX, APEX) => "the domain's own records".to_owned(),
                    (APEX, name) | (name, APEX) => name.to_owned(),
                    _ => format!("{label}.{customer}"),
                };
                Self::delete(&path(&customer, Some(&label)), format!("Deleted {name}."))
                    .ask(format!("Delete {name}?"))
            }
        }
    }
}
