//! Traffic from a customer port: the source, port 25, rules, and then what can be learnt from it.

use crate::{
    class::Class,
    context::{PacketContext, Ruling},
    env::Env,
    frame::WholeFrame,
    learn,
    link::Link,
    maps::ROUTER_SLOT,
    neighbour,
    owner::{AddressOwner, Kind},
    packet::{Packet, RST, TCP, traits},
    parse::Parse,
    reason::{Reason, Verdict},
    reset,
    rule::{Features, ListKind},
    source::{Origin, judge_claim, sender},
};

/// Parses the frame into `packet`, and judges it. `None` passes the frame uncounted.
#[inline(always)]
pub(crate) fn judge(
    env: &impl Env,
    frame: &mut (impl Parse + WholeFrame),
    link: &Link,
    packet: &mut Packet,
    hidden_tags: bool,
) -> Option<Verdict> {
    let global = env.global()?;
    let settings = &global.settings;
    if !packet.fill(frame, link) {
        // Linux strips any number of priority tags, and would forward whatever lies beneath them.
        if link.is_opaque() {
            let slot = sender(env, settings, Link::source_mac(frame), link);
            return PacketContext::new(env, global, slot, frame.length())?
                .drops(Reason::Smtp)
                .then_some(Verdict::Drop);
        }
        let claimed = neighbour::claimed_by_arp(frame, link)?;
        return judge_claim(env, frame, link, hidden_tags, claimed, false);
    }
    if let Some(claimed) = neighbour::claimed_by_discovery(packet)
        && let Some(verdict) = judge_claim(env, frame, link, hidden_tags, claimed, true)
    {
        return Some(verdict);
    }
    if packet.stays_on_link() {
        return None;
    }
    let v6 = packet.is_v6();
    let Origin { owner, slot, genuine } = Origin::of(env, global, frame, link, hidden_tags, packet)?;
    // A forged packet gets beyond the source check only in monitor mode, which must not cost its holder anything.
    let from_holder = slot == owner.slot();
    let context = PacketContext::new(env, global, slot, packet.frame_length)?;

    let checks_source = settings.has_site.get() != 0;
    if (!genuine && checks_source && context.drops(Reason::SpoofedSource))
        || packet.signature().is_some_and(|reason| context.drops(reason))
        || (context.config.suspended.get() != 0 && context.drops(Reason::Suspended))
    {
        return Some(Verdict::Drop);
    }
    let may_be_mail =
        packet.has(traits::HIDDEN_PORTS) || (packet.protocol == TCP && packet.destination_port == 25);
    if may_be_mail && !(from_holder && owner.smtp_open()) && context.drops(Reason::Smtp) {
        let answerable = !packet.has(traits::HIDDEN_PORTS) && packet.flags & RST == 0;
        return Some(if answerable && reset::answer(frame, link, packet) {
            Verdict::Reset
        } else {
            Verdict::Drop
        });
    }
    let mut watched = true;
    if context.config.has_rules(ListKind::Outbound) {
        let features = Features::new(packet, packet.source, packet.destination, false);
        match context.apply_rules(ListKind::Outbound, &features, Class::Other) {
            Some(Ruling::Drop) if context.drops(Reason::OperatorRule) => return Some(Verdict::Drop),
            Some(Ruling::Allow) => watched = false,
            _ => {}
        }
    }

    context.traffic_of(slot)?.outbound[usize::from(v6)].count(packet.frame_length);
    let recipient = AddressOwner::of(env, global, packet.destination, v6);
    if recipient.is(Kind::Lease) {
        // It will pass no uplink, so it is counted for both machines here, and there is nothing to learn.
        context.traffic_of(recipient.slot())?.inbound[usize::from(v6)].count(packet.frame_length);
    } else if (genuine || from_holder)
        && slot != ROUTER_SLOT
        && let Some(class) = learn::from(&context, packet)
        && watched
    {
        context.offer(context.counters()?, class, frame);
        context.sample_after_silence(context.ceiling(class)?, class, frame);
    }
    Some(Verdict::Pass)
}
