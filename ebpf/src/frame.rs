//! The frame in the driver's buffers, behind bounds checks that the verifier can follow.
//!
//! Bytes in the first buffer are read directly. Any others go through the kernel's helpers: mlx5 with jumbo
//! frames, for one, leaves the first buffer empty.

use core::{arch::asm, mem::MaybeUninit};

use aya_ebpf::{
    bindings::xdp_md,
    helpers::{bpf_xdp_get_buff_len, bpf_xdp_load_bytes, bpf_xdp_store_bytes},
};
use glacis_packet::{Frame, Link, MAX_OFFSET, Parse, WholeFrame, packet::Packet};

pub(crate) struct XdpFrame(pub *mut xdp_md);

/// Bytes on the stack, where the verifier allows no misaligned access.
#[repr(align(8))]
struct Aligned<const N: usize>([u8; N]);

impl XdpFrame {
    /// The address of `N` bytes at `offset`, or null unless all of them are in the first buffer.
    ///
    /// This is assembly because the optimiser would merge and reorder the checks into forms that are just as
    /// right, and that the verifier rejects.
    #[inline(always)]
    fn at<const N: usize>(&self, offset: usize) -> *mut [u8; N] {
        let address: *mut [u8; N];
        // SAFETY: it reads two fields of the context that the kernel passed, and writes only its registers.
        unsafe {
            asm!(
                "if {offset} > {max} goto 2f",
                "{address} = *(u32 *)({context} + 0)",
                "{address} += {offset}",
                "{offset} = {address}",
                "{offset} += {size}",
                "{end} = *(u32 *)({context} + 4)",
                "if {offset} <= {end} goto 3f",
                "2:",
                "{address} = 0",
                "3:",
                context = in(reg) self.0,
                offset = inout(reg) offset => _,
                address = out(reg) address,
                end = out(reg) _,
                max = const MAX_OFFSET,
                size = const N,
                options(nostack, pure, readonly),
            );
        }
        address
    }
}

impl Frame for XdpFrame {
    #[inline(always)]
    fn get<const N: usize>(&self, offset: usize) -> Option<[u8; N]> {
        if let Some(bytes) = self.view(offset) {
            return Some(*bytes);
        }
        if offset > MAX_OFFSET {
            return None;
        }
        let mut bytes = MaybeUninit::<Aligned<N>>::uninit();
        // SAFETY: the buffer has room for `N` bytes, and the helper has filled it if it succeeds.
        unsafe {
            let status = bpf_xdp_load_bytes(self.0, offset as u32, bytes.as_mut_ptr().cast(), N as u32);
            (status == 0).then(|| bytes.assume_init().0)
        }
    }

    #[inline(always)]
    fn view<const N: usize>(&self, offset: usize) -> Option<&[u8; N]> {
        // SAFETY: the address is null, or of bytes within the frame, which outlives the program's run.
        unsafe { self.at(offset).as_ref() }
    }

    #[inline(always)]
    fn length(&self) -> u32 {
        // SAFETY: the context is the one that the kernel passed.
        unsafe { bpf_xdp_get_buff_len(self.0) as u32 }
    }

    #[inline(always)]
    fn blur(&self, mut offset: usize) -> usize {
        // SAFETY: it adds and subtracts the same field of the context, the receive queue's index.
        unsafe {
            asm!(
                "{noise} = *(u32 *)({context} + 16)",
                "{offset} += {noise}",
                "{offset} -= {noise}",
                context = in(reg) self.0,
                offset = inout(reg) offset,
                noise = out(reg) _,
                options(nostack, pure, readonly),
            );
        }
        offset
    }

    #[inline(always)]
    fn first_buffer_length(&self) -> u32 {
        let length: u64;
        // SAFETY: it reads two fields of the context, and subtracts them as the 64-bit pointers they become.
        unsafe {
            asm!(
                "{length} = *(u32 *)({context} + 4)",
                "{start} = *(u32 *)({context} + 0)",
                "{length} -= {start}",
                context = in(reg) self.0,
                length = out(reg) length,
                start = out(reg) _,
                options(nostack, pure, readonly),
            );
        }
        length as u32
    }
}

impl WholeFrame for XdpFrame {
    #[inline(always)]
    fn set<const N: usize>(&mut self, offset: usize, bytes: &[u8; N]) -> Option<()> {
        let mut bytes = Aligned(*bytes);
        let bytes = bytes.0.as_mut_ptr().cast();
        // SAFETY: the helper only reads the `N` bytes, and checks that the frame has room for them.
        (unsafe { bpf_xdp_store_bytes(self.0, offset as u32, bytes, N as u32) } == 0).then_some(())
    }

    #[inline(always)]
    fn copy_to<const N: usize>(&self, buffer: &mut [u8; N], length: u32) -> u32 {
        let mut length = u64::from(length);
        // SAFETY: the assembly only brings a register within 1..=N, and the buffer has room for that many.
        unsafe {
            asm!(
                // Linux 6.1's verifier learns a lower bound from `< 1`, and none from `== 0`.
                "if {length} < 1 goto 2f",
                "if {length} <= {size} goto 3f",
                "2:",
                "{length} = {size}",
                "3:",
                length = inout(reg) length,
                size = const N,
                options(nostack, pure, nomem),
            );
            let failed = bpf_xdp_load_bytes(self.0, 0, buffer.as_mut_ptr().cast(), length as u32) != 0;
            if failed { 0 } else { length as u32 }
        }
    }
}

impl Parse for XdpFrame {
    #[inline(always)]
    fn read_packet(&self, link: &Link, packet: &mut Packet) -> bool {
        // SAFETY: the pointers come from references.
        unsafe { parse_packet(self.0, link, packet) != 0 }
    }

    #[inline(always)]
    fn start_afresh(&mut self) {
        // SAFETY: it copies a register to itself.
        unsafe { asm!("{0} = {0}", inout(reg) self.0, options(nostack)) };
    }

    /// It writes one byte, of which the verifier knows only that it lies within the packet. So the verifier must
    /// assume that any of them has changed.
    #[inline(always)]
    fn blur_packet(&self, packet: &mut Packet) {
        // SAFETY: it reads a field of the context, and writes to the packet's `scratch`, where any value is valid.
        unsafe {
            asm!(
                "{noise} = *(u32 *)({context} + 16)",
                "{offset} = {scratch}",
                "{offset} += {noise}",
                "{offset} -= {noise}",
                "if {offset} > {scratch} goto 2f",
                "{offset} += {packet}",
                "*(u8 *)({offset} + 0) = {noise}",
                "2:",
                context = in(reg) self.0,
                packet = in(reg) core::ptr::from_mut(packet),
                offset = out(reg) _,
                noise = out(reg) _,
                scratch = const core::mem::offset_of!(Packet, scratch),
                options(nostack),
            );
        }
    }
}

/// Fills `packet`, and returns 1 if the frame is IP. It is a global function, like those in `maps.rs`.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn parse_packet(context: *mut xdp_md, link: *const Link, packet: *mut Packet) -> u32 {
    // SAFETY: the pointers come from references.
    let (Some(link), Some(packet)) = (unsafe { (link.as_ref(), packet.as_mut()) }) else { return 0 };
    packet.read(&XdpFrame(context), link).into()
}
