//! Turns a TCP segment into the reset that answers it (RFC 9293, section 3.10.7.1).

use crate::{
    frame::Frame,
    link::Link,
    parse::{ACK, FIN, Packet, RST, SYN, TCP},
};

/// Rewrites the frame in place. Its tags stay, and what is left of it behind the reset is a trailer.
#[inline(always)]
pub(crate) fn answer(frame: &mut impl Frame, packet: &Packet) -> bool {
    rewrite(frame, packet).is_some()
}

#[inline(always)]
fn rewrite(frame: &mut impl Frame, packet: &Packet) -> Option<()> {
    let offset = Link::parse(frame)?.offset;
    let (from, to) = (packet.destination, packet.source);
    let halves = |word: u64| (word >> 32) + (word & 0xffff_ffff);
    let (addresses, segment) = if packet.is_v6() {
        let header = frame.get_mut::<60>(offset)?;
        put(header, 0, (0x6000_0000 << 32 | 20 << 16 | u64::from(TCP) << 8 | 64).to_be_bytes());
        put(header, 8, from.hi.to_be_bytes());
        put(header, 16, from.lo.to_be_bytes());
        put(header, 24, to.hi.to_be_bytes());
        put(header, 32, to.lo.to_be_bytes());
        (halves(from.hi) + halves(from.lo) + halves(to.hi) + halves(to.lo), header.last_chunk_mut::<20>()?)
    } else {
        let header = frame.get_mut::<40>(offset)?;
        let (start, addresses) = (0x4500_0028_0000_4000, from.hi << 32 | to.hi & 0xffff_ffff);
        let middle = 64 << 24 | TCP << 16;
        put(header, 0, u64::to_be_bytes(start));
        put(
            header,
            8,
            (middle | checksum(halves(start) + u64::from(middle) + halves(addresses))).to_be_bytes(),
        );
        put(header, 12, addresses.to_be_bytes());
        (halves(addresses), header.last_chunk_mut::<20>()?)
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
    put(segment, 0, ports.to_be_bytes());
    put(segment, 4, numbers.to_be_bytes());
    put(segment, 12, control.to_be_bytes());
    put(segment, 16, (checksum(sum) << 16).to_be_bytes());

    let (destination, source) = frame.get_mut::<12>(0)?.split_at_mut(6);
    destination.swap_with_slice(source);
    Some(())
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
