//! What a machine's outbound packets say about the traffic that it wants.
//!
//! A flooded machine answers forged sources with SYN-ACKs, resets, challenge ACKs, ICMP and UDP replies. None
//! of those may make a flood look asked for, or push out a real flow.

use crate::{
    class::Class,
    context::PacketContext,
    env::Env,
    flow::{Flow, lifetime, state},
    maps::FlowUpdate,
    packet::{ACK, FIN, Packet, RST, SYN, TCP, UDP, traits},
    recent::Event,
    spot_check,
    tuple::{Tuple, partner_hash},
    usage,
};

/// How long after an unsolicited datagram the machine's datagram back counts as an answer to it.
const REQUEST_SECONDS: u64 = 16;
/// A flow from outside settles after a second, by when a flood would have raised an alarm.
const MATURE_TICKS: u32 = 5;
/// How long a bare ACK on an unknown connection is kept, to compare the next one with.
const BARE_ACK_SECONDS: u64 = 600;

/// What an outbound packet does to its flow.
pub(crate) struct Lesson {
    hash: u64,
    held: Flow,
    next: u32,
    /// The packet's class, if it is of a kind that floods are made of.
    pub class: Option<Class>,
}

impl Lesson {
    /// `None` for a packet that makes no flow known.
    #[inline(always)]
    pub(crate) fn of<E: Env>(context: &PacketContext<E>, packet: &Packet) -> Option<Self> {
        if packet.has(traits::LATER_FRAGMENT) || (packet.is_icmp() && !packet.is_echo_request()) {
            return None;
        }
        let hash = Tuple::outbound(packet).hash(context.settings.key());
        if context.settings.is_rotating() {
            let former = context.env.former_outbound_hash(packet, hash);
            context.env.move_flow(context.slot, hash, former, context.now);
        }
        let held = context.env.find_flow(context.slot, hash, context.tick());
        let ticks_left = if held == Flow::UNKNOWN { 0 } else { held.ticks_left(context.tick()) };
        let (next, class) = if packet.protocol == TCP {
            let opens = packet.flags & (SYN | ACK) == SYN;
            (after_segment(context, packet, hash, held.state())?, opens.then_some(Class::OutboundSyn))
        } else {
            let young = ticks_left + MATURE_TICKS > lifetime(state::ANSWERED);
            let next = after_datagram(context, hash, held.state(), young);
            (next, (next == state::OPENED).then_some(Class::OutboundDatagram))
        };
        Some(Self { hash, held, next, class })
    }

    /// Whether the packet is a SYN, or the first of a flow of datagrams. The later ones of a one-way stream are not.
    #[inline(always)]
    pub(crate) fn is_opening(&self) -> bool {
        self.class == Some(Class::OutboundSyn) || self.held == Flow::UNKNOWN
    }

    /// Stores what the packet has taught.
    #[inline(always)]
    pub(crate) fn learn<E: Env>(&self, context: &PacketContext<E>, packet: &Packet) {
        let Self { hash, held, next, .. } = *self;
        // An established flow that found no room keeps its long expiry, and so is not tried again at every packet.
        let unchanged = next == held.state() || (next > state::REPLIED && held.state() == state::REPLIED);
        // A flow whose state is unchanged is written again only now and then.
        if unchanged && !held.is_due(next, context.tick()) {
            return;
        }
        context.remember_flow(hash, next);
        if matches!(next, state::OPENED | state::ANSWERED) && packet.protocol == UDP {
            spot_check::expect(context.env, context.settings, context.slot, Class::Udp, context.now);
        }
        if matches!(next, state::OPENED | state::TWO_WAY) && packet.protocol != TCP {
            let partner = Event::Partner
                .key(partner_hash(context.settings.key(), packet.source.hi, packet.destination), 0);
            context.remember_event(partner, 0);
            context.share(FlowUpdate::EVENT, partner.0);
            usage::record_port(context, packet);
        }
    }
}

/// The connection's next state, if it is to have one. `held` is 0 for an unknown connection.
#[inline(always)]
fn after_segment<E: Env>(context: &PacketContext<E>, packet: &Packet, hash: u64, held: u32) -> Option<u32> {
    let flags = packet.flags;
    if flags & RST != 0 {
        return (held != 0).then_some(state::CLOSING);
    }
    if flags & (SYN | ACK) == SYN {
        return Some(state::OPENED);
    }
    if flags & SYN != 0 {
        let key = Event::Handshake.key(hash, packet.sequence.wrapping_add(1));
        context.remember_event(key, 0);
        context.share(FlowUpdate::EVENT, key.0);
        if packet.source_port >= spot_check::FIRST_CLIENT_PORT {
            spot_check::expect(context.env, context.settings, context.slot, Class::Tcp, context.now);
        }
        // A client that reuses a port is known already, so its handshake's last packet is not looked for.
        if held == state::CLOSING {
            context.count_accepted();
            return Some(state::CONNECTED);
        }
        return None;
    }
    if held == state::OPENED {
        context.count_connected();
    }
    if held == 0 && packet.data_length == 0 && flags & FIN == 0 && !acknowledges_more(context, packet, hash) {
        return None;
    }
    if held == 0 && (packet.data_length != 0 || flags & FIN == 0) {
        // Its handshake ended at another router, or before this one was watching.
        context.count_accepted();
    }
    let is_closing = flags & FIN != 0 || (held == state::CLOSING && packet.data_length == 0);
    Some(if is_closing { state::CLOSING } else { state::CONNECTED })
}

/// A download's ACKs advance, and challenge ACKs do not.
#[inline(always)]
fn acknowledges_more<E: Env>(context: &PacketContext<E>, packet: &Packet, hash: u64) -> bool {
    let key = Event::BareAck.key(hash, packet.sequence);
    let acknowledged = (packet.acknowledgement ^ packet.acknowledgement >> 16) & 0xffff;
    let before = context.recall_event(key, BARE_ACK_SECONDS);
    context.remember_event(key, acknowledged);
    before.is_some_and(|before| before != acknowledged)
}

/// The next state of a flow that is not TCP. `young` says that it was first answered within the last second.
#[inline(always)]
fn after_datagram<E: Env>(context: &PacketContext<E>, hash: u64, held: u32, young: bool) -> u32 {
    match held {
        0 if context.recall_event(Event::Request.key(hash, 0), REQUEST_SECONDS).is_some() => state::ANSWERED,
        0 | state::OPENED => state::OPENED,
        state::ANSWERED if young || context.is_alarmed(Class::Answered) => state::ANSWERED,
        _ => state::TWO_WAY,
    }
}
