//! Measures of offered load: exact ones from counters, and rough ones from samples.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    hash::Hash,
    ops::Add,
};

use glacis_packet::{
    Captured, Link,
    class::{CLASSES, Class},
    maps::{ClassCounters, Sample},
    packet::Packet,
    rule::{Features, Field},
};

use crate::limits::Throughput;

/// One slot's counters of unsolicited traffic, summed over the CPUs. They wrap.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub packets: [u32; CLASSES],
    /// In units of [`ClassCounters::SIZE_UNIT`] bytes.
    pub size: [u32; CLASSES],
    pub accepted: u32,
    pub connected: u32,
}

/// How fast a slot's counters rose between two [readings](Reading), for each second.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    pub offered: [Throughput; CLASSES],
    pub accepted: f64,
    pub connected: f64,
}

impl Reading {
    pub(crate) fn since(&self, earlier: &Self, milliseconds: u64) -> Load {
        let rate =
            |now: u32, then: u32| f64::from(now.wrapping_sub(then)) * 1000.0 / milliseconds.max(1) as f64;
        Load {
            offered: std::array::from_fn(|class| Throughput {
                packets: rate(self.packets[class], earlier.packets[class]),
                bits: rate(self.size[class], earlier.size[class]) * f64::from(ClassCounters::SIZE_UNIT * 8),
            }),
            accepted: rate(self.accepted, earlier.accepted),
            connected: rate(self.connected, earlier.connected),
        }
    }
}

impl Load {
    /// What was offered in a class, less the first packets of flows that went on to be real.
    pub(crate) fn unanswered(&self, class: Class) -> Throughput {
        let offered = self.offered[class as usize];
        let answered = match class {
            // Real clients finish their handshakes; allow each one a retransmission.
            Class::Syn => 2.0 * self.accepted,
            Class::OutboundSyn | Class::OutboundDatagram => 2.0 * self.connected,
            _ => 0.0,
        };
        offered.times((1.0 - answered / offered.packets.max(1.0)).max(0.0))
    }
}

impl Add for Load {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            offered: std::array::from_fn(|class| self.offered[class] + other.offered[class]),
            accepted: self.accepted + other.accepted,
            connected: self.connected + other.connected,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct ParsedSample {
    pub sample: Sample,
    pub features: Features,
}

impl ParsedSample {
    pub(crate) fn parse(sample: &Sample, class: Class) -> Option<Self> {
        let mut bytes = sample.bytes;
        let frame =
            Captured { bytes: bytes.get_mut(..sample.captured as usize)?, length: sample.frame_length };
        let packet = Packet::parse(&frame, &Link::parse(&frame)?)?;
        let (local, remote) = if class.is_inbound() {
            (packet.destination, packet.source)
        } else {
            (packet.source, packet.destination)
        };
        Some(Self { sample: *sample, features: Features::new(&packet, local, remote, false) })
    }
}

/// Samples from the last so many milliseconds make an estimate.
const RECENT: u64 = 300;
/// Where recent samples are few, up to [`ENOUGH`] of this age in milliseconds are used too.
pub(crate) const OLDEST: u64 = 2_000;
const ENOUGH: usize = 32;
const MOST: usize = 256;
/// A frame this long is taken for one of a stream that fills its packets.
const FULL_SIZE: u32 = 1200;
/// Linux's ephemeral ports begin here.
const EPHEMERAL: u64 = 32_768;

/// The latest samples of one class of one slot.
#[derive(Default)]
pub(crate) struct Meter {
    seen: VecDeque<ParsedSample>,
    /// How many samples have come since the last tick.
    pub fresh: usize,
    /// The traffic that the fresh samples stand for, even those that have been pushed out again.
    fresh_volume: Throughput,
    /// The time of each recent tick, and the traffic that its samples stood for.
    volumes: VecDeque<(u64, Throughput)>,
    /// When the load began to be a flood, and for how many ticks in a row it has been one.
    pub excess: Option<(u64, u32)>,
}

impl Meter {
    pub(crate) fn push(&mut self, seen: ParsedSample) {
        if self.seen.len() == MOST {
            self.seen.pop_front();
        }
        let one = Throughput { packets: 1.0, bits: f64::from(seen.sample.frame_length) * 8.0 };
        self.fresh_volume = self.fresh_volume + one.times(seen.sample.weight.into());
        self.seen.push_back(seen);
        self.fresh += 1;
    }

    pub(crate) fn has_samples_at(&self, now: u64) -> bool {
        self.seen.back().is_some_and(|newest| newest.sample.time + OLDEST >= now)
    }

    /// Moves on to `now`, and says whether any sample is left.
    pub(crate) fn age(&mut self, now: u64) -> bool {
        while let Some(oldest) = self.seen.front()
            && (oldest.sample.time + OLDEST < now
                || (oldest.sample.time + RECENT < now && self.seen.len() > ENOUGH))
        {
            self.seen.pop_front();
        }
        self.volumes.retain(|(time, _)| time + RECENT > now);
        if self.fresh > 0 {
            self.volumes.push_back((now, std::mem::take(&mut self.fresh_volume)));
        }
        if self.seen.is_empty() {
            *self = Self::default();
        }
        !self.seen.is_empty()
    }

    pub(crate) fn estimate(&self) -> Throughput {
        self.volumes
            .iter()
            .fold(Throughput::default(), |sum, (_, volume)| sum + *volume)
            .times(1000.0 / RECENT as f64)
    }

    pub(crate) fn samples(&self) -> impl ExactSizeIterator<Item = &ParsedSample> + DoubleEndedIterator {
        self.seen.iter()
    }

    /// The samples that are not of streams, and their share of all. A stream is the full-size packets, or with
    /// `any_size` all packets, of a source that has a thirty-second of the traffic, and its later fragments.
    pub(crate) fn without_streams(&self, any_size: bool) -> (Vec<&ParsedSample>, f64) {
        let source = |seen: &ParsedSample| Field::REMOTE.map(|half| seen.features.get(half));
        let could_stream = |seen: &ParsedSample| {
            let from_a_service = seen.sample.class == Class::Amplifier as u32
                && seen.features.get(Field::SOURCE_PORT) < EPHEMERAL;
            any_size || (seen.sample.frame_length >= FULL_SIZE && !from_a_service)
        };
        let counts = self.count_by(|seen| could_stream(seen).then(|| source(seen)));
        let least = (self.seen.len() / 32).max(3);
        let is_of_stream = |seen: &ParsedSample| {
            (could_stream(seen) || seen.features.get(Field::LATER_FRAGMENT) == 1)
                && counts.get(&Some(source(seen))).is_some_and(|count| *count >= least)
        };
        let rest: Vec<_> = self.seen.iter().filter(|seen| !is_of_stream(seen)).collect();
        let share = rest.len() as f64 / self.seen.len().max(1) as f64;
        (rest, share)
    }

    /// Whether no one machine or address has a quarter of the samples.
    pub(crate) fn is_spread(&self, pool_slot: u32) -> bool {
        let target = |seen: &ParsedSample| match seen.sample.slot {
            slot if slot == pool_slot => None,
            slot => Some(slot),
        };
        self.count_by(target).iter().all(|(target, count)| target.is_none() || count * 4 <= self.seen.len())
    }

    /// Whether nearly every sample goes to an address or port of its own.
    pub(crate) fn is_scan(&self) -> bool {
        let target = |seen: &ParsedSample| {
            [Field::REMOTE[0], Field::REMOTE[1], Field::DESTINATION_PORT]
                .map(|field| seen.features.get(field))
        };
        let targets: HashSet<_> = self.seen.iter().map(target).collect();
        self.seen.len() >= ENOUGH / 2 && targets.len() * 10 >= self.seen.len() * 9
    }

    /// Whether at least half of the samples are each of a flow of its own, unlike those of a one-way stream.
    pub(crate) fn is_of_many_flows(&self) -> bool {
        let flow = |seen: &ParsedSample| {
            [Field::REMOTE[0], Field::REMOTE[1], Field::SOURCE_PORT, Field::DESTINATION_PORT]
                .map(|field| seen.features.get(field))
        };
        self.count_by(flow).len() * 2 >= self.seen.len()
    }

    fn count_by<K: Eq + Hash>(&self, key: impl Fn(&ParsedSample) -> K) -> HashMap<K, usize> {
        let mut counts = HashMap::new();
        self.seen.iter().for_each(|seen| *counts.entry(key(seen)).or_default() += 1);
        counts
    }
}
