//! What an inbound packet of no known flow meets: the automatic rules, the SYN retry test, and its class's ceiling.

use crate::{
    ceiling::Rate,
    class::Class,
    context::{PacketContext, Ruling},
    env::Env,
    frame::WholeFrame,
    maps::ClassCounters,
    reason::Reason,
    recent::Event,
    rule::{FeatureSource, Field, ListKind},
    syn_retry::SYN_RETRY_BUCKETS,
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
    let Some(offered) = context.offer(counters, class, frame) else { return false };
    if context.config.has_rules(ListKind::Fingerprints)
        && context.apply_rules(ListKind::Fingerprints, features, class) == Some(Ruling::Drop)
    {
        if context.drops_with(counters, Reason::Fingerprint) {
            return true;
        }
    } else if objection(context, frame, features, class, hash, offered)
        .is_some_and(|reason| context.drops_with(counters, reason))
    {
        return true;
    }
    if matches!(class, Class::Amplifier | Class::Udp | Class::Other | Class::Answered) {
        context.remember_event(Event::Request.key(hash, 0), 0);
    }
    false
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
    if alarmed && class == Class::Syn {
        let key = Event::RefusedSyn.key(hash, features.get(Field::SEQUENCE) as u32);
        if !env.syn_retries(key.0 as u32 % SYN_RETRY_BUCKETS)?.is_retry(key, now) {
            return Some(Reason::SynRetry);
        }
    }
    // What looks unsolicited here may have been asked for through another router.
    if settings.has_peers.get() != 0
        && class.holds_replies()
        && !(alarmed && settings.peers_fresh_until.get() > now)
    {
        return None;
    }
    let rate = Rate(if alarmed { ceiling.alarmed.get() } else { ceiling.normal.get() });
    (!rate.admits(&ceiling.spent_until, &offered.credit, frame_length, now)).then(|| class.ceiling_reason())
}
