//! The kernel program's logic, run in this process over the same tables.

use std::cell::RefCell;

use bytemuck::Zeroable;
use glacis_packet::{
    Captured, Env, Role, Verdict,
    ceiling::Ceiling,
    cell::Shared64,
    flow::{Flow, OwnBucket, SharedBucket},
    maps::{CpuCounters, FlowUpdate, Sample, Settings, SlotConfig, TrafficCounters},
    owner::{OwnerBucket, PrefixKey},
    prefix_list::PrefixBucket,
    reason::Reason,
    recent::RecentBucket,
    rule::{Features, Rule, RuleCounters, RuleList},
    subprograms,
    syn_retry::SynRetryBucket,
};

use crate::kernel::tables::Tables;

/// All that came of one frame.
#[derive(Debug)]
pub struct Outcome {
    pub verdict: Verdict,
    /// In monitor mode there can be several, and the frame passes.
    pub reasons: Vec<Reason>,
    /// It came from an uplink and the machine had asked for it.
    pub known: bool,
    pub sample: Option<Sample>,
    pub update: Option<FlowUpdate>,
}

pub struct HostRun<'a> {
    tables: &'a Tables,
    cpu: u32,
    outcome: RefCell<Outcome>,
}

impl<'a> HostRun<'a> {
    pub(crate) fn new(tables: &'a Tables) -> Self {
        let outcome =
            Outcome { verdict: Verdict::Pass, reasons: Vec::new(), known: false, sample: None, update: None };
        Self { tables, cpu: 0, outcome: outcome.into() }
    }

    /// Judges a frame at the time set by [`Tables::hold_clock`].
    pub fn judge(tables: &'a Tables, role: Role, frame: &mut Captured<'_>) -> Outcome {
        Self::judge_on(tables, 0, role, frame)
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

impl Env for HostRun<'_> {
    lookups! {
        slot_config: machines -> SlotConfig,
        traffic: traffic -> TrafficCounters,
        counters: counters -> CpuCounters,
        ceiling: ceilings -> Ceiling,
        owners: owners -> OwnerBucket,
        hints: hints -> Shared64,
        own_flows: own_flows -> OwnBucket,
        shared_flows: shared_flows -> SharedBucket,
        recent: recent -> RecentBucket,
        syn_retries: syn_retries -> SynRetryBucket,
        rule_list: rule_lists -> RuleList,
        rule: rules -> Rule,
        rule_counters: rule_counters -> RuleCounters,
        listed_prefixes: listed_prefixes -> PrefixBucket,
    }

    fn settings(&self) -> Option<&Settings> {
        Some(self.tables.settings())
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

    fn share(&self, update: FlowUpdate) {
        self.outcome.borrow_mut().update = Some(update);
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

    fn first_match(&self, list: &RuleList, features: &Features, class_bit: u32, now: u64) -> u32 {
        subprograms::first_match(self, list, features, class_bit, now)
    }

    fn is_listed(&self, rule: u32, features: &Features) -> bool {
        subprograms::is_listed(self, rule, features)
    }

    fn witness_known(&self) {
        self.outcome.borrow_mut().known = true;
    }

    fn witness(&self, reason: Reason) {
        self.outcome.borrow_mut().reasons.push(reason);
    }
}
