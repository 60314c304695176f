//! Which frames are plain queries to the name server, which it can answer over AF_XDP. All others go to its sockets.

use crate::Frame;

/// The longest frame that is taken. Queries are far shorter, and an AF_XDP socket drops what does not fit its buffers.
pub const MAX_QUERY_FRAME: u32 = 1024;

/// A MAC address, a UDP port and an IP address at which the name server listens.
pub type Listener = [u64; 3];

/// An IPv4 address is given in its mapped form.
#[inline(always)]
pub fn listener(mac: [u8; 6], port: [u8; 2], address: [u8; 16]) -> Listener {
    let ([a, b, c, d, e, f], [g, h], address) = (mac, port, u128::from_be_bytes(address));
    [u64::from_be_bytes([a, b, c, d, e, f, g, h]), (address >> 64) as u64, address as u64]
}

#[inline(always)]
fn bytes<const N: usize>(headers: &[u8], at: usize) -> [u8; N] {
    core::array::from_fn(|index| headers[at + index])
}

/// Whether a DNS header is that of a standard query with one question, and no record but perhaps the one of EDNS.
#[inline(always)]
fn is_plain(header: [u8; 12]) -> bool {
    matches!(header, [_, _, 0..8, _, 0, 1, 0, 0, 0, 0, 0, 0 | 1])
}

/// Where a frame is going, if it has no VLAN tag, IP option, extension header or fragment, and holds a plain query.
#[inline(always)]
pub fn destination_of_query(frame: &impl Frame) -> Option<Listener> {
    const UDP: u8 = 17;
    let headers = frame.view::<54>(0)?;
    let mac = bytes(headers, 0);
    if let [0x08, 0x00, 0x45, _, _, _, _, _, 0x00 | 0x40, 0, _, UDP] = bytes(headers, 12) {
        let [a, b, c, d] = bytes(headers, 30);
        let mapped = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, a, b, c, d];
        return is_plain(bytes(headers, 42)).then(|| listener(mac, bytes(headers, 36), mapped));
    }
    let headers = frame.view::<74>(0)?;
    let [0x86, 0xdd, 0x60..0x70, _, _, _, _, _, UDP] = bytes(headers, 12) else { return None };
    // No IPv6 address of a host begins with a zero byte, and every mapped one does.
    (headers[38] != 0 && is_plain(bytes(headers, 62)))
        .then(|| listener(mac, bytes(headers, 56), bytes(headers, 38)))
}
