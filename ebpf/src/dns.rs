//! Takes plain DNS queries to the name server's AF_XDP sockets.

use aya_ebpf::{
    bindings::{xdp_action::XDP_PASS, xdp_md},
    macros::map,
    maps::{HashMap, XskMap},
};
use glacis_packet::{
    Frame,
    dns::{Listener, MAX_QUERY_FRAME, destination_of_query},
};

use crate::frame::XdpFrame;

// Each interface has its own two maps, and the loader gives them their sizes.

/// By receive queue. The kernel removes a socket that is closed, so with no name server every query passes.
#[map]
static DNS_SOCKETS: XskMap = XskMap::with_max_entries(1, 0);
#[map]
static DNS_LISTENERS: HashMap<Listener, u8> = HashMap::with_max_entries(1, 0);

/// What becomes of a frame that nothing has dropped. It is a global function, like those in `maps.rs`.
#[unsafe(no_mangle)]
#[inline(never)]
pub(crate) unsafe extern "C" fn steer_dns(context: *mut xdp_md) -> u32 {
    let frame = XdpFrame(context);
    let is_ours =
        destination_of_query(&frame).is_some_and(|listener| DNS_LISTENERS.get_ptr(listener).is_some());
    if !is_ours || frame.length() > MAX_QUERY_FRAME {
        return XDP_PASS;
    }
    // SAFETY: the context is the one that the kernel passed.
    let queue = unsafe { (*context).rx_queue_index };
    DNS_SOCKETS.redirect(queue, XDP_PASS.into()).unwrap_or(XDP_PASS)
}
