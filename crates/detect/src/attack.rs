//! A flood at one slot, and what is being done about it.

use std::collections::{BTreeMap, BTreeSet};

use glacis_packet::{ceiling::Rate, class::Class, maps::Sample, rule::MAX_LISTED};

use crate::{limits::Throughput, meter::ParsedSample, pattern::Pattern, tally::Tally, vector};

/// The rest of a machine's list in the kernel is left for its pools' fingerprints.
const MOST_FINGERPRINTS: usize = MAX_LISTED * 3 / 4;
/// This many samples make a pcap file of just under the 64 KiB that a report may have. There is room for 25 vectors.
const MOST_EVIDENCE: usize = 300;
const EVIDENCE_PER_VECTOR: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Remedy {
    Drop,
    Limit(Rate),
}

/// An automatic rule. It applies to one class of unsolicited traffic, and so can never be a null route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint {
    pub class: Class,
    pub pattern: Pattern,
    pub remedy: Remedy,
    pub expires: u64,
}

impl Fingerprint {
    /// Whether this is a pool's ceiling, which applies only to the [machines that its flood hits](Attack::targets).
    pub fn is_pool_ceiling(&self) -> bool {
        matches!(self.class, Class::Tcp | Class::Udp) && self.pattern.is_whole_protocol()
    }
}

/// While an alarm lasts, its class has its lower ceiling, and a SYN must be retransmitted to get in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alarm {
    pub since: u64,
    pub until: u64,
}

/// Times are milliseconds on the filter's clock.
#[derive(Clone, Debug, Default)]
pub struct Attack {
    pub slot: u32,
    /// The machine is the source.
    pub outbound: bool,
    /// It has only been seen in samples, and may be a burst of real traffic. It is not reported until it has been measured.
    pub is_provisional: bool,
    pub began: u64,
    pub last_seen: u64,
    pub alarms: BTreeMap<Class, Alarm>,
    /// The slots and classes that get the alarm in the kernel, besides `alarms` at an inbound attack's own slot. They
    /// are the machines that a pool's flood hits, or the machine whose openings are limited.
    pub targets: BTreeMap<(u32, Class), Alarm>,
    pub fingerprints: Vec<Fingerprint>,
    pub vectors: BTreeSet<&'static str>,
    pub peak: Throughput,
    /// A few frames of each vector.
    pub evidence: BTreeMap<&'static str, Vec<Sample>>,
    pub tally: Tally,
}

impl Attack {
    pub(crate) fn raise(&mut self, class: Class, now: u64, until: u64) {
        self.last_seen = now;
        // A machine answers some of such a flood, and the flows that it answers must not escape every ceiling.
        let answered = class.is_answerable().then_some(Class::Answered);
        for class in [Some(class), answered].into_iter().flatten() {
            let alarm = self.alarms.entry(class).or_insert(Alarm { since: now, until });
            alarm.until = alarm.until.max(until);
        }
    }

    /// Adds one class's samples, oldest first, to the report. They stand for `rate` packets a second, if that has been
    /// measured yet.
    pub(crate) fn describe(&mut self, class: Class, samples: &[ParsedSample], rate: Option<f64>, now: u64) {
        let features: Vec<_> = samples.iter().map(|seen| seen.features).collect();
        self.record(vector::names(class, &features), samples.iter().rev().map(|seen| &seen.sample));
        let weights = samples.iter().map(|seen| f64::from(seen.sample.weight));
        // Until then, the samples' weights are the packets of about one tick.
        self.tally.add(class, samples, rate.unwrap_or_else(|| weights.sum::<f64>() * 10.0), now);
    }

    /// Notes the `vectors` that one class's `frames` show, and keeps frames of each until it has enough.
    pub(crate) fn record<'a>(
        &mut self,
        vectors: impl Iterator<Item = &'static str>,
        frames: impl Iterator<Item = &'a Sample>,
    ) {
        let mut wanted: Vec<_> = vectors.collect();
        self.vectors.extend(&wanted);
        for frame in frames {
            wanted.retain(|vector| {
                self.evidence.get(vector).is_none_or(|kept| kept.len() < EVIDENCE_PER_VECTOR)
            });
            if wanted.is_empty() || self.evidence.values().map(Vec::len).sum::<usize>() == MOST_EVIDENCE {
                return;
            }
            let Some(name) = vector_of(frame) else { continue };
            // A scan is known by its targets, so any frame is one of its frames.
            let Some(vector) = wanted.iter().find(|vector| [name, "scan"].contains(vector)) else { continue };
            let is_same = |kept: &Sample| (kept.time, kept.bytes) == (frame.time, frame.bytes);
            if !self.evidence.values().flatten().any(is_same) {
                self.evidence.entry(vector).or_default().push(*frame);
            }
        }
    }

    pub(crate) fn hold(&mut self, slot: u32, class: Class, now: u64, until: u64) {
        self.targets.entry((slot, class)).or_insert(Alarm { since: now, until }).until = until;
    }

    /// When the list is full, the fingerprint that has gone longest without a match makes room.
    pub(crate) fn add(&mut self, fingerprint: Fingerprint) {
        if self.fingerprints.len() >= MOST_FINGERPRINTS
            && let Some(stalest) =
                (0..self.fingerprints.len()).min_by_key(|&at| self.fingerprints[at].expires)
        {
            self.fingerprints.remove(stalest);
        }
        self.fingerprints.push(fingerprint);
        // A wide limit must not shelter what a narrower rule would drop.
        self.fingerprints.sort_by_key(|fingerprint| match fingerprint.remedy {
            Remedy::Drop => Some(0),
            Remedy::Limit(rate) => rate.packets_per_second(),
        });
    }

    /// Forgets what has expired, and says whether the attack goes on.
    pub(crate) fn age(&mut self, now: u64) -> bool {
        self.alarms.retain(|_, alarm| alarm.until > now);
        self.targets.retain(|_, alarm| alarm.until > now);
        self.fingerprints.retain(|rule| rule.expires > now && self.alarms.contains_key(&rule.class));
        !self.alarms.is_empty()
    }
}

fn vector_of(sample: &Sample) -> Option<&'static str> {
    let class = *Class::ALL.get(sample.class as usize)?;
    Some(vector::name(class, &ParsedSample::parse(sample, class)?.features))
}
