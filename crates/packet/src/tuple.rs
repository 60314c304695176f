//! The addresses and ports that name a flow, and their keyed hash.

use crate::{
    addr::Addr,
    frame::{Frame, be16, be32, be64},
    hash::stir,
    keys::FlowKey,
    packet::{Packet, TCP, UDP},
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

    /// NH, the keyed hash of UMAC (RFC 4418): without the salt, nobody can aim at a known flow's tag.
    #[inline(always)]
    pub(crate) fn hash(&self, key: &FlowKey) -> u64 {
        let term = |word: u64, index: usize| {
            let sum = word.wrapping_add(key.0[index].get());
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

/// The hash of a far host together with the machine's /32 or /64, whose [`Addr::hi`] is `local`.
#[inline(always)]
pub(crate) fn partner_hash(key: &FlowKey, local: u64, remote: Addr) -> u64 {
    Tuple { local: Addr { hi: local, lo: 0 }, remote, protocol: 257, local_port: 0, remote_port: 0 }.hash(key)
}

/// The flow of the packet that an inbound ICMP error quotes.
#[inline(always)]
pub(crate) fn quoted(packet: &Packet, frame: &impl Frame) -> Option<Tuple> {
    let offset = packet.transport_offset as usize + 8;
    let (remote, mut protocol, mut offset) = if packet.is_v6() {
        let header = frame.get::<40>(offset)?;
        (Addr { hi: be64(&header, 24), lo: be64(&header, 32) }, u32::from(header[6]), offset + 40)
    } else {
        let header = frame.get::<20>(offset)?;
        (Addr::v4(be32(&header, 16)), u32::from(header[9]), offset + usize::from(header[0] & 0xf) * 4)
    };
    if packet.is_v6() && protocol == 44 {
        protocol = frame.get::<8>(offset)?[0].into();
        offset += 8;
    }
    let header = frame.get::<8>(offset)?;
    let (local_port, remote_port) = match protocol {
        TCP | UDP => (be16(&header, 0), be16(&header, 2)),
        _ if protocol == packet.protocol => (be16(&header, 4), 0),
        _ => (0, 0),
    };
    Some(Tuple { local: packet.destination, remote, protocol, local_port, remote_port })
}
