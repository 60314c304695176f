//! Turns a TCP segment into the reset that answers it (RFC 9293, section 3.10.7.1).

use crate::{
    frame::WholeFrame,
    link::Link,
    packet::{ACK, FIN, Packet, RST, SYN, TCP},
};

/// Rewrites the frame in place, and says whether it could. The frame keeps its tags and its length: what is left
/// of it behind the reset is padding.
#[inline(always)]
pub(crate) fn answer(frame: &mut impl WholeFrame, link: &Link, packet: &Packet) -> bool {
    rewrite(frame, link.offset, packet).is_some()
}

#[inline(always)]
fn rewrite(frame: &mut impl WholeFrame, offset: usize, packet: &Packet) -> Option<()> {
    let (from, to) = (packet.destination, packet.source);
    let halves = |word: u64| (word >> 32) + (word & 0xffff_ffff);
    let (addresses, tcp_offset) = if packet.is_v6() {
        let mut header = [0; 40];
        put(&mut header, 0, (0x6000_0000 << 32 | 20 << 16 | u64::from(TCP) << 8 | 64).to_be_bytes());
        put(&mut header, 8, from.hi.to_be_bytes());
        put(&mut header, 16, from.lo.to_be_bytes());
        put(&mut header, 24, to.hi.to_be_bytes());
        put(&mut header, 32, to.lo.to_be_bytes());
        frame.set(offset, &header)?;
        (halves(from.hi) + halves(from.lo) + halves(to.hi) + halves(to.lo), offset + 40)
    } else {
        let mut header = [0; 20];
        let (start, addresses) = (0x4500_0028_0000_4000, from.hi << 32 | to.hi & 0xffff_ffff);
        let middle = 64 << 24 | TCP << 16;
        let sum = halves(start) + u64::from(middle) + halves(addresses);
        put(&mut header, 0, u64::to_be_bytes(start));
        put(&mut header, 8, (middle | checksum(sum)).to_be_bytes());
        put(&mut header, 12, (from.hi as u32).to_be_bytes());
        put(&mut header, 16, (to.hi as u32).to_be_bytes());
        frame.set(offset, &header)?;
        (halves(addresses), offset + 20)
    };

    let ports = packet.destination_port << 16 | packet.source_port;
    let (numbers, flags) = if packet.flags & ACK != 0 {
        (u64::from(packet.acknowledgement) << 32, RST)
    } else {
        let occupied = packet.data_length + u32::from(packet.flags & (SYN | FIN) != 0);
        (packet.sequence.wrapping_add(occupied).into(), RST | ACK)
    };
    let control = 5 << 28 | flags << 16;
    let sum = addresses + u64::from(TCP + 20) + u64::from(ports) + halves(numbers) + u64::from(control);
    let mut segment = [0; 20];
    put(&mut segment, 0, ports.to_be_bytes());
    put(&mut segment, 4, ((numbers >> 32) as u32).to_be_bytes());
    put(&mut segment, 8, (numbers as u32).to_be_bytes());
    put(&mut segment, 12, control.to_be_bytes());
    put(&mut segment, 16, (checksum(sum) << 16).to_be_bytes());
    frame.set(tcp_offset, &segment)?;

    let (destination_mac, source_mac) = (frame.get::<6>(0)?, frame.get::<6>(6)?);
    frame.set(0, &source_mac)?;
    frame.set(6, &destination_mac)
}

#[inline(always)]
fn put<const N: usize, const M: usize>(header: &mut [u8; N], at: usize, field: [u8; M]) {
    if let Some(place) = header[at..].first_chunk_mut() {
        *place = field;
    }
}

/// The Internet checksum of 32-bit words that add up to `sum`.
#[inline(always)]
fn checksum(mut sum: u64) -> u32 {
    for _ in 0..4 {
        sum = (sum >> 16) + (sum & 0xffff);
    }
    !sum as u32 & 0xffff
}
