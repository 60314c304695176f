//! The alarm that the kernel raises by itself, within milliseconds and with no daemon.
//!
//! It takes a few hundred unsolicited packets, from many sources and at a flood's rate. Traffic from a few sources may
//! be a real stream, so that is left to the detector. The alarm ends 50 ms after the flood does, which is less than a
//! ceiling's burst: a real crowd that sets it off and fits that burst loses nothing.

use crate::{
    arrival::Arrival,
    ceiling::{Ceiling, Rate, SHIFT},
    class::Class,
    context::PacketContext,
    env::Env,
    hash::stir,
    maps::MEASURE_EVERY,
    rule::Field,
};

/// The packets must be this many milliseconds ahead of a flood's rate, besides one step of the clock.
const LEAD: u64 = 4;
/// Where that rate is low, they must also be this many packets ahead.
const FEWEST_PACKETS: u64 = 512;
/// The same for the classes in which new clients do not come in crowds.
const FEWEST_RARE_PACKETS: u64 = 256;
/// A SYN with no TCP options, which no operating system sends, counts as this many.
const BARE_SYN_WEIGHT: u64 = 4;
/// How many milliseconds the alarm outlasts the flood.
pub const HOLD: u64 = 50;

/// Measures one packet. `headers` is the first word of its features, and `source` is its source address, folded
/// into one word.
#[inline(always)]
pub fn measure(env: &impl Env, arrival: u64, headers: u64, source: u64) -> Option<()> {
    let (context, class) = Arrival(arrival).open(env)?;
    let ceiling = context.ceiling(class)?;
    let (rate, now) = (Rate(ceiling.flood.get()), context.now << SHIFT);
    let jiffy = context.settings.jiffy.get();
    let is_bare_syn = class == Class::Syn && headers & Field::TCP_OPTIONS.mask() == 0;
    let cost = rate.cost(0) * u64::from(MEASURE_EVERY) * if is_bare_syn { BARE_SYN_WEIGHT } else { 1 };
    let is_rare = matches!(class, Class::Amplifier | Class::Fragment | Class::Other);
    let fewest = if is_rare { FEWEST_RARE_PACKETS } else { FEWEST_PACKETS };
    let threshold = now + ((LEAD << SHIFT) + jiffy).max(rate.cost(0) * fewest);
    let ahead_until = ceiling.surge_until.get();
    // All CPUs share these words, so a flood of any size writes them only at the rate that it takes to be one.
    if ahead_until > threshold + (LEAD << SHIFT) {
        return None;
    }
    if is_repeated(ceiling, stir(source ^ context.settings.fast_key.0[0].get())) {
        // Some of a stream's packets are taken for new, since sources share places. The others make up for those.
        if ahead_until > now {
            ceiling.surge_until.set(ahead_until.saturating_sub(cost / 2));
        }
        return None;
    }
    let ahead_until = ahead_until.max(now) + cost;
    ceiling.surge_until.set(ahead_until);
    if ahead_until >= threshold {
        raise(&context, class)?;
        if class.is_answerable() {
            raise(&context, Class::Answered)?;
        }
    }
    Some(())
}

/// Whether the source is among those that were measured last. If not, it takes the place of one of them.
#[inline(always)]
fn is_repeated(ceiling: &Ceiling, hash: u64) -> bool {
    let word = &ceiling.last_sources[hash as usize % 4];
    let (held, shift) = (word.get(), hash & 60);
    let difference = (held >> shift ^ hash >> 60) & 15;
    if difference != 0 {
        word.set(held ^ difference << shift);
    }
    difference == 0
}

#[inline(always)]
fn raise<E: Env>(context: &PacketContext<E>, class: Class) -> Option<()> {
    let ceiling = context.ceiling(class)?;
    let until = ceiling.alarm_until.get();
    if until <= context.now {
        ceiling.alarm_since.set(context.now);
    }
    if until < context.now + HOLD {
        ceiling.alarm_until.set(context.now + HOLD);
    }
    Some(())
}
