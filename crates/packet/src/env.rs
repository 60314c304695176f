//! The way from the packet path to the maps, in the kernel and on the host alike.

use crate::{
    addr::Addr,
    ceiling::Ceiling,
    flow::{Flow, OwnBucket, SharedBucket},
    global::Global,
    maps::{CpuCounters, FlowUpdate, Sample, SlotConfig, SlotRecord, TrafficCounters},
    owner::{OwnerBucket, PrefixKey},
    packet::Packet,
    reason::Reason,
    recent::{EventKey, RecentBucket},
    rule::{Features, RuleCounters, RuleList},
    syn_retry::{SynHistoryBucket, SynRetryBucket},
};

/// The maps, the clock and the CPU, as one packet sees them.
pub trait Env: Sized {
    fn global(&self) -> Option<&Global>;
    fn slot_config(&self, slot: u32) -> Option<&SlotConfig>;
    fn record(&self, slot: u32) -> Option<&SlotRecord>;
    fn traffic(&self, index: u32) -> Option<&TrafficCounters>;
    fn counters(&self, index: u32) -> Option<&CpuCounters>;
    fn ceiling(&self, index: u32) -> Option<&Ceiling>;
    fn owners(&self, index: u32) -> Option<&OwnerBucket>;
    /// The value of the longest prefix in the trie that matches.
    fn prefix(&self, key: &PrefixKey) -> Option<u32>;
    fn own_flows(&self, index: u32) -> Option<&OwnBucket>;
    fn shared_flows(&self, index: u32) -> Option<&SharedBucket>;
    fn recent(&self, index: u32) -> Option<&RecentBucket>;
    fn syn_retries(&self, index: u32) -> Option<&SynRetryBucket>;
    fn syn_history(&self, index: u32) -> Option<&SynHistoryBucket>;
    fn rule_list(&self, index: u32) -> Option<&RuleList>;
    /// At `cpu * MAX_RULES + rule`.
    fn rule_counters(&self, index: u32) -> Option<&RuleCounters>;
    fn cpu(&self) -> u32;
    fn jiffies(&self) -> u64;
    /// Hands a sample to the daemon, if there is room for one.
    fn sample(&self, fill: impl FnOnce(&mut Sample));
    /// Hands something for the site's other routers to the daemon, and says whether there was room.
    fn share(&self, update: FlowUpdate) -> bool;

    // Each of the next seven runs the function of that name in `crate::subprograms`. The kernel program makes them
    // functions of their own, for the verifier's sake.
    fn store_flow(&self, slot: u32, flow: Flow, tick: u32);
    fn find_flow(&self, slot: u32, hash: u64, tick: u32) -> Flow;
    fn standing(&self, slot: u32, hash: u64, now: u64, is_tcp: bool) -> u32;
    fn insert_flow(&self, slot: u32, flow: Flow, tick: u32) -> bool;
    fn matching_fields(
        &self,
        list: &RuleList,
        head: u32,
        features: &Features,
        class_bit: u32,
        now: u64,
    ) -> u32;
    fn first_match(&self, list: &RuleList, features: &Features, class_bit: u32, now: u64) -> u32;
    fn is_listed(&self, rule: u32, address: Addr, v6: bool) -> bool;
    // Likewise for `surge::measure`, `openings::admits`, `replies::admits` and `syn_retry::is_retry`.
    fn measure_surge(&self, arrival: u64, headers: u64, source: u64);
    fn admits_opening(&self, arrival: u64, headers: u64, payload: u64) -> bool;
    fn admits_reply(&self, arrival: u64, hash: u64, local: u64, remote: Addr) -> bool;
    fn is_retry(&self, slot: u32, key: u64, now: u64) -> bool;
    // Likewise for the functions of these names in `crate::rotation`.
    fn inbound_hash(&self, packet: &Packet, slot: u32, hash: u64, former: u64, is_tcp: bool) -> u64;
    fn former_outbound_hash(&self, packet: &Packet, hash: u64) -> u64;
    fn move_flow(&self, slot: u32, hash: u64, former: u64, now: u64);
    fn copy_inbound_events(&self, packet: &Packet, hash: u64, former: u64);
    fn copy_event(&self, from: EventKey, to: EventKey);

    /// Hears of each reason to drop as it is counted.
    #[inline(always)]
    fn witness(&self, _reason: Reason) {}
    /// Hears that an inbound packet is of a known flow.
    #[inline(always)]
    fn witness_known(&self) {}
}
