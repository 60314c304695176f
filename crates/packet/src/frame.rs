//! Access to a frame's bytes.

/// Headers that begin beyond this offset are not read.
pub const MAX_OFFSET: usize = 4095;

/// An Ethernet frame. A driver may spread it over several buffers, and end the first of them anywhere.
pub trait Frame: Sized {
    /// The `N` bytes at `offset`, if the frame has them.
    #[inline(always)]
    fn get<const N: usize>(&self, offset: usize) -> Option<[u8; N]> {
        self.view(offset).copied()
    }

    /// The `N` bytes at `offset`, in place, if all of them are in the first buffer.
    fn view<const N: usize>(&self, offset: usize) -> Option<&[u8; N]>;

    #[inline(always)]
    fn first_buffer_length(&self) -> u32 {
        self.length()
    }

    /// The length of the frame. In the kernel this is a helper call, which [`Frame::holds`] mostly avoids.
    fn length(&self) -> u32;

    /// Whether the frame is at least `length` bytes long.
    #[inline(always)]
    fn holds(&self, length: u32) -> bool {
        length <= self.first_buffer_length() || length <= self.length()
    }

    /// Returns `offset`. The kernel's verifier loses track of its range here, which lets it merge the many
    /// ways that led to it, such as those through a chain of headers.
    #[inline(always)]
    fn blur(&self, offset: usize) -> usize {
        offset
    }
}

/// The part of a frame that lies in its first buffer, which the kernel reads without a helper call.
pub(crate) struct FirstBuffer<'a, F>(pub &'a F);

impl<F: Frame> Frame for FirstBuffer<'_, F> {
    #[inline(always)]
    fn view<const N: usize>(&self, offset: usize) -> Option<&[u8; N]> {
        self.0.view(offset)
    }

    #[inline(always)]
    fn length(&self) -> u32 {
        self.0.first_buffer_length()
    }

    #[inline(always)]
    fn blur(&self, offset: usize) -> usize {
        self.0.blur(offset)
    }
}

/// A frame that can be sampled, and turned into a reply.
pub trait WholeFrame: Frame {
    /// Overwrites the `N` bytes at `offset`, if the frame has them.
    fn set<const N: usize>(&mut self, offset: usize, bytes: &[u8; N]) -> Option<()>;

    /// Copies the first `length` bytes of the frame, or as many as `buffer` takes, and returns their number.
    fn copy_to<const N: usize>(&self, buffer: &mut [u8; N], length: u32) -> u32;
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
    fn view<const N: usize>(&self, offset: usize) -> Option<&[u8; N]> {
        self.bytes.get(offset..).filter(|_| offset <= MAX_OFFSET)?.first_chunk()
    }

    fn first_buffer_length(&self) -> u32 {
        self.bytes.len() as u32
    }

    fn length(&self) -> u32 {
        self.length
    }
}

impl WholeFrame for Captured<'_> {
    fn set<const N: usize>(&mut self, offset: usize, bytes: &[u8; N]) -> Option<()> {
        self.bytes.get_mut(offset..)?.first_chunk_mut().map(|place| *place = *bytes)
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
