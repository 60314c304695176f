//! Traffic from a customer port: the source, port 25, rules, and then what can be learnt from it.

use crate::{
    ceiling::Rate,
    class::Class,
    context::{PacketContext, Ruling},
    env::Env,
    frame::WholeFrame,
    inbound::Step,
    learn::Lesson,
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
) -> Option<Step> {
    let global = env.global()?;
    let settings = &global.settings;
    if !packet.fill(frame, link) {
        // Linux strips any number of priority tags, and would forward whatever lies beneath them.
        if link.is_opaque() {
            let slot = sender(env, settings, Link::source_mac(frame), link);
            return PacketContext::new(env, global, slot, frame.length())?
                .drops(Reason::Smtp)
                .then_some(Step::Decided(Verdict::Drop));
        }
        let claimed = neighbour::claimed_by_arp(frame, link)?;
        return judge_claim(env, frame, link, hidden_tags, claimed, false).map(Step::Decided);
    }
    if let Some(claimed) = neighbour::claimed_by_discovery(frame, packet)
        && let Some(verdict) = judge_claim(env, frame, link, hidden_tags, claimed, true)
    {
        return Some(Step::Decided(verdict));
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
        return Some(Step::Decided(Verdict::Drop));
    }
    let may_be_mail =
        packet.has(traits::HIDDEN_PORTS) || (packet.protocol == TCP && packet.destination_port == 25);
    if may_be_mail && !(from_holder && owner.smtp_open()) && context.drops(Reason::Smtp) {
        let answerable = !packet.has(traits::HIDDEN_PORTS) && packet.flags & RST == 0;
        return Some(Step::Decided(if answerable && reset::answer(frame, link, packet) {
            Verdict::Reset
        } else {
            Verdict::Drop
        }));
    }
    let mut watched = true;
    if context.config.has_rules(ListKind::Outbound) {
        let features = Features::new(packet, packet.source, packet.destination, false);
        match context.apply_rules(ListKind::Outbound, &features, Class::Other, || false) {
            Some(Ruling::Drop) if context.drops(Reason::OperatorRule) => {
                return Some(Step::Decided(Verdict::Drop));
            }
            Some(Ruling::Allow) => watched = false,
            _ => {}
        }
    }

    if (genuine || from_holder)
        && slot != ROUTER_SLOT
        && let Some(lesson) = Lesson::of(&context, packet)
    {
        if watched && is_flood(&context, frame, &lesson) == Some(true) {
            return Some(Step::Decided(Verdict::Drop));
        }
        lesson.learn(&context, packet);
    }
    context.traffic_of(slot)?.outbound[usize::from(v6)].count(packet.frame_length);
    // A packet for another machine will pass no uplink, so it meets that machine's rules and ceilings here. A forged
    // one, which only monitor mode lets through, would be blamed on its address's holder.
    let recipient = AddressOwner::of(env, global, packet.destination, v6);
    Some(if recipient.is(Kind::Lease) {
        Step::Deliver {
            slot: recipient.slot(),
            may_be_flood: (genuine || from_holder) && slot != ROUTER_SLOT && slot != recipient.slot(),
        }
    } else {
        Step::Decided(Verdict::Pass)
    })
}

/// Counts and samples a packet that has had no answer, and says whether it is to be dropped and has been counted so.
#[inline(always)]
fn is_flood<E: Env>(context: &PacketContext<E>, frame: &impl WholeFrame, lesson: &Lesson) -> Option<bool> {
    let class = lesson.class?;
    let (counters, ceiling) = (context.counters()?, context.ceiling(class)?);
    let offered = context.offer(counters, class, frame, || ())?;
    context.sample_after_silence(ceiling, class, frame);
    let rate = Rate(ceiling.alarmed.get());
    Some(
        ceiling.alarm_until.get() > context.now
            && lesson.is_opening()
            && !rate.admits(&ceiling.spent_until, &offered.credit, context.frame_length, context.now)
            && context.drops_with(counters, Reason::OutboundFlood),
    )
}
