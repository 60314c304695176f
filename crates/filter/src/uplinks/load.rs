//! Turns readings of the uplinks' counters into rates and levels. No I/O.

use std::collections::{BTreeMap, HashMap, VecDeque};

use glacis_wire::{
    api::traffic::Flow,
    counters::Volume,
    uplink::{UplinkLevel, UplinkStatus},
};
use jiff::Timestamp;

use super::counters::Reading;
use crate::{clock::Now, config::Config, interface::Uplink};

/// A frame's preamble, FCS and the gap after it. Without them, a link that is full of small frames would read 71%.
const OVERHEAD_BYTES: u64 = 24;
/// A level is reached when this many readings in a row are at its threshold.
const READINGS: usize = 3;
/// A level is left only this many points below its threshold, so that a load near that makes no stream of events.
const MARGIN_PERCENT: u64 = 5;

/// The bits a second on the wire, of frames that took `ms` milliseconds.
pub(super) fn wire_bps(volume: Volume, ms: u64) -> u64 {
    volume.bytes.saturating_add(volume.packets.saturating_mul(OVERHEAD_BYTES)).saturating_mul(8000)
        / ms.max(1)
}

/// What a counter has gained. One that has gone back has started again from zero.
pub(super) fn gain(before: Volume, after: Volume) -> Volume {
    match (after.packets.checked_sub(before.packets), after.bytes.checked_sub(before.bytes)) {
        (Some(packets), Some(bytes)) => Volume { packets, bytes },
        _ => after,
    }
}

struct Meter {
    last: Reading,
    since: Timestamp,
    counts: Flow,
    /// Bits a second in and out.
    rates: [u64; 2],
    /// The percentages of the capacity that were in use at the latest readings, in and out.
    recent: VecDeque<[u64; 2]>,
    /// When the load was last high enough to keep each level above `Normal`.
    kept_at: [u64; 2],
    level: UplinkLevel,
}

impl Meter {
    fn count(&mut self, reading: Reading, ms: u64) {
        let last = std::mem::replace(&mut self.last, reading);
        let arrived = last.arrived.zip(reading.arrived).map(|(before, after)| gain(before, after));
        let sent = last.sent.zip(reading.sent).filter(|(before, after)| before.0 == after.0);
        // A bond's count can step back by a little, which must not be taken for a new start.
        let sent = sent
            .filter(|(before, after)| before.1.bytes <= after.1.bytes && before.1.packets <= after.1.packets);
        let [arrived, sent] =
            [arrived, sent.map(|(before, after)| gain(before.1, after.1))].map(Option::unwrap_or_default);
        self.counts.in_bytes += arrived.bytes;
        self.counts.in_packets += arrived.packets;
        self.counts.out_bytes += sent.bytes;
        self.counts.out_packets += sent.packets;
        self.rates = [wire_bps(arrived, ms), wire_bps(sent, ms)];
    }

    /// The load that has lasted through all the recent readings.
    fn sustained(&self, load: impl Fn(&[u64; 2]) -> u64) -> u64 {
        self.recent.iter().map(load).min().filter(|_| self.recent.len() == READINGS).unwrap_or(0)
    }

    fn judge(&mut self, percent: [u64; 2], config: &Config, now: u64) {
        self.recent.push_front(percent);
        self.recent.truncate(READINGS);
        let sustained = self.sustained(|[inbound, outbound]| *inbound.max(outbound));
        let thresholds = [
            (UplinkLevel::NearCapacity, u64::from(config.uplink_near_percent)),
            (UplinkLevel::Saturated, u64::from(config.uplink_saturated_percent)),
        ];
        let former = std::mem::take(&mut self.level);
        for ((level, threshold), kept_at) in thresholds.into_iter().zip(&mut self.kept_at) {
            if percent[0].max(percent[1]) + MARGIN_PERCENT >= threshold {
                *kept_at = now;
            }
            let lingers = former >= level && now - *kept_at < u64::from(config.stand_down_seconds) * 1000;
            if sustained >= threshold || lingers {
                self.level = level;
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Loads {
    meters: BTreeMap<Uplink, Meter>,
    read_at: u64,
}

pub(super) struct Assessment {
    pub uplinks: Vec<UplinkStatus>,
    /// The capacity of the smallest uplink that is saturated right now by what arrives on it.
    pub saturated_bps: Option<u64>,
}

impl Loads {
    /// To be called about once a second.
    pub(super) fn update(
        &mut self,
        readings: &BTreeMap<Uplink, Reading>,
        config: &Config,
        now: Now,
    ) -> Assessment {
        let elapsed = now.ms - std::mem::replace(&mut self.read_at, now.ms);
        self.meters.retain(|uplink, _| readings.contains_key(uplink));
        let mut by_interface: HashMap<&str, [u64; 2]> = HashMap::new();
        for (uplink, reading) in readings {
            let meter = self.meters.entry(uplink.clone()).or_insert_with(|| Meter {
                last: Reading::default(),
                since: now.wall,
                counts: Flow::default(),
                rates: [0; 2],
                recent: VecDeque::new(),
                kept_at: [0; 2],
                level: UplinkLevel::Normal,
            });
            meter.count(*reading, elapsed);
            let sum = by_interface.entry(&uplink.interface).or_default();
            *sum = [sum[0] + meter.rates[0], sum[1] + meter.rates[1]];
        }

        let mut assessment = Assessment { uplinks: Vec::new(), saturated_bps: None };
        for (uplink, meter) in &mut self.meters {
            let (name, link_bps) = (uplink.to_string(), meter.last.link_bps);
            let configured = config.uplink_gbps.get(&name).map(|gbps| (gbps * 1e9).round() as u64);
            let capacity_bps = configured.or(link_bps);
            let percent = |bps: u64, of: Option<u64>| of.map_or(0, |of| bps.saturating_mul(100) / of);
            // The VLANs of a trunk can fill it together, and so can what is left of a bond after a member has failed.
            let together = by_interface[uplink.interface.as_str()];
            let load =
                |way: usize| percent(meter.rates[way], capacity_bps).max(percent(together[way], link_bps));
            meter.judge([load(0), load(1)], config, now.ms);
            if meter.sustained(|[inbound, _]| *inbound) >= config.uplink_saturated_percent.into() {
                assessment.saturated_bps = assessment.saturated_bps.into_iter().chain(capacity_bps).min();
            }
            let Meter { level, rates: [in_bps, out_bps], since: counted_since, counts, .. } = *meter;
            assessment.uplinks.push(UplinkStatus {
                name,
                capacity_bps,
                level,
                in_bps,
                out_bps,
                counted_since,
                counts,
            });
        }
        assessment
    }
}

#[cfg(test)]
mod tests {
    use UplinkLevel::{NearCapacity, Normal, Saturated};

    use super::*;

    const GBPS: u64 = 1_000_000_000;

    /// VLANs 10 and 20 of a trunk of 10 Gbit/s. The first has a capacity of 1 Gbit/s.
    struct Trunk {
        loads: Loads,
        config: Config,
        now: Now,
        readings: BTreeMap<Uplink, Reading>,
    }

    impl Trunk {
        fn new() -> Self {
            let mut config = Config { stand_down_seconds: 5, ..Config::offline("ams") };
            config.uplink_gbps.insert("bond0:10".to_owned(), 1.0);
            // The counters do not start from zero.
            let start = Volume { packets: 1 << 30, bytes: 1 << 40 };
            let reading = Reading { arrived: Some(start), sent: Some((1, start)), link_bps: Some(10 * GBPS) };
            let uplinks =
                [10, 20].map(|vlan| (Uplink { interface: "bond0".to_owned(), vlan: Some(vlan) }, reading));
            let mut trunk =
                Self { loads: Loads::default(), config, now: Now::read(), readings: uplinks.into() };
            assert_eq!(trunk.run(1, [[0; 2]; 2]).uplinks[0].counts, Flow::default());
            trunk
        }

        /// Each VLAN carries so many Mbit/s in and out, in the smallest frames.
        fn run(&mut self, seconds: usize, mbps: [[u64; 2]; 2]) -> Assessment {
            let second = |_| {
                for (reading, ways) in self.readings.values_mut().zip(mbps) {
                    let [arrived, sent] = ways
                        .map(|mbps| (mbps * 125_000).div_ceil(84))
                        .map(|packets| Volume { packets, bytes: packets * 60 });
                    *reading.arrived.as_mut().unwrap() += arrived;
                    reading.sent.as_mut().unwrap().1 += sent;
                }
                self.now = self.now.plus(1000);
                self.loads.update(&self.readings, &self.config, self.now)
            };
            (0..seconds).map(second).fold(None, |_, last| Some(last)).unwrap()
        }

        fn level_after(&mut self, seconds: usize, mbps: u64) -> (UplinkLevel, Option<u64>) {
            let Assessment { uplinks, saturated_bps } = self.run(seconds, [[mbps, 0], [0, 0]]);
            assert_eq!(uplinks[1].level, Normal);
            (uplinks[0].level, saturated_bps)
        }
    }

    #[test]
    fn a_level_takes_three_seconds_to_reach_and_a_calm_stand_down_to_leave() {
        let mut trunk = Trunk::new();
        for (seconds, mbps, expected) in [
            (2, 1000, (Normal, None)),
            (9, 790, (Normal, None)),
            (3, 810, (NearCapacity, None)),
            (60, 760, (NearCapacity, None)),
            (3, 1000, (Saturated, Some(GBPS))),
            (4, 800, (Saturated, None)),
            (1, 800, (NearCapacity, None)),
            (4, 0, (NearCapacity, None)),
            (1, 0, (Normal, None)),
        ] {
            assert_eq!(trunk.level_after(seconds, mbps), expected, "after {seconds} s at {mbps} Mbit/s");
        }
    }

    #[test]
    fn what_leaves_raises_the_level_but_is_no_flood() {
        let Assessment { uplinks, saturated_bps } = Trunk::new().run(3, [[0, 1000], [0, 0]]);
        assert_eq!((uplinks[0].level, saturated_bps), (Saturated, None));
    }

    #[test]
    fn vlans_can_fill_their_trunk_together() {
        let Assessment { uplinks, saturated_bps } = Trunk::new().run(3, [[700, 0], [8500, 0]]);
        assert_eq!((uplinks[0].level, uplinks[1].level, saturated_bps), (Saturated, Saturated, Some(GBPS)));
    }

    #[test]
    fn new_maps_and_a_new_device_make_no_peak() {
        let mut trunk = Trunk::new();
        for reading in trunk.readings.values_mut() {
            reading.arrived = Some(Volume { packets: 1, bytes: 100 });
            reading.sent = Some((2, Volume { packets: 1 << 40, bytes: 1 << 50 }));
        }
        let counts = trunk.run(1, [[0; 2]; 2]).uplinks[0].counts;
        assert_eq!(counts, Flow { in_bytes: 100, in_packets: 1, ..Flow::default() });
    }
}
