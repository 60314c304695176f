//! What an inbound packet of no known flow meets: the automatic rules, the SYN retry test, and its class's ceiling.

use crate::{
    arrival::Arrival,
    ceiling::Rate,
    class::Class,
    context::{PacketContext, Ruling},
    env::Env,
    frame::WholeFrame,
    maps::ClassCounters,
    reason::Reason,
    recent::Event,
    rule::{FeatureSource, Field, ListKind},
};

/// Counts the packet as offered, and says whether it is to be dropped and has been counted so.
#[inline(always)]
pub(crate) fn is_dropped<E: Env>(
    context: &PacketContext<E>,
    frame: &impl WholeFrame,
    features: &impl FeatureSource,
    class: Class,
    hash: u64,
) -> bool {
    let Some(counters) = context.counters() else { return false };
    let measure = || {
        let (arrival, source) = (Arrival::new(context, class), features.remote());
        context.env.measure_surge(arrival.0, features.word(0), source.hi ^ source.lo.rotate_left(29));
    };
    let Some(offered) = context.offer(counters, class, frame, measure) else { return false };
    let ruling = if context.config.has_rules(ListKind::Fingerprints) {
        let is_spared = || class == Class::Udp && is_opening(context, features, class);
        context.apply_rules(ListKind::Fingerprints, features, class, is_spared)
    } else {
        None
    };
    let reason = match ruling {
        Some(Ruling::Drop) => Some(Reason::Fingerprint),
        Some(Ruling::Allow) => None,
        None => objection(context, frame, features, class, hash, offered),
    };
    if reason.is_some_and(|reason| context.drops_with(counters, reason)) {
        return true;
    }
    if class.is_answerable()
        || class == Class::Answered
        || (matches!(class, Class::Syn | Class::Tcp) && context.lacks_flows())
    {
        context.remember_event(Event::Request.key(hash, 0), 0);
    }
    false
}

/// Whether the packet is a new client's first, and fits the budget for those.
#[inline(always)]
fn is_opening<E: Env>(context: &PacketContext<E>, features: &impl FeatureSource, class: Class) -> bool {
    context.env.admits_opening(Arrival::new(context, class).0, features.word(0), features.word(2))
}

/// Why a packet that no rule has dropped should not pass.
#[inline(always)]
fn objection<E: Env>(
    context: &PacketContext<E>,
    frame: &impl WholeFrame,
    features: &impl FeatureSource,
    class: Class,
    hash: u64,
    offered: &ClassCounters,
) -> Option<Reason> {
    let PacketContext { env, settings, now, frame_length, .. } = *context;
    let ceiling = context.ceiling(class)?;
    context.sample_after_silence(ceiling, class, frame);
    let alarmed = ceiling.alarm_until.get() > now;
    if alarmed && class == Class::Syn && ceiling.is_lasting() {
        let key = Event::RefusedSyn.key(hash, features.get(Field::SEQUENCE) as u32);
        if !env.is_retry(context.slot, key.0, now) {
            return Some(Reason::SynRetry);
        }
    }
    // What looks unsolicited here may have been asked for through another router.
    if class.holds_replies() && (context.lacks_flows() || (!alarmed && settings.has_peers.get() != 0)) {
        let (arrival, local) = (Arrival::new(context, class).0, features.get(Field::LOCAL));
        if env.admits_reply(arrival, hash, local, features.remote()) {
            return None;
        }
    }
    let rate = Rate(if alarmed { ceiling.alarmed.get() } else { ceiling.normal.get() });
    if rate.admits(&ceiling.spent_until, &offered.credit, frame_length, now) {
        return None;
    }
    let may_open = class == Class::Udp || (class == Class::Tcp && context.lacks_flows());
    (!(alarmed && may_open && is_opening(context, features, class))).then(|| class.ceiling_reason())
}
