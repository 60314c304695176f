//! Our routes in the kernel's main table.
//!
//! They carry a protocol number and a metric of their own. A route without both is never changed or removed.

use std::{collections::BTreeMap, net::IpAddr};

use ipnet::IpNet;
use netlink_packet_core::{NLM_F_CREATE, NLM_F_DUMP, NLM_F_EXCL, NLM_F_REPLACE};
use netlink_packet_route::{
    AddressFamily, RouteNetlinkMessage,
    neighbour::{NeighbourAddress, NeighbourAttribute, NeighbourMessage},
    route::{RouteAddress, RouteAttribute, RouteHeader, RouteMessage, RouteProtocol, RouteScope, RouteType},
};

use crate::kernel::netlink::{self, Refusal};

const PROTOCOL: u8 = 199;
/// Above IPv4's and IPv6's defaults, so that a route set by hand wins.
const METRIC: u32 = 1999;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct NextHop {
    pub via: Option<IpAddr>,
    /// The interface's index. In a request, `None` leaves it to the kernel.
    pub interface: Option<u32>,
}

fn family(address: IpAddr) -> AddressFamily {
    if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 }
}

fn header(address_family: AddressFamily) -> RouteMessage {
    let mut route = RouteMessage::default();
    route.header.address_family = address_family;
    route.header.table = RouteHeader::RT_TABLE_MAIN;
    route.header.protocol = RouteProtocol::from(PROTOCOL);
    route
}

fn route(prefix: IpNet, scope: RouteScope) -> RouteMessage {
    let mut route = header(family(prefix.addr()));
    (route.header.kind, route.header.scope) = (RouteType::Unicast, scope);
    route.header.destination_prefix_length = prefix.prefix_len();
    route.attributes =
        vec![RouteAttribute::Destination(prefix.network().into()), RouteAttribute::Priority(METRIC)];
    route
}

pub(super) fn install(prefix: IpNet, hop: NextHop, replaces_ours: bool) -> Result<(), Refusal> {
    let mut route = route(prefix, if hop.via.is_some() { RouteScope::Universe } else { RouteScope::Link });
    route.attributes.extend(hop.via.map(|via| RouteAttribute::Gateway(via.into())));
    route.attributes.extend(hop.interface.map(RouteAttribute::Oif));
    let flags = NLM_F_CREATE | if replaces_ours { NLM_F_REPLACE } else { NLM_F_EXCL };
    netlink::ask(RouteNetlinkMessage::NewRoute(route), flags).map(drop)
}

pub(super) fn remove(prefix: IpNet) -> Result<(), Refusal> {
    // This scope matches a route of any.
    netlink::ask(RouteNetlinkMessage::DelRoute(route(prefix, RouteScope::NoWhere)), 0).map(drop)
}

/// Has the router ask again which MAC address a neighbour has.
pub(super) fn forget_neighbour(address: IpAddr, interface: u32) {
    let mut request = NeighbourMessage::default();
    (request.header.family, request.header.ifindex) = (family(address), interface);
    request.attributes = vec![NeighbourAttribute::Destination(match address {
        IpAddr::V4(address) => NeighbourAddress::Inet(address),
        IpAddr::V6(address) => NeighbourAddress::Inet6(address),
    })];
    // It fails if the router has no such neighbour, which is as good.
    let _ = netlink::ask(RouteNetlinkMessage::DelNeighbour(request), 0);
}

pub(super) fn installed() -> Result<BTreeMap<IpNet, NextHop>, Refusal> {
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
            let (mut destination, mut hop, mut metric) = (None, NextHop::default(), 0);
            for attribute in attributes {
                match attribute {
                    RouteAttribute::Destination(to) => destination = address(to),
                    RouteAttribute::Gateway(through) => hop.via = address(through),
                    RouteAttribute::Oif(index) => hop.interface = Some(index),
                    RouteAttribute::Priority(priority) => metric = priority,
                    _ => {}
                }
            }
            let prefix =
                destination.and_then(|network| IpNet::new(network, header.destination_prefix_length).ok());
            if (u8::from(header.protocol), header.table, metric)
                == (PROTOCOL, RouteHeader::RT_TABLE_MAIN, METRIC)
            {
                routes.extend(prefix.map(|prefix| (prefix, hop)));
            }
        }
    }
    Ok(routes)
}
