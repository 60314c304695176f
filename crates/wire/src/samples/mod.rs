//! Traffic counts in five-minute samples.

mod day;
mod report;

use std::{array, ops::AddAssign};

use jiff::Timestamp;

pub use self::{
    day::{pack, unpack},
    report::{Window, csv, site_csv},
};
use crate::{
    api::traffic::{Flow, Totals},
    counters::LeaseCounters,
};

/// The length of a sample, in seconds.
pub const SAMPLE: i64 = 300;
pub const HOUR: i64 = 3600;
pub const DAY: i64 = 24 * HOUR;
/// The highest value of a cumulative counter: eleven years of bytes at 25 Gbit/s.
pub const MAX_COUNT: u64 = 1 << 60;

/// Bytes in, bytes out, packets in and packets out for IPv4; the same for IPv6; filtered bytes and packets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts(pub [u64; 10]);

impl Counts {
    /// How far each count is above that in `earlier`.
    #[must_use]
    pub fn gain_over(self, earlier: Self) -> Self {
        Self(array::from_fn(|index| self.0[index].saturating_sub(earlier.0[index])))
    }

    pub fn ipv4(self) -> Flow {
        let [in_bytes, out_bytes, in_packets, out_packets, ..] = self.0;
        Flow { in_bytes, out_bytes, in_packets, out_packets }
    }

    pub fn ipv6(self) -> Flow {
        let [.., in_bytes, out_bytes, in_packets, out_packets, _, _] = self.0;
        Flow { in_bytes, out_bytes, in_packets, out_packets }
    }

    pub fn totals(self) -> Totals {
        let [in_bytes, out_bytes, in_packets, out_packets] =
            array::from_fn(|index| self.0[index].saturating_add(self.0[index + 4]));
        let [.., filtered_bytes, filtered_packets] = self.0;
        Totals { in_bytes, out_bytes, in_packets, out_packets, filtered_bytes, filtered_packets }
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.0 = array::from_fn(|index| self.0[index].saturating_add(other.0[index]));
    }
}

impl From<&LeaseCounters> for Counts {
    fn from(LeaseCounters { ipv4, ipv6, filtered, .. }: &LeaseCounters) -> Self {
        Self([
            ipv4.inbound.bytes,
            ipv4.outbound.bytes,
            ipv4.inbound.packets,
            ipv4.outbound.packets,
            ipv6.inbound.bytes,
            ipv6.outbound.bytes,
            ipv6.inbound.packets,
            ipv6.outbound.packets,
            filtered.bytes,
            filtered.packets,
        ])
    }
}

/// Five minutes of traffic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    /// In Unix seconds.
    pub start: i64,
    /// In an old day, an hour's first sample has the counts of the whole hour.
    pub counts: Counts,
    /// The bytes in and out in these five minutes.
    pub load: [u64; 2],
}

impl Sample {
    pub fn new(start: i64, counts: Counts) -> Self {
        let Totals { in_bytes, out_bytes, .. } = counts.totals();
        Self { start, counts, load: [in_bytes, out_bytes] }
    }
}

/// The samples in order, with those of one time added up.
pub fn merged(mut samples: Vec<Sample>) -> Vec<Sample> {
    samples.sort_by_key(|sample| sample.start);
    samples.dedup_by(|later, kept| {
        if later.start == kept.start {
            kept.counts += later.counts;
            kept.load = array::from_fn(|way| kept.load[way].saturating_add(later.load[way]));
        }
        later.start == kept.start
    });
    samples
}

/// The start of the sample that `time` lies in, in Unix seconds.
pub fn sample_start(time: Timestamp) -> i64 {
    time.as_millisecond().div_euclid(SAMPLE * 1000) * SAMPLE
}

/// Shares what was counted between two times among the samples between them, by time and with nothing lost.
/// Without this, the first report after an outage would show as a peak that never was.
pub fn spread(counts: Counts, from: Timestamp, to: Timestamp) -> Vec<(i64, Counts)> {
    let (begin, end) = (from.as_millisecond(), to.as_millisecond());
    if end <= begin {
        return vec![(sample_start(to), counts)];
    }
    let until = |time: i64| {
        let (part, whole) = ((time.clamp(begin, end) - begin) as u128, (end - begin) as u128);
        Counts(counts.0.map(|count| (u128::from(count) * part / whole) as u64))
    };
    (sample_start(from)..=sample_start(to))
        .step_by(SAMPLE as usize)
        .map(|start| (start, until((start + SAMPLE) * 1000).gain_over(until(start * 1000))))
        .filter(|(_, share)| *share != Counts::default())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gain_is_shared_by_time_and_adds_up() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let shares = spread(Counts([1001; 10]), at(150), at(750));
        let firsts: Vec<_> = shares.iter().map(|(start, share)| (*start, share.0[0])).collect();
        assert_eq!(firsts, [(0, 250), (300, 500), (600, 251)]);
        assert_eq!(spread(Counts([7; 10]), at(301), at(301)), [(300, Counts([7; 10]))]);
    }
}
