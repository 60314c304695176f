//! Where a flood's packets came from and went to, estimated from its samples for its report.

use std::{collections::HashMap, hash::Hash, net::IpAddr};

use glacis_packet::{
    addr::Addr,
    class::Class,
    packet::{TCP, UDP},
    rule::Field,
};

use crate::meter::ParsedSample;

/// A flood can have a new source in every packet. With twice this many keys, a ranking keeps only the largest.
const KEPT: usize = 256;
const SAMPLES_PER_TICK: usize = 32;
/// What a class's first tick stands for, and the most that any does, in milliseconds.
const FIRST_TICK: u64 = 100;
const LONGEST_TICK: u64 = 1_000;
/// A key with fewer samples or a smaller share than this is chance, as among forged sources.
const FEWEST_SAMPLES: u32 = 4;
const LEAST_SHARE: f64 = 0.01;

/// The first address of a prefix, and its length.
pub type Network = (IpAddr, u8);
/// TCP's or UDP's protocol number, and a port.
pub type Port = (u8, u16);

/// Estimated packets by key.
#[derive(Clone, Debug)]
pub struct Ranking<K> {
    /// The packets, and the samples that stood for them.
    counts: HashMap<K, (f64, u32)>,
    total: f64,
}

impl<K> Default for Ranking<K> {
    fn default() -> Self {
        Self { counts: HashMap::new(), total: 0.0 }
    }
}

impl<K: Copy + Hash + Ord> Ranking<K> {
    fn add(&mut self, key: K, packets: f64) {
        if self.counts.len() >= 2 * KEPT {
            self.counts = self.sorted().into_iter().take(KEPT).collect();
        }
        let count = self.counts.entry(key).or_default();
        *count = (count.0 + packets, count.1.saturating_add(1));
        self.total += packets;
    }

    fn sorted(&self) -> Vec<(K, (f64, u32))> {
        let mut counts: Vec<_> = self.counts.iter().map(|(key, count)| (*key, *count)).collect();
        counts
            .sort_by(|(key, count), (other_key, other)| other.0.total_cmp(&count.0).then(key.cmp(other_key)));
        counts
    }

    /// Every key that is held, the one with the most packets first.
    pub fn all(&self) -> impl Iterator<Item = (K, u64)> {
        self.sorted().into_iter().map(|(key, (packets, _))| (key, packets as u64))
    }

    /// As [`Self::all`], with only the keys that stand out.
    pub fn top(&self) -> impl Iterator<Item = (K, u64)> {
        let least = self.total * LEAST_SHARE;
        let counts = self.sorted().into_iter();
        counts
            .filter(move |(_, (packets, samples))| *packets >= least && *samples >= FEWEST_SAMPLES)
            .map(|(key, (packets, _))| (key, packets as u64))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// The site's own end: each IPv4 address as a /32, and each IPv6 address as its /64.
    pub addresses: Ranking<Network>,
    /// The far end, by /24 or /48.
    pub networks: Ranking<Network>,
    pub source_ports: Ranking<Port>,
    pub destination_ports: Ranking<Port>,
    /// For each class, the time of the last tick that was counted, and that of its newest sample.
    counted: HashMap<Class, (u64, u64)>,
}

impl Tally {
    /// Counts a tick of one class, which is flooded with `rate` packets a second. The `samples` come oldest first, and
    /// may repeat those of earlier ticks.
    ///
    /// The kernel caps each class's samples, so it is the rate that says how many packets one stands for.
    pub(crate) fn add(&mut self, class: Class, samples: &[ParsedSample], rate: f64, now: u64) {
        let (then, newest) = self.counted.get(&class).copied().unwrap_or((now.saturating_sub(FIRST_TICK), 0));
        let fresh: Vec<_> = samples.iter().filter(|seen| seen.sample.time > newest).collect();
        let Some(newest) = fresh.iter().map(|seen| seen.sample.time).max() else { return };
        self.counted.insert(class, (now, newest));

        let chosen = &fresh[fresh.len().saturating_sub(SAMPLES_PER_TICK)..];
        let seconds = now.saturating_sub(then).min(LONGEST_TICK) as f64 / 1000.0;
        let packets = rate * seconds / chosen.len() as f64;
        for ParsedSample { features, .. } in chosen {
            let v6 = features.get(Field::V6) != 0;
            let network = |field, length| {
                let hi = features.get(field) & Addr::mask(v6, length).hi;
                (Addr { hi, lo: 0 }.to_ip(v6), length)
            };
            self.addresses.add(network(Field::LOCAL, if v6 { 64 } else { 32 }), packets);
            self.networks.add(network(Field::REMOTE[0], if v6 { 48 } else { 24 }), packets);
            let protocol = features.get(Field::PROTOCOL) as u8;
            if matches!(protocol.into(), TCP | UDP) && features.get(Field::LATER_FRAGMENT) == 0 {
                self.source_ports.add((protocol, features.get(Field::SOURCE_PORT) as u16), packets);
                self.destination_ports.add((protocol, features.get(Field::DESTINATION_PORT) as u16), packets);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ranking_stays_small_and_finds_the_few_among_the_many() {
        let mut ranking = Ranking::default();
        for number in 0..20_000 {
            ranking.add(if number % 20 == 0 { 0 } else { number }, 10.0);
            assert!(ranking.counts.len() <= 2 * KEPT);
        }
        assert_eq!(Vec::from_iter(ranking.top()), [(0, 10_000)]);
    }
}
