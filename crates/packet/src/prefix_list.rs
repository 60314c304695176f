//! The hash table that holds the rules' lists of prefixes.
//!
//! Walking a trie of 100,000 prefixes costs a cache miss at each of some twenty nodes. Here a prefix is filed under its
//! first 24, 16 or 8 bits, or for IPv6 48, 32 or 16: its *anchor*, the longest of those that it has. So a packet reads
//! one bucket for each length of anchor that the list uses. A list keeps to a run of buckets that suits its size, which
//! lets it stay in a CPU's cache. Prefixes that find their bucket full, or that have no anchor, are left to the trie.

use crate::{
    addr::Addr,
    cell::{Shared32, Shared64},
    hash::stir,
    verifier::opaque,
};

pub const PREFIX_BUCKETS: u32 = 1 << 17;

/// The lengths of a family's anchors, longest first. A length's position is its *level*.
#[inline(always)]
pub const fn anchors(v6: bool) -> [u8; 3] {
    if v6 { [48, 32, 16] } else { [24, 16, 8] }
}

/// The bit of [`ListPlace::parts`] which says that the list has entries at a level.
#[inline(always)]
pub const fn level_bit(v6: bool, level: usize) -> u32 {
    1 << (level + if v6 { 8 } else { 0 })
}

/// The bit which says that the list has prefixes with no anchor, so that every address is looked for in the trie.
#[inline(always)]
pub const fn trie_bit(v6: bool) -> u32 {
    level_bit(v6, 7)
}

/// The number under which the trie holds the prefixes of the rule at `index`.
#[inline(always)]
pub const fn trie_list(index: u32) -> u32 {
    index + 1
}

/// The bit of [`PrefixBucket::overflow`] for the rule at `index`, which it shares with other rules.
#[inline(always)]
pub const fn overflow_bit(index: u32) -> u64 {
    1 << (index % 64)
}

/// Where a rule's list is kept.
#[repr(C)]
pub struct ListPlace {
    /// The random key of the list's hashes.
    pub salt: Shared64,
    /// The [levels](level_bit) that it has, and the [trie](trie_bit). With no bit set the rule has no list, and any far
    /// end matches.
    pub parts: Shared32,
    /// Its run of buckets, which may wrap round the table's end and overlap those of other lists.
    pub first_bucket: Shared32,
    pub buckets: Shared32,
    /// How many prefixes it has.
    pub prefixes: Shared32,
}

/// One anchor of one rule's list.
#[derive(Clone, Copy, Debug)]
pub struct Anchor {
    pub bucket: u32,
    hash: u64,
    /// The top 24 bits of its entries: the rule's index plus one, the family, and 8 bits of the hash.
    key: u64,
    v6: bool,
}

impl Anchor {
    const KEY_SHIFT: u32 = 40;

    /// The anchor at `level` that holds `address`.
    #[inline(always)]
    pub fn new(index: u32, place: &ListPlace, address: Addr, v6: bool, level: usize) -> Self {
        let length = anchors(v6)[level];
        let hash =
            stir((address.hi & Addr::mask(v6, length).hi ^ place.salt.get()).wrapping_add(length.into()));
        let offset = ((hash >> 32) * u64::from(place.buckets.get())) >> 32;
        let bucket = place.first_bucket.get().wrapping_add(offset as u32) % PREFIX_BUCKETS;
        Self { bucket, hash, key: u64::from(index + 1) << 9 | u64::from(v6) << 8 | hash & 0xff, v6 }
    }

    /// The entry for the prefix that holds `address` and has `host_bits` bits after it.
    ///
    /// Below the key are 33 bits for the prefix, and then `host_bits`. An IPv4 prefix fits there whole. An IPv6 prefix
    /// is hashed, so an address is taken for a listed one once in 10^12 times, or once in 10^10 if it shares that one's
    /// anchor. It has no branches, for the verifier's sake.
    #[inline(always)]
    pub fn entry(self, address: Addr, host_bits: u64) -> u64 {
        if !self.v6 {
            return self.key << Self::KEY_SHIFT | (address.hi & 0xffff_ffff) << 7 | host_bits;
        }
        let (whole_words, shift) = (opaque((host_bits >> 6 & 1).wrapping_neg()), host_bits & 63);
        let hi = address.hi >> (shift & whole_words);
        let lo = address.lo >> shift & !whole_words;
        let hash = stir(stir(hi ^ self.hash).wrapping_add(lo));
        self.key << Self::KEY_SHIFT | hash >> 31 << 7 | host_bits & 127
    }

    /// The index of the rule that an entry belongs to; `None` for a free way.
    pub fn rule_of(entry: u64) -> Option<u32> {
        ((entry >> (Self::KEY_SHIFT + 9)) as u32).checked_sub(1)
    }
}

#[repr(C, align(64))]
pub struct PrefixBucket {
    pub ways: [Shared64; 7],
    /// A [bit](overflow_bit) for each rule that has prefixes of this bucket in the trie.
    pub overflow: Shared64,
}

impl PrefixBucket {
    /// Whether one of the anchor's entries holds `address`.
    #[inline(always)]
    pub(crate) fn holds(&self, anchor: Anchor, address: Addr) -> bool {
        if !anchor.v6 {
            // With no branch that depends on the way, the CPU can work ahead while the bucket comes from memory.
            let (host, mut found) = (anchor.entry(address, 0), 0);
            for way in &self.ways {
                let entry = way.get();
                // Only a difference of zero wraps round to the top bit.
                found = opaque(found | ((entry ^ host) >> 7 >> (entry & 31)).wrapping_sub(1));
            }
            return found >> 63 != 0;
        }
        // The loop is unrolled for the verifier.
        macro_rules! any_way {
            ($($way:literal)*) => {$({
                let entry = self.ways[$way].get();
                entry >> Anchor::KEY_SHIFT == anchor.key && entry == anchor.entry(address, entry & 127)
            })||*};
        }
        any_way!(0 1 2 3 4 5 6)
    }
}
