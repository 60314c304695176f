//! Finds a flood that looks like real traffic, and is too thin at each machine of a pool to be a flood there.
//!
//! The sum of many machines' real traffic can be any size. So a machine counts only with what no real service gets:
//! SYNs whose handshakes never complete, segments of no connection, and datagrams at scattered ports. That must be far
//! above the internet's background noise, and come from many sources.

use std::collections::{BTreeMap, HashSet};

use glacis_packet::{
    class::Class,
    packet::{TCP, UDP},
    rule::Field,
};

use crate::{
    attack::{Fingerprint, Remedy},
    limits::{Limits, Throughput},
    meter::{Load, Meter, ParsedSample},
    pattern::Pattern,
    site::{Pool, Site},
};

/// The packets a second with which a machine counts, at the default ceilings of a 1 Gbit/s port.
const FLOOR: f64 = 500.0;
const FEWEST_SAMPLES: usize = 8;
const FEWEST_TARGETS: usize = 4;
/// The machines together must have a flood for this many ticks in a row.
const TICKS: u32 = 3;

/// One class of what a pool's machines get.
pub(crate) struct ThinFlood {
    pub pool: Pool,
    pub class: Class,
    pub began: u64,
    pub targets: Vec<u32>,
    pub rate: Throughput,
    pub samples: Vec<ParsedSample>,
}

impl ThinFlood {
    fn is_flood(&self) -> bool {
        let source = |seen: &ParsedSample| Field::REMOTE.map(|half| seen.features.get(half));
        self.targets.len() >= FEWEST_TARGETS
            && self.rate.reaches(Limits::new(self.class, 1).flood.times(0.5))
            && self.samples.iter().map(source).collect::<HashSet<_>>().len()
                >= self.samples.len().min(512) / 2
    }

    /// The rule that holds the targets together to the pool's ceiling. SYNs get none, since it would shut new clients
    /// out, and the retry test lets them in.
    pub(crate) fn ceiling(&self, expires: u64) -> Option<Fingerprint> {
        let mut pattern = Pattern::ANY;
        pattern.fix(Field::V6, self.samples.first()?.features.get(Field::V6));
        pattern.fix(Field::PROTOCOL, if self.class == Class::Udp { UDP } else { TCP }.into());
        pattern.confine_to(self.pool);
        let remedy = Remedy::Limit(Limits::new(self.class, 1).alarm_ceiling.times(0.5).rate());
        (self.class != Class::Syn).then_some(Fingerprint { class: self.class, pattern, remedy, expires })
    }
}

/// The packets a second with which a machine counts towards a thin flood, in the classes that can have one.
pub(crate) fn floor(slot: u32, class: Class, site: &impl Site) -> Option<f64> {
    let applies = matches!(class, Class::Syn | Class::Tcp | Class::Udp) && site.port_gbps(slot) != 0;
    applies.then(|| FLOOR * site.limits(slot, class).flood.packets / Limits::new(class, 1).flood.packets)
}

#[derive(Default)]
pub(crate) struct ThinFloods {
    /// By the pool's slot and the class: what this tick has found so far.
    found: BTreeMap<(u32, Class), ThinFlood>,
    /// When each began, and for how many ticks in a row it has been a flood.
    excess: BTreeMap<(u32, Class), (u64, u32)>,
}

impl ThinFloods {
    /// Adds a machine's traffic, which is no flood by itself, to its pool's.
    pub(crate) fn add(&mut self, slot: u32, class: Class, meter: &Meter, load: &Load, site: &impl Site) {
        let Some(floor) = floor(slot, class, site) else { return };
        let (suspects, share) = meter.without_streams(true);
        let rate = load.unanswered(class).times(share);
        if rate.packets < floor
            || suspects.len() < FEWEST_SAMPLES
            || (class == Class::Udp && is_for_a_service(&suspects))
            || site.lacks_flows(slot)
        {
            return;
        }
        let Some(pool) = suspects.last().and_then(|seen| site.pool_of(seen.features.get(Field::LOCAL)))
        else {
            return;
        };
        let flood = self.found.entry((pool.slot, class)).or_insert_with(|| ThinFlood {
            pool,
            class,
            began: 0,
            targets: Vec::new(),
            rate: Throughput::default(),
            samples: Vec::new(),
        });
        flood.targets.push(slot);
        flood.rate = flood.rate + rate;
        flood.samples.extend(suspects.into_iter().rev().take(FEWEST_SAMPLES));
    }

    /// Ends a tick, and returns the floods that have lasted long enough.
    pub(crate) fn take(&mut self, now: u64) -> Vec<ThinFlood> {
        let before = std::mem::take(&mut self.excess);
        let floods = std::mem::take(&mut self.found).into_iter().filter(|(_, flood)| flood.is_flood());
        floods
            .filter_map(|(key, mut flood)| {
                let (began, ticks) =
                    before.get(&key).map_or((now, 1), |(began, ticks)| (*began, ticks.saturating_add(1)));
                self.excess.insert(key, (began, ticks));
                flood.samples.sort_by_key(|seen| seen.sample.time);
                (ticks >= TICKS).then_some(ThinFlood { began, ..flood })
            })
            .collect()
    }
}

/// Whether the datagrams go to a few ports, as those of a service's real clients do.
fn is_for_a_service(samples: &[&ParsedSample]) -> bool {
    let ports: HashSet<_> = samples.iter().map(|seen| seen.features.get(Field::DESTINATION_PORT)).collect();
    ports.len() * 4 < samples.len() * 3
}
