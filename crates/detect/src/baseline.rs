//! Samples of the site's unsolicited traffic while there is no flood. A fingerprint that matches one must not drop.

use std::collections::VecDeque;

use glacis_packet::{
    class::{CLASSES, Class},
    rule::Features,
};

use crate::pattern::Pattern;

const KEPT_PER_CLASS: usize = 2048;
const MOST_WAITING: usize = 4096;
/// A flood's first packets arrive before its alarm, so a sample waits this many milliseconds.
const QUARANTINE: u64 = 3_000;

struct Waiting {
    time: u64,
    /// The slot that the sample was taken at, and the slot of its pool.
    slots: [u32; 2],
    class: Class,
    features: Features,
}

#[derive(Default)]
pub(crate) struct Baseline {
    waiting: VecDeque<Waiting>,
    kept: [VecDeque<Features>; CLASSES],
}

impl Baseline {
    pub(crate) fn offer(&mut self, time: u64, slots: [u32; 2], class: Class, features: Features) {
        if self.waiting.len() < MOST_WAITING {
            self.waiting.push_back(Waiting { time, slots, class, features });
        }
    }

    /// Keeps the samples that have waited long enough, unless their slot has come under attack.
    pub(crate) fn admit(&mut self, now: u64, is_attacked: impl Fn(u32) -> bool) {
        while let Some(sample) = self.waiting.pop_front_if(|sample| sample.time + QUARANTINE <= now) {
            if !sample.slots.into_iter().any(&is_attacked) {
                let kept = &mut self.kept[sample.class as usize];
                if kept.len() == KEPT_PER_CLASS {
                    kept.pop_front();
                }
                kept.push_back(sample.features);
            }
        }
    }

    pub(crate) fn has_seen(&self, class: Class, pattern: &Pattern) -> bool {
        self.kept[class as usize].iter().any(|features| pattern.matches(features))
    }
}
