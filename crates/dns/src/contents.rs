//! Every record of a zone, for transfers and zone files.

use std::{iter, net::Ipv4Addr, ops::RangeInclusive, sync::Arc};

use hickory_proto::rr::RecordType;
use ipnet::IpNet;
use ring::digest::{SHA256, digest};

use crate::{
    data::{Data, Settings, Zone, ZoneKind, span, within},
    lookup::label_bits,
    name::{Key, labels, names, push_default_label, push_label, push_octet},
    rdata::Rdata,
};

/// A record: the labels of its owner before the zone's name, in wire format, and its data.
pub(crate) type Item<'a> = (Vec<u8>, Rdata<'a>);
type Items<'a> = Box<dyn Iterator<Item = Item<'a>> + Send + 'a>;

/// One zone, as it was at one moment.
pub(crate) struct Contents {
    data: Arc<Data>,
    key: Key,
    pub settings: Arc<Settings>,
    pub zone: Zone,
}

impl Zone {
    /// The SOA, and then the NS records.
    pub(crate) fn apex<'a>(&self, settings: &'a Settings) -> impl Iterator<Item = Rdata<'a>> + use<'a> {
        // Nobody resolves a catalog, so its one name server is `invalid.` (RFC 9432, 4.1).
        let (ours, invalid) = match self.kind {
            ZoneKind::Catalog => (&[][..], Some(&b"\x07invalid\0"[..])),
            _ => (&settings.nameservers[..], None),
        };
        let nameservers = ours.iter().map(Vec::as_slice).chain(invalid);
        iter::once(Rdata::Soa { serial: self.serial }).chain(nameservers.map(Rdata::Ns))
    }
}

impl Contents {
    /// `None` if `key` is no zone's name.
    pub(crate) fn of(data: Arc<Data>, key: Key) -> Option<Self> {
        let zone = data.zones.get(key.as_bytes())?.clone();
        Some(Self { settings: data.settings.clone()?, data, key, zone })
    }

    /// The SOA comes first.
    pub(crate) fn records(&self) -> impl Iterator<Item = Item<'_>> + Send {
        let apex = self.zone.apex(&self.settings).map(|rdata| (Vec::new(), rdata));
        let body: Items<'_> = match self.zone.kind {
            ZoneKind::Forward => Box::new(self.forward()),
            ZoneKind::Reverse(prefix @ IpNet::V4(_)) => Box::new(self.reverse4(prefix)),
            ZoneKind::Reverse(prefix @ IpNet::V6(_)) => Box::new(self.reverse6(prefix)),
            ZoneKind::Catalog => return apex.chain(Box::new(self.catalog()) as Items<'_>),
        };
        apex.chain(Box::new(self.cuts().chain(body)) as Items<'_>)
    }

    fn forward(&self) -> impl Iterator<Item = Item<'_>> + Send {
        let defaults = self.pool_addresses(0..=u32::MAX.into()).map(|address| {
            let mut owner = Vec::new();
            push_default_label(&mut owner, address);
            (owner, Rdata::Address(address.into()))
        });
        let hosts = within(&self.data.records, self.key.as_bytes());
        defaults.chain(hosts.flat_map(|(key, host)| host.rdata().map(|rdata| (self.relative(key), rdata))))
    }

    fn reverse4(&self, prefix: IpNet) -> impl Iterator<Item = Item<'_>> + Send {
        let set = self.data.ptrs4.range(span(prefix)).map(|(address, target)| (address, Rdata::Ptr(target)));
        let defaults = self
            .pool_addresses(span(prefix))
            .map(|address| (u128::from(address.to_bits()), Rdata::DefaultPtr(address)))
            .filter(|&(address, _)| self.data.ptrs4.first_in(address..=address).is_none());
        // RFC 2317 lets a classless zone be named for its first address, and then that name is a cut.
        let cuts: Vec<_> = self.cuts().map(|(owner, _)| owner).collect();
        set.chain(defaults)
            .map(move |(address, rdata)| (reverse_labels(prefix, address, 0), rdata))
            .filter(move |(owner, _)| !cuts.contains(owner))
    }

    fn reverse6(&self, prefix: IpNet) -> impl Iterator<Item = Item<'_>> + Send {
        let can_delegate = prefix.prefix_len() < 64;
        let delegations = self.data.delegations.range(span(prefix)).filter(move |_| can_delegate);
        let referrals = delegations.flat_map(move |(network, nameservers)| {
            names(nameservers).map(move |name| (reverse_labels(prefix, network, 64), Rdata::Ns(name)))
        });
        let is_delegated = move |address: u128| {
            can_delegate && self.data.delegations.first_in(address >> 64 << 64..=address).is_some()
        };
        let ptrs = self.data.ptrs6.range(span(prefix)).filter(move |&(address, _)| !is_delegated(address));
        referrals.chain(
            ptrs.map(move |(address, target)| (reverse_labels(prefix, address, 0), Rdata::Ptr(target))),
        )
    }

    /// RFC 9432, 4. A member's label follows from its name, so that it is the same on every node.
    fn catalog(&self) -> impl Iterator<Item = Item<'_>> + Send {
        let members = self
            .data
            .zones
            .into_iter()
            .map(|(_, zone)| zone)
            .filter(|zone| zone.kind != ZoneKind::Catalog)
            .map(|zone| {
                let mut owner = Vec::new();
                push_label(&mut owner, hex::encode(&digest(&SHA256, &zone.name).as_ref()[..16]).as_bytes());
                push_label(&mut owner, b"zones");
                (owner, Rdata::Ptr(&zone.name))
            });
        iter::once((b"\x07version".to_vec(), Rdata::Other(RecordType::TXT, b"\x012"))).chain(members)
    }

    /// The NS records of our own zones directly below this one.
    fn cuts(&self) -> impl Iterator<Item = Item<'_>> + Send {
        let children = within(&self.data.zones, self.key.as_bytes())
            .filter(|(key, _)| self.data.parent_of(key).is_some_and(|parent| parent.name == self.zone.name));
        children.flat_map(|(key, _)| {
            self.settings.nameservers.iter().map(|name| (self.relative(key), Rdata::Ns(name)))
        })
    }

    fn pool_addresses(&self, range: RangeInclusive<u128>) -> impl Iterator<Item = Ipv4Addr> + Send {
        let (from, to) = (*range.start() as u32, *range.end() as u32);
        self.data
            .pools4
            .iter()
            .flat_map(move |&(first, last)| first.max(from)..=last.min(to))
            .map(Ipv4Addr::from_bits)
    }

    fn relative(&self, key: &[u8]) -> Vec<u8> {
        let mut owner = Vec::new();
        let below: Vec<_> = labels(&key[self.key.as_bytes().len()..]).collect();
        below.into_iter().rev().for_each(|label| push_label(&mut owner, label));
        owner
    }
}

/// The labels that name `address`, less its lowest `skipped_bits`, under the apex of the zone of `prefix`.
fn reverse_labels(prefix: IpNet, address: u128, skipped_bits: u8) -> Vec<u8> {
    let (step, bits) = label_bits(prefix);
    let mut owner = Vec::with_capacity(64);
    for shift in (skipped_bits..bits).step_by(step.into()) {
        let (value, start) = ((address >> shift) as u8, owner.len());
        owner.push(0);
        if step == 8 {
            push_octet(&mut owner, value);
        } else {
            owner.push(b"0123456789abcdef"[usize::from(value & 15)]);
        }
        owner[start] = (owner.len() - start - 1) as u8;
    }
    owner
}
