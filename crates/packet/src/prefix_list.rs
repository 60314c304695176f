//! The hash table that holds the rules' lists of prefixes.
//!
//! Walking a trie of 100,000 prefixes costs a cache miss at each of some twenty nodes. So the daemon rewrites a
//! list's prefixes to a few fixed lengths, a /22 as four /24s, and a packet needs one look-up for each length.
//! Only what would take too many entries that way is left to the trie.

use crate::{addr::Addr, cell::Shared64, hash::stir};

pub const PREFIX_BUCKETS: u32 = 1 << 17;

/// The lengths that the hash table has for a family, longest first. A length's position is its *level*.
#[inline(always)]
pub const fn lengths(v6: bool) -> &'static [u8] {
    if v6 { &[128, 64, 48, 32] } else { &[32, 24, 16] }
}

/// The bit of [`Rule::prefixes`](crate::rule::Rule::prefixes) which says that the list has entries at a level.
#[inline(always)]
pub const fn level_bit(v6: bool, level: usize) -> u32 {
    1 << (level + if v6 { 8 } else { 0 })
}

/// The bit which says that the list has prefixes of a family in the trie.
#[inline(always)]
pub const fn trie_bit(v6: bool) -> u32 {
    level_bit(v6, 7)
}

/// The number under which the trie holds the prefixes of the rule at `index`.
#[inline(always)]
pub const fn trie_list(index: u32) -> u32 {
    index + 1
}

/// A prefix of one rule, as the hash table holds it.
#[derive(Clone, Copy, Debug)]
pub struct ListEntry {
    pub bucket: u32,
    /// 47 bits of the prefix's salted hash, a bit that is always set, and the rule's index. With the bucket's 17
    /// bits, an address is taken for one of a million listed ones about once in 10^13 times.
    pub word: u64,
}

impl ListEntry {
    const IN_USE: u64 = 1 << 16;

    /// The entry for the prefix at `level` that holds `address`.
    #[inline(always)]
    pub fn new(rule: u32, salt: u64, address: Addr, v6: bool, level: usize) -> Self {
        let mask = Addr::mask(v6, lengths(v6)[level]);
        let mut hash =
            stir(address.hi & mask.hi ^ salt.wrapping_mul(u64::from(level_bit(v6, level)) << 1 | 1));
        if mask.lo != 0 {
            hash = stir(hash.wrapping_add(address.lo));
        }
        Self { bucket: hash as u32 % PREFIX_BUCKETS, word: hash >> 17 << 17 | Self::IN_USE | u64::from(rule) }
    }

    /// The index of the rule that a way's word belongs to; `None` for a free way.
    pub fn rule_of(word: u64) -> Option<u32> {
        (word != 0).then_some(word as u32 & 0xffff)
    }
}

#[repr(C, align(64))]
pub struct PrefixBucket(pub [Shared64; 8]);

impl PrefixBucket {
    #[inline(always)]
    pub fn holds(&self, entry: ListEntry) -> bool {
        self.0.iter().any(|way| way.get() == entry.word)
    }
}
