//! Frames built by hand, with right checksums, for what no socket would send.
//!
//! These functions panic on what cannot be built, such as addresses of two families.

use std::{
    fmt,
    net::{IpAddr, SocketAddr},
};

use etherparse::{IpFragOffset, IpNumber, Ipv4Header, Ipv6Header, checksum::Sum16BitWords};

const HOP_LIMIT: u8 = 64;
pub(crate) const ICMP: u8 = 1;
pub(crate) const TCP: u8 = 6;
pub(crate) const UDP: u8 = 17;
pub(crate) const ICMPV6: u8 = 58;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mac(pub [u8; 6]);

impl fmt::Display for Mac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|byte| format!("{byte:02x}")).join(":"))
    }
}

/// The header of a frame, with its VLAN tags.
#[derive(Clone, Debug)]
pub struct Ethernet {
    source: Mac,
    destination: Mac,
    tags: Vec<u8>,
}

impl Ethernet {
    pub fn new(source: Mac, destination: Mac) -> Self {
        Self { source, destination, tags: Vec::new() }
    }

    /// Adds an 802.1Q tag inside those already there.
    #[must_use]
    pub fn tagged(&self, vlan: u16) -> Self {
        self.with_tag(0x8100, vlan)
    }

    /// Adds an 802.1ad tag inside those already there.
    #[must_use]
    pub fn service_tagged(&self, vlan: u16) -> Self {
        self.with_tag(0x88a8, vlan)
    }

    fn with_tag(&self, ether_type: u16, vlan: u16) -> Self {
        Self { tags: [&self.tags[..], &ether_type.to_be_bytes(), &vlan.to_be_bytes()].concat(), ..*self }
    }

    pub fn frame(&self, packet: &Packet) -> Vec<u8> {
        self.raw(if packet.source.is_ipv4() { 0x0800 } else { 0x86dd }, &packet.bytes())
    }

    /// A frame of any type.
    pub fn raw(&self, ether_type: u16, payload: &[u8]) -> Vec<u8> {
        [&self.destination.0[..], &self.source.0, &self.tags, &ether_type.to_be_bytes(), payload].concat()
    }
}

/// The fields of a TCP segment besides its ports.
#[derive(Clone, Copy, Debug)]
pub struct Segment<'a> {
    pub flags: u8,
    pub sequence: u32,
    pub acknowledgement: u32,
    pub window: u16,
    /// A multiple of four bytes.
    pub options: &'a [u8],
    pub payload: &'a [u8],
}

impl Segment<'_> {
    pub const FIN: u8 = 0x01;
    pub const SYN: u8 = 0x02;
    pub const RST: u8 = 0x04;
    pub const ACK: u8 = 0x10;

    /// An empty segment with these flags.
    pub fn new(flags: u8) -> Self {
        Self { flags, sequence: 1000, acknowledgement: 0, window: 64240, options: &[], payload: &[] }
    }
}

/// An IPv6 extension header, by its protocol number.
#[derive(Clone, Copy, Debug)]
pub enum Extension {
    HopByHop = 0,
    Routing = 43,
    DestinationOptions = 60,
}

/// An IPv4 or IPv6 packet.
#[derive(Clone, Debug)]
pub struct Packet {
    source: IpAddr,
    destination: IpAddr,
    protocol: u8,
    options: Vec<u8>,
    fragment: Option<Fragment>,
    payload: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
struct Fragment {
    id: u16,
    offset: u16,
    more: bool,
}

impl Packet {
    /// A packet of any protocol.
    pub fn new(source: IpAddr, destination: IpAddr, protocol: u8, payload: Vec<u8>) -> Self {
        Self { source, destination, protocol, options: Vec::new(), fragment: None, payload }
    }

    pub fn udp(from: SocketAddr, to: SocketAddr, payload: &[u8]) -> Self {
        let header = [from.port(), to.port(), length(payload.len() + 8), 0].map(u16::to_be_bytes);
        Self::new(from.ip(), to.ip(), UDP, [header.as_flattened(), payload].concat()).with_checksum_at(6)
    }

    pub fn tcp(from: SocketAddr, to: SocketAddr, segment: Segment<'_>) -> Self {
        let Segment { flags, sequence, acknowledgement, window, options, payload } = segment;
        let control = (5 + length(options.len()) / 4) << 12 | u16::from(flags);
        let bytes = [
            [from.port(), to.port()].map(u16::to_be_bytes).as_flattened(),
            [sequence, acknowledgement].map(u32::to_be_bytes).as_flattened(),
            [control, window, 0, 0].map(u16::to_be_bytes).as_flattened(),
            options,
            payload,
        ]
        .concat();
        Self::new(from.ip(), to.ip(), TCP, bytes).with_checksum_at(16)
    }

    pub fn syn(from: SocketAddr, to: SocketAddr) -> Self {
        Self::tcp(from, to, Segment::new(Segment::SYN))
    }

    /// An ICMP or ICMPv6 echo request.
    pub fn echo(from: IpAddr, to: IpAddr, payload: &[u8]) -> Self {
        let (protocol, kind) = if from.is_ipv4() { (ICMP, 8) } else { (ICMPV6, 128) };
        Self::new(from, to, protocol, [&[kind, 0, 0, 0, 0, 0, 0, 0], payload].concat()).with_checksum_at(2)
    }

    /// Fills in a checksum. The pseudo-header's sum has the same terms in both families; only ICMP has none.
    fn with_checksum_at(mut self, offset: usize) -> Self {
        let address = |sum: Sum16BitWords, address| match address {
            IpAddr::V4(address) => sum.add_slice(&address.octets()),
            IpAddr::V6(address) => sum.add_slice(&address.octets()),
        };
        let pseudo_header = address(address(Sum16BitWords::new(), self.source), self.destination)
            .add_2bytes([0, self.protocol])
            .add_2bytes(length(self.payload.len()).to_be_bytes());
        let sum =
            if self.protocol == ICMP { Sum16BitWords::new() } else { pseudo_header }.add_slice(&self.payload);
        self.payload[offset..offset + 2]
            .copy_from_slice(&sum.to_ones_complement_with_no_zero().to_ne_bytes());
        self
    }

    /// Gives an IPv4 packet options, a multiple of four bytes.
    #[must_use]
    pub fn with_options(&self, options: &[u8]) -> Self {
        Self { options: options.to_vec(), ..self.clone() }
    }

    /// Puts an empty extension header of `size` bytes, a multiple of eight, in front of an IPv6 payload.
    #[must_use]
    pub fn behind(&self, extension: Extension, size: usize) -> Self {
        let mut payload = vec![0; size];
        payload[0] = self.protocol;
        payload[1] = (size / 8 - 1).try_into().expect("an extension header has at most 2,048 bytes");
        // An experimental routing type with no segments left, or an experimental option to skip (RFC 4727).
        payload[2..4].copy_from_slice(&match extension {
            Extension::Routing => [253, 0],
            _ => [0x1e, (size - 4).try_into().expect("an option has at most 255 bytes")],
        });
        payload.extend(&self.payload);
        Self { protocol: extension as u8, payload, ..self.clone() }
    }

    /// Cuts the payload, extension headers included, at these offsets, which are multiples of eight.
    pub fn fragments(&self, id: u16, cuts: &[usize]) -> Vec<Self> {
        let bounds = [&[0], cuts, &[self.payload.len()]].concat();
        let piece = |range: &[usize]| Self {
            fragment: Some(Fragment { id, offset: length(range[0]), more: range[1] < self.payload.len() }),
            payload: self.payload[range[0]..range[1]].to_vec(),
            ..self.clone()
        };
        bounds.windows(2).map(piece).collect()
    }

    pub fn bytes(&self) -> Vec<u8> {
        let size = length(self.payload.len());
        match (self.source, self.destination) {
            (IpAddr::V4(source), IpAddr::V4(destination)) => {
                let mut header = Ipv4Header {
                    total_len: 20 + length(self.options.len()) + size,
                    time_to_live: HOP_LIMIT,
                    protocol: IpNumber(self.protocol),
                    source: source.octets(),
                    destination: destination.octets(),
                    dont_fragment: self.protocol == TCP && self.fragment.is_none(),
                    options: self.options[..].try_into().expect("options come in words, 40 bytes at most"),
                    ..Ipv4Header::default()
                };
                if let Some(Fragment { id, offset, more }) = self.fragment {
                    header.identification = id;
                    header.more_fragments = more;
                    header.fragment_offset = IpFragOffset::try_new(offset / 8).expect("13 bits are left");
                }
                header.header_checksum = header.calc_header_checksum();
                [&header.to_bytes()[..], &self.payload].concat()
            }
            (IpAddr::V6(source), IpAddr::V6(destination)) => {
                let (next_header, fragment) = match self.fragment {
                    Some(Fragment { id, offset, more }) => {
                        let words = [u16::from(self.protocol) << 8, offset | u16::from(more), 0, id];
                        (IpNumber::IPV6_FRAGMENTATION_HEADER, words.map(u16::to_be_bytes).concat())
                    }
                    None => (IpNumber(self.protocol), Vec::new()),
                };
                let header = Ipv6Header {
                    payload_length: size + length(fragment.len()),
                    next_header,
                    hop_limit: HOP_LIMIT,
                    source: source.octets(),
                    destination: destination.octets(),
                    ..Ipv6Header::default()
                };
                [&header.to_bytes()[..], &fragment, &self.payload].concat()
            }
            (source, destination) => panic!("{source} and {destination} are of different families"),
        }
    }
}

fn length(bytes: usize) -> u16 {
    bytes.try_into().expect("a packet has at most 65,535 bytes")
}
