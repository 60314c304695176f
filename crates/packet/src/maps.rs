//! The layout of the maps, and the way to them.
//!
//! Every map but the prefix trie and the two rings is an array that the daemon maps into its own memory.
//! All zeros is a valid start: a filter with no state. Any change here needs a new [`LAYOUT`].

use bytemuck::{Pod, Zeroable};

use crate::{
    ceiling::Ceiling,
    cell::{Shared32, Shared64},
    class::{CLASSES, INBOUND_CLASSES},
    flow::{Flow, FlowBucket},
    owner::{OwnerBucket, PrefixKey},
    reason::{REASONS, Reason},
    recent::SynRetryBucket,
    rule::{Features, MAX_RULES, Rule, RuleCounters, RuleList},
};

/// The format version of the pinned maps.
pub const LAYOUT: u32 = 1;

/// The slot of traffic that is no machine's and no pool's, such as the router's own.
pub const ROUTER_SLOT: u32 = 0;

/// The maps, the clock and the CPU, as one packet sees them.
pub trait Env: Sized {
    fn settings(&self) -> Option<&Settings>;
    fn machine(&self, slot: u32) -> Option<&SlotConfig>;
    /// At `cpu * slots + slot`.
    fn counters(&self, index: u32) -> Option<&CpuCounters>;
    fn owners(&self, index: u32) -> Option<&OwnerBucket>;
    fn hints(&self, index: u32) -> Option<&Shared64>;
    /// The value of the longest prefix that matches.
    fn prefix(&self, key: &PrefixKey) -> Option<u32>;
    /// At `slot * flow_buckets + bucket`.
    fn flows(&self, index: u32) -> Option<&FlowBucket>;
    fn note(&self, index: u32) -> Option<&Shared64>;
    fn syn_retries(&self, index: u32) -> Option<&SynRetryBucket>;
    fn rule(&self, index: u32) -> Option<&Rule>;
    /// At `cpu * MAX_RULES + rule`.
    fn rule_counters(&self, index: u32) -> Option<&RuleCounters>;
    /// At `cpu * MEMOS + index`.
    fn memo(&self, index: u32) -> Option<&Shared64>;
    fn cpu(&self) -> u32;
    fn jiffies(&self) -> u64;
    /// Hands a sample to the daemon, if there is room for one.
    fn sample(&self, fill: impl FnOnce(&mut Sample));
    /// Hands something for the site's other routers to the daemon, if there is room.
    fn share(&self, update: FlowUpdate);
    /// The index of the first rule that matches, or [`MAX_RULES`]. The kernel program makes this and
    /// [`Env::store_flow`] functions of their own, for the verifier's sake.
    #[inline(always)]
    fn first_match(&self, list: &RuleList, features: &Features, class_bit: u32, now: u64) -> u32 {
        list.first_match(self, features, class_bit, now).unwrap_or(MAX_RULES)
    }
    #[inline(always)]
    fn store_flow(&self, bucket: &FlowBucket, flow: Flow, tick: u32) {
        bucket.store(flow, tick);
    }
    /// Hears of each reason to drop as it is counted.
    #[inline(always)]
    fn witness(&self, _reason: Reason) {}
    /// Hears that an inbound packet is of a known flow.
    #[inline(always)]
    fn witness_known(&self) {}
}

#[repr(C)]
pub struct Settings {
    /// Milliseconds in a jiffy, times 2^24.
    pub jiffy: Shared64,
    /// Brings the kernel program's clock to `CLOCK_MONOTONIC`, in milliseconds.
    pub clock_offset: Shared64,
    pub slots: Shared32,
    /// For each slot; a power of two.
    pub flow_buckets: Shared32,
    /// A power of two.
    pub owner_buckets: Shared32,
    /// Not zero once the site's addresses are in the maps.
    pub has_site: Shared32,
    /// Not zero where other routers may see a flow's outbound half.
    pub has_peers: Shared32,
    /// Until then, this router knows the flows that its peers have learnt.
    pub peers_fresh_until: Shared64,
    pub flow_keys: [Shared64; 5],
    /// The rest is the daemon's own. This is a random name for these maps.
    pub instance: Shared64,
    /// The epoch and number of the state in the maps.
    pub cursor: [Shared64; 2],
}

impl Settings {
    /// Milliseconds, in steps of one jiffy.
    #[inline(always)]
    pub fn now(&self, jiffies: u64) -> u64 {
        (jiffies.wrapping_mul(self.jiffy.get()) >> 24).wrapping_add(self.clock_offset.get())
    }
}

pub const MAX_MACS: usize = 4;

/// What all CPUs share about one slot: a lease, the unleased addresses of a pool, or [`ROUTER_SLOT`].
#[repr(C, align(64))]
pub struct SlotConfig {
    /// The [jobs](crate::reason::job) that only count.
    pub monitor: Shared32,
    pub suspended: Shared32,
    /// The VLAN that the machine's frames must carry, or 0.
    pub vlan: Shared32,
    /// The MAC addresses that they may come from. If the first is 0, any will do.
    pub macs: [Shared64; MAX_MACS],
    pub inbound_rules: RuleList,
    pub outbound_rules: RuleList,
    pub fingerprints: RuleList,
    pub ceilings: [Ceiling; INBOUND_CLASSES],
    /// Paces each class's samples.
    pub sampled: [Shared64; CLASSES],
}

#[repr(C)]
pub struct Volume {
    pub packets: Shared64,
    pub bytes: Shared64,
}

impl Volume {
    #[inline(always)]
    pub(crate) fn count(&self, bytes: u32) {
        self.packets.add(1);
        self.bytes.add(bytes.into());
    }
}

/// What was offered in one class, dropped or not. Both words wrap.
#[repr(C)]
pub struct Offered {
    pub packets: Shared32,
    /// In units of [`Offered::UNIT`] bytes.
    pub size: Shared32,
}

impl Offered {
    pub const UNIT: u32 = 8;
}

/// What one CPU has counted for one slot. The words wrap, and the daemon widens them.
#[repr(C, align(64))]
pub struct CpuCounters {
    /// What was let through, IPv4 and then IPv6.
    pub inbound: [Volume; 2],
    pub outbound: [Volume; 2],
    pub filtered: Volume,
    /// The state of the generator that picks samples.
    pub sample_rng: Shared32,
    /// TCP handshakes completed, of connections opened from outside.
    pub accepted: Shared32,
    /// Flows that the machine opened and that were answered.
    pub connected: Shared32,
    /// Time leased from each ceiling and not yet spent.
    pub credit: [Shared32; INBOUND_CLASSES],
    pub offered: [Offered; CLASSES],
    pub dropped: [Shared32; REASONS],
    /// What would have been dropped, but for monitor mode.
    pub monitored: [Shared32; REASONS],
}

const _: () = assert!(size_of::<CpuCounters>() == 384, "it is multiplied by machines and by CPUs");

/// What the daemon keeps about a slot. It lies in a map so that it lasts exactly as long as the counters.
#[repr(C)]
pub struct SlotRecord {
    pub state: Shared32,
    pub port_gbps: Shared32,
    /// The lease's id or the pool's prefix, as text.
    pub name: [Shared64; 6],
    /// [`CpuCounters::dropped`] and [`CpuCounters::monitored`], summed over the CPUs and widened.
    pub dropped: [Shared64; REASONS],
    pub monitored: [Shared64; REASONS],
    /// When each reason was last seen to count, in seconds since 1970.
    pub last_counted: [Shared32; REASONS],
    /// Of an inbound attack that is under way: its id, when it began, and the drops before it.
    pub attack: [Shared64; 3],
}

/// How much of a sampled frame is kept.
pub const SAMPLE_BYTES: usize = 192;
/// One unsolicited packet in so many is sampled, at up to 1,000 a second for each slot and class.
pub const SAMPLE_EVERY: u32 = 64;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Sample {
    pub time: u64,
    pub slot: u32,
    /// An index into [`Class::ALL`](crate::class::Class::ALL).
    pub class: u32,
    /// How many packets it stands for: [`SAMPLE_EVERY`], or 1 for the first after a silence.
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
    /// [`FlowUpdate::FLOW`] or [`FlowUpdate::NOTE`].
    pub kind: u32,
    /// A [`Flow`](crate::flow::Flow), or the key of a note.
    pub value: u64,
}

impl FlowUpdate {
    pub const FLOW: u32 = 0;
    pub const NOTE: u32 = 1;
}
