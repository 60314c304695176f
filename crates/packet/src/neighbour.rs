//! The address that an ARP or neighbour discovery message claims for its sender.
//!
//! The router sends an address's traffic to whichever machine claimed it last. So a claim is held to the same
//! check as a source address, or a machine with a stale config would get its neighbour's traffic.

use crate::{
    addr::Addr,
    frame::{Frame, be32, be64},
    link::Link,
    packet::{ICMPV6, Packet},
};

const ARP: u32 = 0x0806;
const ROUTER_SOLICITATION: u32 = 133;
const NEIGHBOUR_SOLICITATION: u32 = 135;
const NEIGHBOUR_ADVERTISEMENT: u32 = 136;

/// The sender's protocol address, if the frame is ARP. Linux learns it from requests as well as from replies.
#[inline(always)]
pub(crate) fn claimed_by_arp(frame: &impl Frame, link: &Link) -> Option<Addr> {
    if link.ether_type != ARP {
        return None;
    }
    Some(Addr::v4(be32(&frame.get::<4>(link.offset + 14)?, 0)))
}

/// The address whose entry the message can change (RFC 4861, sections 6.2.6, 7.2.3 and 7.2.5).
#[inline(always)]
pub(crate) fn claimed_by_discovery(frame: &impl Frame, packet: &Packet) -> Option<Addr> {
    if packet.protocol != ICMPV6 || !packet.is_v6() {
        return None;
    }
    match packet.flags {
        ROUTER_SOLICITATION..=NEIGHBOUR_SOLICITATION => Some(packet.source),
        // The target address follows the first eight bytes of the message.
        NEIGHBOUR_ADVERTISEMENT => {
            let lower_half = frame.get::<8>(packet.transport_offset as usize + 16)?;
            Some(Addr { hi: packet.payload, lo: be64(&lower_half, 0) })
        }
        _ => None,
    }
}
