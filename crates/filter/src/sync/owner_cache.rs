//! Writes the cache that finds a lease by one of its addresses, its VLAN or a MAC address.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use glacis_packet::owner::{AddressOwner, OwnerBucket};

use crate::kernel::tables::Tables;

/// When a bucket is too small for its keys, senders come first: the trie can find an address, but not a sender.
/// What was learnt comes last, since a machine can choose a MAC address that falls into a neighbour's bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CacheKey {
    /// A registered VLAN or MAC address.
    Sender(u64),
    Address(u64),
    /// A VLAN, a MAC address or a next hop that the routes and neighbours point to.
    Learnt(u64),
}

impl CacheKey {
    fn bits(self) -> u64 {
        let (Self::Sender(bits) | Self::Address(bits) | Self::Learnt(bits)) = self;
        bits
    }

    fn bucket(self, tables: &Tables) -> u32 {
        OwnerBucket::index(self.bits(), tables.sizes.owner_buckets())
    }
}

pub(crate) struct OwnerCache {
    /// By bucket and key: how many leases have the key, and the XOR of their owners. When one is left, that is its owner.
    entries: BTreeMap<(u32, CacheKey), (u32, u32)>,
    by_lease: HashMap<String, Vec<(CacheKey, AddressOwner)>>,
    changed_buckets: BTreeSet<u32>,
}

impl OwnerCache {
    /// The first [`write`](Self::write) clears whatever the tables hold that has not been set by then.
    pub(crate) fn over(tables: &Tables) -> Self {
        let buckets = (0..).zip(tables.owners.iter());
        let in_use = buckets.filter(|(_, bucket)| bucket.0.iter().any(|way| way.key() != 0));
        Self {
            entries: BTreeMap::new(),
            by_lease: HashMap::new(),
            changed_buckets: in_use.map(|(index, _)| index).collect(),
        }
    }

    /// Replaces all of one lease's keys.
    pub(crate) fn set(&mut self, tables: &Tables, lease: &str, mut keys: Vec<(CacheKey, AddressOwner)>) {
        keys.sort_by_key(|(key, _)| *key);
        keys.dedup_by_key(|(key, _)| *key);
        let before = self.by_lease.remove(lease).unwrap_or_default();
        for (entries, step) in [(&keys, 1), (&before, -1)] {
            for &(key, owner) in entries {
                let bucket = key.bucket(tables);
                let (leases, owners) = self.entries.entry((bucket, key)).or_default();
                (*leases, *owners) = (leases.wrapping_add_signed(step), *owners ^ owner.0);
                if *leases == 0 {
                    self.entries.remove(&(bucket, key));
                }
                self.changed_buckets.insert(bucket);
            }
        }
        if !keys.is_empty() {
            self.by_lease.insert(lease.to_owned(), keys);
        }
    }

    pub(crate) fn write(&mut self, tables: &Tables) {
        for index in std::mem::take(&mut self.changed_buckets) {
            write_bucket(&tables.owners[index as usize], self.keys_of(index).collect());
        }
    }

    /// What two machines share names neither, and is left out. So is a learnt key that is also registered.
    fn keys_of(&self, bucket: u32) -> impl Iterator<Item = (u64, AddressOwner)> {
        let entries =
            self.entries.range((bucket, CacheKey::Sender(0))..=(bucket, CacheKey::Learnt(u64::MAX)));
        let is_overruled = move |key: CacheKey| matches!(key, CacheKey::Learnt(bits) if self.entries.contains_key(&(bucket, CacheKey::Sender(bits))));
        entries
            .filter(move |((_, key), (leases, _))| *leases == 1 && !is_overruled(*key))
            .map(|((_, key), (_, owner))| (key.bits(), AddressOwner(*owner)))
    }
}

/// Whether the cache has this [`Addr::hi`](glacis_packet::addr::Addr::hi). It has no addresses but leased ones.
pub(crate) fn has_address(tables: &Tables, address: u64) -> bool {
    let bucket = &tables.owners[CacheKey::Address(address).bucket(tables) as usize];
    address != 0 && bucket.0.iter().any(|way| way.key() == address)
}

/// A key that stays keeps its way, so that no packet misses it meanwhile.
fn write_bucket(bucket: &OwnerBucket, mut wanted: Vec<(u64, AddressOwner)>) {
    wanted.truncate(bucket.0.len());
    for way in bucket.0.iter().filter(|way| way.key() != 0) {
        match wanted.iter().position(|(key, _)| *key == way.key()) {
            Some(at) => way.set(way.key(), wanted.swap_remove(at).1),
            None => way.clear(),
        }
    }
    for (key, owner) in wanted {
        if let Some(way) = bucket.ways_for(key).into_iter().find(|way| way.key() == 0) {
            way.set(key, owner);
        }
    }
}
