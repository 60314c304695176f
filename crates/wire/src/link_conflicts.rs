//! The MAC addresses and next hops that a machine may not have, because something else has them.

use std::{collections::HashMap, fmt, net::IpAddr};

use glacis_model::{mac::Mac, net::Unit};

use crate::api::machine::Machine;

/// An address by which routers find a machine on its link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LinkAddress {
    Mac(Mac),
    NextHop(IpAddr),
}

/// What else has a machine's [`LinkAddress`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claimant {
    /// Another machine of the site.
    Machine(String),
    /// A running lease, on this machine or on another.
    Lease { id: String, machine: String },
    /// The site with this id, as its gateway.
    Gateway(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    pub address: LinkAddress,
    pub with: Claimant,
}

/// A machine's id, and its VLAN.
type MachineOnVlan = (String, Option<u16>);

/// Who has which addresses: all of them, or as many as concern the machines that will be checked.
#[derive(Debug, Default)]
pub struct Claims {
    /// By site and address.
    machines: HashMap<(String, LinkAddress), Vec<MachineOnVlan>>,
    leases: HashMap<Unit, Claimant>,
    gateways: Vec<(String, IpAddr)>,
}

impl LinkAddress {
    pub fn all_of(machine: &Machine) -> impl Iterator<Item = Self> {
        machine.macs.iter().copied().map(Self::Mac).chain(machine.next_hops().map(Self::NextHop))
    }

    /// The machine's field that holds it.
    pub fn field(self) -> &'static str {
        match self {
            Self::Mac(_) => "macs",
            Self::NextHop(IpAddr::V4(_)) => "next_hop4",
            Self::NextHop(IpAddr::V6(_)) => "next_hop6",
        }
    }

    /// Whether machines on these VLANs can both have it. A route through a link-local IPv6 address names the VLAN's
    /// interface, so each VLAN can use the same one. Any other next hop is looked up in the routing table.
    fn can_repeat(self, vlans: [Option<u16>; 2]) -> bool {
        matches!(self, Self::NextHop(IpAddr::V6(address)) if address.is_unicast_link_local())
            && matches!(vlans, [Some(one), Some(other)] if one != other)
    }
}

impl Claims {
    pub fn add_machine(&mut self, machine: &Machine) {
        for address in LinkAddress::all_of(machine) {
            let holders = self.machines.entry((machine.site.clone(), address)).or_default();
            holders.push((machine.id.clone(), machine.vlan));
        }
    }

    pub fn add_lease(&mut self, unit: Unit, id: String, machine: String) {
        self.leases.insert(unit, Claimant::Lease { id, machine });
    }

    pub fn add_gateway(&mut self, site: &str, gateway: IpAddr) {
        self.gateways.push((site.to_owned(), gateway));
    }

    /// Each conflict of `machine`, lazily, since many machines may share one address.
    pub fn conflicts(&self, machine: &Machine) -> impl Iterator<Item = Conflict> {
        LinkAddress::all_of(machine).flat_map(move |address| {
            let holders = self.machines.get(&(machine.site.clone(), address)).into_iter().flatten();
            let machines = holders
                .filter(move |(id, vlan)| *id != machine.id && !address.can_repeat([*vlan, machine.vlan]))
                .map(|(id, _)| Claimant::Machine(id.clone()));
            let (lease, gateway) = match address {
                LinkAddress::Mac(_) => (None, None),
                LinkAddress::NextHop(hop) => (
                    self.leases.get(&Unit::of(hop)).cloned(),
                    (self.gateways.iter().find(|(site, gateway)| (site, *gateway) == (&machine.site, hop)))
                        .map(|(site, _)| Claimant::Gateway(site.clone())),
                ),
            };
            lease.into_iter().chain(gateway).chain(machines).map(move |with| Conflict { address, with })
        })
    }
}

impl Conflict {
    /// What is wrong with `machine`'s address, and what to do about it.
    pub fn explain(&self, machine: &str) -> String {
        let address = self.address;
        match (&self.with, address) {
            (Claimant::Machine(other), LinkAddress::Mac(_)) => {
                format!("{address} is a MAC address of machine {other}")
            }
            (Claimant::Machine(other), _) => format!("{address} is the next hop of machine {other}"),
            (Claimant::Lease { id, machine: holder }, _) if holder == machine => format!(
                "{address} belongs to the machine's own lease {id}; leased addresses are routed with no next \
                 hop, so clear it"
            ),
            (Claimant::Lease { id, machine: other }, _) => {
                format!("{address} belongs to lease {id} on machine {other}")
            }
            (Claimant::Gateway(site), _) => {
                format!(
                    "{address} is the gateway of {site}; a next hop is the machine's own address on the link"
                )
            }
        }
    }
}

impl fmt::Display for LinkAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mac(mac) => mac.fmt(f),
            Self::NextHop(hop) => hop.fmt(f),
        }
    }
}
