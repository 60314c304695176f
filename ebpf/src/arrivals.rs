//! Counts all that arrives on an uplink, whatever becomes of it.
//!
//! The interfaces' own statistics will not do: mlx5, for one, leaves out what XDP drops, and a VLAN device never sees it.

use aya_ebpf::{macros::map, maps::PerCpuArray};
use glacis_packet::Frame;

use crate::frame::XdpFrame;

/// Packets and bytes, by VLAN. Each interface has a map of its own, with one entry if the whole of it is an uplink.
#[map]
static ARRIVALS: PerCpuArray<[u64; 2]> = PerCpuArray::with_max_entries(1, 0);

/// The length of a frame whose network header is at `offset`.
///
/// Asking the kernel costs a tenth of a packet's time on CPUs that guard each return from a function. So it is not asked
/// if the first buffer is just as long as the IP header says, or as a frame that was padded to Ethernet's minimum.
#[inline(always)]
fn length(frame: &XdpFrame, offset: usize) -> u32 {
    let (first, word) = (frame.first_buffer_length(), |high, low| u32::from(u16::from_be_bytes([high, low])));
    let packet = match frame.view(offset - 2) {
        Some(&[0x08, 0x00, _, _, high, low, _, _]) => word(high, low),
        Some(&[0x86, 0xdd, _, _, _, _, high, low]) => word(high, low) + 40,
        _ => return frame.length(),
    };
    if first == packet + offset as u32 || first == 60 && packet < 46 { first } else { frame.length() }
}

#[inline(always)]
pub(crate) fn count(frame: &XdpFrame, vlan: u32, offset: usize) {
    let length = length(frame, offset);
    // SAFETY: the value is this CPU's own, and XDP programs do not interrupt each other.
    if let Some([packets, bytes]) = ARRIVALS.get_ptr_mut(vlan).and_then(|value| unsafe { value.as_mut() }) {
        *packets = packets.wrapping_add(1);
        *bytes = bytes.wrapping_add(length.into());
    }
}
