//! The maps as user space sees them: the kernel's, or the same in ordinary memory.

use std::{os::fd::AsFd, path::Path};

use aya::maps::MapData;
use glacis_model::rule::MAX_RULE_ID;
use glacis_packet::{
    ceiling::Ceiling,
    cell::Shared64,
    class::{Class, INBOUND_CLASSES},
    flow::{OwnBucket, SharedBucket},
    global::Global,
    maps::{CpuCounters, Settings, SlotConfig, SlotRecord, TrafficCounters, rule_list_index},
    owner::OwnerBucket,
    recent::RecentBucket,
    rule::{ListKind, MAX_LISTED, MAX_RULES, RuleCounters, RuleList},
    syn_retry::{SynHistoryBucket, SynRetryBucket},
};
use glacis_wire::{feed::Cursor, filter_state::MAX_LEASE_ID};

use crate::{
    error::{Doing, Error},
    kernel::{
        mapped_array::{Cells, MappedArray, wipe},
        sizes::MapSizes,
        trie::Trie,
    },
};

pub struct Tables {
    pub(crate) sizes: MapSizes,
    global: MappedArray<Global>,
    pub(crate) slot_configs: MappedArray<SlotConfig>,
    pub(crate) records: MappedArray<SlotRecord>,
    pub(crate) traffic: MappedArray<TrafficCounters>,
    pub(crate) counters: MappedArray<CpuCounters>,
    pub(crate) ceilings: MappedArray<Ceiling>,
    pub(crate) owners: MappedArray<OwnerBucket>,
    pub(crate) own_flows: MappedArray<OwnBucket>,
    pub(crate) shared_flows: MappedArray<SharedBucket>,
    pub(crate) recent: MappedArray<RecentBucket>,
    pub(crate) syn_retries: MappedArray<SynRetryBucket>,
    pub(crate) syn_history: MappedArray<SynHistoryBucket>,
    pub(crate) rule_lists: MappedArray<RuleList>,
    pub(crate) rule_counters: MappedArray<RuleCounters>,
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
        let mut arrays = sizes.arrays().into_iter();
        let mut next = || arrays.next().unwrap_or_default();
        // These are in the order of `MapSizes::arrays`.
        Ok(Self {
            sizes,
            global: open_array(next(), folder)?,
            slot_configs: open_array(next(), folder)?,
            records: open_array(next(), folder)?,
            traffic: open_array(next(), folder)?,
            counters: open_array(next(), folder)?,
            ceilings: open_array(next(), folder)?,
            owners: open_array(next(), folder)?,
            own_flows: open_array(next(), folder)?,
            shared_flows: open_array(next(), folder)?,
            recent: open_array(next(), folder)?,
            syn_retries: open_array(next(), folder)?,
            syn_history: open_array(next(), folder)?,
            rule_lists: open_array(next(), folder)?,
            rule_counters: open_array(next(), folder)?,
            trie: folder
                .map_or_else(|| Ok(Trie::default()), |folder| Trie::open(pinned_map(folder, "PREFIXES")?))?,
        })
    }

    /// Tells the program the sizes of new maps, and names them.
    pub(crate) fn initialised(self) -> Self {
        let settings = self.settings();
        if settings.instance.get() == 0 {
            settings.slots.set(self.sizes.slots);
            settings.own_buckets.set(self.sizes.own_buckets);
            settings.shared_buckets.set(self.sizes.shared_buckets);
            settings.owner_buckets.set(self.sizes.owner_buckets());
            settings.instance.set(rand::random::<u64>() | 1);
        }
        self
    }

    pub(crate) fn global(&self) -> &Global {
        &self.global[0]
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.global().settings
    }

    /// Stops the filter's clock at `ms`.
    pub fn hold_clock(&self, ms: u64) {
        self.settings().jiffy.set(0);
        self.settings().clock_offset.set(ms);
    }

    pub(crate) fn has_site(&self) -> bool {
        self.settings().has_site.get() != 0
    }

    /// The feed's cursor of the state that is in the maps.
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

    pub(crate) fn slot_config(&self, slot: u32) -> &SlotConfig {
        &self.slot_configs[slot as usize]
    }

    pub(crate) fn record(&self, slot: u32) -> &SlotRecord {
        &self.records[slot as usize]
    }

    pub(crate) fn ceiling(&self, slot: u32, class: Class) -> &Ceiling {
        &self.ceilings[self.settings().ceiling_index(slot, class) as usize]
    }

    /// The inbound classes, each with the slot's ceiling for it.
    pub(crate) fn ceilings_of(&self, slot: u32) -> impl Iterator<Item = (Class, &Ceiling)> {
        Class::ALL.into_iter().take(INBOUND_CLASSES).map(move |class| (class, self.ceiling(slot, class)))
    }

    pub(crate) fn rule_list(&self, slot: u32, kind: ListKind) -> &RuleList {
        &self.rule_lists[rule_list_index(slot, kind) as usize]
    }

    pub(crate) fn set_rule_list(&self, slot: u32, kind: ListKind, indices: &[u32]) {
        self.rule_list(slot, kind).set(indices);
        let head = indices.first().map_or(0, |first| (indices.len().min(MAX_LISTED) as u32) << 16 | first);
        self.slot_config(slot).rules[kind as usize].set(head);
    }

    /// Clears a slot's config, ceilings, lists of rules and counters, for its next holder.
    pub(crate) fn clear_slot(&self, slot: u32) {
        wipe(self.slot_config(slot));
        Class::ALL.into_iter().for_each(|class| wipe(self.ceiling(slot, class)));
        ListKind::ALL.into_iter().for_each(|kind| wipe(self.rule_list(slot, kind)));
        self.traffic_of(slot).for_each(wipe);
        self.counters_of(slot).for_each(wipe);
    }

    /// What each CPU has let through for a slot.
    pub(crate) fn traffic_of(&self, slot: u32) -> impl Iterator<Item = &TrafficCounters> {
        self.traffic.iter().skip(slot as usize).step_by(self.sizes.slots as usize)
    }

    /// All else that each CPU has counted for a slot.
    pub(crate) fn counters_of(&self, slot: u32) -> impl Iterator<Item = &CpuCounters> {
        self.counters.iter().skip(slot as usize).step_by(self.sizes.slots as usize)
    }

    pub(crate) fn counters_of_rule(&self, index: u32) -> impl Iterator<Item = &RuleCounters> {
        self.rule_counters.iter().skip(index as usize).step_by(MAX_RULES as usize)
    }

    pub(crate) fn own_buckets_of(&self, slot: u32) -> &[OwnBucket] {
        let buckets = self.sizes.own_buckets as usize;
        &self.own_flows[slot as usize * buckets..][..buckets]
    }
}

/// Maps the pinned array of this name, entries and bytes an entry, or without a folder as much ordinary memory.
pub(crate) fn open_array<T: Cells>(
    (name, entries, size): (&str, u32, usize),
    folder: Option<&Path>,
) -> Result<MappedArray<T>, Error> {
    debug_assert_eq!(size, size_of::<T>(), "{name}");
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
