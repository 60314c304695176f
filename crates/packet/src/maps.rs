//! The layout of the maps that hold a router's settings, its slots and their counters.
//!
//! Every map but the prefix trie and the two rings is an array that the daemon maps into its own memory. All zeros
//! is a valid start: a filter with no state. Any change to a map's type needs a new [`LAYOUT`].
//!
//! A router's packets go to all its machines in turn, so what every packet touches lies in arrays of its own, with
//! one cache line for each slot: [`SlotConfig`] and [`TrafficCounters`].

use bytemuck::{Pod, Zeroable};

use crate::{
    cell::{Shared32, Shared64, Volume},
    class::{CLASSES, Class},
    frame::Frame,
    keys::{FlowKey, KeyBank},
    link::Link,
    reason::MAX_REASONS,
    rule::ListKind,
    verifier::opaque,
    whereabouts::Whereabouts,
};

/// The format version of the pinned maps.
pub const LAYOUT: u32 = 2;

/// The slot of traffic that is no machine's and no pool's, such as the router's own.
pub const ROUTER_SLOT: u32 = 0;

/// What holds for the whole router.
#[repr(C)]
pub struct Settings {
    /// Milliseconds in a jiffy, times 2^24.
    pub jiffy: Shared64,
    /// Brings the kernel program's clock to `CLOCK_MONOTONIC`, in milliseconds.
    pub clock_offset: Shared64,
    /// How many leases and pools the maps have room for, with the router's own slot.
    pub slots: Shared32,
    /// The size of each slot's own flow table; a power of two.
    pub own_buckets: Shared32,
    /// The size of the shared flow table; a power of two, and no less than `slots`.
    pub shared_buckets: Shared32,
    /// The size of the cache of addresses' owners; a power of two.
    pub owner_buckets: Shared32,
    /// Not zero once the site's addresses are in the maps.
    pub has_site: Shared32,
    /// Not zero where other routers may see a flow's outbound half.
    pub has_peers: Shared32,
    /// Until then, this router knows the flows that its peers have learnt.
    pub peers_fresh_until: Shared64,
    /// Until then, the leases' [`Whereabouts`] follow the kernel's routes and neighbours.
    pub neighbours_fresh_until: Shared64,
    /// The fast path's copy of the current [key](crate::keys) of the flows' hash.
    pub fast_key: FlowKey,
    /// Which of `key_banks` holds the current key, and whether the other holds a former one.
    pub(crate) key_state: Shared32,
    /// From this tick on the shared flow table is empty, and the daemon need not read it.
    pub spilled_until: Shared32,
    /// A random name for these maps. Only the daemon uses this and the cursor.
    pub instance: Shared64,
    /// The epoch and number of the state in the maps.
    pub cursor: [Shared64; 2],
    pub(crate) key_banks: [KeyBank; 2],
}

impl Settings {
    /// Milliseconds, in steps of one jiffy.
    #[inline(always)]
    pub fn now(&self, jiffies: u64) -> u64 {
        (jiffies.wrapping_mul(self.jiffy.get()) >> 24).wrapping_add(self.clock_offset.get())
    }

    /// The index of a slot's [`TrafficCounters`] and [`CpuCounters`] for one CPU.
    #[inline(always)]
    pub fn counters_index(&self, slot: u32, cpu: u32) -> u32 {
        cpu.wrapping_mul(self.slots.get()).wrapping_add(slot)
    }

    /// The index of a slot's [`Ceiling`](crate::ceiling::Ceiling) for one class.
    #[inline(always)]
    pub fn ceiling_index(&self, slot: u32, class: Class) -> u32 {
        (class as u32).wrapping_mul(self.slots.get()).wrapping_add(slot)
    }
}

/// The index of one of a slot's [`RuleList`](crate::rule::RuleList)s.
#[inline(always)]
pub fn rule_list_index(slot: u32, kind: ListKind) -> u32 {
    slot.wrapping_mul(ListKind::ALL.len() as u32).wrapping_add(kind as u32)
}

pub const MAX_MACS: usize = 4;

/// How the filter treats one slot: a lease, the unleased addresses of a pool, or [`ROUTER_SLOT`].
#[repr(C, align(64))]
pub struct SlotConfig {
    /// The [jobs](crate::reason::job) that only count.
    pub monitor: Shared32,
    pub suspended: Shared32,
    /// The VLAN that the machine's frames must carry, or 0.
    pub vlan: Shared32,
    /// For each [`ListKind`]: the length of the slot's list in the upper half, and its first rule in the lower.
    pub rules: [Shared32; ListKind::ALL.len()],
    /// Not zero while the machine may establish no more flows in the shared table.
    pub at_flow_quota: Shared32,
    /// The [`Skippable`]s that have only [spot checks](crate::spot_check) for now: one of each protocol at most.
    skipping: Shared32,
    /// The registered MAC addresses, which its frames must come from. A machine that has none has the places where
    /// it was [learnt](SlotConfig::learnt) here, which spare its frames a closer look. The first is 0 if it has neither.
    pub macs: [Shared64; MAX_MACS],
}

impl SlotConfig {
    /// Marks an entry of `macs` that was learnt.
    const LEARNT: u64 = 1 << 63;

    /// The entry of `macs` for a learnt VLAN and MAC address.
    #[inline(always)]
    pub fn learnt(vlan: u32, mac: u64) -> u64 {
        Self::LEARNT | u64::from(vlan) << 48 | mac
    }

    #[inline(always)]
    pub(crate) fn has_rules(&self, kind: ListKind) -> bool {
        self.rules[kind as usize].get() != 0
    }

    /// Whether any MAC address is registered or learnt for the machine.
    #[inline(always)]
    pub(crate) fn is_located(&self) -> bool {
        self.macs[0].get() != 0
    }

    #[inline(always)]
    pub fn has_registered_macs(&self) -> bool {
        self.macs[0].get().cast_signed() > 0
    }

    /// Whether these are the machine's VLAN and one of its MAC addresses, as far as any are registered.
    #[inline(always)]
    pub(crate) fn is_registered_at(&self, mac: u64, vlan: u32, hidden_tags: bool) -> bool {
        self.allows_vlan(vlan, hidden_tags) && (!self.has_registered_macs() || self.has_entry(mac))
    }

    /// Whether the frame has the machine's VLAN and one of its registered or learnt MAC addresses, as far as it has
    /// any. One that has not is left to [`examine`](crate::source::examine).
    #[inline(always)]
    pub(crate) fn is_bound(&self, frame: &impl Frame, link: &Link, hidden_tags: bool) -> bool {
        let first = self.macs[0].get();
        self.allows_vlan(link.vlan, hidden_tags)
            && (first == 0 || {
                // All ones if the entries are learnt, so that both kinds take the same branches.
                let learnt = opaque((first.cast_signed() >> 63).cast_unsigned());
                self.has_entry(Link::source_mac(frame) | (learnt & Self::learnt(link.vlan, 0)))
            })
    }

    #[inline(always)]
    fn allows_vlan(&self, vlan: u32, hidden_tags: bool) -> bool {
        let own = self.vlan.get();
        own == 0 || own == vlan || hidden_tags
    }

    #[inline(always)]
    fn has_entry(&self, entry: u64) -> bool {
        entry != 0 && self.macs.iter().any(|own| own.get() == entry)
    }

    #[inline(always)]
    pub(crate) fn skips_look_ups(&self, packets: Skippable) -> bool {
        self.skipping.get() & Skippable::mask(packets.class()) == packets.0
    }

    #[inline(always)]
    pub(crate) fn start_skipping(&self, packets: Skippable) {
        self.set_skipping(packets.class(), packets.0);
    }

    /// Has every packet of a class looked up, until a spot check finds that there is no need.
    #[inline(always)]
    pub fn stop_skipping(&self, class: Class) {
        self.set_skipping(class, 0);
    }

    /// If two CPUs write at once and one change is lost, the next spot check makes it again.
    #[inline(always)]
    fn set_skipping(&self, class: Class, bits: u32) {
        let held = self.skipping.get();
        if held & Skippable::mask(class) != bits {
            self.skipping.set(held & !Skippable::mask(class) | bits);
        }
    }
}

/// Packets that can do with spot checks: the data of TCP downloads, or the datagrams for one port.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Skippable(pub u32);

impl Skippable {
    pub(crate) const DOWNLOADS: Self = Self(1);

    #[inline(always)]
    pub(crate) fn datagrams_for(port: u32) -> Self {
        Self(port << 16 | 2)
    }

    #[inline(always)]
    pub(crate) fn class(self) -> Class {
        if self == Self::DOWNLOADS { Class::Tcp } else { Class::Udp }
    }

    #[inline(always)]
    fn mask(class: Class) -> u32 {
        match class {
            Class::Tcp => 1,
            Class::Udp | Class::Answered => !1,
            _ => 0,
        }
    }
}

/// What one CPU has let through for one slot: IPv4, and then IPv6.
#[repr(C, align(64))]
pub struct TrafficCounters {
    pub inbound: [Volume; 2],
    pub outbound: [Volume; 2],
}

/// What one CPU keeps for one class of one slot's traffic. The counts wrap.
#[repr(C)]
pub struct ClassCounters {
    /// The packets that were offered, whether or not they were dropped.
    pub packets: Shared32,
    /// Their size, in units of [`ClassCounters::SIZE_UNIT`] bytes.
    pub size: Shared32,
    /// Time leased from the class's ceiling and not yet spent.
    pub credit: Shared32,
    /// The state of the random generator that picks samples.
    pub sample_rng: Shared32,
}

impl ClassCounters {
    pub const SIZE_UNIT: u32 = 8;
}

/// All else that one CPU has counted for one slot. The 32-bit counts wrap, and the daemon widens them.
#[repr(C, align(64))]
pub struct CpuCounters {
    /// What was dropped, for any reason.
    pub filtered: Volume,
    pub classes: [ClassCounters; CLASSES],
    /// TCP handshakes completed, of connections opened from outside.
    pub accepted: Shared32,
    /// Flows that the machine opened and that were answered.
    pub connected: Shared32,
    /// How often an established flow found no room in the flow tables.
    pub unplaced_flows: Shared32,
    /// Time leased from the ceiling of what [may be a reply](crate::replies), and not yet spent.
    pub reply_credit: Shared32,
    /// By [`Reason`](crate::reason::Reason).
    pub dropped: [Shared32; MAX_REASONS],
    /// What would have been dropped, but for monitor mode.
    pub monitored: [Shared32; MAX_REASONS],
}

const _: () = assert!(size_of::<SlotConfig>() == 64 && size_of::<TrafficCounters>() == 64);
// An odd number of cache lines spreads the slots' counters evenly over a cache's sets.
const _: () = assert!(size_of::<CpuCounters>() == 7 * 64, "it is multiplied by machines and by CPUs");

/// What the daemon keeps about a slot. It lies in a map so that it lasts exactly as long as the counters.
#[repr(C)]
pub struct SlotRecord {
    /// Whether the slot is free, a lease's, a pool's, or that of a lease which has ended.
    pub state: Shared32,
    pub port_gbps: Shared32,
    /// The lease's id or the pool's prefix, as text.
    pub name: [Shared64; 6],
    /// [`CpuCounters::dropped`] and [`CpuCounters::monitored`], summed over the CPUs and widened.
    pub dropped: [Shared64; MAX_REASONS],
    pub monitored: [Shared64; MAX_REASONS],
    /// When each reason was last seen to count, in seconds since 1970.
    pub last_counted: [Shared32; MAX_REASONS],
    /// Of an inbound attack that is under way: its id, when it began, and the packets and bytes dropped before it.
    pub attack: [Shared64; 4],
    /// How many established flows the slot had in the shared table when the daemon last counted them.
    pub shared_flows: Shared32,
    pub whereabouts: Whereabouts,
}

/// How much of a sampled frame is kept.
pub const SAMPLE_BYTES: usize = 192;
/// One unsolicited packet in so many is sampled, at up to 1,000 a second for each slot and class.
pub const SAMPLE_EVERY: u32 = 64;
/// One in so many is measured for the [alarm that the kernel raises](crate::surge).
pub(crate) const MEASURE_EVERY: u32 = 8;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Sample {
    pub time: u64,
    pub slot: u32,
    /// An index into [`Class::ALL`](crate::class::Class::ALL).
    pub class: u32,
    /// How many packets it stands for: [`SAMPLE_EVERY`], one fewer for a spot check, or 1 for the first after a silence.
    pub weight: u32,
    pub frame_length: u32,
    /// How many of `bytes` are filled.
    pub captured: u64,
    pub bytes: [u8; SAMPLE_BYTES],
}

/// What one router learnt from a machine's outbound traffic, in a form that holds on the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct FlowUpdate {
    pub slot: u32,
    /// [`FlowUpdate::FLOW`] or [`FlowUpdate::EVENT`].
    pub kind: u32,
    /// A [`Flow`](crate::flow::Flow), or the key of a [recent event](crate::recent).
    pub value: u64,
}

impl FlowUpdate {
    pub const FLOW: u32 = 0;
    pub const EVENT: u32 = 1;
}
