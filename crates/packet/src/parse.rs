//! The network header, read into a [`Packet`]. Only what is never valid is a fault.

use crate::{
    addr::Addr,
    frame::{FirstBuffer, Frame, MAX_OFFSET, be16, be32, be64},
    link::{IPV4, IPV6, Link},
    packet::{Packet, TCP, UDP, traits},
    reason::Reason,
    source::Ingress,
    transport,
};

const FRAGMENT_HEADER: u32 = 44;
const AUTHENTICATION_HEADER: u32 = 51;

/// A frame whose packet can be parsed.
pub trait Parse: Ingress {
    /// Runs [`Packet::read`]. The kernel program makes this a function of its own, for the verifier's sake.
    #[inline(always)]
    fn read_packet(&self, link: &Link, packet: &mut Packet) -> bool {
        packet.read(self, link)
    }

    /// Leaves the packet as it is, and makes the verifier lose track of what is in it. Otherwise it would go
    /// through the rest of the program once for each kind of packet that the parser tells apart.
    #[inline(always)]
    fn blur_packet(&self, _packet: &mut Packet) {}

    /// Makes the compiler forget what it has read from the frame, so that the fast path keeps nothing in registers
    /// for the general one.
    #[inline(always)]
    fn start_afresh(&mut self) {}
}

impl Parse for crate::frame::Captured<'_> {}

impl Packet {
    /// `None` for a frame that is not IP.
    #[inline(always)]
    pub fn parse(frame: &impl Parse, link: &Link) -> Option<Self> {
        let mut packet = Self::default();
        packet.fill(frame, link).then_some(packet)
    }

    /// As [`Packet::parse`], in place of another packet. Says whether the frame is IP.
    #[inline(always)]
    pub(crate) fn fill(&mut self, frame: &impl Parse, link: &Link) -> bool {
        match Self::parse_plain(frame, link) {
            Some(plain) => {
                *self = plain;
                frame.blur_packet(self);
                true
            }
            None => {
                // With both arms writing the whole packet, the compiler drops what the caller put there.
                *self = Self::default();
                frame.read_packet(&Link { ..*link }, self)
            }
        }
    }

    /// The short way for nearly all traffic: sound TCP or UDP straight behind the IP header, all in the first
    /// buffer. It gives what [`Packet::read`] would, or `None`.
    #[inline(always)]
    pub fn parse_plain(frame: &impl Frame, link: &Link) -> Option<Self> {
        let (frame, mut packet) = (&FirstBuffer(frame), Self::default());
        let header_length = if link.ether_type == IPV4 {
            let header = frame.get::<20>(link.offset)?;
            if header[0] != 0x45 || be16(&header, 6) & 0x3fff != 0 {
                return None;
            }
            packet.read_v4_fields(&header);
            20
        } else if link.ether_type == IPV6 {
            let header = frame.get::<40>(link.offset).filter(|header| header[0] >> 4 == 6)?;
            packet.read_v6_fields(&header);
            40
        } else {
            return None;
        };
        let body = packet.length.checked_sub(header_length)?;
        if !packet.fits(frame, link.offset) || !matches!(packet.protocol, TCP | UDP) {
            return None;
        }
        transport::read(&mut packet, frame, link.offset + header_length as usize, body);
        if packet.fault.is_some() {
            return None;
        }
        Some(packet)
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

    #[inline(always)]
    fn read_v4_fields(&mut self, header: &[u8; 20]) {
        self.source = Addr::v4(be32(header, 12));
        self.destination = Addr::v4(be32(header, 16));
        self.ttl = header[8].into();
        self.protocol = header[9].into();
        self.length = be16(header, 2);
    }

    #[inline(always)]
    fn read_v6_fields(&mut self, header: &[u8; 40]) {
        self.traits = traits::V6;
        self.source = Addr { hi: be64(header, 8), lo: be64(header, 16) };
        self.destination = Addr { hi: be64(header, 24), lo: be64(header, 32) };
        self.protocol = header[6].into();
        self.ttl = header[7].into();
        self.length = be16(header, 4) + 40;
    }

    /// Returns the offset and length of what follows the IP headers.
    #[inline(always)]
    fn read_v4(&mut self, frame: &impl Frame, offset: usize) -> Option<(usize, u32)> {
        let Some(header) = frame.get::<20>(offset) else { return self.bad_ip_header(frame) };
        self.read_v4_fields(&header);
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
        self.read_v6_fields(&header);
        let body = self.length - 40;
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
