//! A short way in for downloads, which are most of the packets that a GPU machine receives.
//!
//! Looking a flow up costs a cache miss, which is more than all else that the filter does for a packet. It decides
//! nothing while the machine is not being flooded. So once a machine's TCP data has been all of known flows for a
//! while, only about one segment in 16 is looked up. The first that is unsolicited ends that, and an alarm does too.
//!
//! The short way only ever passes a packet, and it passes none that a static signature or a rule could drop.

use crate::{
    class::Class,
    context::PacketContext,
    env::Env,
    frame::Frame,
    link::{IPV4, Link},
    maps::{ROUTER_SLOT, TrafficCounters},
    owner::AddressOwner,
    packet::{Packet, RST, SYN, TCP},
    rule::ListKind,
};

/// How many spot checks must pass, with no unsolicited data between them, before look-ups are left out.
const TRUSTED_AFTER: u32 = 16;

/// Whether the packet is TCP data. Such a packet changes no flow's state on its way in.
#[inline(always)]
fn is_data(packet: &Packet) -> bool {
    packet.protocol == TCP && packet.flags & (SYN | RST) == 0 && packet.data_length != 0
}

/// Whether this CPU's next packet for the machine is a spot check. These come 8, 13 or 21 packets apart.
#[inline(always)]
fn is_spot_check(traffic: &TrafficCounters, v6: bool) -> bool {
    traffic.inbound[usize::from(v6)].packets.get().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 60 == 0
}

/// Counts the frame and returns `Some` if it can pass with no look-up. Otherwise it changes nothing.
#[inline(always)]
pub(crate) fn pass(env: &impl Env, frame: &impl Frame, link: &Link) -> Option<()> {
    // The protocol is read ahead of the parser, so that a UDP flood pays next to nothing for this attempt.
    let [protocol] =
        frame.get_from_first_buffer(link.offset + if link.ether_type == IPV4 { 9 } else { 6 })?;
    if u32::from(protocol) != TCP {
        return None;
    }
    let packet = Packet::parse_plain(frame, link).filter(is_data)?;
    let (settings, v6) = (env.settings()?, packet.is_v6());
    if packet.source_port == 25 || packet.source.is_martian(v6) || packet.stays_on_link() {
        return None;
    }
    let slot = AddressOwner::cached(env, settings, packet.destination.hi).slot();
    // A source that equals the destination is one of the site's, and so is hinted too.
    if slot == ROUTER_SLOT || AddressOwner::is_hinted(env, packet.source, v6) {
        return None;
    }
    let config = env.slot_config(slot)?;
    let traffic = env.traffic(settings.counters_index(slot, env.cpu()))?;
    let has_rules = |kind: ListKind| config.has_rules[kind as usize].get();
    if config.spot_checks_passed.get() < TRUSTED_AFTER
        || has_rules(ListKind::Inbound) | has_rules(ListKind::Fingerprints) != 0
        || is_spot_check(traffic, v6)
    {
        return None;
    }
    env.witness_known();
    traffic.inbound[usize::from(v6)].count(packet.frame_length);
    Some(())
}

/// Takes note of a packet that has been looked up. All CPUs read the count, so it is written seldom.
#[inline(always)]
pub(crate) fn observe<E: Env>(context: &PacketContext<E>, packet: &Packet, known: bool) {
    if !is_data(packet) {
        return;
    }
    let passed = &context.config.spot_checks_passed;
    let before = passed.get();
    if known
        && !context.traffic_of(context.slot).is_some_and(|traffic| is_spot_check(traffic, packet.is_v6()))
    {
        return;
    }
    if !known || context.is_alarmed(Class::Tcp) {
        if before != 0 {
            passed.set(0);
        }
    } else if before < TRUSTED_AFTER {
        passed.set(before + 1);
    }
}
