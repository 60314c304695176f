//! Known flows: a fixed array of salted tags, of which each machine has a part to itself.
//!
//! A tag depends on the site's salt and the flow alone, and the bucket on the tag, so an entry means the same
//! on every router of the site. Two CPUs may write one way at once; the loser's flow is learnt again from its
//! next outbound packet.

use crate::{
    addr::Addr,
    cell::Shared64,
    maps::{Env, Settings},
    parse::Packet,
    verifier::{below, equal, least},
};

/// A flow, seen from the machine whichever way the packet goes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tuple {
    pub local: Addr,
    pub remote: Addr,
    pub protocol: u32,
    pub local_port: u32,
    pub remote_port: u32,
}

impl Tuple {
    #[inline(always)]
    pub(crate) fn inbound(packet: &Packet) -> Self {
        let Packet { source, destination, protocol, source_port, destination_port, .. } = *packet;
        Self {
            local: destination,
            remote: source,
            protocol,
            local_port: destination_port,
            remote_port: source_port,
        }
    }

    #[inline(always)]
    pub(crate) fn outbound(packet: &Packet) -> Self {
        let Packet { source, destination, protocol, source_port, destination_port, .. } = *packet;
        Self {
            local: source,
            remote: destination,
            protocol,
            local_port: source_port,
            remote_port: destination_port,
        }
    }

    /// The pieces of one datagram. IPv6's later fragments do not name the transport protocol.
    #[inline(always)]
    pub(crate) fn datagram(packet: &Packet) -> Self {
        let id = packet.fragment_id;
        Self { protocol: 256, local_port: id >> 16, remote_port: id & 0xffff, ..Self::inbound(packet) }
    }

    /// The two addresses alone.
    #[inline(always)]
    pub(crate) fn hosts(self) -> Self {
        Self { protocol: 257, local_port: 0, remote_port: 0, ..self }
    }

    /// NH, the keyed hash of UMAC (RFC 4418): without the salt, nobody can aim at a known flow's tag.
    #[inline(always)]
    pub(crate) fn hash(&self, settings: &Settings) -> u64 {
        let term = |word: u64, key: usize| {
            let sum = word.wrapping_add(settings.flow_keys[key].get());
            (sum & 0xffff_ffff) * (sum >> 32)
        };
        let ports = u64::from(self.protocol) << 32 | u64::from(self.local_port << 16 | self.remote_port);
        let sum = term(self.local.hi, 0)
            .wrapping_add(term(self.local.lo, 1))
            .wrapping_add(term(self.remote.hi, 2))
            .wrapping_add(term(self.remote.lo, 3))
            .wrapping_add(term(ports, 4));
        stir(sum)
    }
}

#[inline(always)]
pub(crate) fn stir(value: u64) -> u64 {
    let product = (value ^ value >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    product ^ product >> 32
}

/// How far a flow has come, in the order in which flows give way to one another.
pub mod state {
    /// Datagrams that came from outside first, and were answered.
    pub const ANSWERED: u32 = 1;
    /// TCP that has seen a FIN or a reset.
    pub const CLOSING: u32 = 2;
    /// The machine has sent, and nothing has come back.
    pub const OPENED: u32 = 3;
    /// Something has come back. An established flow that finds no room is also kept like this.
    pub const HEARD: u32 = 4;
    /// Datagrams that go both ways. This and the next are never pushed out.
    pub const TALKING: u32 = 5;
    pub const CONNECTED: u32 = 6;
}

/// The unit of expiry times is 2^8 ms.
const TICK_SHIFT: u32 = 8;
const TAG_BITS: u32 = 29;
const WAYS: usize = 8;

#[inline(always)]
pub fn tick(now: u64) -> u32 {
    (now >> TICK_SHIFT) as u32
}

/// In ticks. An entry is renewed once a sixteenth of this has passed, so idle TCP is sure of three hours.
#[inline(always)]
pub(crate) fn lifetime(of: u32) -> u32 {
    const SECOND: u32 = 4;
    match of {
        state::CONNECTED => 11_500 * SECOND,
        state::CLOSING => 600 * SECOND,
        state::TALKING => 190 * SECOND,
        _ => 60 * SECOND,
    }
}

/// One entry: the tick at which it expires, a [`state`] and a tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flow(pub u64);

impl Flow {
    #[inline(always)]
    pub(crate) fn new(hash: u64, state: u32, now: u64) -> Self {
        Self(u64::from(state << TAG_BITS | Self(hash).tag())).expiring(tick(now) + lifetime(state))
    }

    #[inline(always)]
    fn tag(self) -> u32 {
        self.0 as u32 & ((1 << TAG_BITS) - 1)
    }

    #[inline(always)]
    pub fn state(self) -> u32 {
        self.0 as u32 >> TAG_BITS
    }

    #[inline(always)]
    pub fn expiry(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline(always)]
    #[must_use]
    pub fn expiring(self, tick: u32) -> Self {
        Self(u64::from(tick) << 32 | self.0 & 0xffff_ffff)
    }

    #[inline(always)]
    pub(crate) fn in_state(self, state: u32) -> Self {
        Self(self.0 & !(7 << TAG_BITS) | u64::from(state << TAG_BITS))
    }
}

/// One cache line of flows. Datagram flows can settle in four ways and TCP in six, which leaves two for the
/// flows that the machine is just opening.
#[repr(C, align(64))]
pub struct FlowBucket(pub [Shared64; WAYS]);

impl FlowBucket {
    /// `hash` may also be a [`Flow`]'s bits.
    #[inline(always)]
    pub fn of<'a>(env: &'a impl Env, settings: &Settings, slot: u32, hash: u64) -> Option<&'a Self> {
        let buckets = settings.flow_buckets.get();
        env.flows(slot.wrapping_mul(buckets).wrapping_add(Flow(hash).tag() & buckets.wrapping_sub(1)))
    }

    /// The live entry with this tag, and its way.
    #[inline(always)]
    pub fn find(&self, hash: u64, now: u64) -> Option<(&Shared64, Flow)> {
        let (tag, tick) = (Flow(hash).tag(), tick(now));
        for way in &self.0 {
            let flow = Flow(way.get());
            if flow.tag() == tag && flow.expiry() > tick {
                return Some((way, flow));
            }
        }
        None
    }

    /// Puts a flow in, in place of any entry with its tag. It pushes out only what ranks lower, or an older
    /// flow of its own rank that has not settled.
    #[inline(always)]
    pub fn store(&self, flow: Flow, tick: u32) {
        let reach = match flow.state() {
            state::TALKING => 4,
            state::ANSWERED | state::CONNECTED => 6,
            _ => WAYS,
        };
        let (mut near, mut anywhere) = (u64::MAX, u64::MAX);
        for (index, way) in self.0.iter().enumerate() {
            // Sorts by rank, then age; the index rides in the lowest bits.
            let order = Self::rank(Flow(way.get()), flow, tick) << 3 | index as u64;
            anywhere = least(anywhere, order);
            near = least(near, order | !below(index as u64, reach as u64) >> 1);
        }
        let highest_victim = if flow.state() == state::ANSWERED { state::ANSWERED } else { state::HEARD };
        let yields = |order: u64| order >> 35 <= u64::from(highest_victim);
        let (order, flow) = if yields(near) {
            (near, flow)
        } else if flow.state() > state::HEARD && yields(anywhere) {
            (anywhere, flow.in_state(state::HEARD))
        } else {
            return;
        };
        if anywhere >> 3 == 0 && anywhere != order {
            self.0[anywhere as usize % WAYS].set(0);
        }
        self.0[order as usize % WAYS].set(flow.0);
    }

    /// 0 for the newcomer's own entry, then expired ones, then by state and expiry. It has no branches, so
    /// that the verifier has one way through the bucket and not thousands.
    #[inline(always)]
    fn rank(held: Flow, newcomer: Flow, tick: u32) -> u64 {
        // An answered request has had its reply, so it gives way as readily as an unanswered one.
        let state = u64::from(held.state()) - (equal(held.state().into(), state::HEARD.into()) & 1);
        let live = below(tick.into(), held.expiry().into());
        let rank = (state << 32 | u64::from(held.expiry())) & live | 1;
        rank & !equal(held.tag().into(), newcomer.tag().into())
    }
}
