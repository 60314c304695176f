//! Traffic from an uplink: static signatures, known flows, rules, then ceilings.

use crate::{
    Verdict,
    ceiling::Rate,
    class::Class,
    context::PacketContext,
    flow::{Tuple, state},
    frame::Frame,
    link::Link,
    maps::{Env, FlowUpdate, ROUTER_SLOT},
    owner::{AddressOwner, Kind},
    parse::{ACK, Packet, RST, SYN, TCP, traits},
    reason::Reason,
    recent::{Event, SYN_RETRY_BUCKETS},
    rule::{Features, Ruling},
    transport,
};

const HANDSHAKE_SECONDS: u64 = 64;
const DATAGRAM_SECONDS: u64 = 2;
const PARTNER_SECONDS: u64 = 60;

/// What the note of a first fragment says of the rest.
const KNOWN_DATAGRAM: u32 = 0;
const UNSOLICITED_DATAGRAM: u32 = 1;

#[inline(always)]
pub(crate) fn judge(env: &impl Env, frame: &impl Frame, link: &Link) -> Option<Verdict> {
    let packet = Packet::parse(frame, link)?;
    if packet.stays_on_link() {
        return None;
    }
    let (settings, v6) = (env.settings()?, packet.is_v6());
    let owner = AddressOwner::of_local(env, settings, packet.destination, v6);
    let context = PacketContext::new(env, settings, owner.slot(), packet.frame_length)?;

    let fault = packet.signature().or_else(|| impossible_source(env, &packet, owner));
    if fault.is_some_and(|reason| context.drops(reason)) {
        return Some(Verdict::Drop);
    }
    if owner.slot() != ROUTER_SLOT {
        // A spammer can send from elsewhere under this address, and needs only the replies to arrive here.
        let mail_reply = packet.protocol == TCP && packet.source_port == 25 && !owner.smtp_open();
        if (mail_reply && context.drops(Reason::Smtp))
            || (fault.is_none() && is_flood(&context, frame, &packet))
        {
            return Some(Verdict::Drop);
        }
    }
    context.counters.inbound[usize::from(v6)].count(packet.frame_length);
    Some(Verdict::Pass)
}

#[inline(always)]
fn impossible_source(env: &impl Env, packet: &Packet, destination: AddressOwner) -> Option<Reason> {
    // The router's own sessions often run over private ranges, or over addresses from a pool.
    if destination.slot() == ROUTER_SLOT && !destination.is(Kind::Stranger) {
        return None;
    }
    let source = AddressOwner::of(env, packet.source, packet.is_v6());
    if source.slot() != ROUTER_SLOT {
        Some(Reason::OwnSource)
    } else {
        // Path MTU discovery depends on errors from routers that are numbered from anywhere.
        (source.is(Kind::Bogon) && !packet.has(traits::ICMP_ERROR)).then_some(Reason::MartianSource)
    }
}

/// Whether the packet is to be dropped, and has been counted so.
#[inline(always)]
fn is_flood<E: Env>(context: &PacketContext<E>, frame: &impl Frame, packet: &Packet) -> bool {
    let tuple = if packet.has(traits::LATER_FRAGMENT) {
        Tuple::datagram(packet)
    } else if packet.has(traits::ICMP_ERROR) {
        transport::quoted(packet, frame).unwrap_or_else(|| Tuple::inbound(packet))
    } else {
        Tuple::inbound(packet)
    };
    let hash = tuple.hash(context.settings);
    let mut class = classify(context, packet, hash);
    if class.is_none() {
        context.env.witness_known();
    }

    if !context.machine.inbound_rules.is_empty() {
        let features = Features::new(packet, packet.destination, packet.source, class.is_none());
        match context.machine.inbound_rules.apply(
            context.env,
            &features,
            0,
            context.frame_length,
            context.now,
        ) {
            Ruling::Drop if context.drops(Reason::OperatorRule) => return true,
            Ruling::Allow => class = None,
            _ => {}
        }
    }
    if let Some(class) = class {
        context.offer(class, frame);
        if objection(context, packet, class, hash).is_some_and(|reason| context.drops(reason)) {
            return true;
        }
        if matches!(class, Class::Amplifier | Class::Udp | Class::Other | Class::Answered) {
            Event::Request.key(hash, 0).write(context.env, context.now, 0);
        }
    }
    if packet.has(traits::FIRST_FRAGMENT) {
        let standing = if class.is_none() { KNOWN_DATAGRAM } else { UNSOLICITED_DATAGRAM };
        Event::Datagram.key(Tuple::datagram(packet).hash(context.settings), 0).write(
            context.env,
            context.now,
            standing,
        );
    }
    false
}

/// `None` for a packet that the machine asked for.
#[inline(always)]
fn classify<E: Env>(context: &PacketContext<E>, packet: &Packet, hash: u64) -> Option<Class> {
    if packet.has(traits::LATER_FRAGMENT) {
        return match Event::Datagram.key(hash, 0).read(context.env, context.now, DATAGRAM_SECONDS) {
            Some(KNOWN_DATAGRAM) => None,
            Some(_) => Some(Class::Udp),
            // It has overtaken its first fragment, or that was lost.
            None => {
                let partner = Event::Partner.key(Tuple::inbound(packet).hosts().hash(context.settings), 0);
                Some(
                    partner
                        .read(context.env, context.now, PARTNER_SECONDS)
                        .map_or(Class::Fragment, |_| Class::Udp),
                )
            }
        };
    }
    let is_tcp = packet.protocol == TCP;
    if is_tcp && packet.flags & (SYN | ACK) == SYN {
        return Some(Class::Syn);
    }
    let bucket = context.bucket(hash)?;
    if let Some((way, flow)) = bucket.find(hash, context.now) {
        if is_tcp {
            // It stays known for as long, in case the reset is forged, but no longer holds on to its way.
            if packet.flags & RST != 0 && flow.state() != state::CLOSING {
                way.set(flow.in_state(state::CLOSING).0);
            }
        } else if flow.state() == state::ANSWERED {
            return Some(Class::Answered);
        } else if flow.state() == state::OPENED && !packet.has(traits::ICMP_ERROR) {
            context.counters.connected.add(1);
            way.set(flow.in_state(state::HEARD).0);
            context.share(FlowUpdate::FLOW, flow.in_state(state::HEARD).0);
        }
        return None;
    }
    if is_tcp && packet.flags & (SYN | ACK | RST) == ACK {
        let handshake = Event::Handshake.key(hash, packet.acknowledgement);
        if handshake.read(context.env, context.now, HANDSHAKE_SECONDS).is_some() {
            context.counters.accepted.add(1);
            context.remember(bucket, hash, state::CONNECTED);
            return None;
        }
    }
    Some(Class::unsolicited(packet))
}

/// Why an unsolicited packet should not pass.
#[inline(always)]
fn objection<E: Env>(context: &PacketContext<E>, packet: &Packet, class: Class, hash: u64) -> Option<Reason> {
    let PacketContext { env, settings, machine, now, frame_length, .. } = *context;
    if !machine.fingerprints.is_empty() {
        let features = Features::new(packet, packet.destination, packet.source, false);
        if machine.fingerprints.apply(env, &features, class as u32, frame_length, now) == Ruling::Drop {
            return Some(Reason::Fingerprint);
        }
    }
    let (ceiling, credit) =
        (machine.ceilings.get(class as usize)?, context.counters.credit.get(class as usize)?);
    let alarmed = ceiling.alarm_until.get() > now;
    if alarmed && class == Class::Syn {
        let key = Event::RefusedSyn.key(hash, packet.sequence);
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
    (!rate.admits(&ceiling.spent_until, credit, frame_length, now)).then_some(Reason::ceiling(class))
}
