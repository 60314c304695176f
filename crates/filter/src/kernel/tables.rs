//! The maps as user space sees them: the kernel's, or the same in ordinary memory.

use std::{os::fd::AsFd, path::Path};

use aya::maps::MapData;
use glacis_model::{feed::Cursor, filter_state::MAX_LEASE_ID, rule::MAX_RULE_ID};
use glacis_packet::{
    cell::Shared64,
    flow::{Flow, FlowBucket},
    maps::{CpuCounters, Settings, SlotConfig, SlotRecord},
    owner::OwnerBucket,
    recent::SynRetryBucket,
    rule::{MAX_RULES, Rule, RuleCounters},
};

use crate::{
    Error, MapSizes,
    error::Doing,
    kernel::{
        mapped_array::{Cells, MappedArray},
        trie::Trie,
    },
};

pub struct Tables {
    pub(crate) sizes: MapSizes,
    settings: MappedArray<Settings>,
    pub(crate) machines: MappedArray<SlotConfig>,
    pub(crate) records: MappedArray<SlotRecord>,
    pub(crate) counters: MappedArray<CpuCounters>,
    pub(crate) owners: MappedArray<OwnerBucket>,
    pub(crate) hints: MappedArray<Shared64>,
    pub(crate) flows: MappedArray<FlowBucket>,
    pub(crate) notes: MappedArray<Shared64>,
    pub(crate) syn_retries: MappedArray<SynRetryBucket>,
    pub(crate) rules: MappedArray<Rule>,
    pub(crate) rule_counters: MappedArray<RuleCounters>,
    pub(crate) memos: MappedArray<Shared64>,
    pub(crate) trie: Trie,
}

pub(crate) fn pinned_map(folder: &Path, name: &str) -> Result<MapData, Error> {
    let path = folder.join(name);
    MapData::from_pin(&path).doing(|| format!("open {}", path.display()))
}

impl Tables {
    /// Needs no privileges, and takes memory only where it is written.
    pub fn in_memory(sizes: MapSizes) -> Result<Self, Error> {
        Ok(Self::new(sizes, None)?.initialised())
    }

    pub(crate) fn pinned(folder: &Path, sizes: MapSizes) -> Result<Self, Error> {
        Self::new(sizes, Some(folder))
    }

    fn new(sizes: MapSizes, folder: Option<&Path>) -> Result<Self, Error> {
        let [
            settings,
            machines,
            records,
            counters,
            owners,
            hints,
            flows,
            notes,
            syn_retries,
            rules,
            rule_counters,
            memos,
        ] = sizes.arrays();
        Ok(Self {
            sizes,
            settings: region(settings, folder)?,
            machines: region(machines, folder)?,
            records: region(records, folder)?,
            counters: region(counters, folder)?,
            owners: region(owners, folder)?,
            hints: region(hints, folder)?,
            flows: region(flows, folder)?,
            notes: region(notes, folder)?,
            syn_retries: region(syn_retries, folder)?,
            rules: region(rules, folder)?,
            rule_counters: region(rule_counters, folder)?,
            memos: region(memos, folder)?,
            trie: folder
                .map_or_else(|| Ok(Trie::default()), |folder| Trie::open(pinned_map(folder, "PREFIXES")?))?,
        })
    }

    /// Tells the program the sizes of new maps, and names them.
    pub(crate) fn initialised(self) -> Self {
        let settings = self.settings();
        if settings.instance.get() == 0 {
            settings.slots.set(self.sizes.slots);
            settings.flow_buckets.set(self.sizes.flow_buckets);
            settings.owner_buckets.set(self.sizes.owner_buckets());
            settings.instance.set(rand::random::<u64>() | 1);
        }
        self
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings[0]
    }

    /// Stops the filter's clock at `ms`.
    pub fn hold_clock(&self, ms: u64) {
        self.settings().jiffy.set(0);
        self.settings().clock_offset.set(ms);
    }

    pub(crate) fn has_site(&self) -> bool {
        self.settings().has_site.get() != 0
    }

    /// Of the state in the maps.
    pub(crate) fn cursor(&self) -> Cursor {
        let [epoch, number] = self.settings().cursor.each_ref().map(Shared64::get);
        Cursor { epoch, number }
    }

    pub(crate) fn set_cursor(&self, Cursor { epoch, number }: Cursor) {
        self.settings().cursor.iter().zip([epoch, number]).for_each(|(word, value)| word.set(value));
    }

    pub(crate) fn is_ahead_of(&self, other: Cursor) -> bool {
        let own = self.cursor();
        own.epoch == other.epoch && own.number > other.number
    }

    pub(crate) fn instance(&self) -> String {
        format!("{:016x}", self.settings().instance.get())
    }

    pub(crate) fn machine(&self, slot: u32) -> &SlotConfig {
        &self.machines[slot as usize]
    }

    pub(crate) fn record(&self, slot: u32) -> &SlotRecord {
        &self.records[slot as usize]
    }

    /// One for each CPU.
    pub(crate) fn counters_of(&self, slot: u32) -> impl Iterator<Item = &CpuCounters> {
        self.counters.iter().skip(slot as usize).step_by(self.sizes.slots as usize)
    }

    pub(crate) fn counters_of_rule(&self, index: u32) -> impl Iterator<Item = &RuleCounters> {
        self.rule_counters.iter().skip(index as usize).step_by(MAX_RULES as usize)
    }

    /// Some of them may have expired.
    pub(crate) fn known_flows(&self, slot: u32) -> impl Iterator<Item = Flow> {
        self.flows_of(slot).iter().flat_map(|bucket| &bucket.0).map(|way| Flow(way.get()))
    }

    pub(crate) fn flows_of(&self, slot: u32) -> &[FlowBucket] {
        let buckets = self.sizes.flow_buckets as usize;
        &self.flows[slot as usize * buckets..][..buckets]
    }
}

fn region<T: Cells>(
    (name, entries, size): (&str, u32, usize),
    folder: Option<&Path>,
) -> Result<MappedArray<T>, Error> {
    let map = folder.map(|folder| pinned_map(folder, name)).transpose()?;
    if let Some(map) = &map {
        // aya reuses a pinned map without looking at it.
        let info = map.info().doing(|| format!("inspect the map {name}"))?;
        if (info.max_entries(), info.value_size() as usize) != (entries, size) {
            return Err(Error::Layout(name.to_owned()));
        }
    }
    MappedArray::new(map.as_ref().map(|map| map.fd().as_fd()), entries)
        .doing(|| format!("map {name} into memory"))
}

const _: () = assert!(MAX_LEASE_ID <= 6 * 8 && MAX_RULE_ID <= 4 * 8, "a record's name, and a rule's");

/// Text in a map, padded with zeros.
pub(crate) fn read_text(words: &[Shared64]) -> String {
    let bytes: Vec<u8> =
        words.iter().flat_map(|word| word.get().to_ne_bytes()).take_while(|byte| *byte != 0).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

pub(crate) fn write_text(words: &[Shared64], text: &str) {
    let mut bytes = text.bytes();
    for word in words {
        word.set(u64::from_ne_bytes(std::array::from_fn(|_| bytes.next().unwrap_or(0))));
    }
}
