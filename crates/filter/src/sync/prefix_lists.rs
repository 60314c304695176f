//! Writes the rules' lists of prefixes: into the hash table as far as they fit, and the rest into the trie.

use std::collections::HashMap;

use glacis_packet::{
    addr::Addr,
    prefix_list::{ListEntry, PREFIX_BUCKETS, lengths, level_bit, trie_bit, trie_list},
};
use ipnet::IpNet;

use crate::{
    error::Error,
    kernel::{tables::Tables, trie},
};

/// A prefix is rewritten to one of the hash table's lengths only if that adds at most this many bits.
const MOST_ADDED_BITS: u8 = 8;
/// A list takes at most this many entries beyond one for each of its prefixes, so that it leaves room for others.
const MOST_ADDED_ENTRIES: usize = PREFIX_BUCKETS as usize;

/// By the index of its rule, the buckets of the hash table in which each list has entries.
#[derive(Default)]
pub(crate) struct PrefixLists(HashMap<u32, Vec<u32>>);

impl PrefixLists {
    /// Finds the lists that an earlier daemon has written.
    pub(crate) fn load(tables: &Tables) -> Self {
        let mut lists = Self::default();
        if tables.rules.iter().any(|rule| rule.prefixes.get() != 0) {
            for (bucket, ways) in (0..).zip(tables.listed_prefixes.iter()) {
                for rule in ways.0.iter().filter_map(|way| ListEntry::rule_of(way.get())) {
                    lists.0.entry(rule).or_default().push(bucket);
                }
            }
        }
        lists
    }

    /// Writes the list of the rule at `index`, in place of any that is there. Returns the value for its `prefixes`.
    pub(crate) fn write(
        &mut self,
        tables: &mut Tables,
        index: u32,
        salt: u64,
        prefixes: &[IpNet],
    ) -> Result<u32, Error> {
        self.remove(tables, index)?;
        let (mut places, mut spare, mut rest) = (0, MOST_ADDED_ENTRIES, trie::Entries::new());
        for prefix in prefixes {
            let v6 = prefix.addr().is_ipv6();
            let level = lengths(v6).iter().rposition(|length| *length >= prefix.prefix_len()).unwrap_or(0);
            let added_bits = lengths(v6)[level] - prefix.prefix_len();
            let added = (added_bits <= MOST_ADDED_BITS)
                .then(|| (1 << added_bits) - 1)
                .filter(|added| *added <= spare);
            spare -= added.unwrap_or(0);
            let hashed = added.is_some()
                && prefix.subnets(lengths(v6)[level]).into_iter().flatten().all(|part| {
                    let entry = ListEntry::new(index, salt, Addr::from(part.network()), v6, level);
                    self.0.entry(index).or_default().push(entry.bucket);
                    insert(tables, entry)
                });
            if hashed {
                places |= level_bit(v6, level);
            } else {
                rest.insert(trie::key(trie_list(index), *prefix), 1);
                places |= trie_bit(v6);
            }
        }
        tables.trie.replace(trie_list(index), &rest)?;
        Ok(places)
    }

    pub(crate) fn remove(&mut self, tables: &mut Tables, index: u32) -> Result<(), Error> {
        for bucket in self.0.remove(&index).unwrap_or_default() {
            let ways = tables.listed_prefixes[bucket as usize].0.iter();
            ways.filter(|way| ListEntry::rule_of(way.get()) == Some(index)).for_each(|way| way.set(0));
        }
        tables.trie.replace(trie_list(index), &trie::Entries::new())
    }
}

/// Says whether the entry's bucket had room.
fn insert(tables: &Tables, entry: ListEntry) -> bool {
    let bucket = &tables.listed_prefixes[entry.bucket as usize];
    bucket.holds(entry) || bucket.0.iter().find(|way| way.get() == 0).map(|way| way.set(entry.word)).is_some()
}
