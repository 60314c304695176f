//! TCP, UDP and ICMP headers.

use crate::{
    frame::{Frame, be16, be32, be64},
    packet::{Packet, TCP, UDP, has_impossible_flags, traits},
    reason::Reason,
};

/// Reads the `length` bytes at `offset` that follow the IP headers.
#[inline(always)]
pub(crate) fn read(packet: &mut Packet, frame: &impl Frame, offset: usize, length: u32) {
    packet.transport_offset = frame.blur(offset) as u32;
    let header_length = if packet.has(traits::LATER_FRAGMENT) {
        Some(0)
    } else if packet.protocol == TCP {
        read_tcp(packet, frame, offset, length)
    } else if packet.protocol == UDP {
        read_udp(packet, frame, offset, length)
    } else if packet.is_icmp() {
        read_icmp(packet, frame, offset, length)
    } else {
        Some(0)
    };
    let Some(header_length) = header_length.filter(|&header_length| header_length <= length) else { return };
    packet.data_length = length - header_length;
    if packet.data_length >= 8
        && let Some(data) = frame.get::<8>(offset + header_length as usize)
    {
        packet.payload = be64(&data, 0);
        packet.traits |= traits::PAYLOAD;
    }
}

#[inline(always)]
fn read_tcp(packet: &mut Packet, frame: &impl Frame, offset: usize, length: u32) -> Option<u32> {
    if length < 20 {
        return packet.cut_short();
    }
    let Some(header) = frame.get::<20>(offset) else { return packet.unreadable() };
    packet.source_port = be16(&header, 0);
    packet.destination_port = be16(&header, 2);
    packet.sequence = be32(&header, 4);
    packet.acknowledgement = be32(&header, 8);
    packet.flags = header[13].into();
    packet.window = be16(&header, 14);
    let header_length = u32::from(header[12] >> 4) * 4;
    if header_length > 20 {
        packet.traits |= traits::TCP_OPTIONS;
    }
    if header_length < 20 || (header_length > length && !packet.has(traits::FIRST_FRAGMENT)) {
        packet.fault = Some(Reason::Malformed);
    } else if has_impossible_flags(packet.flags) {
        packet.fault = Some(Reason::TcpFlags);
    }
    Some(header_length)
}

#[inline(always)]
fn read_udp(packet: &mut Packet, frame: &impl Frame, offset: usize, length: u32) -> Option<u32> {
    if length < 8 {
        return packet.cut_short();
    }
    let header = frame.get::<8>(offset)?;
    packet.source_port = be16(&header, 0);
    packet.destination_port = be16(&header, 2);
    let claimed = be16(&header, 4);
    if claimed < 8 || (claimed > length && !packet.has(traits::FIRST_FRAGMENT)) {
        packet.fault = Some(Reason::Malformed);
    }
    Some(8)
}

#[inline(always)]
fn read_icmp(packet: &mut Packet, frame: &impl Frame, offset: usize, length: u32) -> Option<u32> {
    if length < 4 {
        return packet.cut_short();
    }
    packet.flags = frame.get::<4>(offset)?[0].into();
    let v6 = packet.is_v6();
    if if v6 { packet.flags < 128 } else { matches!(packet.flags, 3 | 11 | 12) } {
        packet.traits |= traits::ICMP_ERROR;
    } else if length >= 8 {
        let identifier = be16(&frame.get::<8>(offset)?, 4);
        if packet.is_echo_request() {
            packet.source_port = identifier;
        } else if packet.flags == if v6 { 129 } else { 0 } {
            packet.destination_port = identifier;
        }
    }
    Some(8)
}
