//! Rules: an operator's, and the fingerprints of floods. One type serves both.

use crate::{
    addr::Addr,
    cell::{Shared32, Shared64, Volume},
    packet::Packet,
    prefix_list::ListPlace,
    verifier::{below, is_zero},
};

/// How many rules a router holds.
pub const MAX_RULES: u32 = 16_384;
/// How many of them one list names.
pub const MAX_LISTED: usize = 32;

/// How many words [`Features`] has.
pub const WORDS: usize = 6;

/// A run of bits in [`Features`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    pub word: usize,
    shift: u32,
    bits: u32,
}

impl Field {
    pub const PROTOCOL: Self = Self::new(0, 0, 8);
    pub const TTL: Self = Self::new(0, 8, 8);
    pub const FLAGS: Self = Self::new(0, 16, 8);
    /// The packet's [traits](crate::packet::traits), and [`Field::KNOWN`].
    pub(crate) const TRAITS: Self = Self::new(0, 24, 8);
    pub const V6: Self = Self::new(0, 24, 1);
    pub const LATER_FRAGMENT: Self = Self::new(0, 26, 1);
    pub const TCP_OPTIONS: Self = Self::new(0, 28, 1);
    pub const HAS_PAYLOAD: Self = Self::new(0, 29, 1);
    /// Set for an inbound packet of a known flow.
    pub const KNOWN: Self = Self::new(0, 31, 1);
    pub const WINDOW: Self = Self::new(0, 32, 16);
    pub const LENGTH: Self = Self::new(0, 48, 16);
    pub const SOURCE_PORT: Self = Self::new(1, 0, 16);
    pub const DESTINATION_PORT: Self = Self::new(1, 16, 16);
    pub const SEQUENCE: Self = Self::new(1, 32, 32);
    /// The first eight bytes after the transport header, two at a time.
    pub const PAYLOAD: [Self; 4] =
        [Self::new(2, 48, 16), Self::new(2, 32, 16), Self::new(2, 16, 16), Self::new(2, 0, 16)];
    /// The halves of an [`Addr`]: the far end's, and the machine's own /32 or /64.
    pub const REMOTE: [Self; 2] = [Self::new(3, 0, 64), Self::new(4, 0, 64)];
    pub const LOCAL: Self = Self::new(5, 0, 64);

    const fn new(word: usize, shift: u32, bits: u32) -> Self {
        Self { word, shift, bits }
    }

    /// The first `bits` bits of this field.
    #[must_use]
    pub const fn leading(self, bits: u32) -> Self {
        Self::new(self.word, self.shift + self.bits - bits, bits)
    }

    #[inline(always)]
    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits) << self.shift
    }

    #[inline(always)]
    pub const fn place(self, value: u64) -> u64 {
        value << self.shift & self.mask()
    }
}

/// All that a rule can test, packed so that one mask and one value describe a conjunction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Features(pub [u64; WORDS]);

impl Features {
    #[inline(always)]
    pub fn new(packet: &Packet, local: Addr, remote: Addr, known: bool) -> Self {
        Self([
            Field::PROTOCOL.place(packet.protocol.into())
                | Field::TTL.place(packet.ttl.into())
                | Field::FLAGS.place(packet.flags.into())
                | Field::TRAITS.place(packet.traits.into())
                | Field::KNOWN.place(known.into())
                | Field::WINDOW.place(packet.window.into())
                | Field::LENGTH.place(packet.length.into()),
            Field::SOURCE_PORT.place(packet.source_port.into())
                | Field::DESTINATION_PORT.place(packet.destination_port.into())
                | Field::SEQUENCE.place(packet.sequence.into()),
            packet.payload,
            remote.hi,
            remote.lo,
            local.hi,
        ])
    }

    #[inline(always)]
    pub fn get(&self, field: Field) -> u64 {
        FeatureSource::get(self, field)
    }
}

/// A packet's [`Features`], of which each word may be worked out only when a rule tests it.
pub(crate) trait FeatureSource {
    /// Whether speed matters more for such a packet than the verifier's work does.
    const IS_FAST: bool = false;

    fn word(&self, index: usize) -> u64;

    #[inline(always)]
    fn get(&self, field: Field) -> u64 {
        (self.word(field.word) & field.mask()) >> field.shift
    }

    #[inline(always)]
    fn is_v6(&self) -> bool {
        self.get(Field::V6) != 0
    }

    #[inline(always)]
    fn remote(&self) -> Addr {
        Addr { hi: self.get(Field::REMOTE[0]), lo: self.get(Field::REMOTE[1]) }
    }
}

impl FeatureSource for Features {
    #[inline(always)]
    fn word(&self, index: usize) -> u64 {
        self.0[index]
    }
}

/// What [`Rule::action`] holds.
pub mod action {
    pub const DROP: u32 = 1;
    pub const LIMIT: u32 = 2;
    pub const ALLOW: u32 = 3;
}

/// The fields that [`Rule::ranges`] bound.
pub const RANGED: [Field; 3] = [Field::SOURCE_PORT, Field::DESTINATION_PORT, Field::LENGTH];

#[repr(C, align(64))]
pub struct Rule {
    pub mask: [Shared64; WORDS],
    pub value: [Shared64; WORDS],
    /// For each of [`RANGED`], the least value, and in the upper half the greatest.
    pub ranges: [Shared32; 3],
    /// A bit for each [`Class`](crate::class::Class) that the rule applies to. A fingerprint has one, and an
    /// operator's rule all.
    pub classes: Shared32,
    /// A bit for each word of `mask` that is not zero, and the next bit if any of `ranges` is narrowed.
    tested: Shared32,
    pub action: Shared32,
    pub expires: Shared64,
    /// Until then, what the rule matches is let be.
    pub lifted_until: Shared64,
    /// The [`Rate`] of a limit.
    pub rate: Shared64,
    pub spent_until: Shared64,
    pub list: ListPlace,
    /// The rest is the daemon's own. This is a hash of what the rule was made from, or 0 for a free place.
    pub identity: Shared64,
    pub installed: Shared64,
    /// The slot whose flood a fingerprint was made from.
    pub origin: Shared32,
    /// The rule's id, as text.
    pub name: [Shared64; 4],
}

impl Rule {
    /// Sets what the rule matches. `ranges` has the least and the greatest value for each of [`RANGED`].
    pub fn set_pattern(&self, mask: Features, value: Features, ranges: [(u16, u16); 3]) {
        let mut tested = u32::from(ranges != [(0, u16::MAX); 3]) << WORDS;
        for word in 0..WORDS {
            self.mask[word].set(mask.0[word]);
            self.value[word].set(value.0[word]);
            tested |= u32::from(mask.0[word] != 0) << word;
        }
        for (word, (first, last)) in self.ranges.iter().zip(ranges) {
            word.set(u32::from(last) << 16 | u32::from(first));
        }
        self.tested.set(tested);
    }

    #[inline(always)]
    pub(crate) fn has_list(&self) -> bool {
        self.list.parts.get() != 0
    }

    /// Whether the rule drops what it matches, whether or not that is of a known flow.
    #[inline(always)]
    pub(crate) fn drops_known_flows(&self, now: u64) -> bool {
        self.action.get() == action::DROP
            && self.mask[Field::KNOWN.word].get() & Field::KNOWN.mask() == 0
            && self.lifted_until.get() <= now
    }

    #[inline(always)]
    fn differences_in(&self, features: &impl FeatureSource, word: usize) -> u64 {
        (features.word(word) ^ self.value[word].get()) & self.mask[word].get()
    }

    /// Zero if the field at this index of [`RANGED`] is within its range.
    #[inline(always)]
    fn excess(&self, features: &impl FeatureSource, index: usize) -> u64 {
        let (value, range) = (features.get(RANGED[index]), u64::from(self.ranges[index].get()));
        (value.wrapping_sub(range & 0xffff) | (range >> 16).wrapping_sub(value)) >> 16
    }

    #[inline(always)]
    fn out_of_range(&self, features: &impl FeatureSource) -> u64 {
        self.excess(features, 0) | self.excess(features, 1) | self.excess(features, 2)
    }

    /// Whether the rule is in force and matches the packet in all but its list of prefixes.
    #[inline(always)]
    pub(crate) fn matches_fields(&self, features: &impl FeatureSource, class_bit: u32, now: u64) -> bool {
        let tested = self.tested.get();
        let differ = |word: usize| self.differences_in(features, word);
        self.classes.get() & class_bit != 0
            && now < self.expires.get()
            && (tested & 0b11 == 0 || differ(0) | differ(1) == 0)
            && (tested & 0b100 == 0 || differ(2) == 0)
            && (tested >> 3 == 0 || differ(3) | differ(4) | differ(5) | self.out_of_range(features) == 0)
    }

    /// As [`Rule::matches_fields`], but as 1 or 0. It has no branches, so that the verifier can follow it in a loop.
    #[inline(always)]
    pub(crate) fn match_bit(&self, features: &Features, class_bit: u32, now: u64) -> u64 {
        let mut differences = u64::from(!self.classes.get() & class_bit) | self.out_of_range(features);
        for word in 0..WORDS {
            differences |= self.differences_in(features, word);
        }
        is_zero(differences) & below(now, self.expires.get() & u64::MAX >> 1)
    }
}

const _: () = assert!(size_of::<Rule>() == 256);

/// What one CPU has counted for one rule.
#[repr(C)]
pub struct RuleCounters {
    /// What the rule dropped; for one that allows, what it allowed.
    pub volume: Volume,
    /// Time leased from the rule's limit and not yet spent.
    pub credit: Shared32,
}

/// The lists of rules that each slot has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListKind {
    /// The operator's and the customer's rules for inbound traffic.
    Inbound,
    Outbound,
    /// The detector's rules against floods.
    Fingerprints,
}

impl ListKind {
    pub const ALL: [Self; 3] = [Self::Inbound, Self::Outbound, Self::Fingerprints];
}

/// Indices of rules, in order. It has two banks, so that a new list takes effect all at once.
#[repr(C, align(8))]
pub struct RuleList {
    /// The length, times two, plus the bank.
    pub(crate) head: Shared32,
    pub(crate) banks: [[Shared32; MAX_LISTED]; 2],
}

impl RuleList {
    pub fn indices(&self) -> impl Iterator<Item = u32> {
        let head = self.head.get() as usize;
        self.banks[head & 1].iter().take(head >> 1).map(Shared32::get)
    }

    /// Replaces the list with the first [`MAX_LISTED`] of `indices`.
    pub fn set(&self, indices: &[u32]) {
        let indices = &indices[..indices.len().min(MAX_LISTED)];
        if !self.indices().eq(indices.iter().copied()) {
            let bank = !self.head.get() & 1;
            self.banks[bank as usize].iter().zip(indices).for_each(|(place, index)| place.set(*index));
            self.head.set((indices.len() as u32) << 1 | bank);
        }
    }
}
