//! The loads that the site's other routers have reported, which the detector adds to this router's own.

use std::collections::HashMap;

use glacis_detect::Load;

/// For how many milliseconds a peer's report holds.
const FRESH: u64 = 1_000;

/// A slot, whether the peer is watching it, and its load there.
type SlotLoad = (u32, bool, Load);

/// By a peer's name: until when its last report holds, and the loads in it.
#[derive(Default)]
pub(crate) struct PeerLoads(HashMap<String, (u64, Vec<SlotLoad>)>);

impl PeerLoads {
    /// Takes a peer's report in place of its last, and forgets those that no longer hold.
    pub(crate) fn insert(&mut self, router: &str, loads: Vec<SlotLoad>, now: u64) {
        self.0.retain(|_, (until, _)| *until > now);
        self.0.insert(router.to_owned(), (now + FRESH, loads));
    }

    /// Until when every report holds, if at least this many `peers` have sent one.
    pub(crate) fn complete_until(&self, peers: usize) -> Option<u64> {
        self.0.values().map(|(until, _)| *until).min().filter(|_| self.0.len() >= peers)
    }

    /// The peers' loads added up, and whether any of them is watching the slot.
    pub(crate) fn loads(&self, now: u64) -> HashMap<u32, (bool, Load)> {
        let mut sums: HashMap<u32, (bool, Load)> = HashMap::new();
        for &(slot, watched, load) in
            self.0.values().filter(|(until, _)| *until > now).flat_map(|(_, loads)| loads)
        {
            let sum = sums.entry(slot).or_default();
            *sum = (sum.0 || watched, sum.1 + load);
        }
        sums
    }

    pub(crate) fn fresh_peers(&self, now: u64) -> usize {
        self.0.values().filter(|(until, _)| *until > now).count()
    }
}
