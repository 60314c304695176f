//! Rate limits in packets and bytes at once, shared by all CPUs.
//!
//! Each packet costs time, and the budget is spent up to some point in the future (the generic cell rate
//! algorithm). A CPU leases a little time at once, so it seldom writes the shared word, and a drop only reads it.

use crate::cell::{Shared32, Shared64};

/// The unit of time is 2^-24 ms.
pub(crate) const SHIFT: u32 = 24;
const BURST: u64 = 100 << SHIFT;
const LEASE: u64 = 1 << SHIFT >> 2;

/// What a packet costs, and what 256 bytes do. Zero is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Rate(pub u64);

impl Rate {
    const SECOND: u64 = 1000 << SHIFT;

    /// The lowest rates that can be told apart are 4 packets and 8,000 bits a second.
    pub fn new(packets_per_second: Option<u64>, bits_per_second: Option<u64>) -> Self {
        let cost = |units: u64, rate: Option<u64>| {
            rate.map_or(0, |rate| (Self::SECOND * units / rate.max(1)).clamp(1, u32::MAX.into()))
        };
        Self(cost(1, packets_per_second) << 32 | cost(256 * 8, bits_per_second))
    }

    pub fn packets_per_second(self) -> Option<u64> {
        Self::SECOND.checked_div(self.0 >> 32)
    }

    pub fn bits_per_second(self) -> Option<u64> {
        (Self::SECOND * 256 * 8).checked_div(self.0 & 0xffff_ffff)
    }

    /// The time that a frame of `length` bytes takes at this rate.
    #[inline(always)]
    pub(crate) fn cost(self, length: u32) -> u64 {
        (self.0 >> 32).max(((self.0 & 0xffff_ffff) * u64::from(length)) >> 8)
    }

    /// Whether a frame of `length` bytes fits under this rate; if so, it is paid for.
    #[inline(always)]
    pub(crate) fn admits(self, spent_until: &Shared64, credit: &Shared32, length: u32, now: u64) -> bool {
        Self::admits_cost(spent_until, credit, self.cost(length), now)
    }

    /// As [`Self::admits`], for a frame of this [cost](Self::cost).
    #[inline(always)]
    pub(crate) fn admits_cost(spent_until: &Shared64, credit: &Shared32, cost: u64, now: u64) -> bool {
        let held = u64::from(credit.get());
        if held >= cost {
            credit.set((held - cost) as u32);
            return true;
        }
        let is_paid = Self::pay(spent_until, cost - held + LEASE, now);
        if is_paid {
            credit.set(LEASE as u32);
        }
        is_paid
    }

    /// Takes `cost` from a budget, unless that is spent.
    #[inline(always)]
    pub(crate) fn pay(spent_until: &Shared64, cost: u64, now: u64) -> bool {
        let (now, spent) = (now << SHIFT, spent_until.get());
        if spent > now + BURST {
            return false;
        }
        if spent < now {
            spent_until.set(now + cost);
        } else {
            spent_until.add_shared(cost);
        }
        true
    }
}

/// The limit on one class of one machine's unsolicited traffic, and the pace of that class's samples.
#[repr(C, align(64))]
pub struct Ceiling {
    /// The [`Rate`] outside an alarm.
    pub normal: Shared64,
    /// The [`Rate`] under an alarm.
    pub alarmed: Shared64,
    /// When the alarm ends. It does so by itself, so none outlives the daemon by long.
    pub alarm_until: Shared64,
    /// When the alarm began.
    pub alarm_since: Shared64,
    /// The time up to which the budget is spent.
    pub spent_until: Shared64,
    /// The same for the budget of samples, in milliseconds.
    pub sampled_until: Shared64,
    /// About when the last [spot check](crate::spot_check) was, in milliseconds.
    pub(crate) checked_at: Shared64,
    /// Until about then every packet is looked up. It has the unit of `spent_until`.
    pub(crate) exact_until: Shared64,

    // Few packets read the second cache line.
    /// The [`Rate`] in packets above which the kernel [raises an alarm by itself](crate::surge).
    pub flood: Shared64,
    /// How far the packets have run ahead of that rate. This and the next two have the unit of `spent_until`.
    pub(crate) surge_until: Shared64,
    /// The budget of [openings](crate::openings), or in the class `syn` of [entries](crate::syn_retry) with a time.
    pub(crate) openings_until: Shared64,
    /// In the class `udp`, the budget of what [may be a reply](crate::replies).
    pub(crate) replies_until: Shared64,
    /// Four bits each of the hashes of 64 sources that were measured last.
    pub(crate) last_sources: [Shared64; 4],
}

impl Ceiling {
    /// Whether the alarm is the detector's, or has lasted too long to be a passing crowd's.
    #[inline(always)]
    pub(crate) fn is_lasting(&self) -> bool {
        self.alarm_until.get() > self.alarm_since.get() + 200
    }

    #[inline(always)]
    pub(crate) fn stay_exact_until(&self, time: u64) {
        if self.exact_until.get() < time {
            self.exact_until.set(time);
        }
    }
}
