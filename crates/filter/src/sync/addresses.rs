//! Writes whose each address is: into the trie, the hints and the cache, in an order that is safe throughout.

use std::{cmp::Reverse, collections::HashMap, net::IpAddr};

use glacis_model::mac::Mac;
use glacis_packet::{
    addr::Addr,
    maps::ROUTER_SLOT,
    owner::{AddressOwner, Kind, PrefixKey, hint, mac_key, vlan_key},
    whereabouts::Sender,
};
use glacis_wire::filter_state::LeaseState;
use ipnet::IpNet;

use crate::{
    config::Config,
    error::Error,
    kernel::{tables::Tables, trie},
    sync::{
        claims::{Claimant, Claims},
        owner_cache::{CacheKey, OwnerCache},
        whereabouts::record::Learnt,
    },
};

pub(crate) fn mac_bits(mac: Mac) -> u64 {
    mac.octets().iter().fold(0, |bits, octet| bits << 8 | u64::from(*octet))
}

fn operator(smtp_open: bool) -> AddressOwner {
    AddressOwner::new(Kind::Operator, ROUTER_SLOT, smtp_open)
}

/// Nothing reaches the tables before [`write`](Self::write), so an address that moves between two leases goes
/// straight from one to the other.
pub(crate) struct Addresses {
    claims: Claims,
    cache: OwnerCache,
    /// The tables may hold entries that no claim accounts for.
    has_leftovers: bool,
}

impl Addresses {
    /// Starts with the config's prefixes alone. The first write removes whatever has not been set by then.
    pub(crate) fn over(tables: &Tables, config: &Config) -> Self {
        let mut claims = Claims::default();
        for (claimant, prefixes, owner) in [
            (Claimant::InfrastructureSmtp, &config.infrastructure_smtp, operator(true)),
            (Claimant::Infrastructure, &config.infrastructure, operator(false)),
            (Claimant::Bogons, &config.bogons, AddressOwner::new(Kind::Bogon, ROUTER_SLOT, false)),
        ] {
            claims.set(claimant, prefixes.iter().map(|prefix| (*prefix, owner)));
        }
        Self { claims, cache: OwnerCache::over(tables), has_leftovers: true }
    }

    /// A lease without a slot goes unfiltered and uncounted, but it is not cut off and port 25 follows its grants.
    pub(crate) fn set_lease(&mut self, tables: &Tables, lease: &LeaseState, slot: Option<u32>) {
        let owner = |smtp_open| {
            slot.map_or(operator(smtp_open), |slot| AddressOwner::new(Kind::Lease, slot, smtp_open))
        };
        let addresses = lease.addresses.iter().map(|held| (held.prefix, owner(held.smtp_open)));
        self.claims.set(Claimant::Lease(lease.id.clone()), addresses.clone());

        let next_hops = [lease.next_hop4.map(IpAddr::from), lease.next_hop6.map(IpAddr::from)];
        let next_hops = next_hops.into_iter().flatten().map(|hop| (hop.into(), operator(false)));
        self.claims.set(Claimant::NextHops(lease.id.clone()), next_hops);

        let sender =
            AddressOwner(Sender::new(slot.unwrap_or(ROUTER_SLOT), true, lease.next_hop4.is_none()).0);
        let macs = lease.macs.iter().map(|mac| mac_key(mac_bits(*mac)));
        let senders = macs.chain(lease.vlan.map(|vlan| vlan_key(vlan.into())));
        let keys = addresses
            .map(|(prefix, owner)| (CacheKey::Address(Addr::from(prefix.network()).hi), owner))
            .chain(senders.map(|key| (CacheKey::Sender(key), sender)))
            .chain(slot.into_iter().flat_map(|slot| Learnt::read(tables, slot).keys(lease, slot)));
        self.cache.set(tables, &lease.id, keys.collect());
    }

    pub(crate) fn remove_lease(&mut self, tables: &Tables, id: &str) {
        self.claims.set(Claimant::Lease(id.to_owned()), None);
        self.claims.set(Claimant::NextHops(id.to_owned()), None);
        self.cache.set(tables, id, Vec::new());
    }

    pub(crate) fn set_reserved(&mut self, prefix: IpNet, is_reserved: bool) {
        self.claims.set(Claimant::Reserved(prefix), is_reserved.then_some((prefix, operator(false))));
    }

    pub(crate) fn set_pool(&mut self, prefix: IpNet, slot: Option<u32>) {
        let owner = AddressOwner::new(Kind::Pool, slot.unwrap_or(ROUTER_SLOT), false);
        self.claims.set(Claimant::Pool(prefix), [(prefix, owner)]);
    }

    pub(crate) fn write(&mut self, tables: &mut Tables) -> Result<(), Error> {
        let changes = self.claims.take_changes();
        let mut entries: HashMap<PrefixKey, Option<u32>> = HashMap::new();
        if self.has_leftovers {
            entries.extend(tables.trie.keys(PrefixKey::SITE).map(|key| (key, None)));
        }
        let mut hints: HashMap<u32, u64> = HashMap::new();
        let mut hint_at = |prefix: IpNet| {
            for bit in hint::bits(prefix.network().into(), prefix.addr().is_ipv6(), prefix.prefix_len()) {
                *hints.entry(bit / 64).or_default() |= 1 << (bit % 64);
            }
        };
        if self.has_leftovers {
            hint::SPECIAL
                .into_iter()
                .map(|(network, length)| IpNet::new_assert(network, length))
                .for_each(&mut hint_at);
        }
        for (prefix, owner) in changes {
            entries.insert(trie::key(PrefixKey::SITE, prefix), owner.map(|owner| owner.0));
            if owner.is_some() {
                hint_at(prefix);
            }
        }

        for (&index, bits) in &hints {
            let word = &tables.global().hints[index as usize];
            word.set(word.get() | bits);
        }
        write_trie(tables, entries)?;
        self.cache.write(tables);
        // A hint too many only costs a look into the trie, so hints are cleared only when all prefixes are at hand.
        if std::mem::take(&mut self.has_leftovers) {
            for (index, word) in (0..).zip(tables.global().hints.iter()).filter(|(_, word)| word.get() != 0) {
                word.set(hints.get(&index).copied().unwrap_or(0));
            }
        }
        Ok(())
    }
}

/// Entries go in from the longest to the shortest, and then out from the shortest to the longest. So at each step
/// an address has either its former owner or its next.
fn write_trie(tables: &mut Tables, entries: HashMap<PrefixKey, Option<u32>>) -> Result<(), Error> {
    let (mut added, mut removed): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|(_, value)| value.is_some());
    added.sort_unstable_by_key(|(key, _)| Reverse(key.bits));
    removed.sort_unstable_by_key(|(key, _)| key.bits);
    added.into_iter().chain(removed).try_for_each(|(key, value)| tables.trie.set(key, value))
}
