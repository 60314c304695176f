//! The kernel program's logic, run in this process over the same tables.

use std::cell::RefCell;

use bytemuck::Zeroable;
use glacis_packet::{
    Captured, Env, Role, Verdict,
    cell::Shared64,
    flow::FlowBucket,
    maps::{CpuCounters, FlowUpdate, Sample, Settings, SlotConfig},
    owner::{OwnerBucket, PrefixKey},
    reason::Reason,
    recent::SynRetryBucket,
    rule::{Rule, RuleCounters},
};

use crate::Tables;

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

    /// The same, counted for one of the tables' CPUs.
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
        machine: machines -> SlotConfig,
        counters: counters -> CpuCounters,
        owners: owners -> OwnerBucket,
        hints: hints -> Shared64,
        flows: flows -> FlowBucket,
        note: notes -> Shared64,
        syn_retries: syn_retries -> SynRetryBucket,
        rule: rules -> Rule,
        memo: memos -> Shared64,
        rule_counters: rule_counters -> RuleCounters,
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

    fn witness_known(&self) {
        self.outcome.borrow_mut().known = true;
    }

    fn witness(&self, reason: Reason) {
        self.outcome.borrow_mut().reasons.push(reason);
    }
}
