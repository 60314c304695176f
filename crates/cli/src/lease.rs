//! `glacis lease`.

use clap::Subcommand;
use glacis_model::names::{Id, Text};
use glacis_wire::api::lease::{LeaseMove, LeasePatch, NewLease};

use super::{Plan, modes::Modes};

#[derive(Subcommand)]
#[command(after_help = "LEASE is a lease's id, or its machine, or one of its addresses.

Examples:
  glacis lease list --customer acme
  glacis lease show LEASE
  glacis lease addresses LEASE
  glacis lease network LEASE --format netplan > /etc/netplan/50-glacis.yaml
  glacis lease network LEASE --format networkd --dir network
  glacis lease create --machine n1 --customer acme
  glacis lease update LEASE --port-gbps 10
  glacis lease move LEASE --machine n2
  glacis lease move LEASE --machine n3 --sku 1x-rtx-4090 --port-gbps 1
  glacis lease modes LEASE
  glacis lease modes LEASE --ddos monitor --clear smtp
  glacis lease modes LEASE --reset
  glacis lease ceilings LEASE udp=400kpps
  glacis lease outbound-limit LEASE 5000
  glacis lease outbound-limit LEASE --default
  glacis lease suspend LEASE --reason scanning
  glacis lease resume LEASE
  glacis lease end LEASE --why 'contract over'")]
pub(crate) enum Verb {
    /// List the running leases
    List {
        #[arg(long)]
        customer: Option<String>,
        #[arg(long)]
        site: Option<String>,
        #[arg(long)]
        machine: Option<String>,
        #[arg(long)]
        external_ref: Option<String>,
        /// List the ended ones instead
        #[arg(long)]
        ended: bool,
    },
    /// Show a lease, what its machine must configure, and what the routers do for it
    Show { id: String },
    /// List the addresses that a lease has or had
    Addresses { id: String },
    /// Print the network configuration of a lease's machine, as a file to install
    Network(super::network::Network),
    /// Lease a machine, with an IPv4 address and a /64
    Create {
        #[arg(long)]
        machine: Id,
        #[arg(long)]
        customer: Id,
        /// The billing system's own id
        #[arg(long)]
        external_ref: Option<Text>,
        /// Lease it although its newest attestation failed
        #[arg(long)]
        despite_attestation: bool,
        /// 10, to start with the upgraded port
        #[arg(long)]
        port_gbps: Option<u32>,
    },
    /// Upgrade the port, or change the reference
    Update {
        id: String,
        #[arg(long)]
        external_ref: Option<Text>,
        /// 10 upgrades the port; the SKU's own speed takes that back
        #[arg(long)]
        port_gbps: Option<u32>,
        /// Unset a field
        #[arg(long, value_parser = ["external-ref"])]
        clear: Vec<String>,
    },
    /// Move a lease, with all that it has, to a replacement machine
    Move {
        id: String,
        #[arg(long)]
        machine: Id,
        /// The machine's SKU, which must be named if it is not the lease's
        #[arg(long)]
        sku: Option<Id>,
        /// The port's speed on that machine, which must be named if it is lower than the lease's
        #[arg(long)]
        port_gbps: Option<u32>,
        /// Move to it although its newest attestation failed
        #[arg(long)]
        despite_attestation: bool,
    },
    /// Show the modes of the filter's jobs and what is in effect, or change the jobs that are named
    Modes {
        id: String,
        #[command(flatten)]
        modes: Modes,
    },
    #[command(flatten)]
    Overrides(super::overrides::Verb),
    /// End a lease, and withdraw its addresses, records and grants
    End { id: String },
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::List { customer, site, machine, external_ref, ended } => Self::list(
                &["leases"],
                &[
                    "id",
                    "customer",
                    "site",
                    "machine",
                    "sku",
                    "port_gbps",
                    "ipv4",
                    "ipv6",
                    "filter",
                    "routing",
                ],
            )
            .query("customer", customer)
            .query("site", site)
            .query("machine", machine)
            .query("external_ref", external_ref)
            .query("state", ended.then_some("ended")),
            Verb::Show { id } => Self::get(&["leases", &id]),
            Verb::Addresses { id } => {
                Self::list(&["leases", &id, "addresses"], &["prefix", "since", "until"])
            }
            Verb::Network(network) => network.into(),
            Verb::Create { machine, customer, external_ref, port_gbps, despite_attestation } => Self::post(
                &["leases"],
                &NewLease { machine, customer, external_ref, port_gbps, despite_attestation },
            ),
            Verb::Update { id, external_ref, port_gbps, clear } => {
                Self::patch_clearing(&["leases", &id], clear, |clear| LeasePatch {
                    external_ref: clear.field("external-ref", external_ref),
                    port_gbps,
                })
            }
            Verb::Move { id, machine, sku, port_gbps, despite_attestation } => {
                let question =
                    format!("Move {id} to {machine}? The machine that it is on loses its addresses.");
                Self::post(
                    &["leases", &id, "move"],
                    &LeaseMove { machine, sku, port_gbps, despite_attestation },
                )
                .ask(question)
            }
            Verb::Modes { id, modes } => modes.plan("leases", &id),
            Verb::Overrides(verb) => verb.into(),
            Verb::End { id } => Self::delete(&["leases", &id], format!("Ended {id}.")).ask(format!(
                "End {id}? Its addresses, DNS records and port-25 grants are withdrawn for good."
            )),
        }
    }
}
