//! A FlowSpec route, and which automatic rules make one. No I/O.
//!
//! A fingerprint may drop because of its TTL or its payload, and drops only unsolicited packets. A carrier tests
//! neither. So a route is judged by what it states itself, and only a few kinds are narrow enough on those terms.

use std::fmt;

use glacis_detect::Pattern;
use glacis_packet::{
    addr::Addr,
    class::{AMPLIFIER_PORTS, Class},
    packet::{SYN, TCP, UDP},
    rule::Field,
    usage::{DNS_PORT, NTP_PORT, Usage},
};
use ipnet::IpNet;

/// The longest reply with the time: its 48 bytes, a key's id, and a digest of SHA-512.
const LONGEST_TIME_REPLY: u16 = 48 + 4 + 64;
/// No path has a smaller MTU, give or take a tunnel, so a shorter packet is no first fragment.
const SHORTEST_FIRST_FRAGMENT: u16 = 1200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    /// UDP from this amplifier port, which is not that of DNS.
    Reflection(u16),
    /// The first fragments of DNS replies. A whole reply could be any machine's, whatever its length.
    DnsFragments,
    /// Fragments of UDP other than the first.
    LaterFragments,
    /// SYNs that are too short for any TCP option, which no real stack sends.
    BareSyns,
}

/// What a carrier is asked to drop. Each has a protocol and one exact length, so none is a destination alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Route {
    pub destination: IpNet,
    pub source: Option<IpNet>,
    pub kind: Kind,
    pub destination_port: Option<u16>,
    /// Of the IP packet, with its header.
    pub length: u16,
}

impl Route {
    /// The route for a rule that drops `pattern` in `class`, if it is of a kind that can have one.
    pub(super) fn of(
        class: Class,
        pattern: &Pattern,
        destination: IpNet,
        source: Option<IpNet>,
    ) -> Option<Self> {
        let fixed = |field| pattern.fixed(field).map(|value| value as u16);
        let (protocol, length) = (u32::from(fixed(Field::PROTOCOL)?), fixed(Field::LENGTH)?);
        let body = length.checked_sub(if destination.addr().is_ipv6() { 40 } else { 20 })?;
        let kind = match (class, protocol, fixed(Field::SOURCE_PORT)) {
            (Class::Amplifier, UDP, Some(port)) => match u32::from(port) {
                // Each fragment but the last holds a multiple of eight bytes.
                DNS_PORT => {
                    (length >= SHORTEST_FIRST_FRAGMENT && body % 8 == 0).then_some(Kind::DnsFragments)
                }
                NTP_PORT => (body > 8 + LONGEST_TIME_REPLY).then_some(Kind::Reflection(port)),
                _ => AMPLIFIER_PORTS.contains(&port).then_some(Kind::Reflection(port)),
            },
            (Class::Fragment, UDP, _) => Some(Kind::LaterFragments),
            (Class::Syn, TCP, _) => (body == 20).then_some(Kind::BareSyns),
            _ => None,
        }?;
        let destination_port = fixed(Field::DESTINATION_PORT).filter(|_| kind != Kind::LaterFragments);
        Some(Self { destination, source, kind, destination_port, length })
    }

    pub(super) fn protocol(&self) -> u8 {
        (if self.kind == Kind::BareSyns { TCP } else { UDP }) as u8
    }

    pub(super) fn source_port(&self) -> Option<u16> {
        match self.kind {
            Kind::Reflection(port) => Some(port),
            Kind::DnsFragments => Some(DNS_PORT as u16),
            Kind::LaterFragments | Kind::BareSyns => None,
        }
    }

    /// The known flows that the route could match. A SYN is never of one.
    pub(super) fn endangers(&self) -> Option<Usage> {
        match self.kind {
            Kind::Reflection(port) => Some(Usage::Port(port.into())),
            Kind::DnsFragments | Kind::LaterFragments => Some(Usage::Fragments),
            Kind::BareSyns => None,
        }
    }

    fn values(&self) -> impl Iterator<Item = (Field, u16)> {
        let values = [
            (Field::PROTOCOL, Some(self.protocol().into())),
            (Field::LATER_FRAGMENT, Some((self.kind == Kind::LaterFragments).into())),
            (Field::FLAGS, (self.kind == Kind::BareSyns).then_some(SYN as u16)),
            (Field::SOURCE_PORT, self.source_port()),
            (Field::DESTINATION_PORT, self.destination_port),
            (Field::LENGTH, Some(self.length)),
        ];
        values.into_iter().filter_map(|(field, value)| Some((field, value?)))
    }

    /// What the route matches, from any source.
    pub(super) fn pattern(&self) -> Pattern {
        let (mut pattern, v6) = (Pattern::ANY, self.destination.addr().is_ipv6());
        self.values().for_each(|(field, value)| pattern.fix(field, value.into()));
        pattern.fix(Field::V6, v6.into());
        let bits = Addr::mask(v6, self.destination.prefix_len()).hi.count_ones().max(1);
        pattern.fix(Field::LOCAL.leading(bits), Addr::from(self.destination.network()).hi >> (64 - bits));
        pattern
    }

    /// Whether a packet could match both the route and `other`, whatever their addresses.
    pub(super) fn overlaps(&self, other: &Pattern) -> bool {
        self.values().all(|(field, value)| {
            let (first, last) = other.range(field);
            (first..=last).contains(&value)
        })
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Reflection(port) => write!(f, "UDP from port {port}"),
            Kind::DnsFragments => write!(f, "first fragments of UDP from port {DNS_PORT}"),
            Kind::LaterFragments => write!(f, "later fragments of UDP"),
            Kind::BareSyns => write!(f, "TCP SYN"),
        }?;
        self.source.iter().try_for_each(|source| write!(f, " from {source}"))?;
        write!(f, " to {}", self.destination)?;
        self.destination_port.iter().try_for_each(|port| write!(f, " port {port}"))?;
        write!(f, ", {} bytes long", self.length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(class: Class, protocol: u32, source_port: Option<u16>, length: Option<u16>) -> Option<Route> {
        let mut pattern = Pattern::ANY;
        pattern.fix(Field::PROTOCOL, protocol.into());
        pattern.fix(Field::TTL, 57);
        pattern.fix(Field::PAYLOAD[0], 0xd700);
        for (field, value) in [(Field::SOURCE_PORT, source_port), (Field::LENGTH, length)] {
            value.into_iter().for_each(|value| pattern.fix(field, value.into()));
        }
        Route::of(class, &pattern, "203.0.113.9/32".parse().unwrap(), None)
    }

    #[test]
    fn only_what_is_narrow_without_its_payload_makes_a_route() {
        for (class, protocol, port, length, expected) in [
            (Class::Amplifier, UDP, Some(123), Some(468), Some(Kind::Reflection(123))),
            (Class::Amplifier, UDP, Some(11211), Some(1428), Some(Kind::Reflection(11211))),
            (Class::Amplifier, UDP, Some(53), Some(1500), Some(Kind::DnsFragments)),
            (Class::Fragment, UDP, None, Some(1500), Some(Kind::LaterFragments)),
            (Class::Syn, TCP, None, Some(40), Some(Kind::BareSyns)),
            // The time, a whole DNS reply, and a SYN with options.
            (Class::Amplifier, UDP, Some(123), Some(76), None),
            (Class::Amplifier, UDP, Some(53), Some(540), None),
            (Class::Syn, TCP, None, Some(60), None),
            // No length, no port, and what only its payload sets apart from a game's or a tunnel's traffic.
            (Class::Amplifier, UDP, Some(123), None, None),
            (Class::Amplifier, UDP, None, Some(468), None),
            (Class::Udp, UDP, Some(27015), Some(53), None),
            (Class::Other, 47, None, Some(564), None),
            (Class::Tcp, TCP, Some(443), Some(40), None),
        ] {
            let kind = route(class, protocol, port, length).map(|route| route.kind);
            assert_eq!(kind, expected, "{class:?} from port {port:?}, {length:?} long");
        }
    }

    #[test]
    fn a_route_overlaps_a_rule_unless_some_field_sets_them_apart() {
        let route = route(Class::Amplifier, UDP, Some(123), Some(468)).unwrap();
        let overlaps = |field, first, last| {
            let mut rule = Pattern::ANY;
            rule.bound(field, first, last);
            route.overlaps(&rule)
        };
        assert!(overlaps(Field::SOURCE_PORT, 100, 123) && overlaps(Field::DESTINATION_PORT, 443, 443));
        assert!(!overlaps(Field::SOURCE_PORT, 124, 200) && !overlaps(Field::LENGTH, 0, 100));
        let mut tcp = Pattern::ANY;
        tcp.fix(Field::PROTOCOL, TCP.into());
        assert!(!route.overlaps(&tcp));
    }
}
