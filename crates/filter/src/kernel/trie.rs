//! The prefix trie, with a copy in this process to compare against and to answer from.

use std::collections::{BTreeSet, HashMap};

use aya::maps::{
    Map, MapData,
    lpm_trie::{Key, LpmTrie},
};
use glacis_packet::{addr::Addr, owner::PrefixKey};
use ipnet::IpNet;

use crate::error::{Doing, Error};

pub(crate) type Entries = HashMap<PrefixKey, u32>;

#[derive(Default)]
struct List {
    entries: Entries,
    lengths: BTreeSet<u32>,
}

#[derive(Default)]
pub(crate) struct Trie {
    kernel: Option<LpmTrie<MapData, [[u8; 4]; 5], u32>>,
    lists: HashMap<u32, List>,
}

pub(crate) fn key(list: u32, prefix: IpNet) -> PrefixKey {
    PrefixKey::network(list, Addr::from(prefix.network()), prefix.addr().is_ipv6(), prefix.prefix_len())
}

impl Trie {
    pub(crate) fn open(map: MapData) -> Result<Self, Error> {
        let action = || "read the filter's prefixes".to_owned();
        let kernel = LpmTrie::try_from(Map::LpmTrie(map)).doing(action)?;
        let mut lists: HashMap<u32, List> = HashMap::new();
        for key in kernel.keys() {
            let key: Key<[[u8; 4]; 5]> = key.doing(action)?;
            // A running daemon may have removed it since.
            let Ok(value) = kernel.get(&key, 0) else { continue };
            let key = PrefixKey { bits: key.prefix_len(), data: key.data() };
            let list = lists.entry(key.list()).or_default();
            list.entries.insert(key, value);
            list.lengths.insert(key.bits);
        }
        Ok(Self { kernel: Some(kernel), lists })
    }

    pub(crate) fn longest_match(&self, host: &PrefixKey) -> Option<u32> {
        let list = self.lists.get(&host.list())?;
        list.lengths.iter().rev().find_map(|&bits| {
            let mut data = host.data;
            for (index, byte) in data.as_flattened_mut().iter_mut().enumerate() {
                *byte &= (0xff00_u32 >> bits.saturating_sub(index as u32 * 8).min(8)) as u8;
            }
            list.entries.get(&PrefixKey { bits, data }).copied()
        })
    }

    pub(crate) fn keys(&self, list: u32) -> impl Iterator<Item = PrefixKey> {
        self.lists.get(&list).into_iter().flat_map(|list| list.entries.keys().copied())
    }

    /// Puts one entry, or with `None` removes it.
    pub(crate) fn set(&mut self, key: PrefixKey, value: Option<u32>) -> Result<(), Error> {
        let held = self.lists.entry(key.list()).or_default();
        if held.entries.get(&key).copied() == value {
            return Ok(());
        }
        if let Some(kernel) = &mut self.kernel {
            let key = Key::new(key.bits, key.data);
            match value {
                Some(value) => kernel.insert(&key, value, 0),
                None => kernel.remove(&key),
            }
            .doing(|| "write the filter's prefixes".to_owned())?;
        }
        match value {
            Some(value) => held.entries.insert(key, value),
            None => held.entries.remove(&key),
        };
        held.lengths.insert(key.bits);
        Ok(())
    }

    /// Makes one list hold `wanted`. What is new goes in before what is old goes out.
    pub(crate) fn replace(&mut self, list: u32, wanted: &Entries) -> Result<(), Error> {
        wanted.iter().try_for_each(|(key, value)| self.set(*key, Some(*value)))?;
        let stale: Vec<PrefixKey> = self.keys(list).filter(|key| !wanted.contains_key(key)).collect();
        stale.into_iter().try_for_each(|key| self.set(key, None))?;
        if wanted.is_empty() {
            self.lists.remove(&list);
        }
        Ok(())
    }
}
