//! Routes to the leases' addresses, through their machines' next hops.
//!
//! They carry a protocol number and a metric of their own. A route without both is never changed or removed.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    net::IpAddr,
    time::Duration,
};

use ipnet::IpNet;
use netlink_packet_core::{NLM_F_CREATE, NLM_F_DUMP, NLM_F_EXCL, NLM_F_REPLACE};
use netlink_packet_route::{
    AddressFamily, RouteNetlinkMessage,
    route::{RouteAddress, RouteAttribute, RouteHeader, RouteMessage, RouteProtocol, RouteType},
};
use tokio::{sync::watch, task::block_in_place, time::timeout};
use tracing::warn;

use crate::{
    Config, Desired,
    error::chain,
    netlink::{self, Device},
};

const PROTOCOL: u8 = 199;
/// Above IPv4's and IPv6's defaults, so that a route set by hand wins.
const METRIC: u32 = 1999;
/// The kernel drops routes when a link goes down.
const CHECK_EVERY: Duration = Duration::from_secs(15);

/// Each prefix's next hop and VLAN. `None` until the site's state is known.
pub(crate) type Wanted = Option<BTreeMap<IpNet, (IpAddr, Option<u16>)>>;

pub(crate) fn wanted(desired: &Desired) -> Wanted {
    desired.site.as_ref()?;
    let routes = desired.leases.values().flat_map(|lease| {
        lease.addresses.iter().filter_map(|held| {
            let next_hop: IpAddr =
                if held.prefix.addr().is_ipv4() { lease.next_hop4?.into() } else { lease.next_hop6?.into() };
            // A machine that is its own next hop is on the link, where the operator's routes reach it.
            (!held.prefix.contains(&next_hop)).then_some((held.prefix, (next_hop, lease.vlan)))
        })
    });
    Some(routes.collect())
}

pub(crate) async fn keep(config: Config, mut wanted: watch::Receiver<Wanted>) {
    let mut known_problems = BTreeSet::new();
    loop {
        let routes = wanted.borrow_and_update().clone();
        if let Some(routes) = routes {
            let problems =
                block_in_place(|| reconcile(&config, &routes)).unwrap_or_else(|error| [error].into());
            problems.difference(&known_problems).take(20).for_each(|problem| warn!("{problem}"));
            known_problems = problems;
        }
        if let Ok(Err(_)) = timeout(CHECK_EVERY, wanted.changed()).await {
            return;
        }
    }
}

/// Returns what could not be done.
fn reconcile(
    config: &Config,
    wanted: &BTreeMap<IpNet, (IpAddr, Option<u16>)>,
) -> Result<BTreeSet<String>, String> {
    let devices = netlink::devices().map_err(|error| chain(&error))?;
    let mut installed = ours().map_err(|error| format!("could not list the routes: {error}"))?;
    let mut problems = BTreeSet::new();
    for (&prefix, &(next_hop, vlan)) in wanted {
        let needs_device = matches!(next_hop, IpAddr::V6(address) if address.is_unicast_link_local());
        let device = needs_device.then(|| customer_device(config, &devices, vlan)).flatten();
        let held = installed.remove(&prefix);
        if held.is_some_and(|(gateway, held_device)| {
            gateway == Some(next_hop) && (!needs_device || held_device == device)
        }) {
            continue;
        }
        let mut route = route(prefix);
        route.attributes.push(RouteAttribute::Gateway(next_hop.into()));
        route.attributes.extend(device.map(RouteAttribute::Oif));
        let flags = NLM_F_CREATE | if held.is_some() { NLM_F_REPLACE } else { NLM_F_EXCL };
        if needs_device && device.is_none() {
            problems
                .insert(format!("no route to {prefix}: it is not clear on which interface {next_hop} is"));
        } else if let Err(error) = netlink::ask(RouteNetlinkMessage::NewRoute(route), flags) {
            problems.insert(format!("could not route {prefix} through {next_hop}: {error}"));
        }
    }
    for prefix in installed.into_keys() {
        if let Err(error) = netlink::ask(RouteNetlinkMessage::DelRoute(route(prefix)), 0) {
            problems.insert(format!("could not remove the route to {prefix}: {error}"));
        }
    }
    Ok(problems)
}

/// The machine's VLAN device on a customer port, or else the only customer port.
fn customer_device(config: &Config, devices: &[Device], vlan: Option<u16>) -> Option<u32> {
    let is_port = |device: &&Device| config.customer_ports.iter().any(|port| port.name == device.name);
    let ports: Vec<&Device> = devices.iter().filter(is_port).collect();
    let on_port =
        |device: &&Device| device.vlan == vlan && ports.iter().any(|port| Some(port.index) == device.parent);
    match (vlan.and_then(|_| devices.iter().find(on_port)), &ports[..]) {
        (Some(device), _) => Some(device.index),
        (None, [port]) => Some(port.controller.unwrap_or(port.index)),
        _ => None,
    }
}

fn header(address_family: AddressFamily) -> RouteMessage {
    let mut route = RouteMessage::default();
    route.header.address_family = address_family;
    route.header.table = RouteHeader::RT_TABLE_MAIN;
    route.header.protocol = RouteProtocol::from(PROTOCOL);
    route
}

fn route(prefix: IpNet) -> RouteMessage {
    let mut route = header(if prefix.addr().is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 });
    (route.header.kind, route.header.destination_prefix_length) = (RouteType::Unicast, prefix.prefix_len());
    route.attributes =
        vec![RouteAttribute::Destination(prefix.network().into()), RouteAttribute::Priority(METRIC)];
    route
}

/// A route's gateway and interface.
type Way = (Option<IpAddr>, Option<u32>);

fn ours() -> io::Result<BTreeMap<IpNet, Way>> {
    let address = |address| match address {
        RouteAddress::Inet(address) => Some(IpAddr::from(address)),
        RouteAddress::Inet6(address) => Some(address.into()),
        _ => None,
    };
    let mut routes = BTreeMap::new();
    for family in [AddressFamily::Inet, AddressFamily::Inet6] {
        for answer in netlink::ask(RouteNetlinkMessage::GetRoute(header(family)), NLM_F_DUMP)? {
            let RouteNetlinkMessage::NewRoute(RouteMessage { header, attributes, .. }) = answer else {
                continue;
            };
            let (mut destination, mut way, mut metric) = (None, (None, None), 0);
            for attribute in attributes {
                match attribute {
                    RouteAttribute::Destination(to) => destination = address(to),
                    RouteAttribute::Gateway(through) => way.0 = address(through),
                    RouteAttribute::Oif(index) => way.1 = Some(index),
                    RouteAttribute::Priority(priority) => metric = priority,
                    _ => {}
                }
            }
            let prefix =
                destination.and_then(|network| IpNet::new(network, header.destination_prefix_length).ok());
            if (u8::from(header.protocol), header.table, metric)
                == (PROTOCOL, RouteHeader::RT_TABLE_MAIN, METRIC)
            {
                routes.extend(prefix.map(|prefix| (prefix, way)));
            }
        }
    }
    Ok(routes)
}
