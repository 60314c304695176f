//! The kernel program's logic, run in this process over the same tables.

use std::cell::RefCell;

use bytemuck::Zeroable;
use glacis_packet::{
    Captured, Env, Role, Verdict,
    addr::Addr,
    ceiling::Ceiling,
    flow::{Flow, OwnBucket, SharedBucket},
    global::Global,
    maps::{CpuCounters, FlowUpdate, Sample, Skippable, SlotConfig, SlotRecord, TrafficCounters},
    openings,
    owner::{OwnerBucket, PrefixKey},
    packet::Packet,
    reason::Reason,
    recent::{EventKey, RecentBucket},
    replies, rotation,
    rule::{Features, RuleCounters, RuleList},
    spot_check::{self, SpotCheck},
    subprograms, surge,
    syn_retry::{self, SynHistoryBucket, SynRetryBucket},
};

use crate::kernel::tables::Tables;

/// All that came of one frame.
#[derive(Debug)]
pub struct Outcome {
    pub verdict: Verdict,
    /// In monitor mode there can be several, and the frame passes.
    pub reasons: Vec<Reason>,
    /// It came from an uplink, and a look-up found that the machine had asked for it.
    pub known: bool,
    pub sample: Option<Sample>,
    /// What the site's other routers would be told.
    pub updates: Vec<FlowUpdate>,
}

pub struct HostRun<'a> {
    tables: &'a Tables,
    cpu: u32,
    outcome: RefCell<Outcome>,
}

impl<'a> HostRun<'a> {
    pub(crate) fn new(tables: &'a Tables) -> Self {
        let outcome = Outcome {
            verdict: Verdict::Pass,
            reasons: Vec::new(),
            known: false,
            sample: None,
            updates: Vec::new(),
        };
        Self { tables, cpu: 0, outcome: outcome.into() }
    }

    /// Judges a frame at the time set by [`Tables::hold_clock`].
    pub fn judge(tables: &'a Tables, role: Role, frame: &mut Captured<'_>) -> Outcome {
        Self::judge_on(tables, 0, role, frame)
    }

    /// As [`HostRun::judge`], without the fast path.
    pub fn judge_in_general(tables: &'a Tables, role: Role, frame: &mut Captured<'_>) -> Outcome {
        let host = Self::new(tables);
        let verdict = glacis_packet::judge_in_general(&host, &role, frame);
        Outcome { verdict, ..host.outcome.into_inner() }
    }

    /// Judges a frame, and counts it for this one of the tables' CPUs.
    pub fn judge_on(tables: &'a Tables, cpu: u32, role: Role, frame: &mut Captured<'_>) -> Outcome {
        let host = Self { cpu, ..Self::new(tables) };
        let verdict = glacis_packet::judge(&host, &role, frame);
        Outcome { verdict, ..host.outcome.into_inner() }
    }
}

macro_rules! lookups {
    ($($method:ident: $table:ident -> $value:ty,)*) => {$(
        fn $method(&self, index: u32) -> Option<&$value> {
            self.tables.$table.get(index as usize)
        }
    )*};
}

impl SpotCheck<Captured<'_>> for HostRun<'_> {
    fn spot_check(&self, frame: &Captured<'_>, slot: u32, hash: u64, frame_length: u32, packets: Skippable) {
        spot_check::take(self, frame, slot, hash, frame_length, packets);
    }
}

impl Env for HostRun<'_> {
    lookups! {
        slot_config: slot_configs -> SlotConfig,
        record: records -> SlotRecord,
        traffic: traffic -> TrafficCounters,
        counters: counters -> CpuCounters,
        ceiling: ceilings -> Ceiling,
        owners: owners -> OwnerBucket,
        own_flows: own_flows -> OwnBucket,
        shared_flows: shared_flows -> SharedBucket,
        recent: recent -> RecentBucket,
        syn_retries: syn_retries -> SynRetryBucket,
        syn_history: syn_history -> SynHistoryBucket,
        rule_list: rule_lists -> RuleList,
        rule_counters: rule_counters -> RuleCounters,
    }

    fn global(&self) -> Option<&Global> {
        Some(self.tables.global())
    }

    fn prefix(&self, key: &PrefixKey) -> Option<u32> {
        self.tables.trie.longest_match(key)
    }

    fn cpu(&self) -> u32 {
        self.cpu
    }

    fn jiffies(&self) -> u64 {
        0
    }

    fn sample(&self, fill: impl FnOnce(&mut Sample)) {
        fill(self.outcome.borrow_mut().sample.insert(Sample::zeroed()));
    }

    fn share(&self, update: FlowUpdate) -> bool {
        self.outcome.borrow_mut().updates.push(update);
        true
    }

    fn store_flow(&self, slot: u32, flow: Flow, tick: u32) {
        subprograms::store_flow(self, slot, flow, tick);
    }

    fn find_flow(&self, slot: u32, hash: u64, tick: u32) -> Flow {
        subprograms::find_flow(self, slot, hash, tick)
    }

    fn insert_flow(&self, slot: u32, flow: Flow, tick: u32) -> bool {
        subprograms::insert_flow(self, slot, flow, tick)
    }

    fn matching_fields(
        &self,
        list: &RuleList,
        head: u32,
        features: &Features,
        class_bit: u32,
        now: u64,
    ) -> u32 {
        subprograms::matching_fields(self, list, head, features, class_bit, now)
    }

    fn first_match(&self, list: &RuleList, features: &Features, class_bit: u32, now: u64) -> u32 {
        subprograms::first_match(self, list, features, class_bit, now)
    }

    fn is_listed(&self, rule: u32, address: Addr, v6: bool) -> bool {
        subprograms::is_listed(self, rule, address, v6)
    }

    fn standing(&self, slot: u32, hash: u64, now: u64, is_tcp: bool) -> u32 {
        subprograms::standing(self, slot, hash, now, is_tcp)
    }

    fn measure_surge(&self, arrival: u64, headers: u64, source: u64) {
        surge::measure(self, arrival, headers, source);
    }

    fn admits_opening(&self, arrival: u64, headers: u64, payload: u64) -> bool {
        openings::admits(self, arrival, headers, payload) == Some(true)
    }

    fn admits_reply(&self, arrival: u64, hash: u64, local: u64, remote: Addr) -> bool {
        replies::admits(self, arrival, hash, local, remote) == Some(true)
    }

    fn is_retry(&self, slot: u32, key: u64, now: u64) -> bool {
        syn_retry::is_retry(self, slot, key, now).unwrap_or(true)
    }

    fn inbound_hash(&self, packet: &Packet, slot: u32, hash: u64, former: u64, is_tcp: bool) -> u64 {
        rotation::inbound_hash(self, packet, slot, hash, former, is_tcp).unwrap_or(hash)
    }

    fn former_outbound_hash(&self, packet: &Packet, hash: u64) -> u64 {
        rotation::former_outbound_hash(self, packet, hash).unwrap_or(hash)
    }

    fn move_flow(&self, slot: u32, hash: u64, former: u64, now: u64) {
        rotation::move_flow(self, slot, hash, former, now);
    }

    fn copy_inbound_events(&self, packet: &Packet, hash: u64, former: u64) {
        rotation::copy_inbound_events(self, packet, hash, former);
    }

    fn copy_event(&self, from: EventKey, to: EventKey) {
        rotation::copy_event(self, from, to);
    }

    fn witness_known(&self) {
        self.outcome.borrow_mut().known = true;
    }

    fn witness(&self, reason: Reason) {
        self.outcome.borrow_mut().reasons.push(reason);
    }
}
