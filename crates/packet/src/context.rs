//! One packet's dealings with one slot: counting, sampling and remembering.

use crate::{
    class::Class,
    flow::{Flow, FlowBucket, tick},
    frame::Frame,
    maps::{CpuCounters, Env, FlowUpdate, Offered, SAMPLE_EVERY, Settings, SlotConfig},
    reason::Reason,
    verifier::opaque,
};

/// After this many milliseconds with no sample of a class, its next packet is one.
const SILENCE: u64 = 8_000;
/// Samples come a millisecond apart on average, and at most this many at once.
const SAMPLE_BURST: u64 = 64;

pub(crate) struct PacketContext<'a, E> {
    pub env: &'a E,
    pub settings: &'a Settings,
    pub slot: u32,
    pub machine: &'a SlotConfig,
    pub counters: &'a CpuCounters,
    pub frame_length: u32,
    pub now: u64,
}

#[inline(always)]
pub(crate) fn counters<'a>(env: &'a impl Env, settings: &Settings, slot: u32) -> Option<&'a CpuCounters> {
    env.counters(env.cpu().wrapping_mul(settings.slots.get()).wrapping_add(slot))
}

impl<'a, E: Env> PacketContext<'a, E> {
    #[inline(always)]
    pub(crate) fn new(env: &'a E, settings: &'a Settings, slot: u32, frame_length: u32) -> Option<Self> {
        let (machine, counters) = (env.machine(slot)?, counters(env, settings, slot)?);
        Some(Self { env, settings, slot, machine, counters, frame_length, now: settings.now(env.jiffies()) })
    }

    /// Counts a reason to drop, and says whether to. In monitor mode the packet goes on to the other jobs.
    #[inline(always)]
    pub(crate) fn drops(&self, reason: Reason) -> bool {
        let enforced = self.machine.monitor.get() & reason.job() == 0;
        if enforced {
            self.counters.filtered.count(self.frame_length);
        }
        self.env.witness(reason);
        let counters = if enforced { &self.counters.dropped } else { &self.counters.monitored };
        // The compiler knows that every reason is in range, but the verifier has to see that checked.
        if let Some(counter) = counters.get(opaque(reason as u64) as usize) {
            counter.add(1);
        }
        enforced
    }

    /// Counts the packet as offered load, and samples it now and then.
    #[inline(always)]
    pub(crate) fn offer(&self, class: Class, frame: &impl Frame) {
        let index = class as usize;
        let (Some(offered), Some(sampled)) =
            (self.counters.offered.get(index), self.machine.sampled.get(index))
        else {
            return;
        };
        offered.packets.add(1);
        offered.size.add((self.frame_length + Offered::UNIT / 2) / Offered::UNIT);
        // A fixed stride would keep step with a flood that repeats; the slot sets machines apart.
        let sample_rng = self
            .counters
            .sample_rng
            .get()
            .wrapping_mul(1_664_525)
            .wrapping_add(1_013_904_223 + (self.slot << 13));
        self.counters.sample_rng.set(sample_rng);
        let last = sampled.get();
        let chosen = sample_rng < u32::MAX / SAMPLE_EVERY;
        if (chosen && last < self.now + SAMPLE_BURST) || last + SILENCE < self.now {
            sampled.set(last.max(self.now) + 1);
            self.env.sample(|sample| {
                sample.time = self.now;
                sample.slot = self.slot;
                sample.class = class as u32;
                sample.weight = if chosen { SAMPLE_EVERY } else { 1 };
                sample.frame_length = self.frame_length;
                sample.captured = frame.copy_to(&mut sample.bytes, self.frame_length).into();
            });
        }
    }

    #[inline(always)]
    pub(crate) fn bucket(&self, hash: u64) -> Option<&'a FlowBucket> {
        FlowBucket::of(self.env, self.settings, self.slot, hash)
    }

    #[inline(always)]
    pub(crate) fn remember(&self, bucket: &FlowBucket, hash: u64, state: u32) {
        let flow = Flow::new(hash, state, self.now);
        self.env.store_flow(bucket, flow, tick(self.now));
        self.share(FlowUpdate::FLOW, flow.0);
    }

    #[inline(always)]
    pub(crate) fn share(&self, kind: u32, value: u64) {
        if self.settings.has_peers.get() != 0 {
            self.env.share(FlowUpdate { slot: self.slot, kind, value });
        }
    }

    #[inline(always)]
    pub(crate) fn is_alarmed(&self, class: Class) -> bool {
        self.machine.ceilings.get(class as usize).is_some_and(|ceiling| ceiling.alarm_until.get() > self.now)
    }
}
