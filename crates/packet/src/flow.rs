//! The entries and buckets of the two flow tables; [`crate::flow_table`] says how they are used.
//!
//! An entry is a salted hash of a flow, so it means the same on every router of the site. Two CPUs may write one
//! way of a bucket at once, and the loser's flow is then learnt again from its next outbound packet.

use crate::{
    cell::{Shared32, Shared64},
    hash::stir,
    verifier::{below, equal, least},
};

/// How far a flow has come. Where there is no room, a flow in a lower state gives way to one in a higher.
pub mod state {
    /// Datagrams that came from outside first, and were answered.
    pub const ANSWERED: u32 = 1;
    /// TCP that has seen a FIN or a reset.
    pub const CLOSING: u32 = 2;
    /// The machine has sent, and nothing has come back.
    pub const OPENED: u32 = 3;
    /// Something has come back. An established flow that finds no room is also kept like this.
    pub const REPLIED: u32 = 4;
    /// Datagrams that go both ways. This state and the next are *established*, and never give way.
    pub const TWO_WAY: u32 = 5;
    /// TCP whose handshake is complete.
    pub const CONNECTED: u32 = 6;
}

/// Flows expire by a clock that ticks every 256 ms. `now` is in milliseconds.
#[inline(always)]
pub fn tick(now: u64) -> u32 {
    (now >> 8) as u32
}

/// In ticks. An entry is renewed once a sixteenth of this has passed, so idle TCP is sure of three hours.
#[inline(always)]
pub(crate) fn lifetime(of: u32) -> u32 {
    const SECOND: u32 = 4;
    match of {
        state::CONNECTED => 11_500 * SECOND,
        state::CLOSING => 600 * SECOND,
        state::TWO_WAY => 190 * SECOND,
        _ => 60 * SECOND,
    }
}

const TAG: u64 = (1 << 40) - 1;
const STATE_SHIFT: u32 = 40;
const EXPIRY_SHIFT: u32 = 43;
/// No entry lives this many ticks, so one that seems to has expired.
const LONGEST_LIFE: u32 = 1 << 16;

/// One entry: 21 bits of the tick at which it expires, 3 of [`state`], and a tag of 40 bits of the flow's hash.
///
/// The expiry wraps after six days, so a forgotten entry comes back to life for a few hours. That costs no
/// packet. A tag whose top 11 bits are zero matches whatever a hash has there: maps of format 1 kept only 29.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flow(pub u64);

impl Flow {
    /// What a look-up finds for an unknown flow. Its state is 0.
    pub const UNKNOWN: Self = Self(0);
    /// How many of a tag's bits every entry has.
    pub const SHORT_TAG_BITS: u32 = 29;

    /// The entry for a flow with this hash, which lasts until the tick `expiry`.
    #[inline(always)]
    pub fn new(hash: u64, state: u32, expiry: u32) -> Self {
        Self(u64::from(expiry) << EXPIRY_SHIFT | u64::from(state & 7) << STATE_SHIFT | hash & TAG)
    }

    /// The entry for a word that has its expiry in the upper half, and below that its state and a short tag.
    pub fn from_short(word: u64) -> Self {
        let tag = word & ((1 << Self::SHORT_TAG_BITS) - 1);
        Self::new(tag, word as u32 >> Self::SHORT_TAG_BITS, (word >> 32) as u32)
    }

    #[inline(always)]
    pub fn tag(self) -> u64 {
        self.0 & TAG
    }

    #[inline(always)]
    pub fn state(self) -> u32 {
        (self.0 >> STATE_SHIFT) as u32 & 7
    }

    #[inline(always)]
    pub fn is_established(self) -> bool {
        self.state() > state::REPLIED
    }

    /// The ticks until it expires, modulo 2^21. This is meaningful only for an entry that [is live](Self::is_live).
    #[inline(always)]
    pub fn ticks_left(self, tick: u32) -> u32 {
        (self.0.wrapping_sub(u64::from(tick) << EXPIRY_SHIFT) >> EXPIRY_SHIFT) as u32
    }

    #[inline(always)]
    pub fn is_live(self, tick: u32) -> bool {
        self.ticks_left(tick).wrapping_sub(1) < LONGEST_LIFE && self.state() != 0
    }

    /// Whether the entry has gone unwritten for so long that a packet which keeps it in `state` writes it again.
    #[inline(always)]
    pub(crate) fn is_due(self, state: u32, tick: u32) -> bool {
        self == Self::UNKNOWN || self.ticks_left(tick) <= lifetime(state) - lifetime(state) / 16
    }

    #[inline(always)]
    #[must_use]
    pub(crate) fn in_state(self, state: u32) -> Self {
        Self(self.0 & !(7 << STATE_SHIFT) | u64::from(state) << STATE_SHIFT)
    }

    /// The same entry with `bits` in place of those of its tag that `mask` selects.
    #[inline(always)]
    #[must_use]
    pub(crate) fn with_tag_bits(self, mask: u64, bits: u64) -> Self {
        Self(self.0 ^ (self.0 ^ bits) & mask & TAG)
    }

    #[inline(always)]
    fn matches(self, hash: u64, tick: u32) -> bool {
        (self.0 as u32 ^ hash as u32) << (32 - Self::SHORT_TAG_BITS) == 0
            && (self.tag() == hash & TAG || self.tag() >> Self::SHORT_TAG_BITS == 0)
            && self.is_live(tick)
    }

    /// 0 for a free way; otherwise the state and then the time left. It has no branches, for the verifier's sake.
    #[inline(always)]
    fn rank(self, tick: u32) -> u64 {
        let (state, left) = (u64::from(self.state()), u64::from(self.ticks_left(tick)));
        // A request that has had its reply gives way as readily as one that is still waiting.
        // One with more time left stands for an established flow that found no room. That has its overflow marks, and
        // so gives way first.
        let is_replied = equal(state, state::REPLIED.into());
        let is_unplaced = is_replied & below(lifetime(state::REPLIED).into(), left);
        let state = state.wrapping_add(is_replied).wrapping_add(is_unplaced);
        let live = below(left.wrapping_sub(1) & 0xffff_ffff, LONGEST_LIFE.into()) & below(0, state);
        (state << 21 | left) & live
    }
}

/// Says until when some established flows of a bucket may have no entry.
#[repr(transparent)]
pub struct Overflow(Shared32);

impl Overflow {
    const TCP: u32 = 1;
    const DATAGRAMS: u32 = 2;

    /// The word is the tick, above a bit for each kind of flow.
    #[inline(always)]
    fn kinds(&self, tick: u32) -> u32 {
        let word = self.0.get();
        if word >> 2 > tick { word & 3 } else { 0 }
    }

    #[inline(always)]
    pub(crate) fn covers(&self, is_tcp: bool, tick: u32) -> bool {
        self.kinds(tick) & if is_tcp { Self::TCP } else { Self::DATAGRAMS } != 0
    }

    /// The tick at which the last such flow expires.
    #[inline(always)]
    pub fn until(&self) -> u32 {
        self.0.get() >> 2
    }

    #[inline(always)]
    fn extend(&self, kinds: u32, until: u32, tick: u32) {
        self.0.set(self.until().max(until) << 2 | self.kinds(tick) | kinds);
    }

    #[inline(always)]
    pub(crate) fn add(&self, flow: Flow, tick: u32) {
        let kind = if flow.state() == state::CONNECTED { Self::TCP } else { Self::DATAGRAMS };
        self.extend(kind, tick + flow.ticks_left(tick), tick);
    }

    /// Makes this mark cover what `other` does, too.
    pub fn merge(&self, other: &Self, tick: u32) {
        if other.until() > tick {
            self.extend(other.kinds(tick), other.until(), tick);
        }
    }
}

/// A few entries that a flow's hash leads to. `WAYS` is 7 or 15, which makes it one cache line or two.
#[repr(C, align(64))]
pub struct Bucket<const WAYS: usize> {
    pub ways: [Shared64; WAYS],
    /// Its meaning differs between the two tables: see [`OwnBucket::spilled_until`] and [`SharedBucket::is_marked_by`].
    note: Shared32,
    pub overflow: Overflow,
}

/// A bucket of a machine's own table.
pub type OwnBucket = Bucket<7>;
/// A bucket of the table that all machines share.
pub type SharedBucket = Bucket<15>;

impl OwnBucket {
    /// Until this tick, flows of this bucket may be in the shared table.
    #[inline(always)]
    pub fn spilled_until(&self) -> &Shared32 {
        &self.note
    }
}

impl SharedBucket {
    /// The bit that stands for a slot. It varies with the bucket, so no two slots have the same one everywhere, and
    /// only with the low bits of the bucket's index, so it is the same in a table of any size.
    #[inline(always)]
    fn slot_bit(slot: u32, index: u32) -> u32 {
        1 << (stir(u64::from(slot) << 8 | u64::from(index & 0xff)) >> 59)
    }

    /// Whether the [overflow mark](Self::overflow) may be this slot's. `index` is the bucket's, or a hash that leads to it.
    #[inline(always)]
    pub fn is_marked_by(&self, slot: u32, index: u32) -> bool {
        self.note.get() & Self::slot_bit(slot, index) != 0
    }

    /// Names a slot as one whose flows the overflow mark is for. Call it before that mark is extended.
    #[inline(always)]
    pub fn sign(&self, slot: u32, index: u32, tick: u32) {
        let others = if self.overflow.until() > tick { self.note.get() } else { 0 };
        self.note.set(others | Self::slot_bit(slot, index));
    }
}

impl<const WAYS: usize> Bucket<WAYS> {
    /// How many of the ways established flows can take. The others are kept for the flows that are being opened.
    pub const ESTABLISHED_WAYS: usize = WAYS * 4 / 5;

    /// A bit for each way that a flow in this state may take. Datagrams leave the first few to TCP.
    #[inline(always)]
    fn ways_for(state: u32) -> u32 {
        let established = (1 << Self::ESTABLISHED_WAYS) - 1;
        match state {
            state::TWO_WAY => established & !((1 << (Self::ESTABLISHED_WAYS / 3)) - 1),
            state::ANSWERED | state::CONNECTED => established,
            _ => u32::MAX,
        }
    }

    #[inline(always)]
    pub(crate) fn allows(way: usize, flow: Flow) -> bool {
        Self::ways_for(flow.state()) >> way & 1 != 0
    }

    /// The way and the live entry for a hash.
    #[inline(always)]
    pub(crate) fn find(&self, hash: u64, tick: u32) -> Option<(usize, Flow)> {
        // The loop is unrolled for the verifier.
        macro_rules! try_ways {
            ($($way:literal)*) => {$(
                let flow = Flow(self.ways.get($way)?.get());
                if flow.matches(hash, tick) {
                    return Some(($way, flow));
                }
            )*};
        }
        try_ways!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14);
        None
    }

    /// Gives a flow the way whose entry matters least, and returns that entry. `None` if none gives way to it.
    #[inline(always)]
    pub(crate) fn insert(&self, flow: Flow, tick: u32) -> Option<Flow> {
        let (mut forbidden, mut best) = (u64::from(!Self::ways_for(flow.state())), u64::MAX);
        for (index, way) in self.ways.iter().enumerate() {
            // The way's index rides in the lowest bits, and a way that is not allowed sorts last.
            best = least(best, (forbidden & 1) << 40 | Flow(way.get()).rank(tick) << 4 | index as u64);
            forbidden >>= 1;
        }
        // An answer may have gone to a forged source, so it pushes out nothing but other answers.
        let gives_way = if flow.state() == state::ANSWERED { state::ANSWERED } else { state::REPLIED };
        let way = self.ways.get(best as usize & 15).filter(|_| best >> 25 <= gives_way.into())?;
        let former = Flow(way.get());
        way.set(flow.0);
        Some(former)
    }
}
