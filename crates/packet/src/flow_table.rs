//! The flows that one machine is known to have.
//!
//! Each machine has a small table of its own, which nobody else can take. What does not fit there spills into one
//! large table that all machines share, so memory follows use with no help from the daemon. A bucket of the
//! machine's own table says whether any of its flows have spilled, and only then is the shared table read.
//!
//! If an established flow finds no room in either, both of its buckets are marked. That machine's packets that lead
//! to both marks are taken for known, since in doubt a packet of a real connection passes.

use crate::{
    class::Class,
    env::Env,
    flow::{self, Bucket, Flow, OwnBucket, SharedBucket, state},
    global::Global,
    maps::Settings,
    verifier::opaque,
};

/// What became of a flow that was to be stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stored {
    Yes,
    /// It is established, and found room only among the flows that give way.
    Unplaced,
}

/// One machine's flows, as far as they have one hash.
pub struct FlowPlace<'a, E> {
    env: &'a E,
    global: &'a Global,
    settings: &'a Settings,
    own: &'a OwnBucket,
    slot: u32,
    hash: u64,
}

impl<'a, E: Env> FlowPlace<'a, E> {
    /// `hash` may also be an entry's tag.
    #[inline(always)]
    pub fn new(env: &'a E, global: &'a Global, slot: u32, hash: u64) -> Option<Self> {
        let settings = &global.settings;
        let buckets = settings.own_buckets.get();
        let own =
            env.own_flows(slot.wrapping_mul(buckets).wrapping_add(hash as u32 & buckets.wrapping_sub(1)))?;
        Some(Self { env, global, settings, own, slot, hash })
    }

    #[inline(always)]
    fn shared_mask(&self) -> u64 {
        self.settings.shared_buckets.get().wrapping_sub(1).into()
    }

    #[inline(always)]
    fn shared(&self, hash: u64) -> Option<&'a SharedBucket> {
        self.env.shared_flows((hash & self.shared_mask()) as u32)
    }

    /// An entry as the shared table holds it. The low bits of its tag are the index of its bucket and need not be
    /// stored, so they say whose it is.
    #[inline(always)]
    fn with_slot(&self, flow: Flow) -> Flow {
        flow.with_tag_bits(self.shared_mask(), self.slot.into())
    }

    #[inline(always)]
    fn find_spilled(&self, tick: u32) -> Option<(&'a SharedBucket, usize, Flow)> {
        if self.own.spilled_until().get() <= tick {
            return None;
        }
        let bucket = self.shared(self.hash)?;
        let (way, flow) = bucket.find(self.with_slot(Flow(self.hash)).0, tick)?;
        Some((bucket, way, flow))
    }

    /// False for most flows that have no entry, and for none that has one or [may lack one](Self::may_be_unplaced).
    #[inline(always)]
    pub(crate) fn may_hold(&self, tick: u32) -> bool {
        self.own.spilled_until().get() > tick
            || self.own.overflow.until() > tick
            || self.own.ways.iter().any(|way| way.get() as u16 == self.hash as u16)
    }

    /// The flow's entry, or [`Flow::UNKNOWN`].
    #[inline(always)]
    pub fn find(&self, tick: u32) -> Flow {
        let found = match self.own.find(self.hash, tick) {
            Some((_, flow)) => flow,
            None => match self.find_spilled(tick) {
                Some((.., flow)) => flow,
                None => return Flow::UNKNOWN,
            },
        };
        found.with_tag_bits(u64::MAX, self.hash)
    }

    /// Whether a flow with this hash may be established and yet have no entry.
    #[inline(always)]
    pub(crate) fn may_be_unplaced(&self, is_tcp: bool, tick: u32) -> bool {
        self.own.overflow.covers(is_tcp, tick)
            && self.shared(self.hash).is_some_and(|shared| {
                shared.overflow.covers(is_tcp, tick) && shared.is_marked_by(self.slot, self.hash as u32)
            })
    }

    /// Stores the flow's entry, in place of any that it has. `flow` must have this place's hash.
    #[inline(always)]
    pub fn store(&self, flow: Flow, tick: u32) -> Stored {
        let stored = self.store_in_tables(flow, tick);
        if flow.state() != state::CONNECTED {
            self.global.connections.remove(self.hash);
        }
        stored
    }

    #[inline(always)]
    fn store_in_tables(&self, flow: Flow, tick: u32) -> Stored {
        let own_way = self.own.find(self.hash, tick).map(|(way, _)| opaque(way as u64) as usize);
        if own_way.is_some_and(|way| replace(self.own, way, flow)) {
            return Stored::Yes;
        }
        let spilled = if own_way.is_none() { self.find_spilled(tick) } else { None };
        let spilled = spilled.map(|(bucket, way, held)| (bucket, opaque(way as u64) as usize, held));
        if let Some((bucket, way, held)) = spilled
            && (held.is_established() || self.may_spill(flow, tick))
            && replace(bucket, way, self.with_slot(flow))
        {
            self.note_spill(flow, tick);
            return Stored::Yes;
        }

        // The flow needs another way, and gives up its former one only once it has that.
        let former = match (own_way, spilled) {
            (Some(way), _) => self.own.ways.get(way),
            (None, Some((bucket, way, _))) => bucket.ways.get(way),
            (None, None) => None,
        };
        let before = former.map_or(0, |way| way.get());
        let placed = self.env.insert_flow(self.slot, flow, tick);
        if !placed && flow.is_established() {
            // With an entry of some kind, its next packets do not all come here again.
            self.env.insert_flow(self.slot, flow.in_state(state::REPLIED), tick);
        }
        if let Some(way) = former.filter(|way| way.get() == before) {
            way.set(0);
        }
        if placed || !flow.is_established() { Stored::Yes } else { Stored::Unplaced }
    }

    /// Overwrites the flow's entry where it lies, if it has one. `flow` must be in a state that any way may hold.
    #[inline(always)]
    pub(crate) fn overwrite(&self, flow: Flow, tick: u32) -> Option<()> {
        if let Some((way, _)) = self.own.find(self.hash, tick) {
            self.own.ways.get(opaque(way as u64) as usize)?.set(flow.0);
        } else {
            let (bucket, way, _) = self.find_spilled(tick)?;
            bucket.ways.get(opaque(way as u64) as usize)?.set(self.with_slot(flow).0);
        }
        Some(())
    }

    /// Marks both buckets of an established flow, so that its packets pass whether or not it has an entry.
    #[inline(always)]
    fn mark_unplaced(&self, flow: Flow, tick: u32) {
        self.own.overflow.add(flow, tick);
        if let Some(shared) = self.shared(self.hash) {
            shared.sign(self.slot, self.hash as u32, tick);
            shared.overflow.add(flow, tick);
        }
    }

    /// Has an established flow give its way up to whichever flow needs it, as if it had found no room.
    pub fn evict(&self, flow: Flow, tick: u32) {
        self.mark_unplaced(flow, tick);
        self.store(flow.in_state(state::REPLIED), tick);
    }

    /// Gives a flow that has no entry one, and says whether there was room. What it pushes out of the machine's own
    /// table goes on to the shared one. An established flow that finds no room is marked as unplaced.
    #[inline(always)]
    pub fn insert(&self, flow: Flow, tick: u32) -> bool {
        let pushed_out = self.own.insert(flow, tick);
        let homeless = pushed_out.unwrap_or(flow);
        let spilled = homeless.is_live(tick)
            && self.may_spill(homeless, tick)
            && self
                .shared(homeless.0)
                .and_then(|shared| shared.insert(self.with_slot(homeless), tick))
                .is_some();
        if spilled {
            self.note_spill(homeless, tick);
        }
        let placed = pushed_out.is_some() || spilled;
        if !placed && flow.is_established() {
            self.mark_unplaced(flow, tick);
        }
        placed
    }

    /// A machine that has its fair share of a crowded table gets no more, and neither do answers to a flood.
    #[inline(always)]
    fn may_spill(&self, flow: Flow, tick: u32) -> bool {
        if flow.state() == state::ANSWERED {
            let ceiling = self.env.ceiling(self.settings.ceiling_index(self.slot, Class::Answered));
            return ceiling.is_some_and(|ceiling| flow::tick(ceiling.alarm_until.get()) <= tick);
        }
        !flow.is_established()
            || self.env.slot_config(self.slot).is_some_and(|config| config.at_flow_quota.get() == 0)
    }

    #[inline(always)]
    fn note_spill(&self, flow: Flow, tick: u32) {
        let expiry = tick + flow.ticks_left(tick);
        for until in [self.own.spilled_until(), &self.settings.spilled_until] {
            if until.get() < expiry {
                until.set(expiry);
            }
        }
    }
}

/// Gives the entry in a way the state and the expiry of `flow`, if a flow in that state may have the way.
///
/// The entry keeps its tag. A short tag matches other flows too, so the machine's reset to a stranger could otherwise
/// take the entry away from its connection.
#[inline(always)]
fn replace<const WAYS: usize>(bucket: &Bucket<WAYS>, way: usize, flow: Flow) -> bool {
    let way = bucket.ways.get(way).filter(|_| Bucket::<WAYS>::allows(way, flow));
    way.map(|way| way.set(flow.with_tag_bits(u64::MAX, way.get()).0)).is_some()
}

/// The slot and the entry that a way of the shared table holds. `buckets` is the size of that table.
pub fn read_shared(word: u64, bucket: u32, buckets: u32) -> (u32, Flow) {
    (word as u32 & (buckets - 1), Flow(word).with_tag_bits((buckets - 1).into(), bucket.into()))
}
