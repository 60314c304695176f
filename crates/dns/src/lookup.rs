//! Finds what a name holds. No I/O, no allocation and no message format.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr},
    ops::Bound,
};

use ipnet::IpNet;

use crate::{
    data::{Data, Settings, Zone},
    name::{Key, labels, nibble, octet},
};

/// What there is at a name inside a zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Found<'a> {
    Apex,
    /// A PTR that was set, with its target in wire format.
    Ptr(&'a [u8]),
    DefaultPtr(Ipv4Addr),
    Addresses(&'a [IpAddr]),
    DefaultAddress(Ipv4Addr),
    /// No records, but names below it. Calling it missing would deny those too (RFC 8020).
    EmptyNonTerminal,
    Missing,
}

impl Data {
    /// The closest zone and what it has at `name`; `None` outside all zones.
    pub(crate) fn lookup(&self, settings: &Settings, name: &Key) -> Option<(&Zone, Found<'_>)> {
        let name = name.as_bytes();
        let (zone, below) = self.zone_of(name)?;
        let found = match zone.prefix {
            _ if below.is_empty() => Found::Apex,
            Some(prefix) => self.reverse(prefix, below).unwrap_or(Found::Missing),
            None => self.forward(settings, name),
        };
        match found {
            Found::Missing if first_within(&self.zones, name).is_some() => {
                Some((zone, Found::EmptyNonTerminal))
            }
            _ => Some((zone, found)),
        }
    }

    /// Also gives the labels of `name` that are below the zone's apex.
    fn zone_of<'a>(&self, name: &'a [u8]) -> Option<(&Zone, &'a [u8])> {
        let (mut end, mut closest) = (0, None);
        for (depth, label) in (1..).zip(labels(name)) {
            end += 1 + label.len();
            if self.zone_depths >> depth & 1 == 1
                && let Some(zone) = self.zones.get(&name[..end])
            {
                closest = Some((zone, &name[end..]));
            }
        }
        closest
    }

    fn forward(&self, settings: &Settings, name: &[u8]) -> Found<'_> {
        let default = name.strip_prefix(settings.domain_key.as_bytes()).and_then(default_address);
        match (first_within(&self.records, name), default) {
            (Some((key, addresses)), _) if key == name => Found::Addresses(addresses),
            (_, Some(address)) if self.pools_touch(address.to_bits(), address.to_bits()) => {
                Found::DefaultAddress(address)
            }
            (Some(_), _) => Found::EmptyNonTerminal,
            (None, _) => Found::Missing,
        }
    }

    fn reverse(&self, prefix: IpNet, below: &[u8]) -> Option<Found<'_>> {
        let (first, last) = addresses_under(prefix, below)?;
        let (set, in_pool) = match prefix {
            IpNet::V4(_) => {
                let (first, last) = (first as u32, last as u32);
                (self.ptrs4.range(first..=last).next().map(|(_, at)| *at), self.pools_touch(first, last))
            }
            IpNet::V6(_) => (self.ptrs6.range(first..=last).next().map(|(_, at)| *at), false),
        };
        match set {
            None if !in_pool => None,
            _ if first != last => Some(Found::EmptyNonTerminal),
            Some(offset) => Some(Found::Ptr(self.target(offset))),
            None => Some(Found::DefaultPtr(Ipv4Addr::from_bits(first as u32))),
        }
    }

    fn target(&self, offset: usize) -> &[u8] {
        let rest = &self.targets[offset..];
        &rest[..=labels(rest).map(|label| 1 + label.len()).sum()]
    }

    fn pools_touch(&self, first: u32, last: u32) -> bool {
        self.pools4.range(..=(last, u32::MAX)).next_back().is_some_and(|&(_, end)| end >= first)
    }
}

/// The entry for `name`, or else the first one below it.
fn first_within<'a, V>(map: &'a BTreeMap<Box<[u8]>, V>, name: &[u8]) -> Option<(&'a [u8], &'a V)> {
    let (key, value) = map.range::<[u8], _>((Bound::Included(name), Bound::Unbounded)).next()?;
    key.starts_with(name).then_some((key, value))
}

/// The first and last address that `below` stands for, in the reverse zone of `prefix`.
fn addresses_under(prefix: IpNet, below: &[u8]) -> Option<(u128, u128)> {
    let (network, broadcast, step) = match prefix {
        IpNet::V4(net) => (net.network().to_bits().into(), net.broadcast().to_bits().into(), 8),
        IpNet::V6(net) => (net.network().to_bits(), net.broadcast().to_bits(), 4),
    };
    // Under the apex of a zone smaller than a /24 comes the whole last octet (RFC 2317).
    let mut open_bits = (prefix.max_prefix_len() - prefix.prefix_len()).next_multiple_of(step).max(step);
    let mut first = network & u128::MAX.checked_shl(open_bits.into()).unwrap_or(0);
    for label in labels(below) {
        open_bits = open_bits.checked_sub(step)?;
        first |= u128::from(if step == 8 { octet(label) } else { nibble(label) }?) << open_bits;
    }
    let last = first | !u128::MAX.checked_shl(open_bits.into()).unwrap_or(0);
    (network <= first && last <= broadcast).then_some((first, last))
}

/// The address that the single label `203-0-113-10` names.
fn default_address(below: &[u8]) -> Option<Ipv4Addr> {
    let label = labels(below).next().filter(|label| 1 + label.len() == below.len())?;
    let mut parts = label.split(|&byte| byte == b'-').map(octet);
    let address = Ipv4Addr::new(parts.next()??, parts.next()??, parts.next()??, parts.next()??);
    parts.next().is_none().then_some(address)
}
