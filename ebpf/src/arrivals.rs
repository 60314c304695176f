//! Counts all that arrives on an uplink, whatever becomes of it.
//!
//! The interfaces' own statistics will not do: mlx5, for one, leaves out what XDP drops, and a VLAN device never sees it.

use aya_ebpf::{macros::map, maps::PerCpuArray};
use glacis_packet::Frame;

use crate::frame::XdpFrame;

/// Packets and bytes, by VLAN. Each interface has a map of its own, with one entry if the whole of it is an uplink.
#[map]
static ARRIVALS: PerCpuArray<[u64; 2]> = PerCpuArray::with_max_entries(1, 0);

#[inline(always)]
pub(crate) fn count(frame: &XdpFrame, vlan: u32) {
    let length = frame.length();
    // SAFETY: the value is this CPU's own, and XDP programs do not interrupt each other.
    if let Some([packets, bytes]) = ARRIVALS.get_ptr_mut(vlan).and_then(|value| unsafe { value.as_mut() }) {
        *packets = packets.wrapping_add(1);
        *bytes = bytes.wrapping_add(length.into());
    }
}
