//! Finds what a name holds. No I/O, no allocation and no message format.

use std::net::Ipv4Addr;

use ipnet::IpNet;

use crate::{
    data::{Data, Host, Settings, Zone, ZoneKind, span, within},
    name::{Key, labels, nibble, octet},
};

/// The length of a /64's reverse name in wire format: sixteen nibbles and `ip6.arpa`.
pub(crate) const CUT_NAME_LEN: usize = 16 * 2 + 10;

/// What there is at a name inside a zone.
#[derive(Clone, Copy)]
pub(crate) enum Found<'a> {
    /// With the operator's records there, if it is the domain's.
    Apex(Option<&'a Host>),
    /// A PTR that was set, with its target in wire format.
    Ptr(&'a [u8]),
    DefaultPtr(Ipv4Addr),
    Host(&'a Host),
    DefaultAddress(Ipv4Addr),
    /// The name is a delegated /64's, or below it. These are its name servers.
    Delegated(&'a [u8]),
    /// No records, but names below it. Calling it missing would deny those too (RFC 8020).
    EmptyNonTerminal,
    Missing,
}

impl Data {
    /// The closest zone and what it has at the key `name`; `None` outside all zones.
    pub(crate) fn lookup(&self, settings: &Settings, name: &[u8]) -> Option<(&Zone, Found<'_>)> {
        let (zone, below) = self.zone_of(name)?;
        let found = match zone.kind {
            _ if below.is_empty() => Some(Found::Apex(self.records.get(name).map(|host| &**host))),
            ZoneKind::Reverse(prefix) => self.reverse(prefix, below),
            ZoneKind::Forward => self.forward(settings, name),
            // Its members are for transfers alone.
            ZoneKind::Catalog => return None,
        };
        let above_a_zone = || within(&self.zones, name).next().map(|_| Found::EmptyNonTerminal);
        Some((zone, found.or_else(above_a_zone).unwrap_or(Found::Missing)))
    }

    /// The closest zone above the key `name`.
    pub(crate) fn parent_of(&self, name: &[u8]) -> Option<&Zone> {
        let parent = &name[..name.len() - 1 - labels(name).last()?.len()];
        self.zone_of(parent).map(|(zone, _)| zone)
    }

    /// Also gives the labels of `name` that are below the zone's apex.
    fn zone_of<'a>(&self, name: &'a [u8]) -> Option<(&Zone, &'a [u8])> {
        let (mut end, mut closest, mut depths) = (0, None, self.zone_depths);
        for label in labels(name) {
            (end, depths) = (end + 1 + label.len(), depths >> 1);
            if depths == 0 {
                break;
            }
            if depths & 1 == 1
                && let Some(zone) = self.zones.get(&name[..end])
            {
                closest = Some((zone, &name[end..]));
            }
        }
        closest
    }

    fn forward(&self, settings: &Settings, name: &[u8]) -> Option<Found<'_>> {
        if let Some(found) = self.existing(settings, name) {
            return Some(found);
        }
        // Only the wildcard directly below the closest ancestor that exists can answer (RFC 4592, 3.3.1).
        let mut closest = settings.domain_key.as_bytes().len();
        for label in labels(name.get(closest..)?) {
            let next = closest + 1 + label.len();
            if next == name.len() || self.existing(settings, &name[..next]).is_none() {
                break;
            }
            closest = next;
        }
        self.records.get(Key::wildcard_below(&name[..closest])?.as_bytes()).map(|host| Found::Host(host))
    }

    /// What there is at a forward name, wildcards aside.
    fn existing(&self, settings: &Settings, name: &[u8]) -> Option<Found<'_>> {
        let default = name.strip_prefix(settings.domain_key.as_bytes()).and_then(default_address);
        if let Some(address) =
            default.filter(|address| self.pools_touch(address.to_bits(), address.to_bits()))
        {
            return Some(Found::DefaultAddress(address));
        }
        let host = self.records.get(name).map(|host| Found::Host(host));
        host.or_else(|| within(&self.records, name).next().map(|_| Found::EmptyNonTerminal))
    }

    fn reverse(&self, prefix: IpNet, below: &[u8]) -> Option<Found<'_>> {
        let (first, last, whole) = addresses_under(prefix, below);
        let (set, derived) = if prefix.addr().is_ipv4() {
            let ours = span(prefix).contains(&first);
            let set = self.ptrs4.first_in(first..=last).filter(|_| ours);
            (set, ours && self.pools_touch(first as u32, last as u32))
        } else {
            // A zone that is itself a /64 has no place for a cut.
            let cut =
                self.delegations.first_in(first >> 64 << 64..=last).filter(|_| prefix.prefix_len() < 64);
            if let Some(nameservers) = cut.filter(|_| (last - first) >> 64 == 0) {
                return Some(Found::Delegated(nameservers));
            }
            (self.ptrs6.first_in(first..=last), cut.is_some())
        };
        match set {
            _ if !whole => None,
            None if !derived => None,
            _ if first != last => Some(Found::EmptyNonTerminal),
            Some(target) => Some(Found::Ptr(target)),
            None => Some(Found::DefaultPtr(Ipv4Addr::from_bits(first as u32))),
        }
    }

    pub(crate) fn pools_touch(&self, first: u32, last: u32) -> bool {
        self.pools4.range(..=(last, u32::MAX)).next_back().is_some_and(|&(_, end)| end >= first)
    }
}

/// How many bits of an address each label under a reverse zone's apex stands for, and all of them together.
/// Under the apex of a zone smaller than a /24 comes the whole last octet (RFC 2317).
pub(crate) fn label_bits(prefix: IpNet) -> (u8, u8) {
    let step = if prefix.addr().is_ipv4() { 8 } else { 4 };
    (step, (prefix.max_prefix_len() - prefix.prefix_len()).next_multiple_of(step).max(step))
}

/// The first and last address that the labels of `below` stand for in the reverse zone of `prefix`, as far
/// as they spell part of an address, and whether all of them do.
fn addresses_under(prefix: IpNet, below: &[u8]) -> (u128, u128, bool) {
    let (step, mut open_bits) = label_bits(prefix);
    let mut known = span(prefix).start().unbounded_shr(open_bits.into());
    let whole = labels(below).all(|label| {
        let digit = if step == 8 { octet(label) } else { nibble(label) };
        let Some(digit) = digit.filter(|_| open_bits > 0) else { return false };
        (known, open_bits) = (known << step | u128::from(digit), open_bits - step);
        true
    });
    let first = known.unbounded_shl(open_bits.into());
    (first, first | !u128::MAX.unbounded_shl(open_bits.into()), whole)
}

/// The address that the single label `203-0-113-10` names.
fn default_address(below: &[u8]) -> Option<Ipv4Addr> {
    let label = labels(below).next().filter(|label| 1 + label.len() == below.len())?;
    let mut parts = label.split(|&byte| byte == b'-').map(octet);
    let address = Ipv4Addr::new(parts.next()??, parts.next()??, parts.next()??, parts.next()??);
    parts.next().is_none().then_some(address)
}
