//! Traffic for a machine: static signatures if it is from an uplink, and then known flows, rules and ceilings.

use crate::{
    class::{CLASSES, Class},
    context::{PacketContext, Ruling},
    env::Env,
    flow::{Flow, lifetime, state},
    frame::WholeFrame,
    global::Global,
    link::Link,
    maps::ROUTER_SLOT,
    owner::{AddressOwner, Kind, PrefixKey},
    packet::{ACK, Packet, RST, SYN, TCP, UDP, traits},
    parse::Parse,
    reason::{Reason, Verdict},
    recent::{Event, EventKey, HANDSHAKE_SECONDS},
    rule::{Features, ListKind},
    tuple::{self, Tuple},
    unsolicited,
    usage::Usage,
};

/// How long a first fragment vouches for the rest of its datagram.
const DATAGRAM_SECONDS: u64 = 2;
/// How long a flow of datagrams vouches for stray fragments from its far end.
const PARTNER_SECONDS: u64 = 60;

/// What the event of a first fragment says of the rest of its datagram.
const KNOWN_DATAGRAM: u32 = 0;
const UNSOLICITED_DATAGRAM: u32 = 1;

/// What the checks of the port that a packet came in by have made of it.
pub(crate) enum Step {
    Decided(Verdict),
    /// It goes on to [`deliver`].
    Deliver {
        slot: u32,
        may_be_flood: bool,
    },
}

/// Parses a frame from an uplink into `packet`, and applies the static signatures. `None` passes the frame uncounted.
#[inline(always)]
pub(crate) fn screen(
    env: &impl Env,
    frame: &(impl Parse + WholeFrame),
    link: &Link,
    packet: &mut Packet,
) -> Option<Step> {
    if !packet.fill(frame, link) || packet.stays_on_link() {
        return None;
    }
    let (global, v6) = (env.global()?, packet.is_v6());
    let owner = AddressOwner::of_local(env, global, packet.destination, v6);
    let context = PacketContext::new(env, global, owner.slot(), packet.frame_length)?;

    let fault = packet.signature().or_else(|| impossible_source(env, global, packet, owner));
    let slot = owner.slot();
    // A spammer can send from elsewhere under this address, and needs only the replies to arrive here.
    let is_mail_reply =
        slot != ROUTER_SLOT && packet.source_port == 25 && packet.protocol == TCP && !owner.smtp_open();
    if fault.is_some_and(|reason| context.drops(reason)) || (is_mail_reply && context.drops(Reason::Smtp)) {
        return Some(Step::Decided(Verdict::Drop));
    }
    Some(Step::Deliver {
        slot,
        may_be_flood: fault.is_none() && (slot != ROUTER_SLOT || is_for_a_service(env, packet)),
    })
}

/// Whether the packet is for one of the router's own addresses, and is none that its routing depends on.
#[inline(always)]
fn is_for_a_service(env: &impl Env, packet: &Packet) -> bool {
    const BGP: u32 = 179;
    let Packet { protocol, source_port, destination_port, .. } = *packet;
    // Only a neighbour can send with the highest hop limit, as it does for neighbour discovery.
    packet.ttl != 255
        && !(protocol == TCP && (source_port == BGP || destination_port == BGP))
        // BFD: single-hop, echo, multihop, and on a bond's members.
        && !(protocol == UDP && matches!(destination_port, 3784 | 3785 | 4784 | 6784))
        && env.prefix(&PrefixKey::host(PrefixKey::OWN, packet.destination, packet.is_v6())).is_some()
}

/// Judges and counts a packet for the slot of its destination, whether it is from an uplink or from another machine.
#[inline(always)]
pub(crate) fn deliver(
    env: &impl Env,
    frame: &(impl Parse + WholeFrame),
    packet: &mut Packet,
    slot: u32,
    may_be_flood: bool,
) -> Option<Verdict> {
    // The verifier forgets which way the packet came, and so goes through the rest only once.
    frame.blur_packet(packet);
    let context =
        PacketContext::new(env, env.global()?, frame.blur(slot as usize) as u32, packet.frame_length)?;
    if may_be_flood && is_flood(&context, frame, packet) {
        return Some(Verdict::Drop);
    }
    context.traffic_of(context.slot)?.inbound[usize::from(packet.is_v6())].count(packet.frame_length);
    Some(Verdict::Pass)
}

#[inline(always)]
fn impossible_source(
    env: &impl Env,
    global: &Global,
    packet: &Packet,
    destination: AddressOwner,
) -> Option<Reason> {
    // The router's own sessions often run over private ranges, or over addresses from a pool.
    if destination.slot() == ROUTER_SLOT && !destination.is(Kind::Stranger) {
        return None;
    }
    let source = AddressOwner::of(env, global, packet.source, packet.is_v6());
    if source.slot() != ROUTER_SLOT {
        Some(Reason::OwnSource)
    } else {
        // Path MTU discovery depends on errors from routers that are numbered from anywhere.
        (source.is(Kind::Bogon) && !packet.has(traits::ICMP_ERROR)).then_some(Reason::MartianSource)
    }
}

/// Whether the packet is to be dropped, and has been counted so.
#[inline(always)]
fn is_flood<E: Env>(context: &PacketContext<E>, frame: &impl WholeFrame, packet: &Packet) -> bool {
    let tuple = if !packet.has(traits::LATER_FRAGMENT | traits::ICMP_ERROR) {
        Tuple::inbound(packet)
    } else if packet.has(traits::LATER_FRAGMENT) {
        Tuple::datagram(packet)
    } else {
        tuple::quoted(packet, frame).unwrap_or_else(|| Tuple::inbound(packet))
    };
    let (mut hash, flow_is_tcp) = (tuple.hash(context.settings.key()), tuple.protocol == TCP);
    if context.settings.is_rotating() {
        let former = tuple.hash(context.settings.former_key());
        context.env.copy_inbound_events(packet, hash, former);
        hash = context.env.inbound_hash(packet, context.slot, hash, former, flow_is_tcp);
    }
    let mut changed = Flow::UNKNOWN;
    let mut class = classify(context, packet, hash, flow_is_tcp, &mut changed);
    class = blurred(frame, class);
    if class.is_none() {
        context.env.witness_known();
    }

    if context.config.has_rules(ListKind::Inbound) {
        let features = Features::new(packet, packet.destination, packet.source, class.is_none());
        match context.apply_rules(ListKind::Inbound, &features, Class::Other, || false) {
            Some(Ruling::Drop) if context.drops(Reason::OperatorRule) => return true,
            Some(Ruling::Allow) => {
                // Otherwise the machine's answer would look like a flow that it has opened, and a busy service like a scan.
                if class.is_some_and(Class::is_answerable) {
                    context.remember_event(Event::Request.key(hash, 0), 0);
                }
                class = None;
            }
            _ => {}
        }
    }
    // A packet that a rule has dropped never reaches the machine, so it changes no flow.
    match changed.state() {
        0 => {}
        state::CLOSING => context.env.store_flow(context.slot, changed, context.tick()),
        state => {
            if state == state::CONNECTED {
                context.count_accepted()
            } else {
                context.count_connected()
            }
            context.store_flow(changed);
        }
    }
    let class = blurred(frame, class);
    if let Some(class) = class {
        let features = Features::new(packet, packet.destination, packet.source, false);
        if unsolicited::is_dropped(context, frame, &features, class, hash) {
            return true;
        }
    }
    if packet.has(traits::FIRST_FRAGMENT) {
        let class = blurred(frame, class);
        let standing = if class.is_none() { KNOWN_DATAGRAM } else { UNSOLICITED_DATAGRAM };
        let datagram = Tuple::datagram(packet).hash(context.settings.key());
        context.remember_event(Event::Datagram.key(datagram, 0), standing);
        // The fragments of a stream may overtake each other. Reflectors are left out, since they send floods of them.
        if matches!(class, Some(Class::Udp | Class::Other)) {
            context.remember_event(partner(context, packet), 0);
        }
        if class.is_none() && packet.protocol == UDP {
            Usage::Fragments.record(context, packet.destination.hi);
        }
    }
    false
}

/// Returns `class`. Without this, the verifier would go through all that follows once for each class.
#[inline(always)]
fn blurred(frame: &impl WholeFrame, class: Option<Class>) -> Option<Class> {
    Class::inbound_at(frame.blur(class.map_or(CLASSES, |class| class as usize)))
}

#[inline(always)]
fn partner<E>(context: &PacketContext<E>, packet: &Packet) -> EventKey {
    Event::Partner.key(tuple::partner_hash(context.settings.key(), packet.destination.hi, packet.source), 0)
}

/// The class of an unsolicited packet, or `None` for one that the machine asked for.
///
/// `hash` is that of the packet's flow, or for an ICMP error of the flow that it quotes, and `flow_is_tcp` goes with it.
/// If the packet changes its flow's state, `changed` is set to the new entry.
#[inline(always)]
fn classify<E: Env>(
    context: &PacketContext<E>,
    packet: &Packet,
    hash: u64,
    flow_is_tcp: bool,
    changed: &mut Flow,
) -> Option<Class> {
    if packet.has(traits::LATER_FRAGMENT) {
        return match context.recall_event(Event::Datagram.key(hash, 0), DATAGRAM_SECONDS) {
            Some(KNOWN_DATAGRAM) => None,
            Some(_) => Some(Class::Udp),
            // It has overtaken its first fragment, or that was lost.
            None => Some(
                context
                    .recall_event(partner(context, packet), PARTNER_SECONDS)
                    .map_or(Class::Fragment, |_| Class::Udp),
            ),
        };
    }
    let is_tcp = packet.protocol == TCP;
    if is_tcp && packet.flags & (SYN | ACK) == SYN {
        return Some(Class::Syn);
    }
    let place = context.flow_place(hash)?;
    let flow = place.find(context.tick());
    if flow != Flow::UNKNOWN {
        if is_tcp {
            // It stays known for as long, in case the reset is forged, but no longer holds on to its way.
            if packet.flags & RST != 0 && flow.state() != state::CLOSING {
                *changed = flow.in_state(state::CLOSING);
            }
        } else if flow.state() == state::ANSWERED {
            return Some(Class::Answered);
        } else if flow.state() == state::OPENED && !packet.has(traits::ICMP_ERROR) {
            *changed = flow.in_state(state::REPLIED);
        }
        return None;
    }
    if completes_a_handshake(context, packet, hash) {
        *changed = Flow::new(hash, state::CONNECTED, context.tick() + lifetime(state::CONNECTED));
        return None;
    }
    (!place.may_be_unplaced(flow_is_tcp, context.tick())).then(|| Class::unsolicited(packet))
}

/// Whether the packet acknowledges a SYN-ACK that the machine has just sent on the flow with this hash.
#[inline(always)]
pub(crate) fn completes_a_handshake<E: Env>(context: &PacketContext<E>, packet: &Packet, hash: u64) -> bool {
    packet.protocol == TCP
        && packet.flags & (SYN | ACK | RST) == ACK
        && context
            .recall_event(Event::Handshake.key(hash, packet.acknowledgement), HANDSHAKE_SECONDS)
            .is_some()
}
