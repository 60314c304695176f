//! A lease's [`Whereabouts`] as a value, and their way into the maps and out of them.
//!
//! The maps hold the only copy, so a new daemon goes on from what the last one had learnt.

use std::net::IpAddr;

use glacis_packet::{
    addr::Addr,
    maps::{MAX_MACS, SlotConfig},
    owner::{AddressOwner, Kind, mac_key, next_hop_key, vlan_key},
    whereabouts::{MAC_BITS, Sender, Whereabouts, station},
};
use glacis_wire::filter_state::LeaseState;

use crate::{
    kernel::tables::Tables,
    sync::{addresses::mac_bits, owner_cache::CacheKey},
};

/// A MAC address and its [flags](station).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Station(pub u64);

impl Station {
    pub(crate) fn mac(self) -> u64 {
        self.0 & MAC_BITS
    }

    pub(crate) fn has(self, any_flag: u64) -> bool {
        self.0 & any_flag != 0
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Learnt {
    pub stations: Vec<Station>,
    pub vlan: u32,
    /// See [`Whereabouts::own_link`].
    pub own_link: u32,
}

impl Learnt {
    pub(crate) fn read(tables: &Tables, slot: u32) -> Self {
        let Whereabouts { stations, vlan, own_link, .. } = &tables.record(slot).whereabouts;
        let stations = stations.iter().map(|word| Station(word.get())).filter(|station| station.0 != 0);
        Self { stations: stations.collect(), vlan: vlan.get(), own_link: own_link.get() }
    }

    pub(crate) fn write(&self, tables: &Tables, slot: u32) {
        let Whereabouts { stations, vlan, own_link, .. } = &tables.record(slot).whereabouts;
        for (index, word) in stations.iter().enumerate() {
            word.set(self.stations.get(index).map_or(0, |station| station.0));
        }
        vlan.set(self.vlan);
        own_link.set(self.own_link);
    }

    fn is_located(&self) -> bool {
        self.stations.iter().any(|station| station.has(station::CURRENT))
    }

    /// The entries by which the cache finds the lease's machine, besides the registered ones.
    pub(crate) fn keys(&self, lease: &LeaseState, slot: u32) -> Vec<(CacheKey, AddressOwner)> {
        let sender = |on_link| AddressOwner(Sender::new(slot, false, on_link).0);
        let own = self.stations.iter().filter(|station| station.has(station::IDENTIFIES));
        let macs = own.map(|station| (mac_key(station.mac()), sender(station.has(station::ON_LINK))));
        let vlan = (self.own_link != 0 && lease.vlan.is_none()).then(|| (vlan_key(self.vlan), sender(false)));
        let next_hop =
            lease.next_hop6.filter(|hop| hop.is_unicast_link_local() && self.is_located()).map(|hop| {
                (next_hop_key(self.vlan, IpAddr::V6(hop).into()), AddressOwner::new(Kind::Lease, slot, false))
            });
        macs.chain(vlan).chain(next_hop).map(|(key, value)| (CacheKey::Learnt(key), value)).collect()
    }

    /// The entries for [`SlotConfig::macs`]. A station that is yet to be confirmed is left out, since the kernel program
    /// notes a frame's source only if it matches none of them.
    fn usual_places(&self) -> Vec<u64> {
        if !self.is_located() {
            return Vec::new();
        }
        let mut settled = self.stations.clone();
        settled.retain(|station| {
            station.has(station::CONFIRMED)
                || (station.has(station::CURRENT) && station.has(station::SHARED | station::FORMER))
        });
        settled.sort_by_key(|station| !station.has(station::CURRENT));
        // With none settled, an entry that no frame matches still says that the lease is located.
        let macs = settled.iter().map(|station| station.mac()).chain(settled.is_empty().then_some(0));
        macs.map(|mac| SlotConfig::learnt(self.vlan, mac)).collect()
    }
}

/// Writes all that binds a lease's frames to its machine: what is registered, and what has been learnt.
pub(crate) fn write_bindings(tables: &Tables, slot: u32, lease: &LeaseState) {
    let (config, whereabouts) = (tables.slot_config(slot), &tables.record(slot).whereabouts);
    let mut learnt = Learnt::read(tables, slot);
    let machine = name_hash(&lease.machine);
    if whereabouts.machine.get() != machine {
        // The former machine may go on answering for the lease, and must not be taken for the new one.
        let former = learnt.stations.iter().filter(|station| station.has(station::CURRENT));
        let stations = former.map(|station| Station(station.mac() | station::FORMER)).collect();
        learnt = Learnt { stations, ..Learnt::default() };
        learnt.write(tables, slot);
        whereabouts.heard.set(0);
        whereabouts.machine.set(machine);
    }
    let [v4, v6] = [lease.next_hop4.map(IpAddr::from), lease.next_hop6.map(IpAddr::from)]
        .map(|hop| hop.map(Addr::from).unwrap_or_default());
    whereabouts.next_hops.iter().zip([v4.hi, v6.hi, v6.lo]).for_each(|(word, value)| word.set(value));

    config.vlan.set(lease.vlan.unwrap_or(0).into());
    let registered = Vec::from_iter(lease.macs.iter().copied().map(mac_bits));
    // The first entry says whether they are binding. So it is written last if they are to be, and otherwise first.
    let mut order: [usize; MAX_MACS] = std::array::from_fn(|index| index);
    let entries = if registered.is_empty() {
        learnt.usual_places()
    } else {
        order.reverse();
        registered
    };
    order.into_iter().for_each(|index| config.macs[index].set(entries.get(index).copied().unwrap_or(0)));
}

/// Gives a slot of new maps what was learnt of its holder in the former ones.
pub(crate) fn copy(from: &Tables, to: &Tables, slot: u32) {
    Learnt::read(from, slot).write(to, slot);
    let [from, to] = [from, to].map(|tables| &tables.record(slot).whereabouts);
    to.machine.set(from.machine.get());
    to.heard.set(from.heard.get());
}

/// Every release must compute the same, or an upgrade would look like a move.
fn name_hash(name: &str) -> u64 {
    let digest = ring::digest::digest(&ring::digest::SHA256, name.as_bytes());
    digest.as_ref().first_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
}
