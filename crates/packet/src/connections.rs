//! A small cache of the TCP connections that are busy.
//!
//! The flow tables are far larger than a CPU's caches, so reading one costs more than all else that the filter does
//! for a packet. An entry here says that a connection is established and that its entry in the flow tables needs no
//! renewal yet. Its segments are then known on their way in, and teach nothing on their way out. An entry is good for
//! at most 131 s, and a connection that has none only costs a look-up.

use crate::{
    cell::Shared32,
    verifier::{below, equal, least, opaque},
};

const BUCKETS: usize = 1 << 16;
/// An entry holds for one period of 2^17 ms. Each connection's periods begin at a time of its own.
const PERIOD_SHIFT: u32 = 17;
/// The bits of an entry that never change, and that even a flow's [short tag](crate::flow::Flow::SHORT_TAG_BITS) has.
const IDENTITY: u32 = 0x1fff;

#[repr(C, align(32))]
struct Bucket([Shared32; 8]);

#[repr(C)]
pub struct ConnectionCache([Bucket; BUCKETS]);

/// The lower half comes from the hash alone. The upper half also depends on the slot and the period.
#[inline(always)]
fn entry(slot: u32, hash: u64, now: u64) -> u32 {
    let period = (now.wrapping_add(hash >> (64 - PERIOD_SHIFT)) >> PERIOD_SHIFT) as u32;
    ((hash >> 16) as u32).wrapping_add(period.wrapping_add(slot.wrapping_mul(40_503)) << 16)
}

impl ConnectionCache {
    #[inline(always)]
    fn ways(&self, hash: u64) -> &[Shared32; 8] {
        &self.0[hash as usize % BUCKETS].0
    }

    /// It has no branch that depends on the way, so the CPU can work ahead while the bucket comes from memory.
    #[inline(always)]
    pub(crate) fn holds(&self, slot: u32, hash: u64, now: u64) -> bool {
        let entry = entry(slot, hash, now);
        let mut found = 0;
        for way in self.ways(hash) {
            // Only a difference of zero wraps round to the top bit.
            found |= u64::from(way.get() ^ entry).wrapping_sub(1);
        }
        opaque(found) >> 63 != 0
    }

    /// Takes the way of the connection's last entry, or else a free one, or else one that the time picks.
    #[inline(always)]
    pub(crate) fn insert(&self, slot: u32, hash: u64, now: u64) {
        let (ways, entry) = (self.ways(hash), entry(slot, hash, now));
        let mut best = u64::MAX;
        for (index, way) in (0..).zip(ways) {
            let held = way.get();
            let is_another = !equal(((held ^ entry) & IDENTITY).into(), 0);
            let rank = is_another & (16 | below(0, held.into()) & 8 | (now >> 3 ^ hash >> 48 ^ index) & 7);
            best = least(best, rank << 3 | index);
        }
        ways[best as usize % 8].set(entry);
    }

    /// Removes a connection's entry. `tag` is its hash, or the tag of its entry in the flow tables.
    #[inline(always)]
    pub(crate) fn remove(&self, tag: u64) {
        let is_its = |way: &&Shared32| (way.get() ^ (tag >> 16) as u32) & IDENTITY == 0;
        if let Some(way) = self.ways(tag).iter().find(is_its) {
            way.set(0);
        }
    }
}
