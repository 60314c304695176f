//! What the server answers from. Every change costs a few steps in a B-tree, whatever the size of the zone.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use glacis_model::{
    dns_state::{self, DnsEntry, DnsKey},
    feed::Entry,
};
use ipnet::{IpNet, Ipv4Net};
use tracing::warn;

use crate::name::{Key, labels, to_wire};

/// Names are in wire format.
pub(crate) struct Settings {
    pub domain: Vec<u8>,
    pub domain_key: Key,
    /// Never empty.
    pub nameservers: Vec<Vec<u8>>,
    pub hostmaster: Vec<u8>,
    pub ttl: u32,
}

pub(crate) struct Zone {
    /// In wire format.
    pub name: Vec<u8>,
    pub prefix: Option<IpNet>,
    pub serial: u32,
}

/// Maps of names are sorted by [`Key`], and maps of addresses by address, so that whether anything lies
/// below a name is one range query.
#[derive(Default)]
pub(crate) struct Data {
    pub settings: Option<Settings>,
    pub zones: BTreeMap<Box<[u8]>, Zone>,
    /// Bit n is set if a zone's name has had n labels; a look-up tries only those ancestors.
    pub zone_depths: u128,
    pub records: BTreeMap<Box<[u8]>, Box<[IpAddr]>>,
    /// First and last address. Pools do not overlap.
    pub pools4: BTreeSet<(u32, u32)>,
    /// Offsets into `targets`.
    pub ptrs4: BTreeMap<u32, usize>,
    pub ptrs6: BTreeMap<u128, usize>,
    /// The names that PTRs point to, end to end in wire format: an allocation each would double their size.
    /// A replaced name stays until the next snapshot, which the follower fetches as its journal grows.
    pub targets: Vec<u8>,
}

impl Data {
    /// One unusable entry must not hold up all the others, so it counts as absent.
    pub(crate) fn put(&mut self, entry: &DnsEntry) {
        if self.try_put(entry).is_none() {
            warn!(?entry, "leaving out a DNS entry whose names are not valid");
            self.delete(&entry.key());
        }
    }

    fn try_put(&mut self, entry: &DnsEntry) -> Option<()> {
        match entry {
            DnsEntry::Settings(settings) => self.settings = Some(Settings::new(settings)?),
            DnsEntry::Zone(dns_state::Zone { name, prefix, serial }) => {
                let key = Key::from_text(name)?;
                let zone = Zone { name: to_wire(name)?, prefix: *prefix, serial: *serial };
                self.zone_depths |= 1 << labels(key.as_bytes()).count();
                self.zones.insert(key.as_bytes().into(), zone);
            }
            DnsEntry::Pool { prefix: IpNet::V4(prefix) } => drop(self.pools4.insert(bounds(*prefix))),
            DnsEntry::Pool { prefix: IpNet::V6(_) } => {}
            DnsEntry::Ptr { address, name } => {
                let offset = self.targets.len();
                self.targets.extend(to_wire(name)?);
                match address {
                    IpAddr::V4(address) => self.ptrs4.insert(address.to_bits(), offset),
                    IpAddr::V6(address) => self.ptrs6.insert(address.to_bits(), offset),
                };
            }
            DnsEntry::Record(record) => {
                // An RRset holds each record once (RFC 2181, 5).
                let addresses = BTreeSet::from_iter(record.addresses.iter().copied());
                self.records
                    .insert(Key::from_text(&record.name)?.as_bytes().into(), addresses.into_iter().collect());
            }
        }
        Some(())
    }

    pub(crate) fn delete(&mut self, key: &DnsKey) {
        match key {
            DnsKey::Settings => self.settings = None,
            DnsKey::Zone(name) => remove(&mut self.zones, name),
            DnsKey::Pool(IpNet::V4(prefix)) => drop(self.pools4.remove(&bounds(*prefix))),
            DnsKey::Pool(IpNet::V6(_)) => {}
            DnsKey::Ptr(IpAddr::V4(address)) => drop(self.ptrs4.remove(&address.to_bits())),
            DnsKey::Ptr(IpAddr::V6(address)) => drop(self.ptrs6.remove(&address.to_bits())),
            DnsKey::Record(name) => remove(&mut self.records, name),
        }
    }
}

impl Settings {
    fn new(settings: &dns_state::Settings) -> Option<Self> {
        let nameservers: Vec<_> =
            settings.nameservers.iter().map(|name| to_wire(name)).collect::<Option<_>>()?;
        if nameservers.is_empty() {
            return None;
        }
        Some(Self {
            domain: to_wire(&settings.domain)?,
            domain_key: Key::from_text(&settings.domain)?,
            nameservers,
            hostmaster: to_wire(&settings.hostmaster)?,
            ttl: settings.ttl,
        })
    }
}

fn bounds(prefix: Ipv4Net) -> (u32, u32) {
    (prefix.network().to_bits(), prefix.broadcast().to_bits())
}

fn remove<V>(map: &mut BTreeMap<Box<[u8]>, V>, name: &str) {
    if let Some(key) = Key::from_text(name) {
        map.remove(key.as_bytes());
    }
}
