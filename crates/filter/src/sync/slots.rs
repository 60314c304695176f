//! Which lease or pool has which slot.

use std::collections::{BTreeMap, HashMap, VecDeque};

use glacis_detect::Pool;
use glacis_packet::{addr::Addr, maps::ROUTER_SLOT};
use ipnet::IpNet;

use crate::{
    Tables,
    kernel::{
        mapped_array::wipe,
        tables::{read_text, write_text},
    },
};

/// What [`SlotRecord::state`](glacis_packet::maps::SlotRecord::state) holds.
const FREE: u32 = 0;
const LEASE: u32 = 1;
const POOL: u32 = 2;
/// The lease has ended, and its last counts are still to be reported.
const ENDED: u32 = 3;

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
}

#[derive(Default)]
pub(crate) struct Slots {
    leases: HashMap<String, u32>,
    pools: BTreeMap<IpNet, u32>,
    /// By the first [`Addr::hi`] of each.
    pools_by_address: BTreeMap<u64, Pool>,
    /// Slots that no address points to any more, and since when.
    vacated: BTreeMap<u32, u64>,
    /// The longest-free slot goes out first.
    free: VecDeque<u32>,
}

impl Slots {
    pub(crate) fn load(tables: &Tables, now: u64) -> Self {
        let mut slots = Self::default();
        for slot in ROUTER_SLOT + 1..tables.sizes.slots {
            match SlotHolder::of(tables, slot) {
                None => slots.free.push_back(slot),
                Some(_) if tables.record(slot).state.get() == ENDED => _ = slots.vacated.insert(slot, now),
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

    pub(crate) fn pool(&self, prefix: &IpNet) -> Option<u32> {
        self.pools.get(prefix).copied()
    }

    pub(crate) fn pool_of(&self, address: u64) -> Option<Pool> {
        let (_, pool) = self.pools_by_address.range(..=address).next_back()?;
        ((address ^ pool.network.hi) >> (64 - pool.bits) == 0).then_some(*pool)
    }

    /// Gives a holder a slot, unless all are taken.
    pub(crate) fn admit(&mut self, tables: &Tables, holder: SlotHolder) -> Option<u32> {
        // A restored database can bring an ended lease back, and its counters must go on from where they were.
        let former =
            self.vacated.keys().copied().find(|&slot| SlotHolder::of(tables, slot).as_ref() == Some(&holder));
        let slot = former.or_else(|| self.free.pop_front())?;
        self.vacated.remove(&slot);
        let record = tables.record(slot);
        let (state, name) = match &holder {
            SlotHolder::Lease(id) => (LEASE, id.clone()),
            SlotHolder::Pool(prefix) => (POOL, prefix.to_string()),
        };
        write_text(&record.name, &name);
        record.state.set(state);
        self.enter(holder, slot);
        Some(slot)
    }

    /// Takes the slots of the leases and pools that are no longer wanted, and returns them.
    pub(crate) fn evict(
        &mut self,
        tables: &Tables,
        now: u64,
        keep_lease: impl Fn(&str) -> bool,
        keep_pool: impl Fn(&IpNet) -> bool,
    ) -> Vec<u32> {
        let mut evicted: Vec<u32> =
            self.leases.extract_if(|id, _| !keep_lease(id)).map(|(_, slot)| slot).collect();
        evicted.iter().for_each(|&slot| tables.record(slot).state.set(ENDED));
        evicted.extend(self.pools.extract_if(.., |prefix, _| !keep_pool(prefix)).map(|(_, slot)| slot));
        self.pools_by_address.retain(|_, pool| !evicted.contains(&pool.slot));
        self.vacated.extend(evicted.iter().map(|&slot| (slot, now)));
        evicted
    }

    /// Clears and frees the slots that were vacated before `time`.
    pub(crate) fn release(&mut self, tables: &Tables, time: u64) -> Vec<u32> {
        let released: Vec<u32> =
            self.vacated.extract_if(.., |_, since| *since < time).map(|(slot, _)| slot).collect();
        for &slot in &released {
            tables.flows_of(slot).iter().for_each(wipe);
            tables.counters_of(slot).for_each(wipe);
            wipe(tables.machine(slot));
            tables.record(slot).state.set(FREE);
            wipe(tables.record(slot));
        }
        self.free.extend(&released);
        released
    }
}
