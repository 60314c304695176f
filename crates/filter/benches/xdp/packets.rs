//! The templates, each from its source and destination.

use std::net::SocketAddr;

use glacis_lab::{Packet, Segment};

/// Two no-ops and a timestamp, as on every segment of a Linux connection.
const TIMESTAMPS: [u8; 12] = [1, 1, 8, 10, 0, 9, 8, 7, 0, 6, 5, 4];
/// Linux's options on a SYN: segment size, SACK, a timestamp and the window's scale.
const SYN_OPTIONS: [u8; 20] = [2, 4, 5, 180, 4, 2, 8, 10, 0, 9, 8, 7, 0, 0, 0, 0, 1, 3, 3, 7];

pub(crate) fn syn(from: SocketAddr, to: SocketAddr) -> Packet {
    Packet::tcp(from, to, Segment { sequence: 1000, options: &SYN_OPTIONS, ..Segment::new(Segment::SYN) })
}

pub(crate) fn syn_ack(from: SocketAddr, to: SocketAddr) -> Packet {
    let segment = Segment::new(Segment::SYN | Segment::ACK);
    Packet::tcp(from, to, Segment { sequence: 5000, acknowledgement: 1001, options: &SYN_OPTIONS, ..segment })
}

/// The last packet of the handshake.
pub(crate) fn ack(from: SocketAddr, to: SocketAddr) -> Packet {
    established(from, to, Segment::ACK, &[])
}

pub(crate) fn data(from: SocketAddr, to: SocketAddr) -> Packet {
    established(from, to, Segment::ACK, &[0x17; 64])
}

pub(crate) fn no_flags(from: SocketAddr, to: SocketAddr) -> Packet {
    established(from, to, 0, &[])
}

fn established(from: SocketAddr, to: SocketAddr, flags: u8, payload: &[u8]) -> Packet {
    let segment = Segment { sequence: 1001, acknowledgement: 5001, ..Segment::new(flags) };
    Packet::tcp(from, to, Segment { options: &TIMESTAMPS, payload, ..segment })
}

pub(crate) fn datagram(from: SocketAddr, to: SocketAddr) -> Packet {
    Packet::udp(from, to, &[0x17; 64])
}

/// The start of an NTP server's answer to `monlist`.
pub(crate) fn reflection(from: SocketAddr, to: SocketAddr) -> Packet {
    Packet::udp((from.ip(), 123).into(), to, b"\xd7\0\x03\x2a\0\x06\0\x48")
}

pub(crate) fn mail_syn(from: SocketAddr, to: SocketAddr) -> Packet {
    syn(from, (to.ip(), 25).into())
}

/// A reset gets no reset in return, so it is only dropped.
pub(crate) fn mail_reset(from: SocketAddr, to: SocketAddr) -> Packet {
    Packet::tcp(from, (to.ip(), 25).into(), Segment::new(Segment::RST))
}
