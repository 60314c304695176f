//! The layout of the maps, and the way to them.
//!
//! Every map but the prefix trie and the two rings is an array that the daemon maps into its own memory.
//! All zeros is a valid start: a filter with no state. Any change here needs a new [`LAYOUT`].

use bytemuck::{Pod, Zeroable};

use crate::{
    ceiling::Ceiling,
    cell::{Wide, Word},
    class::{CLASSES, INBOUND_CLASSES},
    flow::{Flow, FlowBucket},
    note::Greetings,
    owner::{OwnerBucket, PrefixKey},
    reason::{REASONS, Reason},
    rule::{Features, MAX_RULES, Rule, RuleList, RuleTally},
};

/// The format version of the pinned maps.
pub const LAYOUT: u32 = 1;

/// The slot of traffic that is no machine's and no pool's, such as the router's own.
pub const ROUTER_SLOT: u32 = 0;

/// The maps, the clock and the CPU, as one packet sees them.
pub trait Env: Sized {
    fn settings(&self) -> Option<&Settings>;
    fn machine(&self, slot: u32) -> Option<&Machine>;
    /// At `cpu * slots + slot`.
    fn tally(&self, index: u32) -> Option<&Tally>;
    fn owners(&self, index: u32) -> Option<&OwnerBucket>;
    fn hints(&self, index: u32) -> Option<&Wide>;
    /// The value of the longest prefix that matches.
    fn prefix(&self, key: &PrefixKey) -> Option<u32>;
    /// At `slot * flow_buckets + bucket`.
    fn flows(&self, index: u32) -> Option<&FlowBucket>;
    fn note(&self, index: u32) -> Option<&Wide>;
    fn greetings(&self, index: u32) -> Option<&Greetings>;
    fn rule(&self, index: u32) -> Option<&Rule>;
    /// At `cpu * MAX_RULES + rule`.
    fn rule_tally(&self, index: u32) -> Option<&RuleTally>;
    /// At `cpu * MEMOS + index`.
    fn memo(&self, index: u32) -> Option<&Wide>;
    fn cpu(&self) -> u32;
    fn jiffies(&self) -> u64;
    /// Hands a sample to the daemon, if there is room for one.
    fn sample(&self, fill: impl FnOnce(&mut Sample));
    /// Hands something for the site's other routers to the daemon, if there is room.
    fn share(&self, lesson: Lesson);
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
    pub jiffy: Wide,
    /// Brings the kernel program's clock to `CLOCK_MONOTONIC`, in milliseconds.
    pub clock_offset: Wide,
    pub slots: Word,
    /// For each slot; a power of two.
    pub flow_buckets: Word,
    /// A power of two.
    pub owner_buckets: Word,
    /// Not zero once the site's addresses are in the maps.
    pub has_site: Word,
    /// Not zero where other routers may see a flow's outbound half.
    pub has_peers: Word,
    /// Until then, this router knows the flows that its peers have learnt.
    pub peers_fresh_until: Wide,
    pub flow_keys: [Wide; 5],
    /// The rest is the daemon's own. This is a random name for these maps.
    pub instance: Wide,
    /// The epoch and number of the state in the maps.
    pub cursor: [Wide; 2],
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
pub struct Machine {
    /// The [jobs](crate::reason::job) that only count.
    pub monitor: Word,
    pub suspended: Word,
    /// The VLAN that the machine's frames must carry, or 0.
    pub vlan: Word,
    /// The MAC addresses that they may come from. If the first is 0, any will do.
    pub macs: [Wide; MAX_MACS],
    pub inbound_rules: RuleList,
    pub outbound_rules: RuleList,
    pub fingerprints: RuleList,
    pub ceilings: [Ceiling; INBOUND_CLASSES],
    /// Paces each class's samples.
    pub sampled: [Wide; CLASSES],
}

#[repr(C)]
pub struct Volume {
    pub packets: Wide,
    pub bytes: Wide,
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
    pub packets: Word,
    /// In units of [`Offered::UNIT`] bytes.
    pub size: Word,
}

impl Offered {
    pub const UNIT: u32 = 8;
}

/// What one CPU has counted for one slot. The words wrap, and the daemon widens them.
#[repr(C, align(64))]
pub struct Tally {
    /// What was let through, IPv4 and then IPv6.
    pub inbound: [Volume; 2],
    pub outbound: [Volume; 2],
    pub filtered: Volume,
    /// The state of the generator that picks samples.
    pub dice: Word,
    /// TCP handshakes completed, of connections opened from outside.
    pub accepted: Word,
    /// Flows that the machine opened and that were answered.
    pub connected: Word,
    /// Time leased from each ceiling and not yet spent.
    pub credit: [Word; INBOUND_CLASSES],
    pub offered: [Offered; CLASSES],
    pub dropped: [Word; REASONS],
    /// What would have been dropped, but for monitor mode.
    pub monitored: [Word; REASONS],
}

const _: () = assert!(size_of::<Tally>() == 384, "it is multiplied by machines and by CPUs");

/// What the daemon keeps about a slot. It lies in a map so that it lasts exactly as long as the counters.
#[repr(C)]
pub struct Ledger {
    pub tenure: Word,
    pub port_gbps: Word,
    /// The lease's id or the pool's prefix, as text.
    pub name: [Wide; 6],
    /// [`Tally::dropped`] and [`Tally::monitored`], summed over the CPUs and widened.
    pub dropped: [Wide; REASONS],
    pub monitored: [Wide; REASONS],
    /// When each reason was last seen to count, in seconds since 1970.
    pub last_counted: [Word; REASONS],
    /// Of an inbound attack that is under way: its id, when it began, and the drops before it.
    pub attack: [Wide; 3],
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
pub struct Lesson {
    pub slot: u32,
    /// [`Lesson::FLOW`] or [`Lesson::NOTE`].
    pub kind: u32,
    /// A [`Flow`](crate::flow::Flow), or the key of a note.
    pub value: u64,
}

impl Lesson {
    pub const FLOW: u32 = 0;
    pub const NOTE: u32 = 1;
}
