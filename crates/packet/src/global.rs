//! The one map that holds the router's settings, and the tables of fixed size that ordinary packets read.
//!
//! To the compiler each look-up in a map is a call, which costs half of BPF's ten registers. So these share one value
//! of one map, and a packet looks it up once.

use crate::{
    addr::Addr,
    cell::Shared64,
    connections::ConnectionCache,
    maps::Settings,
    owner::hint,
    prefix_list::{PREFIX_BUCKETS, PrefixBucket},
    rule::{MAX_RULES, Rule},
    verifier::opaque,
};

#[repr(C)]
pub struct Global {
    pub settings: Settings,
    /// The bitmap of [hints](hint).
    pub hints: [Shared64; hint::WORDS as usize],
    pub connections: ConnectionCache,
    pub rules: [Rule; MAX_RULES as usize],
    pub listed_prefixes: [PrefixBucket; PREFIX_BUCKETS as usize],
}

impl Global {
    /// False for nearly every address on the internet. It is true for each that the site's trie has, and for each
    /// that is [special](hint::SPECIAL).
    #[inline(always)]
    pub(crate) fn is_hinted(&self, address: Addr, v6: bool) -> bool {
        let hinted = |bit: u32| {
            let word = self.hints.get(opaque(u64::from(bit / 64)) as usize);
            word.is_some_and(|word| word.get() >> (bit % 64) & 1 != 0)
        };
        hinted(hint::coarse(address, v6)) || (v6 && hinted(hint::fine(address)))
    }

    #[inline(always)]
    pub(crate) fn rule(&self, index: u32) -> Option<&Rule> {
        // The verifier has to see the very register checked that is then used as the index.
        self.rules.get(opaque(index.into()) as usize)
    }
}
