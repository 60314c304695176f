//! Counts each machine's established flows in the shared table, and stops the largest users once it is crowded.
//! A machine can fill the table faster than it is counted, so what it has taken far beyond its share is taken back.
//!
//! The kernel cannot keep such counts, since entries expire unseen. So the daemon reads a part of the table at each
//! tick. With the daemon dead the quotas stay as they are, and each machine still has its own table.

use std::collections::{BTreeSet, HashMap};

use glacis_packet::flow::SharedBucket;

use crate::kernel::tables::Tables;

/// A pass over the table takes this many ticks of the detector.
const TICKS_A_PASS: u32 = 64;
/// The table is crowded once established flows have this share of their ways. Buckets fill unevenly, and from about
/// here on one flow in ten thousand finds its bucket full.
const CROWDED: f64 = 1.0 / 3.0;
/// Ways are taken back until the table is about a quarter over that.
const TOLERATED: f64 = 1.25;

#[derive(Default)]
pub(crate) struct FlowQuotas {
    /// The next bucket to read.
    position: u32,
    /// By slot, what the pass under way has found.
    counting: HashMap<u32, u32>,
    /// By slot, the share of its flows that the pass under way evicts.
    excess: HashMap<u32, f64>,
    /// The slots that had any at the last pass.
    users: BTreeSet<u32>,
    /// How many established flows the last pass found in all.
    pub total: u64,
    /// How many machines have established flows that found no room, as of the last pass.
    pub outgrown: usize,
    /// The slots that may be among those.
    suspects: BTreeSet<u32>,
}

impl FlowQuotas {
    /// Picks up the quotas that an earlier daemon has left.
    pub(crate) fn load(tables: &Tables) -> Self {
        let users = (0..tables.sizes.slots).filter(|&slot| tables.record(slot).shared_flows.get() != 0);
        let users: BTreeSet<u32> = users.collect();
        Self { suspects: users.clone(), users, ..Self::default() }
    }

    /// How many established flows the shared table holds before its largest users are stopped.
    pub(crate) fn capacity(tables: &Tables) -> u64 {
        (f64::from(tables.sizes.shared_buckets) * SharedBucket::ESTABLISHED_WAYS as f64 * CROWDED) as u64
    }

    /// Reads the next part of the table, and sets the quotas if that ends a pass.
    pub(crate) fn advance(&mut self, tables: &Tables, tick: u32) {
        let (buckets, in_use) = (tables.sizes.shared_buckets, tables.shared_buckets_in_use(tick).end);
        let end = (self.position + buckets.div_ceil(TICKS_A_PASS)).min(buckets);
        for (slot, flow) in tables.spilled_flows(self.position..end.min(in_use), tick) {
            let evicts = flow.is_established()
                && self.excess.get(&slot).is_some_and(|share| rand::random_bool(*share));
            if evicts {
                tables.evict_flow(slot, flow, tick);
            }
            *self.counting.entry(slot).or_default() += u32::from(flow.is_established() && !evicts);
        }
        self.position = end % buckets;
        if self.position == 0 {
            self.end_pass(tables, tick);
        }
    }

    fn end_pass(&mut self, tables: &Tables, tick: u32) {
        let mut counts = std::mem::take(&mut self.counting);
        counts.retain(|slot, _| *slot < tables.sizes.slots);
        let quota = fair_share(counts.values().copied().collect(), Self::capacity(tables));
        let tolerated = (Self::capacity(tables) as f64 * TOLERATED) as u64;
        let limit = fair_share(counts.values().copied().collect(), tolerated).unwrap_or(u64::MAX);
        let over_limit = counts.iter().filter(|(_, count)| u64::from(**count) > limit);
        self.excess =
            over_limit.map(|(slot, count)| (*slot, 1.0 - limit as f64 / f64::from(*count))).collect();
        for &slot in self.users.iter().chain(counts.keys()) {
            let count = counts.get(&slot).copied().unwrap_or(0);
            tables.record(slot).shared_flows.set(count);
            tables
                .slot_config(slot)
                .at_flow_quota
                .set(quota.is_some_and(|quota| u64::from(count) >= quota).into());
        }
        self.total = counts.values().map(|count| u64::from(*count)).sum();
        self.users = counts.into_keys().collect();
        // A flow that finds no room is kept among those that give way, so its machine is a user for a time.
        self.suspects.extend(&self.users);
        self.suspects.retain(|&slot| tables.unplaced_until(slot) > tick);
        self.outgrown = self.suspects.len();
    }
}

/// The highest limit under which the counts add up to no more than `capacity`; `None` if they do with no limit.
fn fair_share(mut counts: Vec<u32>, mut capacity: u64) -> Option<u64> {
    counts.sort_unstable();
    for (position, count) in counts.iter().enumerate() {
        let share = capacity / (counts.len() - position) as u64;
        if u64::from(*count) > share {
            return Some(share.max(1));
        }
        capacity -= u64::from(*count);
    }
    None
}

#[cfg(test)]
mod tests {
    use super::fair_share;

    #[test]
    fn the_largest_users_share_what_the_others_leave() {
        assert_eq!(fair_share(vec![10, 20, 70], 100), None);
        assert_eq!(fair_share(vec![10, 900, 20], 100), Some(70));
        assert_eq!(fair_share(vec![10, 900, 60], 100), Some(45));
    }
}
