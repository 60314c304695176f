//! Varying a frame quickly: fields are overwritten in a copy, and its checksums adjusted (RFC 1624).

use crate::frame::{ICMP, ICMPV6, TCP, UDP};

const IP: usize = 14;
const IPV4_CHECKSUM: usize = IP + 10;
const IPV6_FRAGMENT: u8 = 44;

/// An untagged frame with no IP options, and no extension header but a fragment's.
#[derive(Clone)]
pub(crate) struct Stamp {
    frame: Vec<u8>,
    ipv4: bool,
    fragment_header: bool,
    /// Where the transport header and its checksum are, unless this is a later fragment.
    transport: Option<(usize, usize)>,
    pseudo_header: bool,
}

impl Stamp {
    pub(crate) fn new(frame: Vec<u8>) -> Self {
        let ipv4 = frame[IP] >> 4 == 4;
        let fragment_header = !ipv4 && frame[IP + 6] == IPV6_FRAGMENT;
        let (protocol, start, offset) = match (ipv4, fragment_header) {
            (true, _) => (frame[IP + 9], IP + 20, word(&frame, IP + 6) & 0x1fff),
            (false, true) => (frame[IP + 40], IP + 48, word(&frame, IP + 42) >> 3),
            (false, false) => (frame[IP + 6], IP + 40, 0),
        };
        let checksum = match protocol {
            TCP => Some(16),
            UDP => Some(6),
            ICMP | ICMPV6 => Some(2),
            _ => None,
        };
        let transport = checksum.filter(|_| offset == 0).map(|checksum| (start, start + checksum));
        Self { frame, ipv4, fragment_header, transport, pseudo_header: protocol != ICMP }
    }

    pub(crate) fn into_frame(self) -> Vec<u8> {
        self.frame
    }

    pub(crate) fn set_source(&mut self, address: u128) {
        self.set_address(if self.ipv4 { IP + 12 } else { IP + 8 }, address);
    }

    pub(crate) fn set_destination(&mut self, address: u128) {
        self.set_address(if self.ipv4 { IP + 16 } else { IP + 24 }, address);
    }

    fn set_address(&mut self, mut at: usize, address: u128) {
        let mut bits = if self.ipv4 { 32 } else { 128 };
        while bits > 0 {
            bits -= 16;
            self.set(at, (address >> bits) as u16, true, self.pseudo_header);
            at += 2;
        }
    }

    /// Sets what tells one datagram from the next: the IPv4 id, or the flow label and the fragment id.
    pub(crate) fn set_id(&mut self, id: u16) {
        self.set(if self.ipv4 { IP + 4 } else { IP + 2 }, id, true, false);
        if self.fragment_header {
            self.set(IP + 46, id, false, false);
        }
    }

    /// Sets the differentiated services code point, in a frame that has none.
    pub(crate) fn set_dscp(&mut self, dscp: u8) {
        let shift = if self.ipv4 { 2 } else { 6 };
        self.set(IP, word(&self.frame, IP) | u16::from(dscp) << shift, true, false);
    }

    pub(crate) fn set_hop_limit(&mut self, limit: u8) {
        let (at, bytes) = match self.ipv4 {
            true => (IP + 8, [limit, self.frame[IP + 9]]),
            false => (IP + 6, [self.frame[IP + 6], limit]),
        };
        self.set(at, u16::from_be_bytes(bytes), true, false);
    }

    /// Sets two bytes at an even offset from the start of the transport header, if the frame has one.
    pub(crate) fn set_transport(&mut self, offset: usize, value: u16) {
        if let Some((start, _)) = self.transport {
            self.set(start + offset, value, false, true);
        }
    }

    fn set(&mut self, at: usize, value: u16, in_header_sum: bool, in_transport_sum: bool) {
        let old = word(&self.frame, at);
        if old == value {
            return;
        }
        put(&mut self.frame, at, value);
        if in_header_sum && self.ipv4 {
            adjust(&mut self.frame, IPV4_CHECKSUM, old, value);
        }
        if let (true, Some((_, checksum))) = (in_transport_sum, self.transport) {
            adjust(&mut self.frame, checksum, old, value);
        }
    }
}

fn word(frame: &[u8], at: usize) -> u16 {
    (frame[at] as u16) << 8 | frame[at + 1] as u16
}

fn put(frame: &mut [u8], at: usize, value: u16) {
    frame[at] = (value >> 8) as u8;
    frame[at + 1] = value as u8;
}

fn adjust(frame: &mut [u8], checksum: usize, old: u16, new: u16) {
    let sum = !word(frame, checksum) as u32 + !old as u32 + new as u32;
    // The remainder is the ones' complement sum, in the form that never gives UDP's reserved checksum of zero.
    put(frame, checksum, !((sum % 0xffff) as u16));
}
