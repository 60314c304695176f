//! Sound TCP or UDP straight behind the IP header, which is nearly all traffic.
//!
//! A [`Packet`](crate::packet::Packet) has more fields than BPF has registers, so filling one means writing it to the
//! stack. Here each field is read from the frame at the moment when it is needed.

use crate::{
    addr::Addr,
    frame::{Frame, be16, be32, be64},
    link::Link,
    packet::{TCP, UDP, has_impossible_flags, traits},
    rule::{FeatureSource, Field},
    tuple::Tuple,
};

/// The size of a [`Plain`] for each family: the IP header, and the 16 bytes that follow it.
pub(crate) const V4: usize = 20 + 16;
pub(crate) const V6: usize = 40 + 16;

/// A whole packet with no fault, all in its frame's first buffer. `N` is [`V4`] or [`V6`].
pub(crate) struct Plain<'a, F, const N: usize, const PROTOCOL: u32> {
    frame: &'a F,
    bytes: &'a [u8; N],
    offset: usize,
    /// Of the Ethernet frame up to the end of the IP packet.
    pub frame_length: u32,
}

/// The start of a packet that has no IP options and is no fragment, and its protocol.
#[inline(always)]
pub(crate) fn headers<'a, const N: usize>(frame: &'a impl Frame, link: &Link) -> Option<(&'a [u8; N], u32)> {
    let bytes = frame.view::<N>(link.offset)?;
    if N == V6 {
        (bytes[0] >> 4 == 6).then_some((bytes, bytes[6].into()))
    } else {
        (bytes[0] == 0x45 && be16(bytes, 6) & 0x3fff == 0).then_some((bytes, bytes[9].into()))
    }
}

impl<'a, F: Frame, const N: usize, const PROTOCOL: u32> Plain<'a, F, N, PROTOCOL> {
    /// Where the transport header begins.
    const TRANSPORT: usize = N - 16;

    /// `bytes` are the [`headers`] of a packet of `PROTOCOL`. A datagram must have eight bytes of payload.
    #[inline(always)]
    pub(crate) fn new(frame: &'a F, link: &Link, bytes: &'a [u8; N]) -> Option<Self> {
        let mut packet = Self { frame, bytes, offset: link.offset, frame_length: 0 };
        let length = packet.length();
        packet.frame_length = link.offset as u32 + length;
        let claimed = if PROTOCOL == TCP { packet.header_length() } else { be16(bytes, Self::TRANSPORT + 4) };
        let is_sound = packet.frame_length <= frame.first_buffer_length()
            && claimed >= if PROTOCOL == TCP { 20 } else { 16 }
            && claimed + Self::TRANSPORT as u32 <= length
            && (PROTOCOL == UDP || !has_impossible_flags(packet.flags()));
        is_sound.then_some(packet)
    }

    /// Of the IP packet.
    #[inline(always)]
    fn length(&self) -> u32 {
        if N == V6 { be16(self.bytes, 4) + 40 } else { be16(self.bytes, 2) }
    }

    #[inline(always)]
    fn header_length(&self) -> u32 {
        if PROTOCOL == TCP { u32::from(self.bytes[Self::TRANSPORT + 12] >> 4) * 4 } else { 8 }
    }

    /// The bytes after the transport header.
    #[inline(always)]
    pub(crate) fn data_length(&self) -> u32 {
        self.length() - Self::TRANSPORT as u32 - self.header_length()
    }

    #[inline(always)]
    fn address(&self, in_v4: usize, in_v6: usize) -> Addr {
        if N == V6 {
            Addr { hi: be64(self.bytes, in_v6), lo: be64(self.bytes, in_v6 + 8) }
        } else {
            Addr::v4(be32(self.bytes, in_v4))
        }
    }

    #[inline(always)]
    pub(crate) fn source(&self) -> Addr {
        self.address(12, 8)
    }

    #[inline(always)]
    pub(crate) fn destination(&self) -> Addr {
        self.address(16, 24)
    }

    #[inline(always)]
    pub(crate) fn source_port(&self) -> u32 {
        be16(self.bytes, Self::TRANSPORT)
    }

    #[inline(always)]
    pub(crate) fn destination_port(&self) -> u32 {
        be16(self.bytes, Self::TRANSPORT + 2)
    }

    /// A field of the TCP header, which is 0 for a datagram.
    #[inline(always)]
    fn of_tcp(read: impl FnOnce() -> u32) -> u32 {
        if PROTOCOL == TCP { read() } else { 0 }
    }

    #[inline(always)]
    pub(crate) fn flags(&self) -> u32 {
        Self::of_tcp(|| self.bytes[Self::TRANSPORT + 13].into())
    }

    #[inline(always)]
    pub(crate) fn acknowledgement(&self) -> u32 {
        Self::of_tcp(|| be32(self.bytes, Self::TRANSPORT + 8))
    }

    /// The packet's flow, where it goes to the machine.
    #[inline(always)]
    pub(crate) fn inbound(&self) -> Tuple {
        Tuple {
            local: self.destination(),
            remote: self.source(),
            protocol: PROTOCOL,
            local_port: self.destination_port(),
            remote_port: self.source_port(),
        }
    }

    #[inline(always)]
    pub(crate) fn outbound(&self) -> Tuple {
        let Tuple { local, remote, protocol, local_port, remote_port } = self.inbound();
        Tuple { local: remote, remote: local, protocol, local_port: remote_port, remote_port: local_port }
    }

    #[inline(always)]
    fn has_payload(&self) -> bool {
        PROTOCOL == UDP || self.data_length() >= 8
    }

    #[inline(always)]
    fn payload(&self) -> u64 {
        if PROTOCOL == UDP {
            return be64(self.bytes, Self::TRANSPORT + 8);
        }
        let offset = self.offset + Self::TRANSPORT + self.header_length() as usize;
        self.frame.view::<8>(offset).filter(|_| self.has_payload()).map_or(0, |data| be64(data, 0))
    }
}

/// The features of the packet on its way in, as one of no known flow.
impl<F: Frame, const N: usize, const PROTOCOL: u32> FeatureSource for Plain<'_, F, N, PROTOCOL> {
    const IS_FAST: bool = true;

    #[inline(always)]
    fn word(&self, index: usize) -> u64 {
        match index {
            0 => {
                let bit = |bit: u32, is_set: bool| if is_set { u64::from(bit) } else { 0 };
                let traits = bit(traits::V6, N == V6)
                    | bit(traits::TCP_OPTIONS, self.header_length() > 20)
                    | bit(traits::PAYLOAD, self.has_payload());
                Field::PROTOCOL.place(PROTOCOL.into())
                    | Field::TTL.place(self.bytes[if N == V6 { 7 } else { 8 }].into())
                    | Field::FLAGS.place(self.flags().into())
                    | Field::TRAITS.place(traits)
                    | Field::WINDOW.place(Self::of_tcp(|| be16(self.bytes, Self::TRANSPORT + 14)).into())
                    | Field::LENGTH.place(self.length().into())
            }
            1 => {
                Field::SOURCE_PORT.place(self.source_port().into())
                    | Field::DESTINATION_PORT.place(self.destination_port().into())
                    | Field::SEQUENCE.place(Self::of_tcp(|| be32(self.bytes, Self::TRANSPORT + 4)).into())
            }
            2 => self.payload(),
            3 => self.source().hi,
            4 => self.source().lo,
            _ => self.destination().hi,
        }
    }

    #[inline(always)]
    fn is_v6(&self) -> bool {
        N == V6
    }
}
