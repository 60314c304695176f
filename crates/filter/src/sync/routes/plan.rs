//! Which routes a site's leases need, and on which interface each goes out. No I/O.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::{IpAddr, Ipv6Addr},
};

use glacis_model::filter_state::LeaseState;
use ipnet::IpNet;
use netlink_packet_route::link::InfoKind;

use crate::{Desired, interface::Roles, kernel::devices::Device};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Route {
    pub lease: String,
    pub machine: String,
    /// The next hop. Without one the address is on the link.
    pub via: Option<IpAddr>,
    /// Whether the route must name its interface, because no other route leads to its next hop.
    pub names_interface: bool,
    pub vlan: Option<u16>,
}

#[derive(Debug, Default)]
pub(crate) struct Plan {
    /// The number of the state that it was made from.
    pub number: u64,
    pub routes: BTreeMap<IpNet, Route>,
    pub gateways: Vec<IpAddr>,
    pub ports: BTreeMap<String, Roles>,
}

impl Plan {
    pub(crate) fn new(desired: &Desired, number: u64, ports: BTreeMap<String, Roles>) -> Self {
        let site = desired.site.iter();
        let gateways =
            site.flat_map(|site| [site.gateway4.map(IpAddr::V4), site.gateway6.map(IpAddr::V6)]).flatten();
        Self {
            number,
            routes: desired.leases.values().flat_map(routes_of).collect(),
            gateways: gateways.collect(),
            ports,
        }
    }
}

fn routes_of(lease: &LeaseState) -> Vec<(IpNet, Route)> {
    let route = |via, names_interface| Route {
        lease: lease.id.clone(),
        machine: lease.machine.clone(),
        via,
        names_interface,
        vlan: lease.vlan,
    };
    let mut routes = Vec::new();
    for prefix in lease.addresses.iter().map(|held| held.prefix) {
        let next_hop = if prefix.addr().is_ipv4() {
            lease.next_hop4.map(IpAddr::V4)
        } else {
            lease.next_hop6.map(IpAddr::V6)
        };
        // A route cannot lead through an address that only that route reaches.
        match (next_hop.filter(|hop| !prefix.contains(hop)), prefix) {
            (Some(hop), _) => {
                let is_link_local = matches!(hop, IpAddr::V6(hop) if hop.is_unicast_link_local());
                routes.push((prefix, route(Some(hop), is_link_local || lease.holds(hop).is_some())));
            }
            (None, IpNet::V4(_)) => routes.push((prefix, route(None, true))),
            // With the whole /64 on the link, a scan of it would fill the router's neighbour table, and the machine
            // could not route the rest on to its containers. So only the first address is, and is the next hop.
            (None, IpNet::V6(network)) => {
                let first = IpAddr::V6(Ipv6Addr::from_bits(network.network().to_bits() + 1));
                routes.extend([(first.into(), route(None, true)), (prefix, route(Some(first), true))]);
            }
        }
    }
    routes
}

/// The devices through which the router reaches machines, by VLAN. VLAN 0 stands for the untagged frames.
pub(crate) struct CustomerDevices(HashMap<u16, BTreeSet<(String, u32)>>);

impl CustomerDevices {
    pub(crate) fn new(ports: &BTreeMap<String, Roles>, devices: &[Device]) -> Self {
        let by_index: HashMap<u32, &Device> = devices.iter().map(|device| (device.index, device)).collect();
        // A bridge takes over the addresses and routes of its ports.
        let routing = |device: &Device| {
            let controller = device.controller.and_then(|index| by_index.get(&index));
            let device = controller.filter(|above| above.kind == Some(InfoKind::Bridge)).unwrap_or(&device);
            (device.name.clone(), device.index)
        };
        let mut found: HashMap<u16, BTreeSet<_>> = HashMap::new();
        for (port, roles) in devices.iter().filter_map(|device| Some((device, ports.get(&device.name)?))) {
            let below = [Some(port.index), Some(routing(port).1)];
            let vlan_devices =
                devices.iter().filter(|device| device.vlan.is_some() && below.contains(&device.parent));
            for device in vlan_devices.chain([port]) {
                let vlan = device.vlan.unwrap_or(0);
                if roles.has_customers_on(vlan) {
                    found.entry(vlan).or_default().insert(routing(device));
                }
            }
        }
        Self(found)
    }

    /// The index of the device for a machine on this VLAN, or why there is none.
    pub(crate) fn find(&self, vlan: Option<u16>) -> Result<u32, String> {
        let found = Vec::from_iter(self.0.get(&vlan.unwrap_or(0)).into_iter().flatten());
        match (found.as_slice(), vlan) {
            ([(_, index)], _) => Ok(*index),
            ([], Some(vlan)) => Err(format!(
                "no customer port has a device for VLAN {vlan}; add one, and have the VLAN in customer_ports"
            )),
            ([], None) => {
                Err("the machine has no vlan, and no customer port takes untagged frames; give it its vlan"
                    .to_owned())
            }
            (several, _) => {
                let names =
                    Vec::from_iter(several.iter().take(4).map(|(name, _)| name.as_str())).join(" or ");
                Err(format!(
                    "the machine could be on {names}; give it a vlan of its own, or next hops in that link's subnets"
                ))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Config, interface};

    /// Each device is its name, its VLAN, its parent and its bridge; its index is its position, from 1.
    fn customer_devices(ports: &[&str], devices: &[(&str, u16, u32, u32)]) -> CustomerDevices {
        let config = serde_json::json!({"site": "ams", "uplinks": ["bond0:10"], "customer_ports": ports});
        let config: Config = serde_json::from_value(config).unwrap();
        let devices = devices.iter().zip(1..).map(|(&(name, vlan, parent, controller), index)| Device {
            name: name.to_owned(),
            index,
            kind: name.starts_with("br").then_some(InfoKind::Bridge),
            vlan: Some(vlan).filter(|vlan| *vlan != 0),
            parent: Some(parent),
            controller: Some(controller),
            ..Device::default()
        });
        CustomerDevices::new(&interface::plan(&config).unwrap(), &devices.collect::<Vec<_>>())
    }

    #[test]
    fn a_machine_is_reached_only_over_a_link_that_is_filtered_as_a_customer_port() {
        let trunk = [("bond0", 0, 0, 0), ("carrier", 10, 1, 0), ("v101", 101, 1, 0), ("v900", 900, 1, 0)];
        let devices = customer_devices(&["bond0:100-499"], &trunk);
        assert_eq!(devices.find(Some(101)), Ok(3));
        for vlan in [10, 102, 900] {
            assert!(devices.find(Some(vlan)).unwrap_err().contains(&format!("VLAN {vlan}")));
        }
        assert!(devices.find(None).unwrap_err().contains("no vlan"));
    }

    #[test]
    fn several_ports_are_one_link_only_in_a_bridge() {
        let ports = |bridge| [("br0", 0, 0, 0), ("a", 0, 0, bridge), ("b", 0, 0, bridge), ("v7", 7, 1, 0)];
        let bridged = customer_devices(&["a", "b"], &ports(1));
        assert_eq!([bridged.find(None), bridged.find(Some(7))], [Ok(1), Ok(4)]);
        assert!(customer_devices(&["a", "b"], &ports(0)).find(None).unwrap_err().contains("a or b"));
    }
}
