//! The packet, behind bounds checks that the verifier can follow.

use core::arch::asm;

use aya_ebpf::{
    bindings::xdp_md,
    helpers::{bpf_xdp_get_buff_len, bpf_xdp_load_bytes},
};
use glacis_packet::{Frame, MAX_OFFSET};

pub(crate) struct XdpFrame(pub *mut xdp_md);

impl XdpFrame {
    /// The address of `N` bytes at `offset`, or null.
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
    fn get<const N: usize>(&self, offset: usize) -> Option<&[u8; N]> {
        // SAFETY: the bytes lie within the packet, which outlives the program's run.
        unsafe { self.at(offset).as_ref() }
    }

    #[inline(always)]
    fn get_mut<const N: usize>(&mut self, offset: usize) -> Option<&mut [u8; N]> {
        // SAFETY: as in `get`; and nothing else touches the packet while the program runs.
        unsafe { self.at(offset).as_mut() }
    }

    #[inline(always)]
    fn head_len(&self) -> u32 {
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

    #[inline(always)]
    fn full_len(&self) -> u32 {
        // SAFETY: the context is the one that the kernel passed.
        unsafe { bpf_xdp_get_buff_len(self.0) as u32 }
    }

    #[inline(always)]
    fn copy_to<const N: usize>(&self, buffer: &mut [u8; N]) -> u32 {
        let mut length = u64::from(self.head_len());
        // SAFETY: the assembly only brings a register within 1..=N, and the buffer has room for that many.
        unsafe {
            asm!(
                "if {length} == 0 goto 2f",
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
}
