//! Keeps flows known while the site's secret is rotated.
//!
//! The tables hold only hashes, so a flow can get an entry under the new [key](crate::keys) only when one of its packets
//! comes by. The machine's next packet moves the entry. Until then, inbound packets are judged by the entry under the
//! former key. They move nothing, since a flood's packet with the same tag would take the entry away from its flow.
//! Nothing is renewed under the former key, so all that it leads to expires within the longest lifetime of a flow.
//!
//! The [recent events](crate::recent) that a packet may ask for are copied to the new key in both directions.
//!
//! These functions run only during a rotation, and are reached through [`Env`] for the verifier's sake.

use crate::{
    context::PacketContext,
    env::Env,
    flow::{Flow, state, tick},
    flow_table::FlowPlace,
    inbound::completes_a_handshake,
    maps::FlowUpdate,
    packet::{Packet, TCP, traits},
    recent::{Event, EventKey},
    tuple::{Tuple, partner_hash},
};

/// A moved entry stays for this many ticks, for the packets that other CPUs are judging by it.
const GRACE_TICKS: u32 = 8;

/// The hash by which an inbound packet is to be judged: `hash`, unless its flow is known only by `former`.
///
/// The two are its hashes under the current and the former key, and `is_tcp` says what kind of flow they are of.
#[inline(always)]
pub fn inbound_hash(
    env: &impl Env,
    packet: &Packet,
    slot: u32,
    hash: u64,
    former: u64,
    is_tcp: bool,
) -> Option<u64> {
    if packet.has(traits::LATER_FRAGMENT) {
        return Some(hash);
    }
    let context = PacketContext::new(env, env.global()?, slot, packet.frame_length)?;
    // An entry that is being moved gets its new place first, so it is looked for there last.
    let was_known = env.find_flow(slot, former, context.tick()) != Flow::UNKNOWN
        || (context.flow_place(former)?.may_be_unplaced(is_tcp, context.tick())
            && !completes_a_handshake(&context, packet, hash));
    Some(if was_known && env.find_flow(slot, hash, context.tick()) == Flow::UNKNOWN { former } else { hash })
}

/// Copies the events that the judging of an inbound packet may ask for.
#[inline(always)]
pub fn copy_inbound_events(env: &impl Env, packet: &Packet, hash: u64, former: u64) -> Option<()> {
    let copy = |event: Event, number| env.copy_event(event.key(former, number), event.key(hash, number));
    copy(if packet.has(traits::LATER_FRAGMENT) { Event::Datagram } else { Event::Request }, 0);
    if packet.protocol == TCP {
        copy(Event::Handshake, packet.acknowledgement);
    }
    let settings = &env.global()?.settings;
    let partner = |key| Event::Partner.key(partner_hash(key, packet.destination.hi, packet.source), 0);
    env.copy_event(partner(settings.former_key()), partner(settings.key()));
    Some(())
}

/// Records under the key `to` what is recorded under `from`, with its time, unless `to` has an event of its own.
#[inline(always)]
pub fn copy_event(env: &impl Env, from: EventKey, to: EventKey) -> Option<()> {
    let record = env.recent(from.bucket())?.record(from)?;
    let bucket = env.recent(to.bucket())?;
    if bucket.record(to).is_none() {
        bucket.write_record(to, env.global()?.settings.now(env.jiffies()), record);
    }
    Some(())
}

/// The hash of an outbound packet's flow under the former key. The request that the packet may answer is copied to
/// `hash`, which is the flow's under the current key.
#[inline(always)]
pub fn former_outbound_hash(env: &impl Env, packet: &Packet, hash: u64) -> Option<u64> {
    let former = Tuple::outbound(packet).hash(env.global()?.settings.former_key());
    env.copy_event(Event::Request.key(former, 0), Event::Request.key(hash, 0));
    Some(former)
}

/// Moves a flow's entry, with its state and its expiry, from the hash `former` to `hash`, and has the site's other
/// routers do the same. If there are entries under both, the one under `hash` is the later.
#[inline(always)]
pub fn move_flow(env: &impl Env, slot: u32, hash: u64, former: u64, now: u64) -> Option<()> {
    let tick = tick(now);
    let held = env.find_flow(slot, former, tick);
    // The hashes are equal if the keys were switched after the packet's own was worked out.
    if held == Flow::UNKNOWN || hash == former {
        return None;
    }
    let mut moved = env.find_flow(slot, hash, tick);
    if moved == Flow::UNKNOWN {
        moved = held.with_tag_bits(u64::MAX, hash);
        // An established flow that finds no room is kept as `FlowPlace::store` keeps it. Without any new entry, a flow
        // keeps the one that it has.
        let has_entry = env.insert_flow(slot, moved, tick)
            || (moved.is_established() && env.insert_flow(slot, moved.in_state(state::REPLIED), tick));
        if !has_entry {
            return None;
        }
    } else if held.ticks_left(tick) <= GRACE_TICKS {
        return None;
    }
    let (global, ending) = (env.global()?, Flow::new(former, state::CLOSING, tick + GRACE_TICKS));
    let share = |flow: Flow| env.share(FlowUpdate { slot, kind: FlowUpdate::FLOW, value: flow.0 });
    // A peer must not give up the former entry unless it has been sent the new one.
    if global.settings.has_peers.get() != 0 && share(moved) {
        share(ending);
    }
    FlowPlace::new(env, global, slot, former)?.overwrite(ending, tick)
}
