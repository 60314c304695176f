//! Remembers which addresses have real traffic that looks like a reflection flood.
//!
//! A carrier cannot tell a known flow from a flood, so it must not be asked to drop what such an address receives.
//! The flow tables hold only hashes and cannot be searched by port. So each use gets an entry of its own there, which
//! lasts three hours as a connection's does, and reaches the site's other routers in the same way.

use crate::{
    class::is_amplifier,
    context::PacketContext,
    env::Env,
    flow::state,
    hash::stir,
    packet::{Packet, UDP},
    subprograms::Standing,
};

pub const DNS_PORT: u32 = 53;
pub const NTP_PORT: u32 = 123;
/// The payload of a plain request for the time, and of its reply.
const NTP_BYTES: u32 = 48;

/// A kind of real traffic to an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    /// Datagrams from this amplifier port. DNS and plain NTP are not recorded, since every machine has them.
    Port(u32),
    /// Fragmented datagrams of a known flow.
    Fragments,
}

impl Usage {
    /// `local` is the [`Addr::hi`](crate::addr::Addr::hi) of the machine's address.
    #[inline(always)]
    fn hash(self, local: u64) -> u64 {
        let number = match self {
            Self::Port(port) => port,
            Self::Fragments => 1 << 16,
        };
        stir(local.wrapping_add(u64::from(number).wrapping_mul(0x9e37_79b9_7f4a_7c15)))
    }

    #[inline(always)]
    pub(crate) fn record<E: Env>(self, context: &PacketContext<E>, local: u64) {
        let hash = self.hash(local);
        if context.env.find_flow(context.slot, hash, context.tick()).is_due(state::CONNECTED, context.tick())
        {
            context.remember_flow(hash, state::CONNECTED);
        }
    }

    /// Whether the address has had such traffic, or may have had it while the flow tables had no room.
    pub fn is_recorded(self, env: &impl Env, slot: u32, local: u64, now: u64) -> bool {
        env.standing(slot, self.hash(local), now, true) != Standing::Unknown as u32
    }
}

/// Records the port that an outbound packet of a real flow goes to, if floods are reflected from that port.
#[inline(always)]
pub(crate) fn record_port<E: Env>(context: &PacketContext<E>, packet: &Packet) {
    let port = packet.destination_port;
    // The low bits of NTP's first byte are its mode, and modes 6 and 7 are queries with long replies.
    let asks_the_time = port == NTP_PORT && packet.data_length == NTP_BYTES && packet.payload >> 56 & 6 != 6;
    if packet.protocol == UDP && port != DNS_PORT && !asks_the_time && is_amplifier(port) {
        Usage::Port(port).record(context, packet.source.hi);
    }
}
