//! Reads and writes the flow tables from user space.

use std::ops::Range;

use glacis_packet::{
    flow::{Flow, tick},
    flow_table::{self, FlowPlace},
};

use crate::{
    clock::Now,
    kernel::{host_run::HostRun, tables::Tables},
};

impl Tables {
    /// The live flows in a slot's own table.
    pub(crate) fn own_flows(&self, slot: u32, tick: u32) -> impl Iterator<Item = Flow> {
        let entries =
            self.own_buckets_of(slot).iter().flat_map(|bucket| &bucket.ways).map(|way| Flow(way.get()));
        entries.filter(move |flow| flow.is_live(tick))
    }

    /// Whether the shared table may hold a live flow.
    pub fn has_spilled(&self, now: Now) -> bool {
        !self.shared_buckets_in_use(tick(now.ms)).is_empty()
    }

    /// The buckets of the shared table that may hold a live flow: all of them, or none.
    pub(crate) fn shared_buckets_in_use(&self, tick: u32) -> Range<u32> {
        0..if self.settings().spilled_until.get() > tick { self.sizes.shared_buckets } else { 0 }
    }

    /// The live flows in these buckets of the shared table, each with its slot.
    pub(crate) fn spilled_flows(&self, buckets: Range<u32>, tick: u32) -> impl Iterator<Item = (u32, Flow)> {
        buckets.flat_map(move |index| {
            let words = self.shared_flows[index as usize].ways.iter().map(|way| way.get());
            let live = words.filter(move |word| *word != 0 && Flow(*word).is_live(tick));
            live.map(move |word| flow_table::read_shared(word, index, self.sizes.shared_buckets))
        })
    }

    /// Stores a flow as the kernel program would, in place of any entry that it has.
    pub(crate) fn store_flow(&self, slot: u32, flow: Flow, tick: u32) {
        if let Some(place) = FlowPlace::new(&HostRun::new(self), self.global(), slot, flow.tag()) {
            place.store(flow, tick);
        }
    }

    /// Takes an established flow's way back for other flows. Its packets still pass.
    pub(crate) fn evict_flow(&self, slot: u32, flow: Flow, tick: u32) {
        if let Some(place) = FlowPlace::new(&HostRun::new(self), self.global(), slot, flow.tag()) {
            place.evict(flow, tick);
        }
    }

    /// Stores a flow from a copy of another table, unless this one has an entry for it that is as late.
    pub(crate) fn merge_flow(&self, slot: u32, flow: Flow, tick: u32) {
        /// Two routers' ticks are not in step, so each copy can seem this much later than its original.
        const SLACK: u32 = 8;
        let host = HostRun::new(self);
        let held = FlowPlace::new(&host, self.global(), slot, flow.tag())
            .map_or(Flow::UNKNOWN, |place| place.find(tick));
        if held == Flow::UNKNOWN || held.ticks_left(tick) + SLACK < flow.ticks_left(tick) {
            self.store_flow(slot, flow, tick);
        }
    }

    /// The tick until which some of the slot's established flows may have no entry; 0 if none ever lacked one.
    pub(crate) fn unplaced_until(&self, slot: u32) -> u32 {
        self.own_buckets_of(slot).iter().map(|bucket| bucket.overflow.until()).max().unwrap_or(0)
    }

    /// Adds the marks with which the `old` maps let flows pass that found no room. `slots` has pairs of a slot there
    /// and the same lease's slot here.
    pub(crate) fn merge_overflow(&self, old: &Self, slots: impl Iterator<Item = (u32, u32)>, tick: u32) {
        let outgrown = Vec::from_iter(slots.filter(|(old_slot, _)| old.unplaced_until(*old_slot) > tick));
        if outgrown.is_empty() {
            return;
        }
        for &(old_slot, slot) in &outgrown {
            for (_, from, to) in paired(old.own_buckets_of(old_slot), self.own_buckets_of(slot)) {
                to.overflow.merge(&from.overflow, tick);
            }
        }
        let shared = paired(&old.shared_flows[..], &self.shared_flows[..]);
        for (index, from, to) in shared.filter(|(_, from, _)| from.overflow.until() > tick) {
            for &(_, slot) in outgrown.iter().filter(|(old_slot, _)| from.is_marked_by(*old_slot, index)) {
                to.sign(slot, index, tick);
                to.overflow.merge(&from.overflow, tick);
            }
        }
    }

    /// For every slot, whether it is one of `slots` and has ever had a flow in the shared table. `None` if none is.
    pub(crate) fn spilled_among(&self, slots: impl Iterator<Item = u32>) -> Option<Vec<bool>> {
        let has_spilled =
            |slot: &u32| self.own_buckets_of(*slot).iter().any(|bucket| bucket.spilled_until().get() != 0);
        let mut spilled = vec![false; self.sizes.slots as usize];
        slots.filter(has_spilled).for_each(|slot| spilled[slot as usize] = true);
        spilled.contains(&true).then_some(spilled)
    }

    /// Clears, in these buckets of the shared table, the entries of the slots for which `slots` is true.
    pub(crate) fn forget_spilled_flows(&self, slots: &[bool], buckets: Range<u32>) {
        let buckets = &self.shared_flows[buckets.start as usize..buckets.end as usize];
        for way in buckets.iter().flat_map(|bucket| &bucket.ways) {
            let word = way.get();
            if word != 0 && slots.get((word as u32 & (self.sizes.shared_buckets - 1)) as usize) == Some(&true)
            {
                way.clear_if(word);
            }
        }
    }
}

/// The buckets of two tables that one hash can lead to, with their index in the larger. A bucket's index is the low
/// bits of the hash, so the smaller table repeats along the larger.
fn paired<'a, B>(old: &'a [B], new: &'a [B]) -> impl Iterator<Item = (u32, &'a B, &'a B)> {
    let pairs = old.iter().cycle().zip(new.iter().cycle()).take(old.len().max(new.len()));
    (0..).zip(pairs).map(|(index, (from, to))| (index, from, to))
}

#[cfg(test)]
mod tests {
    use glacis_packet::flow::state;

    use super::*;
    use crate::{Config, MapSizes};

    #[test]
    fn a_reset_to_a_stranger_leaves_a_connection_with_a_short_tag_known() {
        let mut config = Config::offline("ams");
        (config.max_machines, config.shared_flows) = (10, Some(1 << 14));
        let (tables, slot, tick) = (Tables::in_memory(MapSizes::new(&config, 1)).unwrap(), 5, 100);
        let (connection, stranger) = (0x0123_4567, 0x5a_0123_4567);
        tables.store_flow(slot, Flow::new(connection, state::CONNECTED, tick + 40_000), tick);
        tables.store_flow(slot, Flow::new(stranger, state::CLOSING, tick + 2_000), tick);

        let host = HostRun::new(&tables);
        assert_ne!(
            FlowPlace::new(&host, tables.global(), slot, connection).unwrap().find(tick),
            Flow::UNKNOWN
        );
    }
}
