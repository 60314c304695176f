//! Writes whose each address is: into the trie, the hints and the cache, in an order that is safe throughout.

use std::collections::{BTreeSet, HashMap};

use glacis_model::mac::Mac;
use glacis_packet::{
    addr::Addr,
    maps::ROUTER_SLOT,
    owner::{AddressOwner, Kind, OwnerBucket, PrefixKey, hint, mac_key, vlan_key},
};
use ipnet::IpNet;

use crate::{Config, Desired, Error, Tables, kernel::trie, sync::slots::Slots};

pub(crate) fn mac_bits(mac: Mac) -> u64 {
    mac.octets().iter().fold(0, |bits, octet| bits << 8 | u64::from(*octet))
}

/// Prefixes in order of precedence. The trie goes by the longest match, so one that lies inside an earlier one
/// is left out.
#[derive(Default)]
struct Claims {
    owners: HashMap<IpNet, AddressOwner>,
    lengths: BTreeSet<u8>,
}

impl Claims {
    fn add(&mut self, prefix: IpNet, owner: AddressOwner) {
        let covering = |&length: &u8| IpNet::new(prefix.addr(), length).ok().map(|wider| wider.trunc());
        let mut wider = self.lengths.range(..=prefix.prefix_len()).filter_map(covering);
        if !wider.any(|wider| self.owners.contains_key(&wider)) {
            self.owners.insert(prefix.trunc(), owner);
            self.lengths.insert(prefix.prefix_len());
        }
    }
}

pub(crate) fn write(
    tables: &mut Tables,
    config: &Config,
    desired: &Desired,
    slots: &Slots,
) -> Result<(), Error> {
    let operator = |smtp_open| AddressOwner::new(Kind::Operator, ROUTER_SLOT, smtp_open);
    let mut claims = Claims::default();
    let mut cached = HashMap::new();
    for lease in desired.leases.values() {
        let slot = slots.lease(&lease.id);
        for address in &lease.addresses {
            // A lease that found no slot goes unfiltered and uncounted, but it is not cut off.
            let owner = slot.map_or(operator(address.smtp_open), |slot| {
                AddressOwner::new(Kind::Lease, slot, address.smtp_open)
            });
            claims.add(address.prefix, owner);
            cached.insert(Addr::from(address.prefix.network()).hi, owner);
        }
        let sender = AddressOwner::new(Kind::Lease, slot.unwrap_or(ROUTER_SLOT), false);
        let macs = lease.macs.iter().map(|mac| mac_key(mac_bits(*mac)));
        for key in macs.chain(lease.vlan.map(|vlan| vlan_key(vlan.into()))) {
            // What two machines share names neither.
            cached.entry(key).and_modify(|owner| *owner = AddressOwner::STRANGER).or_insert(sender);
        }
    }
    config.infrastructure_smtp.iter().for_each(|prefix| claims.add(*prefix, operator(true)));
    let next_hops = desired.leases.values().flat_map(|lease| {
        [lease.next_hop4.map(std::net::IpAddr::from), lease.next_hop6.map(Into::into)].into_iter().flatten()
    });
    for prefix in
        config.infrastructure.iter().chain(&desired.reserved).copied().chain(next_hops.map(IpNet::from))
    {
        claims.add(prefix, operator(false));
    }
    for prefix in &desired.pools {
        claims.add(*prefix, AddressOwner::new(Kind::Pool, slots.pool(prefix).unwrap_or(ROUTER_SLOT), false));
    }
    config
        .bogons
        .iter()
        .for_each(|prefix| claims.add(*prefix, AddressOwner::new(Kind::Bogon, ROUTER_SLOT, false)));

    let mut hints = vec![0u64; hint::WORDS as usize];
    for prefix in claims.owners.keys() {
        for bit in hint::bits(prefix.network().into(), prefix.addr().is_ipv6(), prefix.prefix_len()) {
            hints[bit as usize / 64] |= 1 << (bit % 64);
        }
    }
    let entries = claims.owners.iter().map(|(prefix, owner)| (trie::key(PrefixKey::SITE, *prefix), owner.0));
    write_hints(tables, &hints, |old, new| old | new);
    tables.trie.replace(PrefixKey::SITE, &entries.collect())?;
    cached.retain(|_, owner| *owner != AddressOwner::STRANGER);
    write_cache(tables, cached);
    write_hints(tables, &hints, |_, new| new);
    Ok(())
}

fn write_hints(tables: &Tables, hints: &[u64], merge: impl Fn(u64, u64) -> u64) {
    for (word, &new) in tables.hints.iter().zip(hints) {
        let old = word.get();
        if old != new {
            word.set(merge(old, new));
        }
    }
}

fn write_cache(tables: &Tables, mut wanted: HashMap<u64, AddressOwner>) {
    for way in tables.owners.iter().flat_map(|bucket| &bucket.0).filter(|way| way.key() != 0) {
        match wanted.remove(&way.key()) {
            Some(owner) => way.set(way.key(), owner),
            None => way.clear(),
        }
    }
    for (key, owner) in wanted {
        let bucket = &tables.owners[OwnerBucket::index(key, tables.sizes.owner_buckets()) as usize];
        if let Some(way) = bucket.0.iter().find(|way| way.key() == 0) {
            way.set(key, owner);
        }
    }
}
