//! The source check: which machine a frame from a customer port came from, and whether it may use its address.
//!
//! A machine's registered VLAN and MAC addresses are binding. What the daemon has [learnt](crate::whereabouts) is not:
//! on that evidence a frame is dropped only if it is known to be from one machine, its address is known to be
//! another's, and the kernel's routes and neighbours at that moment do not say otherwise. So a MAC address that the
//! router does not know may use a leased address, as a new NIC or a virtual machine must.

use crate::{
    addr::Addr,
    context::PacketContext,
    env::Env,
    frame::{Captured, Frame},
    global::Global,
    link::Link,
    maps::{ROUTER_SLOT, Settings},
    owner::{AddressOwner, Kind, mac_key, next_hop_key, vlan_key},
    packet::Packet,
    reason::{Reason, Verdict},
    whereabouts::{MAC_BITS, Route, Sender},
};

/// A frame that has arrived at a router, whose routes can be asked.
pub trait Ingress: Frame {
    /// Runs [`examine`]. The kernel program makes this a function of its own, for the verifier's sake.
    #[inline(always)]
    fn examine(&self, env: &impl Env, address: Addr, owner: AddressOwner, sighting: Sighting) -> Finding {
        examine(env, self, address, owner, sighting)
    }

    /// Only the kernel program has routes to ask.
    #[inline(always)]
    fn route_to(&self, _address: Addr, _v6: bool) -> Route {
        Route::default()
    }
}

impl Ingress for Captured<'_> {}

/// A frame's source MAC address and VLAN, and how it uses an address. It is one word, so that it fits a register.
#[derive(Clone, Copy)]
pub struct Sighting(pub u64);

impl Sighting {
    const V6: u64 = 1 << 60;
    const HIDDEN_TAGS: u64 = 1 << 61;
    /// The address is claimed by ARP or neighbour discovery, and is not a packet's source.
    const CLAIM: u64 = 1 << 62;

    #[inline(always)]
    fn new(frame: &impl Frame, link: &Link, hidden_tags: bool, v6: bool, claim: bool) -> Self {
        let flags = (u64::from(v6) * Self::V6)
            | (u64::from(hidden_tags) * Self::HIDDEN_TAGS)
            | (u64::from(claim) * Self::CLAIM);
        Self(flags | u64::from(link.vlan) << 48 | Link::source_mac(frame))
    }

    #[inline(always)]
    fn mac(self) -> u64 {
        self.0 & MAC_BITS
    }

    #[inline(always)]
    fn vlan(self) -> u32 {
        (self.0 >> 48) as u32 & 0xfff
    }

    #[inline(always)]
    fn has(self, flag: u64) -> bool {
        self.0 & flag != 0
    }
}

/// The slot that a frame counts against, above a bit that is set if its sender may use the address.
#[derive(Clone, Copy)]
pub struct Finding(pub u32);

impl Finding {
    #[inline(always)]
    fn genuine(slot: u32) -> Self {
        Self(slot << 1 | 1)
    }

    #[inline(always)]
    fn forged(slot: u32) -> Self {
        Self(slot << 1)
    }

    #[inline(always)]
    fn slot(self) -> u32 {
        self.0 >> 1
    }

    #[inline(always)]
    fn is_genuine(self) -> bool {
        self.0 & 1 != 0
    }
}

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
        frame: &impl Ingress,
        link: &Link,
        hidden_tags: bool,
        packet: &Packet,
    ) -> Option<Self> {
        let v6 = packet.is_v6();
        let owner = AddressOwner::of_local(env, global, packet.source, v6);
        let config = env.slot_config(owner.slot())?;
        let finding =
            if owner.is(Kind::Lease) && config.is_located() && config.is_bound(frame, link, hidden_tags) {
                Finding::genuine(owner.slot())
            } else {
                frame.examine(env, packet.source, owner, Sighting::new(frame, link, hidden_tags, v6, false))
            };
        Some(Self { owner, slot: finding.slot(), genuine: finding.is_genuine() })
    }
}

/// Drops an ARP or neighbour discovery message that claims an address which is not its sender's. `None` for any other.
#[inline(always)]
pub(crate) fn judge_claim(
    env: &impl Env,
    frame: &impl Ingress,
    link: &Link,
    hidden_tags: bool,
    claimed: Addr,
    v6: bool,
) -> Option<Verdict> {
    let global = env.global()?;
    let owner = AddressOwner::of(env, global, claimed, v6);
    let finding = frame.examine(env, claimed, owner, Sighting::new(frame, link, hidden_tags, v6, true));
    if finding.is_genuine() {
        return None;
    }
    PacketContext::new(env, global, finding.slot(), frame.length())?
        .drops(Reason::SpoofedSource)
        .then_some(Verdict::Drop)
}

/// The slot of the machine that a frame's VLAN or MAC address points to.
#[inline(always)]
pub(crate) fn sender(env: &impl Env, settings: &Settings, mac: u64, link: &Link) -> u32 {
    Senders::of(env, settings, mac, link.vlan).first().slot()
}

/// The machines that a frame's VLAN and its MAC address point to.
struct Senders {
    by_vlan: Sender,
    by_mac: Sender,
}

impl Senders {
    #[inline(always)]
    fn of(env: &impl Env, settings: &Settings, mac: u64, vlan: u32) -> Self {
        Self {
            by_vlan: Sender(AddressOwner::cached(env, settings, vlan_key(vlan)).0),
            by_mac: Sender(AddressOwner::cached(env, settings, mac_key(mac)).0),
        }
    }

    /// A machine can choose its MAC address, but not its VLAN.
    #[inline(always)]
    fn first(&self) -> Sender {
        if self.by_vlan.0 != 0 { self.by_vlan } else { self.by_mac }
    }
}

/// Decides whether a frame may use an address of this `owner`, and whom it counts against.
#[inline(always)]
pub fn examine(
    env: &impl Env,
    frame: &impl Ingress,
    address: Addr,
    owner: AddressOwner,
    sighting: Sighting,
) -> Finding {
    let finding = env.global().and_then(|Global { settings, .. }| {
        let senders = Senders::of(env, settings, sighting.mac(), sighting.vlan());
        Case { env, frame, settings, address, sighting, senders }.decide(owner)
    });
    finding.unwrap_or(Finding::genuine(owner.slot()))
}

/// One frame's use of one address.
struct Case<'a, E, F> {
    env: &'a E,
    frame: &'a F,
    settings: &'a Settings,
    address: Addr,
    sighting: Sighting,
    senders: Senders,
}

impl<E: Env, F: Ingress> Case<'_, E, F> {
    #[inline(always)]
    fn decide(&self, owner: AddressOwner) -> Option<Finding> {
        let Self { env, address, sighting, .. } = *self;
        let (sender, is_claim) = (self.senders.first().slot(), sighting.has(Sighting::CLAIM));
        let holder = if sighting.has(Sighting::V6) && address.is_link_local(true) {
            // No router forwards from a link-local address, but whoever claims a next hop draws its lease's traffic.
            let holder = AddressOwner::cached(env, self.settings, next_hop_key(sighting.vlan(), address));
            if !is_claim || !holder.is(Kind::Lease) {
                return Some(Finding::genuine(sender));
            }
            holder.slot()
        } else if owner.is(Kind::Lease) {
            let config = env.slot_config(owner.slot())?;
            if !config.is_registered_at(sighting.mac(), sighting.vlan(), sighting.has(Sighting::HIDDEN_TAGS))
            {
                // If the frame names no machine, it may be from the address's holder, with a new NIC.
                return Some(Finding::forged(if sender == ROUTER_SLOT { owner.slot() } else { sender }));
            }
            if config.has_registered_macs() {
                return Some(Finding::genuine(owner.slot()));
            }
            owner.slot()
        } else if owner.is(Kind::Operator) {
            return self.of_operators_address();
        } else {
            return Some(if is_claim { Finding::genuine(sender) } else { Finding::forged(sender) });
        };
        self.of_leased_address(holder)
    }

    #[inline(always)]
    fn route(&self) -> Route {
        self.frame.route_to(self.address, self.sighting.has(Sighting::V6))
    }

    #[inline(always)]
    fn of_leased_address(&self, holder: u32) -> Option<Finding> {
        let (env, mac, sender) = (self.env, self.sighting.mac(), self.senders.first().slot());
        let whereabouts = &env.record(holder)?.whereabouts;
        if sender != ROUTER_SLOT && sender != holder && env.slot_config(holder)?.is_located() {
            let (route, Senders { by_vlan, by_mac }) = (self.route(), &self.senders);
            // Without the daemon, nothing would notice that the holder has left the place where it was learnt.
            if route.mac != 0 || self.settings.neighbours_fresh_until.get() > self.settings.now(env.jiffies())
            {
                let own_link = env.record(by_vlan.slot())?.whereabouts.own_link.get();
                if own_link != 0 && own_link != route.link {
                    return Some(Finding::forged(by_vlan.slot()));
                }
                let is_anothers = by_mac.slot() != ROUTER_SLOT && by_mac.slot() != holder;
                if is_anothers && route.mac != mac && !whereabouts.includes(mac) {
                    return Some(Finding::forged(by_mac.slot()));
                }
            }
        }
        // Most frames only read this, which keeps its cache line on every CPU.
        if whereabouts.heard.get() != mac {
            whereabouts.heard.set(mac);
        }
        Some(Finding::genuine(holder))
    }

    /// Infrastructure, a reserved address, a next hop, or the address of a lease that has no slot.
    #[inline(always)]
    fn of_operators_address(&self) -> Option<Finding> {
        let (sender, by_mac) = (self.senders.first(), self.senders.by_mac);
        let whereabouts = &self.env.record(sender.slot())?.whereabouts;
        if sender.slot() == ROUTER_SLOT || whereabouts.is_next_hop(self.address) {
            return Some(Finding::genuine(sender.slot()));
        }
        let (route, is_claim) = (self.route(), self.sighting.has(Sighting::CLAIM));
        let may_be_there = if by_mac.slot() == sender.slot() {
            // A machine's next hop may be a switch, which must be able to announce its other addresses.
            is_claim && route.mac == 0 && !by_mac.is_on_link()
        } else {
            // Only the VLAN points to the machine, and the site's other routers are on that VLAN too.
            let own_link = whereabouts.own_link.get();
            is_claim || !sender.is_registered() || own_link == 0 || own_link == route.link
        };
        Some(if !may_be_there && route.mac != self.sighting.mac() {
            Finding::forged(sender.slot())
        } else if sender.is_registered() {
            // The machine's suspension, rules and closed port 25 still apply.
            Finding::genuine(sender.slot())
        } else {
            Finding::genuine(ROUTER_SLOT)
        })
    }
}
