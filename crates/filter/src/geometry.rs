//! How large each map is.

use glacis_packet::{
    cell::Wide,
    flow::FlowBucket,
    maps::{LAYOUT, Ledger, Machine, Sample, Settings, Tally},
    note::{GREETING_BUCKETS, Greetings, NOTES},
    owner::{OwnerBucket, hint},
    rule::{MAX_RULES, MEMOS, Rule, RuleTally},
};

use crate::Config;

/// Slots beyond `max_machines`: the router's own, the pools', and ended leases whose counts are still to go out.
const SPARE_SLOTS: u32 = 256;
/// What the flow table takes when `flows_per_machine` is not set.
const FLOW_BYTES: u32 = 168 << 20;
const MOST_DEFAULT_BUCKETS: u32 = 2048;
const FLOWS_PER_BUCKET: u32 = 8;

pub(crate) const SAMPLE_RING_BYTES: u32 = 4 << 20;
pub(crate) const LESSON_RING_BYTES: u32 = 1 << 20;
/// The trie takes memory only for what it holds.
pub(crate) const MAX_PREFIXES: u32 = 1 << 22;

const _: () =
    assert!(SAMPLE_RING_BYTES as usize / (size_of::<Sample>() + 8) > 100 * 164, "a tick of 100 floods");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub(crate) slots: u32,
    pub(crate) flow_buckets: u32,
    pub(crate) cpus: u32,
}

impl Geometry {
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
            ("MACHINES", self.slots, size_of::<Machine>()),
            ("LEDGERS", self.slots, size_of::<Ledger>()),
            ("TALLIES", self.slots.saturating_mul(self.cpus), size_of::<Tally>()),
            ("OWNERS", self.owner_buckets(), size_of::<OwnerBucket>()),
            ("HINTS", hint::WORDS, size_of::<Wide>()),
            ("FLOWS", self.slots.saturating_mul(self.flow_buckets), size_of::<FlowBucket>()),
            ("NOTES", NOTES, size_of::<Wide>()),
            ("GREETINGS", GREETING_BUCKETS, size_of::<Greetings>()),
            ("RULES", MAX_RULES, size_of::<Rule>()),
            ("RULE_TALLIES", MAX_RULES * self.cpus, size_of::<RuleTally>()),
            ("MEMOS", MEMOS * self.cpus, size_of::<Wide>()),
        ]
    }

    /// The kernel memory of all maps but the trie.
    pub fn bytes(self) -> u64 {
        let arrays = self.arrays().map(|(_, entries, size)| u64::from(entries) * size as u64);
        arrays.iter().sum::<u64>() + u64::from(SAMPLE_RING_BYTES + LESSON_RING_BYTES)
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
        let geometry = Geometry::new(&Config { max_machines: 10_000, ..Config::offline("ams") }, 64);
        // Two entries of the trie for each machine, with their inner nodes, at a generous 128 bytes each.
        let bytes = geometry.bytes() + 10_000 * 4 * 128;
        assert!(bytes < 512_000_000, "{bytes}");
        assert_eq!(Geometry::of_folder(&geometry.folder()), Some((LAYOUT, geometry)));
    }
}
