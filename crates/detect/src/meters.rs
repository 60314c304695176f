//! The meters of all slots, kept so that a tick visits only those that something has happened to.

use std::collections::{BTreeSet, HashMap, VecDeque};

use glacis_packet::class::Class;

use crate::meter::{Meter, OLDEST, ParsedSample};

const MOST_METERS: usize = 1 << 17;

/// A slot, and a class of its traffic.
pub(crate) type MeterKey = (u32, Class);

#[derive(Default)]
pub(crate) struct Meters {
    meters: HashMap<MeterKey, Meter>,
    /// The meters that the next tick must visit. They are in order, so that the same traffic always gets the same alarms.
    due: BTreeSet<MeterKey>,
    /// Each meter once, with the time at which to see whether it has run out of samples.
    expiries: VecDeque<(u64, MeterKey)>,
}

impl Meters {
    /// Returns how many samples the meter has had since the last tick. When there are too many meters, a sample that
    /// would need another is ignored.
    pub(crate) fn push(&mut self, key: MeterKey, sample: ParsedSample) -> usize {
        if !self.meters.contains_key(&key) {
            if self.meters.len() >= MOST_METERS {
                return 0;
            }
            self.expiries.push_back((sample.sample.time + OLDEST, key));
        }
        self.due.insert(key);
        let meter = self.meters.entry(key).or_default();
        meter.push(sample);
        meter.fresh
    }

    /// Has the next tick visit a meter even if it gets no new sample.
    pub(crate) fn keep_due(&mut self, key: MeterKey) {
        self.due.insert(key);
    }

    pub(crate) fn get_mut(&mut self, key: MeterKey) -> Option<&mut Meter> {
        self.meters.get_mut(&key)
    }

    pub(crate) fn forget(&mut self, slot: u32) {
        for class in Class::ALL {
            self.meters.entry((slot, class)).and_modify(|meter| *meter = Meter::default());
        }
    }

    /// Moves the meters that are due on to `now`, and returns those of them that still have samples.
    pub(crate) fn take_due(&mut self, now: u64) -> Vec<MeterKey> {
        while let Some((_, key)) = self.expiries.pop_front_if(|(time, _)| *time < now) {
            if self.meters.get(&key).is_some_and(|meter| meter.has_samples_at(now)) {
                self.expiries.push_back((now + OLDEST, key));
            } else {
                self.meters.remove(&key);
            }
        }
        let due = std::mem::take(&mut self.due).into_iter();
        due.filter(|key| self.meters.get_mut(key).is_some_and(|meter| meter.age(now))).collect()
    }
}
