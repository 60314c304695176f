//! `glacis network`.

use std::net::Ipv4Addr;

use clap::Subcommand;
use glacis_model::names::{Id, Text};
use glacis_wire::api::private_network::{AppliedPorts, Join, NewPrivateNetwork};
use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::{Plan, table};

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis network create --site ams --name training --subnet 10.20.0.0/24
  glacis network list
  glacis network show NETWORK
  glacis network join NETWORK n1 --address 10.20.0.11
  glacis network leave NETWORK n1
  glacis network delete NETWORK
  glacis network ports ams
  glacis network ports ams --json > ports.json
  glacis network applied ams n1=v4f53cda18c2b-4f53cda18c2b")]
pub(crate) enum Verb {
    /// List the private networks
    List {
        #[arg(long)]
        customer: Option<String>,
        #[arg(long)]
        site: Option<String>,
    },
    /// Show a network and its members
    Show { id: String },
    /// Make a network at a site
    Create {
        #[arg(long)]
        site: Id,
        /// Whose it is; a customer need not say
        #[arg(long)]
        customer: Option<Id>,
        /// What it is for
        #[arg(long)]
        name: Option<Text>,
        /// A private IPv4 subnet; unless set, a /22 within 10.128.0.0/10
        #[arg(long)]
        subnet: Option<Ipv4Net>,
    },
    /// Join a lease to a network, or change its address there; `glacis lease network` then has the machine's new config
    Join {
        id: String,
        /// The lease, or its machine
        lease: String,
        /// Unless set, the lowest that is free
        #[arg(long)]
        address: Option<Ipv4Addr>,
    },
    /// Take a lease out of a network
    Leave { id: String, lease: String },
    /// Delete a network that has no members
    Delete { id: String },
    /// Show the VLANs that each machine's switch port should have; with --json, as an Ansible inventory
    Ports { site: String },
    /// Acknowledge switch ports that you have set up as `ports` showed them
    Applied {
        site: String,
        #[arg(required = true, value_name = "MACHINE=VERSION", value_parser = port_version)]
        ports: Vec<(String, String)>,
    },
}

fn port_version(text: &str) -> Result<(String, String), &'static str> {
    let (machine, version) =
        text.split_once('=').ok_or("expected a machine, = and the version that `ports` shows")?;
    Ok((machine.to_owned(), version.to_owned()))
}

fn describe(network: &Value) -> String {
    let mut fields = network.clone();
    let members = fields.as_object_mut().and_then(|fields| fields.remove("members")).unwrap_or_default();
    format!(
        "{}\n{}",
        table::fields(&fields),
        table::table(&["machine", "address", "state", "lease"], &members)
    )
}

fn ports(inventory: &Value) -> String {
    let rows = inventory["glacis_machines"]["hosts"].as_object().into_iter().flatten().map(|(machine, port)| {
        let state = if port["glacis_pending"] == true { "pending" } else { "applied" };
        json!({"machine": machine, "public": port["glacis_vlan"], "private": port["glacis_private"], "state": state, "version": port["glacis_version"]})
    });
    table::table(&["machine", "public", "private", "state", "version"], &rows.collect())
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::List { customer, site } => {
                Self::list(&["networks"], &["id", "customer", "site", "name", "vlan", "subnet", "members"])
                    .rows_by(|network| {
                        network["members"] = network["members"].as_array().map_or(0, Vec::len).into()
                    })
                    .query("customer", customer)
                    .query("site", site)
            }
            Verb::Show { id } => Self::get(&["networks", &id]).shown_by(describe),
            Verb::Create { site, customer, name, subnet } => {
                Self::post(&["networks"], &NewPrivateNetwork { site, customer, name, subnet })
            }
            Verb::Join { id, lease, address } => {
                Self::put(&["networks", &id, "members", &lease], &Join { address })
            }
            Verb::Leave { id, lease } => {
                Self::delete(&["networks", &id, "members", &lease], format!("{lease} has left {id}."))
                    .ask(format!("Take {lease} out of {id}?"))
            }
            Verb::Delete { id } => {
                Self::delete(&["networks", &id], format!("Deleted {id}.")).ask(format!("Delete {id}?"))
            }
            Verb::Ports { site } => Self::get(&["sites", &site, "switch-ports"]).shown_by(ports),
            Verb::Applied { site, ports } => Self::post(
                &["sites", &site, "switch-ports", "applied"],
                &AppliedPorts { ports: ports.into_iter().collect() },
            ),
        }
    }
}
