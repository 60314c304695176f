//! Which routes a site's leases need, and on which interface each goes out. No I/O.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    net::{IpAddr, Ipv6Addr},
};

use glacis_wire::filter_state::LeaseState;
use ipnet::IpNet;
use netlink_packet_route::link::InfoKind;

use crate::{
    interface::Roles,
    kernel::devices::Device,
    sync::{changes::ChangedKeys, desired::Desired},
};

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

/// What has changed in the routes that the site needs.
#[derive(Debug, Default)]
pub(crate) struct PlanUpdate {
    /// The number of the state that it leads to.
    number: u64,
    /// Set when `leases` has every lease of the site.
    site: Option<SitePlan>,
    /// All the routes of each lease that has changed. An ended lease has none.
    leases: HashMap<String, Vec<(IpNet, Route)>>,
}

#[derive(Debug, Default)]
pub(crate) struct SitePlan {
    pub gateways: Vec<IpAddr>,
    pub ports: BTreeMap<String, Roles>,
}

impl PlanUpdate {
    pub(crate) fn whole_site(desired: &Desired, number: u64, ports: BTreeMap<String, Roles>) -> Self {
        let site = desired.site.iter();
        let gateways =
            site.flat_map(|site| [site.gateway4.map(IpAddr::V4), site.gateway6.map(IpAddr::V6)]).flatten();
        let leases = desired.leases.iter().map(|(id, lease)| (id.clone(), routes_of(lease)));
        Self {
            number,
            site: Some(SitePlan { gateways: gateways.collect(), ports }),
            leases: leases.collect(),
        }
    }

    pub(crate) fn of_leases(desired: &Desired, number: u64, changed: &ChangedKeys) -> Self {
        let routes = |id: &String| (id.clone(), desired.leases.get(id).map(routes_of).unwrap_or_default());
        Self { number, site: None, leases: changed.leases.iter().map(routes).collect() }
    }

    pub(crate) fn is_whole_site(&self) -> bool {
        self.site.is_some()
    }

    /// Makes this one update do what it and a `later` one would in turn.
    pub(crate) fn merge(&mut self, later: Self) {
        if later.is_whole_site() {
            *self = later;
        } else {
            self.number = later.number;
            self.leases.extend(later.leases);
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Plan {
    /// The number of the state that it was made from.
    pub number: u64,
    pub site: SitePlan,
    pub routes: BTreeMap<IpNet, Route>,
    /// How many of the routes are to a [leased prefix](is_leased).
    pub leased: u64,
    by_lease: HashMap<String, Vec<IpNet>>,
}

/// The route to a /64's first address is a means to the /64's own, and is neither counted nor listed.
pub(crate) fn is_leased(prefix: IpNet) -> bool {
    prefix.prefix_len() != 128
}

impl Plan {
    /// Returns each prefix whose route has changed, with the route that it had.
    pub(crate) fn update(&mut self, update: PlanUpdate) -> BTreeMap<IpNet, Option<Route>> {
        let PlanUpdate { number, site, mut leases } = update;
        self.number = number;
        if let Some(site) = site {
            self.site = site;
            self.by_lease.keys().for_each(|id| _ = leases.entry(id.clone()).or_default());
        }
        // All the old routes go first, since an address may have moved from one of these leases to another.
        let mut before = BTreeMap::new();
        for prefix in leases.keys().filter_map(|id| self.by_lease.remove(id)).flatten() {
            before.entry(prefix).or_insert(self.routes.remove(&prefix));
        }
        for (id, routes) in leases.into_iter().filter(|(_, routes)| !routes.is_empty()) {
            self.by_lease.insert(id, routes.iter().map(|(prefix, _)| *prefix).collect());
            for (prefix, route) in routes {
                before.entry(prefix).or_insert(self.routes.insert(prefix, route));
            }
        }
        before.retain(|prefix, route| route.as_ref() != self.routes.get(prefix));
        for (prefix, route) in before.iter().filter(|(prefix, _)| is_leased(**prefix)) {
            self.leased =
                self.leased + u64::from(self.routes.contains_key(prefix)) - u64::from(route.is_some());
        }
        before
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
pub(crate) struct CustomerDevices {
    by_vlan: HashMap<u16, BTreeSet<(String, u32)>>,
    /// The interfaces that the config names and the router does not have.
    missing_ports: BTreeMap<String, Roles>,
}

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
        let mut missing_ports = ports.clone();
        missing_ports.retain(|name, _| devices.iter().all(|device| device.name != *name));
        Self { by_vlan: found, missing_ports }
    }

    /// The VLAN of each device, by its index.
    pub(crate) fn vlans(&self) -> HashMap<u32, u16> {
        self.by_vlan.iter().flat_map(|(vlan, links)| links.iter().map(|(_, index)| (*index, *vlan))).collect()
    }

    /// The VLANs, in order, whose links do not have a link-local address that only the devices `holders` have.
    pub(crate) fn vlans_without(&self, holders: &HashSet<u32>, devices: &[Device]) -> Vec<u16> {
        // VRRP daemons put the gateway on a macvlan device over the link.
        let is_on_parents_link = |device: &&Device| {
            holders.contains(&device.index)
                && matches!(device.kind, Some(InfoKind::MacVlan | InfoKind::IpVlan))
        };
        let parents = devices.iter().filter(is_on_parents_link).filter_map(|device| device.parent);
        let served: HashSet<u32> = parents.chain(holders.iter().copied()).collect();
        let lacking =
            self.by_vlan.iter().filter(|(_, links)| !links.iter().any(|(_, index)| served.contains(index)));
        let mut vlans = Vec::from_iter(lacking.map(|(vlan, _)| *vlan));
        vlans.sort_unstable();
        vlans
    }

    /// The index of the device for a machine on this VLAN, or why there is none.
    pub(crate) fn find(&self, vlan: Option<u16>) -> Result<u32, String> {
        let found = Vec::from_iter(self.by_vlan.get(&vlan.unwrap_or(0)).into_iter().flatten());
        if found.is_empty()
            && let Some((port, _)) =
                self.missing_ports.iter().find(|(_, roles)| roles.has_customers_on(vlan.unwrap_or(0)))
        {
            return Err(format!(
                "the customer port {port} does not exist; make it, or correct customer_ports"
            ));
        }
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
    use glacis_wire::filter_state::{FilterEntry, FilterKey};

    use super::*;
    use crate::config::Config;

    fn lease(id: &str, address: &str) -> FilterEntry {
        let addresses = serde_json::json!([{"prefix": address, "smtp_open": false}]);
        let lease = serde_json::json!({"id": id, "machine": id, "port_gbps": 1, "addresses": addresses, "macs": [], "modes": {}});
        FilterEntry::Lease(serde_json::from_value(lease).unwrap())
    }

    #[test]
    fn a_change_yields_only_the_routes_that_differ() {
        let (mut desired, mut plan) = (Desired::default(), Plan::default());
        [lease("a", "192.0.2.1/32"), lease("b", "192.0.2.2/32")]
            .into_iter()
            .for_each(|entry| desired.put(entry));
        assert_eq!(plan.update(PlanUpdate::whole_site(&desired, 1, BTreeMap::new())).len(), 2);

        let mut changed = ChangedKeys::default();
        changed.insert(FilterKey::Policy("b".into()));
        assert!(plan.update(PlanUpdate::of_leases(&desired, 2, &changed)).is_empty());

        desired.delete(&FilterKey::Lease("a".into()));
        desired.put(lease("c", "192.0.2.1/32"));
        ["a", "c"].into_iter().for_each(|id| changed.insert(FilterKey::Lease(id.into())));
        let before = plan.update(PlanUpdate::of_leases(&desired, 3, &changed));
        let moves = before
            .iter()
            .map(|(prefix, old)| [old.as_ref().unwrap(), &plan.routes[prefix]].map(|route| &route.lease));
        assert_eq!(Vec::from_iter(moves), [["a", "c"]]);
        assert_eq!((plan.number, plan.leased), (3, 2));

        assert_eq!(plan.update(PlanUpdate::whole_site(&Desired::default(), 4, BTreeMap::new())).len(), 2);
        assert_eq!((plan.routes.len(), plan.leased), (0, 0));
    }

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
        CustomerDevices::new(&config.interfaces().unwrap(), &devices.collect::<Vec<_>>())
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
    fn a_link_local_address_serves_its_own_link_and_that_under_a_macvlan() {
        let trunk = [("bond0", 0, 0, 0), ("v101", 101, 1, 0), ("v102", 102, 1, 0), ("v103", 103, 1, 0)];
        let vrrp = Device { index: 5, kind: Some(InfoKind::MacVlan), parent: Some(4), ..Device::default() };
        let devices = customer_devices(&["bond0:100-499"], &trunk);
        assert_eq!(devices.vlans_without(&HashSet::from([1, 2, 5]), &[vrrp]), [102]);
    }

    #[test]
    fn a_missing_customer_port_is_named() {
        let devices = customer_devices(&["cust0"], &[("bond0", 0, 0, 0)]);
        for vlan in [None, Some(101)] {
            assert!(devices.find(vlan).unwrap_err().contains("cust0 does not exist"));
        }
        assert!(customer_devices(&["cust0:100"], &[]).find(None).unwrap_err().contains("no vlan"));
    }

    #[test]
    fn several_ports_are_one_link_only_in_a_bridge() {
        let ports = |bridge| [("br0", 0, 0, 0), ("a", 0, 0, bridge), ("b", 0, 0, bridge), ("v7", 7, 1, 0)];
        let bridged = customer_devices(&["a", "b"], &ports(1));
        assert_eq!([bridged.find(None), bridged.find(Some(7))], [Ok(1), Ok(4)]);
        assert!(customer_devices(&["a", "b"], &ports(0)).find(None).unwrap_err().contains("a or b"));
    }
}
