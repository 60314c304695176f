//! The network header, read into a [`Packet`]. Only what is never valid is a fault.

use crate::{
    addr::Addr,
    frame::{Frame, MAX_OFFSET, be16, be32, be64},
    link::{IPV4, IPV6, Link},
    reason::Reason,
    transport,
};

pub const ICMP: u32 = 1;
pub const TCP: u32 = 6;
pub const UDP: u32 = 17;
pub const ICMPV6: u32 = 58;

pub const FIN: u32 = 0x01;
pub const SYN: u32 = 0x02;
pub const RST: u32 = 0x04;
pub const ACK: u32 = 0x10;

const FRAGMENT_HEADER: u32 = 44;
const AUTHENTICATION_HEADER: u32 = 51;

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
pub struct Packet {
    pub source: Addr,
    pub destination: Addr,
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
    /// The first eight of them.
    pub payload: u64,
    pub fragment_id: u32,
    /// Where the transport header begins in the frame.
    pub(crate) transport_offset: u32,
    pub fault: Option<Reason>,
}

impl Packet {
    /// `None` for a frame that is not IP.
    #[inline(always)]
    pub fn parse(frame: &impl Frame, link: &Link) -> Option<Self> {
        let mut packet = Self::default();
        frame.read_packet(link, &mut packet).then_some(packet)
    }

    /// Fills a packet whose fields are all zero, and says whether the frame is IP.
    #[inline(always)]
    pub fn read(&mut self, frame: &impl Frame, link: &Link) -> bool {
        let body = match link.ether_type {
            IPV4 => self.read_v4(frame, link.offset),
            IPV6 => self.read_v6(frame, link.offset),
            _ => return false,
        };
        if let Some((offset, length)) = body {
            transport::read(self, frame, offset, length);
        }
        true
    }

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

    /// Whether the frame holds the `self.length` bytes of an IP packet that begins at `offset`.
    #[inline(always)]
    fn fits(&mut self, frame: &impl Frame, offset: usize) -> bool {
        self.frame_length = offset as u32 + self.length;
        frame.holds(self.frame_length)
    }

    /// Records an IP header that is cut short or contradicts its frame, and so cannot say how long the frame is.
    #[inline(always)]
    fn bad_ip_header<T>(&mut self, frame: &impl Frame) -> Option<T> {
        self.frame_length = frame.length();
        self.broken(Reason::Malformed)
    }

    /// Returns the offset and length of what follows the IP headers.
    #[inline(always)]
    fn read_v4(&mut self, frame: &impl Frame, offset: usize) -> Option<(usize, u32)> {
        let Some(header) = frame.get::<20>(offset) else { return self.bad_ip_header(frame) };
        self.source = Addr::v4(be32(&header, 12));
        self.destination = Addr::v4(be32(&header, 16));
        self.ttl = header[8].into();
        self.protocol = header[9].into();
        self.length = be16(&header, 2);
        let (version, header_length) = (header[0] >> 4, u32::from(header[0] & 0xf) * 4);
        let (id, fragment) = (be16(&header, 4), be16(&header, 6) & 0x3fff);
        if version != 4 || header_length < 20 || self.length < header_length || !self.fits(frame, offset) {
            return self.bad_ip_header(frame);
        }
        let body = self.length - header_length;
        if fragment != 0 {
            self.fragment_id = id;
            self.read_fragment((fragment & 0x1fff) * 8, body);
        }
        Some((offset + header_length as usize, body))
    }

    #[inline(always)]
    fn read_fragment(&mut self, position: u32, body: u32) {
        self.traits |= if position == 0 { traits::FIRST_FRAGMENT } else { traits::LATER_FRAGMENT };
        // RFC 1858, section 3.2: a fragment at 8 bytes would overwrite TCP's flags.
        if (self.protocol == TCP && position == 8) || position + body > 0xffff {
            self.fault = Some(Reason::BadFragment);
        }
    }

    #[inline(always)]
    fn read_v6(&mut self, frame: &impl Frame, offset: usize) -> Option<(usize, u32)> {
        self.traits = traits::V6;
        let Some(header) = frame.get::<40>(offset) else { return self.bad_ip_header(frame) };
        self.source = Addr { hi: be64(&header, 8), lo: be64(&header, 16) };
        self.destination = Addr { hi: be64(&header, 24), lo: be64(&header, 32) };
        self.protocol = header[6].into();
        self.ttl = header[7].into();
        let body = be16(&header, 4);
        self.length = body + 40;
        if header[0] >> 4 != 6 || !self.fits(frame, offset) {
            return self.bad_ip_header(frame);
        }
        if is_extension(self.protocol) {
            return self.read_extensions(frame, offset + 40, body);
        }
        Some((offset + 40, body))
    }

    /// Reads up to eight extension headers. The loop is unrolled for the [verifier](crate::verifier).
    #[inline(always)]
    fn read_extensions(&mut self, frame: &impl Frame, offset: usize, left: u32) -> Option<(usize, u32)> {
        let mut chain = Chain { offset, left, after_fragment_header: false };
        let reached_the_end = self.read_extension(frame, &mut chain)?
            || self.read_extension(frame, &mut chain)?
            || self.read_extension(frame, &mut chain)?
            || self.read_extension(frame, &mut chain)?
            || self.read_extension(frame, &mut chain)?
            || self.read_extension(frame, &mut chain)?
            || self.read_extension(frame, &mut chain)?
            || self.read_extension(frame, &mut chain)?;
        if !reached_the_end {
            return self.unreadable();
        }
        if chain.after_fragment_header && self.protocol == TCP {
            self.traits |= traits::HIDDEN_PORTS;
        }
        Some((chain.offset, chain.left))
    }

    /// Reads one extension header, and says whether it was the last. `None` if nothing more can be read.
    #[inline(always)]
    fn read_extension(&mut self, frame: &impl Frame, chain: &mut Chain) -> Option<bool> {
        if chain.left < 8 {
            return self.cut_short();
        }
        let Some(header) = frame.get::<8>(chain.offset) else { return self.unreadable() };
        let kind = core::mem::replace(&mut self.protocol, header[0].into());
        chain.after_fragment_header |= self.has(traits::FIRST_FRAGMENT);
        let size = match kind {
            FRAGMENT_HEADER => 8,
            AUTHENTICATION_HEADER => (u32::from(header[1]) + 2) * 4,
            _ => (u32::from(header[1]) + 1) * 8,
        };
        if size > chain.left {
            return self.cut_short();
        }
        chain.left -= size;
        // With no offset and no more to come it is an atomic fragment, and whole (RFC 6946).
        if kind == FRAGMENT_HEADER && be16(&header, 2) & 0xfff9 != 0 {
            if chain.after_fragment_header {
                return self.broken(Reason::BadFragment);
            }
            self.fragment_id = be32(&header, 4);
            self.read_fragment(be16(&header, 2) & 0xfff8, chain.left);
        }
        chain.offset = frame.blur(chain.offset + size as usize);
        if chain.offset > MAX_OFFSET {
            return self.unreadable();
        }
        Some(self.has(traits::LATER_FRAGMENT) || !is_extension(self.protocol))
    }
}

/// How far the parser has come through IPv6's extension headers.
struct Chain {
    /// Where the next header begins in the frame.
    offset: usize,
    /// How many bytes of the packet follow from there.
    left: u32,
    after_fragment_header: bool,
}

#[inline(always)]
fn is_extension(protocol: u32) -> bool {
    matches!(protocol, 0 | 43 | FRAGMENT_HEADER | AUTHENTICATION_HEADER | 60)
}
