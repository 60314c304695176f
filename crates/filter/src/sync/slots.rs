//! Which lease or pool has which slot.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use glacis_detect::Pool;
use glacis_packet::{addr::Addr, maps::ROUTER_SLOT};
use glacis_wire::router_status::{MAX_UNPLACED_LEASES, UnplacedLeases};
use ipnet::IpNet;

use crate::{
    kernel::{
        mapped_array::wipe,
        tables::{Tables, read_text, write_text},
    },
    sync::{changes::ChangedKeys, desired::Desired},
};

/// What [`SlotRecord::state`](glacis_packet::maps::SlotRecord::state) holds.
const FREE: u32 = 0;
const LEASE: u32 = 1;
const POOL: u32 = 2;
/// The lease has ended, and its last counts are still to be reported.
const ENDED: u32 = 3;

/// The slot that suspended leases share when they have none of their own. It is never given out.
pub(crate) fn shared_suspended_slot(tables: &Tables) -> u32 {
    tables.sizes.slots - 1
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum SlotHolder {
    Lease(String),
    Pool(IpNet),
}

impl SlotHolder {
    pub(crate) fn of(tables: &Tables, slot: u32) -> Option<Self> {
        let record = tables.records.get(slot as usize)?;
        match record.state.get() {
            LEASE | ENDED => Some(Self::Lease(read_text(&record.name))),
            POOL => read_text(&record.name).parse().ok().map(Self::Pool),
            _ => None,
        }
    }

    pub(crate) fn is_in(&self, desired: &Desired) -> bool {
        match self {
            Self::Lease(id) => desired.leases.contains_key(id),
            Self::Pool(prefix) => desired.pools.contains(prefix),
        }
    }

    pub(crate) fn write(&self, tables: &Tables, slot: u32) {
        let (state, name) = match self {
            Self::Lease(id) => (LEASE, id.clone()),
            Self::Pool(prefix) => (POOL, prefix.to_string()),
        };
        write_text(&tables.record(slot).name, &name);
        tables.record(slot).state.set(state);
    }
}

#[derive(Default)]
pub(crate) struct Slots {
    leases: HashMap<String, u32>,
    pools: BTreeMap<IpNet, u32>,
    /// By the first [`Addr::hi`] of each.
    pools_by_address: BTreeMap<u64, Pool>,
    /// Slots that no address points to any more, and since when, by their last holder.
    vacated: HashMap<SlotHolder, (u32, u64)>,
    /// The leases and pools that asked for a slot when none was free.
    waiting: HashSet<SlotHolder>,
    /// The longest-free slot goes out first.
    free: VecDeque<u32>,
}

impl Slots {
    pub(crate) fn load(tables: &Tables, now: u64) -> Self {
        let mut slots = Self::default();
        for slot in ROUTER_SLOT + 1..tables.sizes.slots {
            match SlotHolder::of(tables, slot) {
                None if slot == shared_suspended_slot(tables) => {}
                None => slots.free.push_back(slot),
                Some(holder) if tables.record(slot).state.get() == ENDED => {
                    _ = slots.vacated.insert(holder, (slot, now))
                }
                Some(holder) => slots.enter(holder, slot),
            }
        }
        slots
    }

    fn enter(&mut self, holder: SlotHolder, slot: u32) {
        match holder {
            SlotHolder::Lease(id) => _ = self.leases.insert(id, slot),
            SlotHolder::Pool(prefix) => {
                let network = Addr::from(prefix.network());
                let bits = Addr::mask(prefix.addr().is_ipv6(), prefix.prefix_len()).hi.count_ones().max(1);
                self.pools_by_address.insert(network.hi, Pool { slot, network, bits });
                self.pools.insert(prefix, slot);
            }
        }
    }

    pub(crate) fn lease(&self, id: &str) -> Option<u32> {
        self.leases.get(id).copied()
    }

    pub(crate) fn leases(&self) -> impl ExactSizeIterator<Item = (&str, u32)> {
        self.leases.iter().map(|(id, slot)| (id.as_str(), *slot))
    }

    pub(crate) fn pools(&self) -> impl Iterator<Item = (IpNet, u32)> {
        self.pools.iter().map(|(prefix, slot)| (*prefix, *slot))
    }

    pub(crate) fn of(&self, holder: &SlotHolder) -> Option<u32> {
        match holder {
            SlotHolder::Lease(id) => self.lease(id),
            SlotHolder::Pool(prefix) => self.pools.get(prefix).copied(),
        }
    }

    /// Every lease and pool that has a slot or is waiting for one.
    pub(crate) fn holders(&self) -> impl Iterator<Item = SlotHolder> {
        let leases = self.leases.keys().cloned().map(SlotHolder::Lease);
        leases.chain(self.pools.keys().copied().map(SlotHolder::Pool)).chain(self.waiting.iter().cloned())
    }

    /// How many leases and pools are waiting for a slot.
    pub(crate) fn unplaced(&self) -> usize {
        self.waiting.len()
    }

    /// The leases that are waiting for a slot, in order.
    pub(crate) fn unplaced_leases(&self) -> UnplacedLeases {
        let mut ids = Vec::from_iter(self.waiting.iter().filter_map(|holder| match holder {
            SlotHolder::Lease(id) => Some(id),
            SlotHolder::Pool(_) => None,
        }));
        ids.sort_unstable();
        UnplacedLeases {
            count: ids.len() as u64,
            ids: ids.into_iter().take(MAX_UNPLACED_LEASES).cloned().collect(),
        }
    }

    /// Whether every lease and pool would have a slot after a batch. Those that the batch ends free none yet.
    pub(crate) fn have_room(&self, desired: &Desired, changed: &ChangedKeys) -> bool {
        let mut wanted = self.waiting.clone();
        if changed.whole_site {
            wanted.extend(desired.leases.keys().cloned().map(SlotHolder::Lease));
            wanted.extend(desired.pools.iter().copied().map(SlotHolder::Pool));
        }
        wanted.extend(changed.leases.iter().cloned().map(SlotHolder::Lease));
        wanted.retain(|holder| {
            holder.is_in(desired) && self.of(holder).is_none() && !self.vacated.contains_key(holder)
        });
        wanted.len() <= self.free.len()
    }

    pub(crate) fn can_admit_waiting(&self) -> bool {
        !self.waiting.is_empty() && !self.free.is_empty()
    }

    pub(crate) fn pool_of(&self, address: u64) -> Option<Pool> {
        let (_, pool) = self.pools_by_address.range(..=address).next_back()?;
        ((address ^ pool.network.hi) >> (64 - pool.bits) == 0).then_some(*pool)
    }

    /// The holder's slot, which is given out now if it has none. `None` when all are taken.
    pub(crate) fn admit(&mut self, tables: &Tables, holder: SlotHolder) -> Option<u32> {
        if let Some(slot) = self.of(&holder) {
            return Some(slot);
        }
        // A restored database can bring an ended lease back, and its counters must go on from where they were.
        let former = self.vacated.remove(&holder).map(|(slot, _)| slot);
        let Some(slot) = former.or_else(|| self.free.pop_front()) else {
            self.waiting.insert(holder);
            return None;
        };
        self.waiting.remove(&holder);
        holder.write(tables, slot);
        self.enter(holder, slot);
        Some(slot)
    }

    /// Takes the slot of a lease or pool that is gone, and returns it.
    pub(crate) fn evict(&mut self, tables: &Tables, holder: SlotHolder, now: u64) -> Option<u32> {
        self.waiting.remove(&holder);
        let slot = self.of(&holder)?;
        match &holder {
            SlotHolder::Lease(id) => {
                self.leases.remove(id);
                tables.record(slot).state.set(ENDED);
            }
            SlotHolder::Pool(prefix) => {
                self.pools.remove(prefix);
                self.pools_by_address.retain(|_, pool| pool.slot != slot);
            }
        }
        tables.record(slot).port_gbps.set(0);
        self.vacated.insert(holder, (slot, now));
        Some(slot)
    }

    pub(crate) fn vacated_before(&self, time: u64) -> impl Iterator<Item = u32> {
        self.vacated.values().filter(move |(_, since)| *since < time).map(|(slot, _)| *slot)
    }

    /// Clears and frees the slots that were vacated before `time`. Their entries in the shared flow table must have
    /// been cleared first.
    pub(crate) fn release(&mut self, tables: &Tables, time: u64) -> Vec<u32> {
        let released: Vec<u32> =
            self.vacated.extract_if(|_, (_, since)| *since < time).map(|(_, (slot, _))| slot).collect();
        for &slot in &released {
            tables.own_buckets_of(slot).iter().for_each(wipe);
            tables.clear_slot(slot);
            tables.record(slot).state.set(FREE);
            wipe(tables.record(slot));
        }
        self.free.extend(&released);
        released
    }
}
