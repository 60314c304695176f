//! The source check: which machine a frame from a customer port came from, and whether it may use its address.

use crate::{
    addr::Addr,
    context::PacketContext,
    env::Env,
    frame::Frame,
    global::Global,
    link::Link,
    maps::{ROUTER_SLOT, Settings},
    owner::{AddressOwner, Kind, mac_key, vlan_key},
    packet::Packet,
    reason::{Reason, Verdict},
};

/// Where an outbound packet comes from.
pub(crate) struct Origin {
    /// Whose its source address is.
    pub owner: AddressOwner,
    /// The slot that it counts against.
    pub slot: u32,
    /// Whether its sender may use that address.
    pub genuine: bool,
}

impl Origin {
    #[inline(always)]
    pub(crate) fn of(
        env: &impl Env,
        global: &Global,
        frame: &impl Frame,
        link: &Link,
        hidden_tags: bool,
        packet: &Packet,
    ) -> Option<Self> {
        let (settings, v6) = (&global.settings, packet.is_v6());
        let owner = AddressOwner::of_local(env, global, packet.source, v6);
        let (slot, genuine) =
            if owner.is(Kind::Lease) && env.slot_config(owner.slot())?.is_bound(frame, link, hidden_tags) {
                (owner.slot(), true)
            } else {
                // A packet answers to the machine that sent it, whatever its source. If the frame names none, it may be
                // from the address's holder, with a new NIC.
                let slot = match sender(env, settings, Link::source_mac(frame), link) {
                    ROUTER_SLOT if owner.is(Kind::Lease) => owner.slot(),
                    slot => slot,
                };
                (slot, owner.is(Kind::Operator) || (v6 && packet.source.is_link_local(v6)))
            };
        Some(Self { owner, slot, genuine })
    }
}

/// Drops a frame that claims a leased address and is not from that lease's machine. `None` for any other.
#[inline(always)]
pub(crate) fn judge_claim(
    env: &impl Env,
    frame: &impl Frame,
    link: &Link,
    hidden_tags: bool,
    claimed: Addr,
    v6: bool,
) -> Option<Verdict> {
    let global = env.global()?;
    let settings = &global.settings;
    let owner = AddressOwner::of(env, global, claimed, v6);
    if !owner.is(Kind::Lease) || env.slot_config(owner.slot())?.is_bound(frame, link, hidden_tags) {
        return None;
    }
    let slot = match sender(env, settings, Link::source_mac(frame), link) {
        ROUTER_SLOT => owner.slot(),
        slot => slot,
    };
    PacketContext::new(env, global, slot, frame.length())?
        .drops(Reason::SpoofedSource)
        .then_some(Verdict::Drop)
}

/// The slot of the machine that a frame's VLAN or MAC address points to.
#[inline(always)]
pub(crate) fn sender(env: &impl Env, settings: &Settings, mac: u64, link: &Link) -> u32 {
    match AddressOwner::cached(env, settings, vlan_key(link.vlan)) {
        AddressOwner::STRANGER => AddressOwner::cached(env, settings, mac_key(mac)).slot(),
        owner => owner.slot(),
    }
}
