//! Plain packets for a lease. The steps are those of [`crate::inbound`], but a flow is looked up only where that
//! decides something.

use crate::{
    class::{Class, is_amplifier},
    context::PacketContext,
    env::Env,
    frame::WholeFrame,
    maps::{ROUTER_SLOT, Skippable},
    owner::AddressOwner,
    packet::{ACK, RST, SYN, TCP, UDP},
    plain::{Plain, V6},
    reason::{Reason, Verdict},
    recent::{Event, HANDSHAKE_SECONDS},
    rule::ListKind,
    spot_check::{self, SpotCheck},
    subprograms::Standing,
    unsolicited,
};

#[inline(always)]
pub(super) fn judge<F: WholeFrame, const N: usize, const PROTOCOL: u32>(
    env: &impl SpotCheck<F>,
    frame: &F,
    packet: &Plain<F, N, PROTOCOL>,
) -> Option<Verdict> {
    let (global, v6) = (env.global()?, N == V6);
    let settings = &global.settings;
    // The hints cover all the static signatures that test an address: a source that equals the destination is the site's.
    if global.is_hinted(packet.source(), v6)
        || packet.destination().is_group(v6)
        || (PROTOCOL == TCP && packet.source_port() == 25)
    {
        return None;
    }
    let slot = AddressOwner::cached(env, settings, packet.destination().hi).slot();
    if slot == ROUTER_SLOT {
        return None;
    }
    let config = env.slot_config(slot)?;
    let context = || PacketContext::with(env, global, slot, config, packet.frame_length);
    let pass = || {
        env.traffic(settings.counters_index(slot, env.cpu()))?.inbound[usize::from(v6)]
            .count(packet.frame_length);
        Some(Verdict::Pass)
    };

    if config.has_rules(ListKind::Inbound) {
        let context = context();
        if let Some((index, rule)) = context.first_match(ListKind::Inbound, packet, Class::Other) {
            if !rule.drops_known_flows(context.now) || !context.enforces(Reason::OperatorRule) {
                return None;
            }
            context.rule_counters(index)?.volume.count(packet.frame_length);
            context.drops(Reason::OperatorRule);
            return Some(Verdict::Drop);
        }
    }

    let class = match PROTOCOL {
        UDP if is_amplifier(packet.source_port()) => Class::Amplifier,
        UDP => Class::Udp,
        _ if packet.flags() & (SYN | ACK) == SYN => Class::Syn,
        _ => Class::Tcp,
    };
    // These change no flow's state on their way in. A bare ACK may complete a handshake.
    let may_skip = if PROTOCOL == TCP {
        packet.flags() & (SYN | RST) == 0
            && packet.data_length() != 0
            && packet.destination_port() >= spot_check::FIRST_CLIENT_PORT
    } else {
        class == Class::Udp
    };
    if may_skip && !config.has_rules(ListKind::Fingerprints) {
        let packets = if PROTOCOL == TCP {
            Skippable::DOWNLOADS
        } else {
            Skippable::datagrams_for(packet.destination_port())
        };
        let skips = config.skips_look_ups(packets);
        let passed = &env.traffic(settings.counters_index(slot, env.cpu()))?.inbound[usize::from(v6)];
        if spot_check::is_due(passed) {
            env.spot_check(
                frame,
                slot,
                packet.inbound().hash(&settings.fast_key),
                packet.frame_length,
                packets,
            );
        } else if skips {
            passed.count(packet.frame_length);
            return Some(Verdict::Pass);
        }
    }

    let (context, hash) = (context(), packet.inbound().hash(&settings.fast_key));
    if (PROTOCOL == UDP || class != Class::Syn) && is_known(&context, packet, hash, class)? {
        env.witness_known();
        return pass();
    }
    // Only the general path looks for the flow under the former key.
    if settings.is_rotating() {
        return None;
    }
    if unsolicited::is_dropped(&context, frame, packet, class, hash) {
        return Some(Verdict::Drop);
    }
    // The packet has been counted as offered, so it must not go on to the general path.
    pass().or(Some(Verdict::Pass))
}

/// `None` if the packet changes its flow's state, or is of a flow that is neither known nor unknown.
#[inline(always)]
fn is_known<E: Env, F: WholeFrame, const N: usize, const PROTOCOL: u32>(
    context: &PacketContext<E>,
    packet: &Plain<F, N, PROTOCOL>,
    hash: u64,
    class: Class,
) -> Option<bool> {
    let PacketContext { env, global, slot, now, .. } = *context;
    let is_reset = packet.flags() & RST != 0;
    if PROTOCOL == TCP && !is_reset && global.connections.holds(slot, hash, now) {
        return Some(true);
    }
    // A flood's packets are dropped before they need any of this.
    if PROTOCOL == UDP
        && !context.config.has_rules(ListKind::Fingerprints)
        && class == Class::Udp
        && !context.is_alarmed(Class::Udp)
    {
        context.prefetch_for_request(hash);
    }
    if context.flow_place(hash)?.may_hold(context.tick()) {
        let standing = env.standing(slot, hash, now, PROTOCOL == TCP);
        if standing != Standing::Unknown as u32 {
            return (standing != Standing::Unsettled as u32 && !is_reset).then_some(true);
        }
    }
    let completes_a_handshake = packet.flags() & (SYN | ACK | RST) == ACK
        && context
            .recall_event(Event::Handshake.key(hash, packet.acknowledgement()), HANDSHAKE_SECONDS)
            .is_some();
    (!completes_a_handshake).then_some(false)
}
