//! Access to a frame's bytes.

use crate::{link::Link, parse::Packet};

/// Headers that begin beyond this offset are not read.
pub const MAX_OFFSET: usize = 4095;

/// An Ethernet frame. A driver may spread it over several buffers, and end the first of them anywhere; none of
/// these methods shows where.
pub trait Frame: Sized {
    /// The `N` bytes at `offset`, if the frame has them.
    fn get<const N: usize>(&self, offset: usize) -> Option<[u8; N]>;

    /// Overwrites the `N` bytes at `offset`, if the frame has them.
    fn set<const N: usize>(&mut self, offset: usize, bytes: &[u8; N]) -> Option<()>;

    /// The length of the frame. In the kernel this is a helper call, which [`Frame::holds`] mostly avoids.
    fn length(&self) -> u32;

    /// Whether the frame is at least `length` bytes long.
    #[inline(always)]
    fn holds(&self, length: u32) -> bool {
        length <= self.length()
    }

    /// Copies the first `length` bytes of the frame, or as many as `buffer` takes, and returns their number.
    fn copy_to<const N: usize>(&self, buffer: &mut [u8; N], length: u32) -> u32;

    /// Returns `offset`. The kernel's verifier loses track of its range here, which lets it merge the many
    /// ways through a chain of headers.
    #[inline(always)]
    fn blur(&self, offset: usize) -> usize {
        offset
    }

    /// Runs [`Packet::read`]. The kernel program makes this a function of its own, for the verifier's sake.
    #[inline(always)]
    fn read_packet(&self, link: &Link, packet: &mut Packet) -> bool {
        packet.read(self, link)
    }
}

/// A frame in ordinary memory, perhaps cut short when it was captured.
#[derive(Debug)]
pub struct Captured<'a> {
    pub bytes: &'a mut [u8],
    /// Its length on the wire.
    pub length: u32,
}

impl<'a> Captured<'a> {
    pub fn whole(bytes: &'a mut [u8]) -> Self {
        Self { length: bytes.len() as u32, bytes }
    }
}

impl Frame for Captured<'_> {
    fn get<const N: usize>(&self, offset: usize) -> Option<[u8; N]> {
        self.bytes.get(offset..).filter(|_| offset <= MAX_OFFSET)?.first_chunk().copied()
    }

    fn set<const N: usize>(&mut self, offset: usize, bytes: &[u8; N]) -> Option<()> {
        self.bytes.get_mut(offset..)?.first_chunk_mut().map(|place| *place = *bytes)
    }

    fn length(&self) -> u32 {
        self.length
    }

    fn copy_to<const N: usize>(&self, buffer: &mut [u8; N], length: u32) -> u32 {
        let length = self.bytes.len().min(N).min(length as usize);
        buffer[..length].copy_from_slice(&self.bytes[..length]);
        length as u32
    }
}

#[inline(always)]
pub(crate) fn be16<const N: usize>(bytes: &[u8; N], at: usize) -> u32 {
    bytes[at..].first_chunk().map_or(0, |field| u16::from_be_bytes(*field).into())
}

#[inline(always)]
pub(crate) fn be32<const N: usize>(bytes: &[u8; N], at: usize) -> u32 {
    bytes[at..].first_chunk().map_or(0, |field| u32::from_be_bytes(*field))
}

#[inline(always)]
pub(crate) fn be64<const N: usize>(bytes: &[u8; N], at: usize) -> u64 {
    bytes[at..].first_chunk().map_or(0, |field| u64::from_be_bytes(*field))
}
