//! What the server answers from.
//!
//! The maps are persistent: a copy shares all of them, and a change to the copy costs a few steps in a tree whatever the
//! size of the zone. So each batch is applied to a copy, while queries and transfers read the one before it.

use std::{
    collections::BTreeSet,
    net::IpAddr,
    ops::{Bound, RangeInclusive},
    sync::Arc,
};

use glacis_model::rdata::Rdata;
use glacis_wire::{
    api::record::Contents,
    dns_state::{self, CATALOG_ZONE, DnsEntry, DnsKey},
    feed::Entry,
};
use hickory_proto::rr::RecordType;
use immutable_chunkmap::map::MapS;
use ipnet::{IpNet, Ipv4Net};
use tracing::warn;

use crate::{
    name::{Key, labels, push_label, to_wire},
    paged::PagedMap,
};

/// The bytes of one RRset, which must leave room in a message of 64 KiB.
const MAX_RRSET: usize = 32 << 10;

/// Names are in wire format.
pub(crate) struct Settings {
    pub domain: Vec<u8>,
    pub domain_key: Key,
    /// Never empty.
    pub nameservers: Vec<Vec<u8>>,
    pub hostmaster: Vec<u8>,
    pub ttl: u32,
    /// The names that came with the settings, and go with them.
    glue: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct Zone {
    /// In wire format.
    pub name: Arc<[u8]>,
    pub kind: ZoneKind,
    pub serial: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ZoneKind {
    Forward,
    Reverse(IpNet),
    Catalog,
}

/// What a forward name has. An RRset holds each record once (RFC 2181, 5).
pub(crate) struct Host {
    pub addresses: Box<[IpAddr]>,
    /// The type of each of its other records, and the data in wire format.
    pub others: Box<[(RecordType, Vec<u8>)]>,
}

/// Sorted by [`Key`], so that the names below one directly follow it.
pub(crate) type ByName<V> = MapS<Arc<[u8]>, V>;

/// Whether anything lies below a name is one range query, in a map of names or of addresses.
#[derive(Clone, Default)]
pub(crate) struct Data {
    pub settings: Option<Arc<Settings>>,
    pub zones: ByName<Zone>,
    /// Bit n is set if a zone's name has had n labels; a look-up tries only those ancestors.
    pub zone_depths: u128,
    pub records: ByName<Arc<Host>>,
    /// First and last address. Pools do not overlap.
    pub pools4: Arc<BTreeSet<(u32, u32)>>,
    /// The names that PTRs point to, in wire format.
    pub ptrs4: PagedMap,
    pub ptrs6: PagedMap,
    /// By the first address of a /64: its name servers, end to end in wire format.
    pub delegations: PagedMap,
}

impl Data {
    /// One unusable entry must not hold up all the others, so it counts as absent.
    pub(crate) fn put(&mut self, entry: &DnsEntry) {
        if self.try_put(entry).is_none() {
            warn!(?entry, "leaving out a DNS entry that is not valid");
            self.delete(&entry.key());
        }
    }

    fn try_put(&mut self, entry: &DnsEntry) -> Option<()> {
        match entry {
            DnsEntry::Settings(settings) => {
                self.delete(&DnsKey::Settings);
                self.settings = Some(Arc::new(Settings::new(settings)?));
                for (name, addresses) in &settings.glue {
                    self.put_host(name, &addresses.iter().copied().map(Rdata::Address).collect())?;
                }
            }
            DnsEntry::Zone(dns_state::Zone { name, prefix, serial }) => {
                let key = Key::from_text(name)?;
                let kind = match prefix {
                    Some(prefix) => ZoneKind::Reverse(*prefix),
                    None if name == CATALOG_ZONE => ZoneKind::Catalog,
                    None => ZoneKind::Forward,
                };
                self.zone_depths |= 1 << labels(key.as_bytes()).count();
                self.zones.insert_cow(
                    key.as_bytes().into(),
                    Zone { name: to_wire(name)?.into(), kind, serial: *serial },
                );
            }
            DnsEntry::Pool { prefix: IpNet::V4(prefix) } => {
                Arc::make_mut(&mut self.pools4).insert(bounds(*prefix));
            }
            DnsEntry::Pool { prefix: IpNet::V6(_) } => {}
            DnsEntry::Ptr { address, name } => self.set_ptr(*address, Some(&to_wire(name)?)),
            DnsEntry::Record(record) => self.put_host(&record.name, &record.contents())?,
            DnsEntry::Delegation { prefix, nameservers } => {
                let names = wire_names(nameservers).filter(|_| prefix.prefix_len() == 64)?;
                self.delegations.set(prefix.network().to_bits(), Some(&names.concat()));
            }
        }
        Some(())
    }

    pub(crate) fn delete(&mut self, key: &DnsKey) {
        match key {
            DnsKey::Settings => {
                for name in self.settings.take().iter().flat_map(|settings| &settings.glue) {
                    remove(&mut self.records, name);
                }
            }
            DnsKey::Zone(name) => remove(&mut self.zones, name),
            DnsKey::Pool(IpNet::V4(prefix)) => drop(Arc::make_mut(&mut self.pools4).remove(&bounds(*prefix))),
            DnsKey::Pool(IpNet::V6(_)) => {}
            DnsKey::Ptr(address) => self.set_ptr(*address, None),
            DnsKey::Record(name) => remove(&mut self.records, name),
            DnsKey::Delegation(prefix) => self.delegations.set(prefix.network().to_bits(), None),
        }
    }

    fn set_ptr(&mut self, address: IpAddr, target: Option<&[u8]>) {
        match address {
            IpAddr::V4(address) => self.ptrs4.set(address.to_bits().into(), target),
            IpAddr::V6(address) => self.ptrs6.set(address.to_bits(), target),
        }
    }

    fn put_host(&mut self, name: &str, contents: &Contents) -> Option<()> {
        let others = contents.iter().filter(|rdata| rdata.address().is_none()).map(rdata_to_wire);
        let host = Host {
            addresses: contents.iter().filter_map(Rdata::address).collect(),
            others: others.collect::<Option<_>>()?,
        };
        let size =
            |rrset: &[(RecordType, Vec<u8>)]| rrset.iter().map(|(_, data)| data.len() + 16).sum::<usize>();
        if contents.is_empty() || host.others.chunk_by(|a, b| a.0 == b.0).any(|rrset| size(rrset) > MAX_RRSET)
        {
            return None;
        }
        self.records.insert_cow(Key::from_text(name)?.as_bytes().into(), Arc::new(host));
        Some(())
    }
}

impl Settings {
    fn new(settings: &dns_state::Settings) -> Option<Self> {
        Some(Self {
            domain: to_wire(&settings.domain)?,
            domain_key: Key::from_text(&settings.domain)?,
            nameservers: wire_names(&settings.nameservers)?,
            hostmaster: to_wire(&settings.hostmaster)?,
            ttl: settings.ttl,
            glue: settings.glue.keys().cloned().collect(),
        })
    }
}

/// The entry for `name` and those below it.
pub(crate) fn within<'a, V: Clone>(
    map: &'a ByName<V>,
    name: &'a [u8],
) -> impl Iterator<Item = (&'a Arc<[u8]>, &'a V)> {
    let onward = map.range::<[u8], _>((Bound::Included(name), Bound::Unbounded));
    onward.take_while(move |(key, _)| key.starts_with(name))
}

/// The first and last address, as numbers.
pub(crate) fn span(prefix: IpNet) -> RangeInclusive<u128> {
    match prefix {
        IpNet::V4(net) => net.network().to_bits().into()..=net.broadcast().to_bits().into(),
        IpNet::V6(net) => net.network().to_bits()..=net.broadcast().to_bits(),
    }
}

fn wire_names(names: &[String]) -> Option<Vec<Vec<u8>>> {
    names.iter().map(|name| to_wire(name)).collect::<Option<_>>().filter(|_| !names.is_empty())
}

/// The type and the data of any record but an address.
fn rdata_to_wire(rdata: &Rdata) -> Option<(RecordType, Vec<u8>)> {
    let after_numbers = |numbers: &[u16], server: Option<&str>| {
        let name = server.map_or(Some(vec![0]), to_wire)?;
        Some(numbers.iter().flat_map(|number| number.to_be_bytes()).chain(name).collect())
    };
    Some(match rdata {
        Rdata::Address(_) => return None,
        Rdata::Txt(text) => (RecordType::TXT, text_to_wire(text)),
        Rdata::Mx(mx) => (RecordType::MX, after_numbers(&[mx.preference], mx.exchange.as_deref())?),
        Rdata::Cname(target) => (RecordType::CNAME, to_wire(target)?),
        Rdata::Srv(srv) => {
            (RecordType::SRV, after_numbers(&[srv.priority, srv.weight, srv.port], srv.target.as_deref())?)
        }
        Rdata::Caa(caa) => {
            let (flags, tag, value) = caa.parts();
            (RecordType::CAA, [&[flags, tag.len() as u8], tag.as_bytes(), value.as_bytes()].concat())
        }
    })
}

/// A long text becomes several strings of one record, which SPF and DKIM join again (RFC 7208, 3.3).
fn text_to_wire(text: &str) -> Vec<u8> {
    let mut wire = if text.is_empty() { vec![0] } else { Vec::new() };
    text.as_bytes().chunks(255).for_each(|string| push_label(&mut wire, string));
    wire
}

fn bounds(prefix: Ipv4Net) -> (u32, u32) {
    (prefix.network().to_bits(), prefix.broadcast().to_bits())
}

fn remove<V: Clone>(map: &mut ByName<V>, name: &str) {
    if let Some(key) = Key::from_text(name) {
        map.remove_cow(key.as_bytes());
    }
}
