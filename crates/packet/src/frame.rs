//! Access to a frame's bytes.

/// Headers that begin beyond this offset are not read.
pub const MAX_OFFSET: usize = 4095;

/// An Ethernet frame, of which the first part lies in one piece of memory.
pub trait Frame {
    /// `N` bytes of the first part.
    fn get<const N: usize>(&self, offset: usize) -> Option<&[u8; N]>;

    fn get_mut<const N: usize>(&mut self, offset: usize) -> Option<&mut [u8; N]>;

    /// The length of the first part.
    fn head_len(&self) -> u32;

    /// The length of the whole frame. In the kernel this is a helper call.
    fn full_len(&self) -> u32;

    /// Fills `buffer` from the start of the frame, as far as either goes, and returns how far that is.
    fn copy_to<const N: usize>(&self, buffer: &mut [u8; N]) -> u32;

    /// Returns `offset`. The kernel's verifier loses track of its range here, which lets it merge the many
    /// ways through a chain of headers.
    #[inline(always)]
    fn blur(&self, offset: usize) -> usize {
        offset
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
    fn get<const N: usize>(&self, offset: usize) -> Option<&[u8; N]> {
        self.bytes.get(offset..).filter(|_| offset <= MAX_OFFSET)?.first_chunk()
    }

    fn get_mut<const N: usize>(&mut self, offset: usize) -> Option<&mut [u8; N]> {
        self.bytes.get_mut(offset..).filter(|_| offset <= MAX_OFFSET)?.first_chunk_mut()
    }

    fn head_len(&self) -> u32 {
        self.bytes.len() as u32
    }

    fn full_len(&self) -> u32 {
        self.length
    }

    fn copy_to<const N: usize>(&self, buffer: &mut [u8; N]) -> u32 {
        let length = self.bytes.len().min(N);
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
