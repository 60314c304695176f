//! Sums a slot's counters over the CPUs.

use glacis_packet::{
    cell, maps,
    reason::{REASONS, Reason},
};
use glacis_wire::counters::{LeaseCounters, Traffic, Volume};

use crate::{clock::Now, kernel::tables::Tables};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// IPv4, then IPv6.
    pub traffic: [Traffic; 2],
    pub filtered: Volume,
    pub dropped: [u64; REASONS],
    pub monitored: [u64; REASONS],
}

fn volume(counted: &cell::Volume) -> Volume {
    Volume { packets: counted.packets.get(), bytes: counted.bytes.get() }
}

impl Counts {
    pub fn read(tables: &Tables, slot: u32) -> Self {
        // The record is read first: it must not be ahead of the counters that widen it.
        let record = tables.record(slot);
        let mut counts = Self {
            dropped: std::array::from_fn(|reason| record.dropped[reason].get()),
            monitored: std::array::from_fn(|reason| record.monitored[reason].get()),
            ..Self::default()
        };
        let (mut dropped, mut monitored) = ([0u32; REASONS], [0u32; REASONS]);
        for counters in tables.traffic_of(slot) {
            for (family, traffic) in counts.traffic.iter_mut().enumerate() {
                traffic.inbound += volume(&counters.inbound[family]);
                traffic.outbound += volume(&counters.outbound[family]);
            }
        }
        for counters in tables.counters_of(slot) {
            counts.filtered += volume(&counters.filtered);
            for reason in 0..REASONS {
                dropped[reason] = dropped[reason].wrapping_add(counters.dropped[reason].get());
                monitored[reason] = monitored[reason].wrapping_add(counters.monitored[reason].get());
            }
        }
        let totals = counts.dropped.iter_mut().zip(dropped).chain(counts.monitored.iter_mut().zip(monitored));
        totals.for_each(|(total, low_half)| *total += u64::from(low_half.wrapping_sub(*total as u32)));
        counts
    }

    /// Reads, and brings the record up to date. Only the daemon may.
    pub(crate) fn settle(tables: &Tables, slot: u32, now: Now) -> Self {
        let (counts, record) = (Self::read(tables, slot), tables.record(slot));
        for reason in (0..REASONS).filter(|&reason| counts.is_ahead_of(record, reason)) {
            record.dropped[reason].set(counts.dropped[reason]);
            record.monitored[reason].set(counts.monitored[reason]);
            record.last_counted[reason].set(now.wall.as_second() as u32);
        }
        counts
    }

    pub(crate) fn is_ahead_of(&self, record: &maps::SlotRecord, reason: usize) -> bool {
        self.dropped[reason] != record.dropped[reason].get()
            || self.monitored[reason] != record.monitored[reason].get()
    }

    /// Adds what `after` has more than `before`.
    pub(crate) fn add_growth(&mut self, before: &Self, after: &Self) {
        let growth = |before: Volume, after: Volume| Volume {
            packets: after.packets.saturating_sub(before.packets),
            bytes: after.bytes.saturating_sub(before.bytes),
        };
        for (family, traffic) in self.traffic.iter_mut().enumerate() {
            traffic.inbound += growth(before.traffic[family].inbound, after.traffic[family].inbound);
            traffic.outbound += growth(before.traffic[family].outbound, after.traffic[family].outbound);
        }
        self.filtered += growth(before.filtered, after.filtered);
        for reason in 0..REASONS {
            self.dropped[reason] += after.dropped[reason].saturating_sub(before.dropped[reason]);
            self.monitored[reason] += after.monitored[reason].saturating_sub(before.monitored[reason]);
        }
    }

    pub(crate) fn for_report(&self, lease: String) -> LeaseCounters {
        let drops = Reason::ALL.into_iter().zip(self.dropped).filter(|(_, packets)| *packets > 0);
        let [ipv4, ipv6] = self.traffic;
        let drops = drops.map(|(reason, packets)| (reason.name().to_owned(), packets)).collect();
        LeaseCounters { lease, ipv4, ipv6, filtered: self.filtered, drops }
    }
}
