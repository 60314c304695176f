//! The Ethernet, IP and UDP headers around a message, which with AF_XDP are ours to check and to write.

use std::net::{IpAddr, SocketAddr};

use etherparse::{
    Ethernet2Slice, IpNumber, NetSlice, PacketBuilder, SlicedPacket, TransportSlice, UdpSlice,
    checksum::Sum16BitWords,
};

const HOP_LIMIT: u8 = 64;

/// The two ends of a query, which its response has the other way round.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Ends {
    pub client: SocketAddr,
    pub server: SocketAddr,
    client_mac: [u8; 6],
    server_mac: [u8; 6],
}

/// The ends and the payload of a frame with a whole UDP datagram, unless it was damaged on its way.
pub(super) fn read(frame: &[u8]) -> Option<(Ends, &[u8])> {
    let link = Ethernet2Slice::from_slice_without_fcs(frame).ok()?;
    let packet = SlicedPacket::from_ip(link.payload_slice()).ok()?;
    let Some(TransportSlice::Udp(udp)) = packet.transport else { return None };
    let (source, destination): (IpAddr, IpAddr) = match packet.net? {
        NetSlice::Ipv4(ip) => {
            let header = ip.header();
            let is_whole = Sum16BitWords::new().add_slice(header.slice()).ones_complement() == 0;
            is_whole.then(|| (header.source_addr().into(), header.destination_addr().into()))?
        }
        NetSlice::Ipv6(ip) => (ip.header().source_addr().into(), ip.header().destination_addr().into()),
        _ => return None,
    };
    let ends = Ends {
        client: (source, udp.source_port()).into(),
        server: (destination, udp.destination_port()).into(),
        client_mac: link.source(),
        server_mac: link.destination(),
    };
    has_good_checksum(&udp, source, destination).then(|| (ends, udp.payload()))
}

fn has_good_checksum(udp: &UdpSlice<'_>, source: IpAddr, destination: IpAddr) -> bool {
    let add = |mut sum: Sum16BitWords, address| match address {
        IpAddr::V4(address) => sum.add_4bytes(address.octets()),
        IpAddr::V6(address) => sum.add_16bytes(address.octets()),
    };
    let addresses = add(add(Sum16BitWords::new(), source), destination);
    let pseudo_header = addresses.add_2bytes([0, IpNumber::UDP.0]).add_2bytes(udp.length().to_be_bytes());
    // A sender on the same host, behind veth or virtio, leaves the sum to a NIC that the frame never passes. The field then
    // holds the sum of the pseudo-header alone.
    let is_offloaded = udp.checksum() == !pseudo_header.ones_complement().to_be();
    is_offloaded
        || udp.checksum() == 0 && source.is_ipv4()
        || pseudo_header.add_slice(udp.slice()).ones_complement() == 0
}

/// Makes `frame` the one that takes `response` back to the neighbour that the query came from.
pub(super) fn write(ends: &Ends, response: &[u8], frame: &mut Vec<u8>) -> Option<()> {
    let link = PacketBuilder::ethernet2(ends.server_mac, ends.client_mac);
    let packet = match (ends.server.ip(), ends.client.ip()) {
        (IpAddr::V4(server), IpAddr::V4(client)) => link.ipv4(server.octets(), client.octets(), HOP_LIMIT),
        (IpAddr::V6(server), IpAddr::V6(client)) => link.ipv6(server.octets(), client.octets(), HOP_LIMIT),
        _ => return None,
    };
    frame.clear();
    packet.udp(ends.server.port(), ends.client.port()).write(frame, response).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_response_reads_back_turned_around_unless_a_byte_of_it_is_damaged() {
        for (client, server) in
            [("192.0.2.7:4000", "198.51.100.53:53"), ("[2001:db8::7]:4000", "[2001:db8::53]:53")]
        {
            let (client, server) = (client.parse().unwrap(), server.parse().unwrap());
            let mut frame = Vec::new();
            write(
                &Ends { client, server, client_mac: [2; 6], server_mac: [4; 6] },
                b"odd length!",
                &mut frame,
            )
            .unwrap();
            let turned = Ends { client: server, server: client, client_mac: [4; 6], server_mac: [2; 6] };
            assert_eq!(read(&[&frame[..], &[0; 7]].concat()), Some((turned, &b"odd length!"[..])));
            // IPv6 has no checksum of its own, and that of UDP covers only its addresses.
            for at in if client.is_ipv4() { 14 } else { 22 }..frame.len() {
                let mut damaged = frame.clone();
                damaged[at] ^= 4;
                assert_eq!(read(&damaged), None, "byte {at}");
            }
        }
    }
}
