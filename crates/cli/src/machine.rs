//! `glacis machine`.

use std::net::{Ipv4Addr, Ipv6Addr};

use clap::{Args, Subcommand};
use glacis_model::{mac::Mac, names::Id};
use glacis_wire::api::machine::{MachinePatch, NewMachine};

use super::Plan;

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis machine list --site ams --leased false
  glacis machine show n1
  glacis machine create n1 --site ams --sku 1x-l40s --vlan 101
  glacis machine update n1 --mac 02:00:5e:10:00:01 --clear vlan
  glacis machine delete n1")]
pub(crate) enum Verb {
    /// List the machines
    List {
        #[arg(long)]
        site: Option<String>,
        #[arg(long)]
        sku: Option<String>,
        #[arg(long)]
        leased: Option<bool>,
    },
    /// Show a machine
    Show { id: String },
    /// Register a machine
    Create {
        id: Id,
        #[arg(long)]
        site: Id,
        /// As in 1x-l40s or 8x-h100-sxm5
        #[arg(long)]
        sku: String,
        #[command(flatten)]
        link: Link,
    },
    /// Change a machine
    Update {
        id: String,
        #[arg(long)]
        sku: Option<String>,
        #[command(flatten)]
        link: Link,
        /// Unset a field
        #[arg(long, value_parser = ["vlan", "macs", "next-hop4", "next-hop6"])]
        clear: Vec<String>,
    },
    /// Delete a machine that is not leased
    Delete { id: String },
}

#[derive(Args)]
pub(crate) struct Link {
    /// The VLAN that its packets must come from
    #[arg(long)]
    vlan: Option<u16>,
    /// A MAC address that its packets may come from; up to four
    #[arg(long = "mac", value_name = "MAC", value_delimiter = ',')]
    macs: Option<Vec<Mac>>,
    /// Its own IPv4 address on the link, to route through; without one, its leased addresses are on-link
    #[arg(long, value_name = "IP")]
    next_hop4: Option<Ipv4Addr>,
    /// Its own IPv6 address on the link, to route through; without one, its /64 is routed through PREFIX::1
    #[arg(long, value_name = "IP")]
    next_hop6: Option<Ipv6Addr>,
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::List { site, sku, leased } => Self::list(
                &["machines"],
                &["id", "site", "sku", "port_gbps", "vlan", "lease", "attestation.verdict"],
            )
            .query("site", site)
            .query("sku", sku)
            .query("leased", leased),
            Verb::Show { id } => Self::get(&["machines", &id]),
            Verb::Create { id, site, sku, link: Link { vlan, macs, next_hop4, next_hop6 } } => Self::post(
                &["machines"],
                &NewMachine { id, site, sku, vlan, macs: macs.unwrap_or_default(), next_hop4, next_hop6 },
            ),
            Verb::Update { id, sku, link, clear } => {
                Self::patch_clearing(&["machines", &id], clear, |clear| MachinePatch {
                    sku,
                    vlan: clear.field("vlan", link.vlan),
                    macs: clear.field("macs", link.macs),
                    next_hop4: clear.field("next-hop4", link.next_hop4),
                    next_hop6: clear.field("next-hop6", link.next_hop6),
                })
            }
            Verb::Delete { id } => Self::delete(&["machines", &id], format!("Deleted machine {id}."))
                .ask(format!("Delete machine {id}?")),
        }
    }
}
