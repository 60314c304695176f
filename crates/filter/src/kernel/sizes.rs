//! How large each map is.

use glacis_packet::{
    ceiling::Ceiling,
    class::CLASSES,
    flow::{OwnBucket, SharedBucket},
    global::Global,
    maps::{CpuCounters, LAYOUT, Sample, SlotConfig, SlotRecord, TrafficCounters},
    owner::OwnerBucket,
    recent::{RECENT_BUCKETS, RecentBucket},
    rule::{ListKind, MAX_RULES, RuleCounters, RuleList},
    syn_retry::{SYN_HISTORY_BUCKETS, SYN_RETRY_BUCKETS, SynHistoryBucket, SynRetryBucket},
};

use crate::config::Config;

/// Slots beyond `max_machines`: the router's own, the pools', and ended leases whose counts are still to go out.
const SPARE_SLOTS: u32 = 256;
/// The config gives a flow table's size in words of eight bytes. Each bucket has one word that holds no flow.
const FLOW_BYTES: u32 = 8;
const DEFAULT_OWN_FLOWS: u32 = 512;
/// The default for `shared_flows`, which is doubled above each of the [`LARGE_SITES`].
const DEFAULT_SHARED_FLOWS: u32 = 1 << 23;
const LARGE_SITES: [u32; 2] = [1024, 2048];

pub(crate) const SAMPLE_RING_BYTES: u32 = 4 << 20;
pub(crate) const UPDATE_RING_BYTES: u32 = 1 << 20;
/// The trie takes memory only for what it holds.
pub(crate) const MAX_PREFIXES: u32 = 1 << 22;

const _: () =
    assert!(SAMPLE_RING_BYTES as usize / (size_of::<Sample>() + 8) > 100 * 164, "a tick of 100 floods");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MapSizes {
    pub(crate) slots: u32,
    /// The buckets in each slot's own flow table.
    pub(crate) own_buckets: u32,
    pub(crate) shared_buckets: u32,
    pub(crate) cpus: u32,
}

impl MapSizes {
    pub fn new(config: &Config, cpus: u32) -> Self {
        let slots = config.max_machines + SPARE_SLOTS;
        let own = config.flows_per_machine.unwrap_or(DEFAULT_OWN_FLOWS);
        let shared = config.shared_flows.unwrap_or(
            DEFAULT_SHARED_FLOWS << LARGE_SITES.partition_point(|machines| *machines < config.max_machines),
        );
        Self {
            slots,
            own_buckets: own / (size_of::<OwnBucket>() as u32 / FLOW_BYTES),
            // An entry names its slot in as many bits as index its bucket.
            shared_buckets: (shared / (size_of::<SharedBucket>() as u32 / FLOW_BYTES))
                .max(slots.next_power_of_two()),
            cpus,
        }
    }

    pub(crate) fn owner_buckets(self) -> u32 {
        (self.slots * 4).next_power_of_two()
    }

    /// Each array's name, entries, and bytes an entry.
    pub(crate) fn arrays(self) -> [(&'static str, u32, usize); 14] {
        let Self { slots, cpus, .. } = self;
        [
            ("GLOBAL", 1, size_of::<Global>()),
            ("SLOTS", slots, size_of::<SlotConfig>()),
            ("RECORDS", slots, size_of::<SlotRecord>()),
            ("TRAFFIC", slots.saturating_mul(cpus), size_of::<TrafficCounters>()),
            ("COUNTERS", slots.saturating_mul(cpus), size_of::<CpuCounters>()),
            ("CEILINGS", slots * CLASSES as u32, size_of::<Ceiling>()),
            ("OWNERS", self.owner_buckets(), size_of::<OwnerBucket>()),
            ("OWN_FLOWS", slots.saturating_mul(self.own_buckets), size_of::<OwnBucket>()),
            ("SHARED_FLOWS", self.shared_buckets, size_of::<SharedBucket>()),
            ("RECENT", RECENT_BUCKETS, size_of::<RecentBucket>()),
            ("SYN_RETRIES", SYN_RETRY_BUCKETS, size_of::<SynRetryBucket>()),
            ("SYN_HISTORY", SYN_HISTORY_BUCKETS, size_of::<SynHistoryBucket>()),
            ("RULE_LISTS", slots * ListKind::ALL.len() as u32, size_of::<RuleList>()),
            ("RULE_COUNTERS", MAX_RULES * cpus, size_of::<RuleCounters>()),
        ]
    }

    /// The kernel memory of all maps but the trie.
    pub fn bytes(self) -> u64 {
        let arrays = self.arrays().map(|(_, entries, size)| u64::from(entries) * size as u64);
        arrays.iter().sum::<u64>() + u64::from(SAMPLE_RING_BYTES + UPDATE_RING_BYTES)
    }

    /// The folder under `pin_dir` for maps of this format and size.
    pub(crate) fn folder(self) -> String {
        format!("v{LAYOUT}-{}-{}-{}-{}", self.slots, self.own_buckets, self.cpus, self.shared_buckets)
    }

    /// The format and the size that a folder's name gives. Format 1 had no shared flow table, and its name no
    /// size for one.
    pub(crate) fn of_folder(name: &str) -> Option<(u32, Self)> {
        let numbers = name.strip_prefix('v')?.split('-').map(|number| number.parse().ok());
        let numbers = numbers.collect::<Option<Vec<u32>>>()?;
        let (&[layout, slots, own_buckets, cpus], rest) = numbers.split_first_chunk()?;
        Some((layout, Self { slots, own_buckets, shared_buckets: rest.first().copied().unwrap_or(0), cpus }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn on_64_cpus_300_machines_take_under_256_mb_at_the_defaults_and_ten_thousand_under_1_gb() {
        let default = Config::offline("ams");
        for (machines, config, limit) in [
            (300, default.clone(), 256_000_000),
            (10_000, Config { max_machines: 10_000, ..default }, 1_000_000_000),
        ] {
            let sizes = MapSizes::new(&config, 64);
            // Two entries of the trie for each machine, with their inner nodes, at a generous 128 bytes each.
            let bytes = sizes.bytes() + machines * 4 * 128;
            assert!(bytes < limit, "{machines}: {bytes}");
            assert_eq!(MapSizes::of_folder(&sizes.folder()), Some((LAYOUT, sizes)));
        }
    }
}
