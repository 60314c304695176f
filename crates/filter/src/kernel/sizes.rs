//! How large each map is.

use glacis_packet::{
    cell::Shared64,
    flow::FlowBucket,
    maps::{CpuCounters, LAYOUT, Sample, Settings, SlotConfig, SlotRecord},
    owner::{OwnerBucket, hint},
    recent::{NOTES, SYN_RETRY_BUCKETS, SynRetryBucket},
    rule::{MAX_RULES, MEMOS, Rule, RuleCounters},
};

use crate::Config;

/// Slots beyond `max_machines`: the router's own, the pools', and ended leases whose counts are still to go out.
const SPARE_SLOTS: u32 = 256;
/// What the flow table takes when `flows_per_machine` is not set.
const FLOW_BYTES: u32 = 168 << 20;
const MOST_DEFAULT_BUCKETS: u32 = 2048;
const FLOWS_PER_BUCKET: u32 = 8;

pub(crate) const SAMPLE_RING_BYTES: u32 = 4 << 20;
pub(crate) const UPDATE_RING_BYTES: u32 = 1 << 20;
/// The trie takes memory only for what it holds.
pub(crate) const MAX_PREFIXES: u32 = 1 << 22;

const _: () =
    assert!(SAMPLE_RING_BYTES as usize / (size_of::<Sample>() + 8) > 100 * 164, "a tick of 100 floods");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MapSizes {
    pub(crate) slots: u32,
    pub(crate) flow_buckets: u32,
    pub(crate) cpus: u32,
}

impl MapSizes {
    pub fn new(config: &Config, cpus: u32) -> Self {
        let slots = config.max_machines + SPARE_SLOTS;
        let affordable = (FLOW_BYTES / size_of::<FlowBucket>() as u32 / slots).min(MOST_DEFAULT_BUCKETS);
        let flow_buckets =
            config.flows_per_machine.map_or(1 << affordable.ilog2(), |flows| flows / FLOWS_PER_BUCKET);
        Self { slots, flow_buckets, cpus }
    }

    pub fn flows_per_machine(self) -> u32 {
        self.flow_buckets * FLOWS_PER_BUCKET
    }

    pub(crate) fn owner_buckets(self) -> u32 {
        (self.slots * 4).next_power_of_two()
    }

    /// Each array's name, entries, and bytes an entry.
    pub(crate) fn arrays(self) -> [(&'static str, u32, usize); 12] {
        [
            ("SETTINGS", 1, size_of::<Settings>()),
            ("MACHINES", self.slots, size_of::<SlotConfig>()),
            ("LEDGERS", self.slots, size_of::<SlotRecord>()),
            ("TALLIES", self.slots.saturating_mul(self.cpus), size_of::<CpuCounters>()),
            ("OWNERS", self.owner_buckets(), size_of::<OwnerBucket>()),
            ("HINTS", hint::WORDS, size_of::<Shared64>()),
            ("FLOWS", self.slots.saturating_mul(self.flow_buckets), size_of::<FlowBucket>()),
            ("NOTES", NOTES, size_of::<Shared64>()),
            ("GREETINGS", SYN_RETRY_BUCKETS, size_of::<SynRetryBucket>()),
            ("RULES", MAX_RULES, size_of::<Rule>()),
            ("RULE_TALLIES", MAX_RULES * self.cpus, size_of::<RuleCounters>()),
            ("MEMOS", MEMOS * self.cpus, size_of::<Shared64>()),
        ]
    }

    /// The kernel memory of all maps but the trie.
    pub fn bytes(self) -> u64 {
        let arrays = self.arrays().map(|(_, entries, size)| u64::from(entries) * size as u64);
        arrays.iter().sum::<u64>() + u64::from(SAMPLE_RING_BYTES + UPDATE_RING_BYTES)
    }

    /// The folder under `pin_dir` for maps of this format and size.
    pub(crate) fn folder(self) -> String {
        format!("v{LAYOUT}-{}-{}-{}", self.slots, self.flow_buckets, self.cpus)
    }

    /// The format and the size that a folder's name gives. Every format names its folders alike.
    pub(crate) fn of_folder(name: &str) -> Option<(u32, Self)> {
        let numbers = name.strip_prefix('v')?.split('-').map(|number| number.parse().ok());
        let [layout, slots, flow_buckets, cpus] = numbers.collect::<Option<Vec<u32>>>()?.try_into().ok()?;
        Some((layout, Self { slots, flow_buckets, cpus }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ten_thousand_machines_on_64_cpus_take_under_512_mb() {
        let sizes = MapSizes::new(&Config { max_machines: 10_000, ..Config::offline("ams") }, 64);
        // Two entries of the trie for each machine, with their inner nodes, at a generous 128 bytes each.
        let bytes = sizes.bytes() + 10_000 * 4 * 128;
        assert!(bytes < 512_000_000, "{bytes}");
        assert_eq!(MapSizes::of_folder(&sizes.folder()), Some((LAYOUT, sizes)));
    }
}
