//! Spot checks, which take the place of a look-up for each packet while a machine is busy and far from any ceiling.
//!
//! Looking a flow up costs a cache miss, and decides nothing while no packet is going to be dropped. So one packet
//! in 64 is looked up, and if it is unsolicited it is counted and sampled for the 63 that were not. Each packet is
//! looked up again once those estimates reach an eighth of the ceiling. This holds for TCP data to a client's
//! port, and for datagrams of the class `udp` to the port that the last spot check was for. So a machine's rare traffic
//! is still sampled, and the last packet of a handshake is still noticed if it carries data.

use crate::{
    ceiling::{Rate, SHIFT},
    cell::Volume,
    class::Class,
    context::PacketContext,
    env::Env,
    flow::{Flow, state},
    frame::WholeFrame,
    maps::{SAMPLE_EVERY, Settings, Skippable},
};

/// Look-ups are skipped while the unsolicited packets are under this fraction of their ceiling.
const CALM_FRACTION: u64 = 8;
/// How many milliseconds they may run ahead of that rate.
const TOLERANCE: u64 = 25 << SHIFT;
/// Look-ups are skipped again at most this many milliseconds after they have fallen below it.
const LONGEST_DEBT: u64 = 1_000;
/// A machine counts as busy once its spot checks have come at most `IDLE` ms apart for `WARM_UP` ms. Until then its
/// counts are exact, and the detector's baseline gets a sample of even its rarest traffic.
const IDLE: u64 = 2_000;
const WARM_UP: u64 = 250;
/// After a machine opens or answers a flow, all of its class is looked up for this many milliseconds. That is longer
/// than a flow of datagrams goes between renewals.
const AFTER_OPENING: u64 = 5_000;
/// Linux gives a client its port from here on, and few servers listen there.
pub(crate) const FIRST_CLIENT_PORT: u32 = 32_768;

/// An [`Env`] that can take a spot check of a frame of type `F`.
pub trait SpotCheck<F>: Env {
    /// Runs [`take`]. The kernel program makes this a function of its own, for the verifier's sake.
    fn spot_check(&self, frame: &F, slot: u32, hash: u64, frame_length: u32, packets: Skippable);
}

/// Whether the next packet to pass is a spot check. These come 34, 55 or 89 packets apart, so that they do not keep
/// step with traffic that repeats.
#[inline(always)]
pub(crate) fn is_due(passed: &Volume) -> bool {
    (passed.packets.get() as u32).wrapping_mul(0x9e37_79b9) < u32::MAX / SAMPLE_EVERY
}

/// Looks a packet up for those that were skipped, and decides whether the next are. It does not count the packet itself.
#[inline(always)]
pub fn take(
    env: &impl Env,
    frame: &impl WholeFrame,
    slot: u32,
    hash: u64,
    frame_length: u32,
    packets: Skippable,
) -> Option<()> {
    let context = PacketContext::new(env, env.global()?, slot, frame_length)?;
    let (class, now) = (packets.class(), context.now);
    // A flow that is still under the former key would be taken for 64 unsolicited packets.
    if context.settings.is_rotating() {
        context.config.stop_skipping(class);
        return None;
    }
    let is_tcp = class == Class::Tcp;
    let unsolicited_in = if is_tcp && context.global.connections.holds(slot, hash, now) {
        None
    } else {
        let place = context.flow_place(hash)?;
        match place.find(context.tick()) {
            Flow::UNKNOWN => (!place.may_be_unplaced(is_tcp, context.tick())).then_some(class),
            flow => (flow.state() == state::ANSWERED).then_some(Class::Answered),
        }
    };
    if let Some(unsolicited_in) = unsolicited_in.filter(|_| context.config.skips_look_ups(packets)) {
        context.count_offered(context.counters()?, unsolicited_in, SAMPLE_EVERY - 1);
        context.sample(unsolicited_in, frame, SAMPLE_EVERY - 1);
    }

    let ceiling = context.ceiling(class)?;
    let cost = |length| Rate(ceiling.normal.get()).cost(length) * u64::from(SAMPLE_EVERY) * CALM_FRACTION;
    // All CPUs read these words, so each is written only when it has to be.
    let checked_at = ceiling.checked_at.get();
    if checked_at + IDLE < now {
        ceiling.stay_exact_until((now + WARM_UP) << SHIFT);
    }
    if checked_at + WARM_UP < now {
        ceiling.checked_at.set(now);
    }
    if unsolicited_in.is_some() {
        let debt = ceiling.exact_until.get().max(now << SHIFT) + cost(frame_length);
        ceiling.stay_exact_until(debt.min((now + LONGEST_DEBT) << SHIFT));
    }
    // Under a ceiling that an operator has set low, the packets between two spot checks could be too many.
    let is_calm = ceiling.exact_until.get() <= (now << SHIFT) + TOLERANCE
        && ceiling.alarm_until.get() <= now
        && (is_tcp || !context.is_alarmed(Class::Answered))
        && cost(1_500) <= TOLERANCE;
    if is_calm {
        context.config.start_skipping(packets)
    } else {
        context.config.stop_skipping(class)
    }
    Some(())
}

/// Has every packet of a class looked up for a while, because the machine has opened or answered a flow. Only a look-up
/// notices that a flow has had its reply or its handshake, and records the request that the next answer will belong to.
#[inline(always)]
pub fn expect(env: &impl Env, settings: &Settings, slot: u32, class: Class, now: u64) -> Option<()> {
    // The time is rounded, so that a machine with many new flows seldom writes it.
    env.ceiling(settings.ceiling_index(slot, class))?
        .stay_exact_until(((now | 255) + AFTER_OPENING) << SHIFT);
    env.slot_config(slot)?.stop_skipping(class);
    Some(())
}
