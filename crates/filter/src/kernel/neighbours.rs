//! The route that the kernel takes to an address, and its table of neighbours.

use std::{collections::HashMap, net::IpAddr};

use glacis_model::mac::Mac;
use netlink_packet_core::{NLM_F_CREATE, NLM_F_DUMP};
use netlink_packet_route::{
    AddressFamily, RouteNetlinkMessage,
    neighbour::{NeighbourAddress, NeighbourAttribute, NeighbourFlags, NeighbourMessage, NeighbourState},
    route::{RouteAddress, RouteAttribute, RouteFlags, RouteMessage, RouteType, RouteVia},
};

use crate::kernel::netlink::{self, Refusal, Session};

/// One path of a route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Path {
    /// The index of the interface.
    pub link: u32,
    /// The gateway. Without one the address is on the link.
    pub via: Option<IpAddr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Neighbour {
    pub mac: Mac,
    /// The operator or a routing daemon has set it, so no machine can have.
    pub is_static: bool,
    /// The kernel has not heard from it lately, and will not ask until it has a packet for it.
    pub is_stale: bool,
}

fn family(address: IpAddr) -> AddressFamily {
    if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 }
}

/// There are none if the router does not forward to the address.
pub(crate) fn paths_to(session: &mut Session, address: IpAddr) -> Result<Vec<Path>, Refusal> {
    let mut request = RouteMessage::default();
    request.header.address_family = family(address);
    request.header.destination_prefix_length = if address.is_ipv4() { 32 } else { 128 };
    // This asks for the whole route, and not for the one path that a packet would take.
    request.header.flags = RouteFlags::FibMatch;
    request.attributes = vec![RouteAttribute::Destination(address.into())];
    let route = match session.ask(RouteNetlinkMessage::GetRoute(request), 0).map(|mut answers| answers.pop())
    {
        Ok(Some(RouteNetlinkMessage::NewRoute(route))) if route.header.kind == RouteType::Unicast => route,
        // These are its answers for no route, an unreachable, a blackhole or a prohibit route, and no IPv6 at all.
        Err(refusal)
            if !matches!(
                refusal.cause.raw_os_error(),
                Some(libc::ENETUNREACH | libc::EHOSTUNREACH | libc::EINVAL | libc::EACCES | libc::EOPNOTSUPP)
            ) =>
        {
            return Err(refusal);
        }
        _ => return Ok(Vec::new()),
    };
    let mut paths = Vec::new();
    for attribute in &route.attributes {
        match attribute {
            RouteAttribute::Oif(link) => paths.push(Path { link: *link, via: gateway(&route.attributes) }),
            RouteAttribute::MultiPath(hops) => {
                paths.extend(
                    hops.iter().map(|hop| Path { link: hop.interface_index, via: gateway(&hop.attributes) }),
                );
            }
            _ => {}
        }
    }
    Ok(paths)
}

fn gateway(attributes: &[RouteAttribute]) -> Option<IpAddr> {
    attributes.iter().find_map(|attribute| match *attribute {
        RouteAttribute::Gateway(RouteAddress::Inet(address)) => Some(address.into()),
        // An IPv4 route can have an IPv6 gateway (RFC 8950).
        RouteAttribute::Gateway(RouteAddress::Inet6(address))
        | RouteAttribute::Via(RouteVia::Inet6(address)) => Some(address.into()),
        _ => None,
    })
}

/// The neighbours that have a MAC address, by the index of their interface and their IP address.
pub(crate) fn all(session: &mut Session) -> Result<HashMap<(u32, IpAddr), Neighbour>, Refusal> {
    let answers = session.ask(RouteNetlinkMessage::GetNeighbour(NeighbourMessage::default()), NLM_F_DUMP)?;
    let neighbours = answers.into_iter().filter_map(|answer| {
        let RouteNetlinkMessage::NewNeighbour(NeighbourMessage { header, attributes, .. }) = answer else {
            return None;
        };
        let (mut address, mut mac) = (None, None);
        for attribute in attributes {
            match attribute {
                NeighbourAttribute::Destination(NeighbourAddress::Inet(v4)) => address = Some(v4.into()),
                NeighbourAttribute::Destination(NeighbourAddress::Inet6(v6)) => address = Some(v6.into()),
                // The kernel leaves this out of an entry that is incomplete or has failed.
                NeighbourAttribute::LinkLayerAddress(octets) if octets.len() == 6 => {
                    mac = Mac::from_bits(octets.iter().fold(0, |bits, octet| bits << 8 | u64::from(*octet)));
                }
                _ => {}
            }
        }
        let is_static = matches!(header.state, NeighbourState::Permanent | NeighbourState::Noarp)
            || header.flags.contains(NeighbourFlags::ExtLearned);
        let is_stale = !is_static && header.state == NeighbourState::Stale;
        Some(((header.ifindex, address?), Neighbour { mac: mac?, is_static, is_stale }))
    });
    Ok(neighbours.collect())
}

/// Has the kernel find out where a neighbour is, as it would for a packet to it.
pub(crate) fn probe(link: u32, address: IpAddr) {
    let mut request = NeighbourMessage::default();
    (request.header.family, request.header.ifindex) = (family(address), link);
    request.header.flags = NeighbourFlags::Use;
    request.attributes = vec![NeighbourAttribute::Destination(match address {
        IpAddr::V4(address) => NeighbourAddress::Inet(address),
        IpAddr::V6(address) => NeighbourAddress::Inet6(address),
    })];
    // If it fails, the next pass asks again.
    let _ = netlink::ask(RouteNetlinkMessage::NewNeighbour(request), NLM_F_CREATE);
}
