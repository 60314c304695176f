//! Writes the rules' lists of prefixes: into the hash table as far as they fit, and the rest into the trie.

use glacis_packet::{
    addr::Addr,
    prefix_list::{
        Anchor, ListPlace, PREFIX_BUCKETS, PrefixBucket, anchors, level_bit, overflow_bit, trie_bit,
        trie_list,
    },
};
use ipnet::IpNet;

use crate::{
    error::Error,
    kernel::{mapped_array::wipe, tables::Tables, trie},
};

/// At three prefixes a bucket, one bucket in a hundred overflows.
const PREFIXES_A_BUCKET: usize = 3;
/// A short list is spread over this many buckets, which costs little and keeps it from overflowing.
const FEWEST_BUCKETS: usize = 1024;

/// Writes the list of the rule at `index`, which has none.
pub(crate) fn write(tables: &mut Tables, index: u32, prefixes: &[IpNet]) -> Result<(), Error> {
    if prefixes.is_empty() {
        return Ok(());
    }
    let (table, place) = (&tables.global().listed_prefixes, &tables.global().rules[index as usize].list);
    let buckets = (prefixes.len() / PREFIXES_A_BUCKET).clamp(FEWEST_BUCKETS, table.len()) as u32;
    place.salt.set(rand::random());
    place.first_bucket.set(emptiest_run(table, buckets));
    place.buckets.set(buckets);
    place.prefixes.set(prefixes.len() as u32);

    let (mut parts, mut rest) = (0, trie::Entries::new());
    for prefix in prefixes {
        let (address, v6) = (Addr::from(prefix.network()), prefix.addr().is_ipv6());
        let Some(level) = anchors(v6).iter().position(|length| *length <= prefix.prefix_len()) else {
            parts |= trie_bit(v6);
            rest.insert(trie::key(trie_list(index), *prefix), 1);
            continue;
        };
        parts |= level_bit(v6, level);
        let anchor = Anchor::new(index, place, address, v6, level);
        let host_bits = prefix.max_prefix_len() - prefix.prefix_len();
        let (bucket, entry) = (&table[anchor.bucket as usize], anchor.entry(address, host_bits.into()));
        if let Some(way) = bucket.ways.iter().find(|way| way.get() == 0 || way.get() == entry) {
            way.set(entry);
        } else {
            bucket.overflow.set(bucket.overflow.get() | overflow_bit(index));
            rest.insert(trie::key(trie_list(index), *prefix), 1);
        }
    }
    place.parts.set(parts);
    tables.trie.replace(trie_list(index), &rest)
}

/// Removes the list of the rule at `index`, even one that a daemon left half written. The rule must have expired.
pub(crate) fn remove(tables: &mut Tables, index: u32) -> Result<(), Error> {
    let (table, rules) = (&tables.global().listed_prefixes, &tables.global().rules);
    let place = &rules[index as usize].list;
    let same_bit = (0..).zip(rules).skip(index as usize % 64).step_by(64);
    let sharers = Vec::from_iter(
        same_bit
            .filter(|(other, rule)| *other != index && rule.list.buckets.get() != 0)
            .map(|(_, rule)| &rule.list),
    );
    for offset in 0..place.buckets.get() {
        let number = place.first_bucket.get().wrapping_add(offset) % PREFIX_BUCKETS;
        let bucket = &table[number as usize];
        bucket.ways.iter().filter(|way| Anchor::rule_of(way.get()) == Some(index)).for_each(|way| way.set(0));
        if bucket.overflow.get() & overflow_bit(index) != 0
            && !sharers.iter().any(|list| has_bucket(list, number))
        {
            bucket.overflow.set(bucket.overflow.get() & !overflow_bit(index));
        }
    }
    tables.trie.replace(trie_list(index), &trie::Entries::new())?;
    wipe(&tables.global().rules[index as usize].list);
    Ok(())
}

fn has_bucket(list: &ListPlace, number: u32) -> bool {
    number.wrapping_sub(list.first_bucket.get()) % PREFIX_BUCKETS < list.buckets.get()
}

/// The first bucket of a run of this length that has few entries, going by a sample of some runs.
fn emptiest_run(table: &[PrefixBucket], buckets: u32) -> u32 {
    const SAMPLES: u32 = 32;
    let entries = |first: &u32| {
        let sampled =
            (0..SAMPLES).map(|step| &table[((first + step * buckets / SAMPLES) % PREFIX_BUCKETS) as usize]);
        sampled.flat_map(|bucket| &bucket.ways).filter(|way| way.get() != 0).count()
    };
    let start = rand::random_range(0..PREFIX_BUCKETS);
    (0..16).map(|step| (start + step * PREFIX_BUCKETS / 16) % PREFIX_BUCKETS).min_by_key(entries).unwrap_or(0)
}
