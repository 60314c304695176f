//! How long a request to another network stands. No I/O.
//!
//! Once a carrier drops a flood or a scrubbing service takes it, the router sees no more of it, and only taking the
//! request back shows whether the flood is over. So each request stands for a set time, and for twice as long each time
//! that its flood proves to be still there.

use std::collections::BTreeMap;

const MOST_DOUBLINGS: u32 = 3;

struct Hold<V> {
    value: V,
    doublings: u32,
    until: u64,
}

/// Times are in milliseconds.
pub(super) struct Holds<K, V> {
    time: u64,
    held: BTreeMap<K, Hold<V>>,
    /// Holds that have run out, for as long as a flood's return counts as the same flood.
    expired: BTreeMap<K, Hold<()>>,
}

impl<K: Ord + Clone, V> Holds<K, V> {
    pub(super) fn new(seconds: u32) -> Self {
        Self { time: u64::from(seconds) * 1000, held: BTreeMap::new(), expired: BTreeMap::new() }
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = (&K, &V)> {
        self.held.iter().map(|(key, hold)| (key, &hold.value))
    }

    pub(super) fn begin(&mut self, key: K, value: V, now: u64) {
        let doublings = self.expired.remove(&key).map_or(0, |hold| MOST_DOUBLINGS.min(hold.doublings + 1));
        self.held.insert(key, Hold { value, doublings, until: now + (self.time << doublings) });
    }

    /// Starts the time of a hold again, if there is one, because its flood is still seen.
    pub(super) fn renew(&mut self, key: &K, now: u64) -> Option<&mut V> {
        let hold = self.held.get_mut(key)?;
        hold.until = now + (self.time << hold.doublings);
        Some(&mut hold.value)
    }

    /// Ends the holds that have run out, and those that may not `stay`.
    pub(super) fn sweep(&mut self, now: u64, mut stay: impl FnMut(&K, &V) -> bool) {
        self.expired.retain(|_, hold| hold.until > now);
        for (key, Hold { doublings, .. }) in self.held.extract_if(.., |_, hold| hold.until <= now) {
            self.expired.insert(key, Hold { value: (), doublings, until: now + self.time });
        }
        self.held.retain(|key, hold| stay(key, &hold.value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Begins a hold, and returns how many seconds it stands.
    fn stand(holds: &mut Holds<(), ()>, now: &mut u64) -> u64 {
        let began = *now;
        holds.sweep(began, |_, _| true);
        holds.begin((), (), began);
        while holds.iter().len() > 0 {
            *now += 1000;
            holds.sweep(*now, |_, _| true);
        }
        (*now - began) / 1000
    }

    #[test]
    fn a_flood_that_returns_at_once_is_held_for_longer() {
        let (mut holds, mut now) = (Holds::new(10), 0);
        assert_eq!([(); 5].map(|()| stand(&mut holds, &mut now)), [10, 20, 40, 80, 80]);
        now += 10_000;
        assert_eq!(stand(&mut holds, &mut now), 10);
    }

    #[test]
    fn the_time_runs_from_when_the_flood_was_last_seen() {
        let mut holds = Holds::new(10);
        holds.begin((), (), 0);
        assert!(holds.renew(&(), 9000).is_some());
        holds.sweep(18_000, |_, _| true);
        assert_eq!(holds.iter().len(), 1);
        holds.sweep(19_000, |_, _| true);
        assert!(holds.renew(&(), 19_000).is_none());
    }
}
