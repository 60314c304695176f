//! What the filter knows of a packet once its headers are read.

use crate::{addr::Addr, reason::Reason};

pub const ICMP: u32 = 1;
pub const TCP: u32 = 6;
pub const UDP: u32 = 17;
pub const ICMPV6: u32 = 58;

pub const FIN: u32 = 0x01;
pub const SYN: u32 = 0x02;
pub const RST: u32 = 0x04;
pub const ACK: u32 = 0x10;

/// Whether no stack sends these TCP flags.
#[inline(always)]
pub(crate) fn has_impossible_flags(flags: u32) -> bool {
    flags & (SYN | ACK | RST) == 0 || (flags & SYN != 0 && flags & (FIN | RST) != 0)
}

/// Bits of [`Packet::traits`].
pub mod traits {
    pub const V6: u32 = 1;
    pub const FIRST_FRAGMENT: u32 = 1 << 1;
    pub const LATER_FRAGMENT: u32 = 1 << 2;
    /// The packet may be TCP, and its ports cannot be seen or could be overwritten by a later fragment.
    pub const HIDDEN_PORTS: u32 = 1 << 3;
    pub const TCP_OPTIONS: u32 = 1 << 4;
    /// [`Packet::payload`](super::Packet::payload) is filled.
    pub const PAYLOAD: u32 = 1 << 5;
    pub const ICMP_ERROR: u32 = 1 << 6;
}

/// What the filter knows of a packet. A field that the packet lacks is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Packet {
    pub source: Addr,
    pub destination: Addr,
    /// The first eight bytes after the transport header.
    pub payload: u64,
    pub traits: u32,
    pub protocol: u32,
    pub ttl: u32,
    /// Of the IP packet.
    pub length: u32,
    /// Of the Ethernet frame up to the end of the IP packet, and so without padding.
    pub frame_length: u32,
    /// An echo request has its identifier here, and an echo reply as its destination port.
    pub source_port: u32,
    pub destination_port: u32,
    /// TCP's flags, or ICMP's type.
    pub flags: u32,
    pub window: u32,
    pub sequence: u32,
    pub acknowledgement: u32,
    /// The bytes after the transport header.
    pub data_length: u32,
    pub fragment_id: u32,
    /// Where the transport header begins in the frame.
    pub(crate) transport_offset: u32,
    pub fault: Option<Reason>,
    /// Has no meaning. The kernel program writes here to [blur](crate::Parse::blur_packet) the packet.
    pub scratch: u8,
}

impl Packet {
    #[inline(always)]
    pub fn has(&self, any_trait: u32) -> bool {
        self.traits & any_trait != 0
    }

    #[inline(always)]
    pub fn is_v6(&self) -> bool {
        self.has(traits::V6)
    }

    #[inline(always)]
    pub fn is_icmp(&self) -> bool {
        self.protocol == if self.is_v6() { ICMPV6 } else { ICMP }
    }

    #[inline(always)]
    pub(crate) fn is_echo_request(&self) -> bool {
        self.flags == if self.is_v6() { 128 } else { 8 }
    }

    /// Routing protocols, neighbour discovery and DHCP: traffic that no router forwards.
    #[inline(always)]
    pub(crate) fn stays_on_link(&self) -> bool {
        let v6 = self.is_v6();
        self.destination.is_group(v6)
            || (self.destination.is_link_local(v6) && (v6 || self.source.is_link_local(v6)))
    }

    /// The static signature that the packet matches.
    #[inline(always)]
    pub(crate) fn signature(&self) -> Option<Reason> {
        if self.fault.is_some() {
            self.fault
        } else if self.source.is_martian(self.is_v6()) {
            Some(Reason::MartianSource)
        } else if self.source == self.destination && !self.is_bfd_echo() {
            Some(Reason::SameAddress)
        } else {
            None
        }
    }

    /// A router addresses these to itself, and its neighbour sends them back (RFC 5881, section 4).
    #[inline(always)]
    pub(crate) fn is_bfd_echo(&self) -> bool {
        self.protocol == UDP && self.destination_port == 3785 && self.source == self.destination
    }

    /// Records a fault after which nothing more can be read.
    #[inline(always)]
    pub(crate) fn broken<T>(&mut self, reason: Reason) -> Option<T> {
        self.fault = Some(reason);
        self.unreadable()
    }

    /// Records that the filter cannot read as far as the packet's ports.
    #[inline(always)]
    pub(crate) fn unreadable<T>(&mut self) -> Option<T> {
        self.traits |= traits::HIDDEN_PORTS;
        None
    }

    /// A header that runs past the end of the packet. In a first fragment, that is RFC 1858's tiny fragment,
    /// or RFC 7112's split header chain.
    #[inline(always)]
    pub(crate) fn cut_short<T>(&mut self) -> Option<T> {
        self.broken(if self.has(traits::FIRST_FRAGMENT) { Reason::BadFragment } else { Reason::Malformed })
    }
}
