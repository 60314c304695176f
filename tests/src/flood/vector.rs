//! What each kind of attack packet looks like.

use std::net::{IpAddr, SocketAddr};

use super::mix;
use crate::{Packet, Segment};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Vector {
    /// A packet tool's: no options, and a window of 512.
    Syn,
    /// Linux's, field for field.
    LifelikeSyn,
    /// The same, each sent again a second later.
    RetransmittedSyn,
    /// From web servers that were sent SYNs in the victim's name.
    SynAck,
    /// With random ports, numbers and windows.
    Ack,
    /// With a hop limit that no common stack gives.
    Rst,
    Dns,
    Ntp,
    Memcached,
    Ssdp,
    Cldap,
    /// With random ports, lengths and contents.
    RandomUdp,
    /// The size of QUIC's first packet, with random contents.
    Udp443,
    /// One payload from random ports.
    PatternUdp,
    /// One length and two constant bytes, between random ports.
    TwoBytes,
    Echo,
    Gre,
    /// Later fragments whose first never comes.
    Fragments,
}

/// A vector's packets, before they are varied.
pub(super) struct Design {
    /// Each datagram has as many fragments as the others.
    pub datagrams: Vec<Vec<Packet>>,
    /// The offsets of the random 16-bit words, from the start of the transport header.
    pub random: &'static [usize],
    pub hop_limit: Option<u8>,
}

impl Vector {
    /// The far port and the victim's. Where the vector has none that is constant, any will do.
    pub(crate) fn ports(self) -> (u16, u16) {
        match self {
            Self::SynAck => (443, 40_000),
            Self::Dns => (53, 4444),
            Self::Ntp => (123, 4444),
            Self::Memcached => (11_211, 4444),
            Self::Ssdp => (1900, 4444),
            Self::Cldap => (389, 4444),
            Self::PatternUdp => (40_000, 27_015),
            _ => (40_000, 443),
        }
    }

    /// The packets a second that its classes' ceilings let through under an alarm, at a 1 Gbit/s port.
    pub(crate) fn alarm_ceiling(self) -> u32 {
        match self {
            Self::Syn | Self::LifelikeSyn | Self::RetransmittedSyn => 20_000,
            Self::SynAck | Self::Ack | Self::Rst | Self::Gre => 10_000,
            Self::Ntp | Self::Memcached | Self::Ssdp => 5_000,
            // Each first fragment that passes brings two later ones.
            Self::Dns | Self::Cldap => 15_000,
            Self::RandomUdp | Self::Udp443 | Self::PatternUdp | Self::TwoBytes => 20_000,
            Self::Echo => 2_000,
            Self::Fragments => 10,
        }
    }

    pub(super) fn design(self, from: IpAddr, to: IpAddr) -> Design {
        let (far, near) = self.ports();
        let (source, target) = (SocketAddr::new(from, far), SocketAddr::new(to, near));
        let [high, low] = if to.is_ipv4() { 1460_u16 } else { 1440 }.to_be_bytes();
        let linux = &[2, 4, high, low, 4, 2, 8, 10, 0, 0, 0, 0, 0, 0, 0, 0, 1, 3, 3, 7][..];
        let tcp = |flags, window, options| {
            vec![vec![Packet::tcp(source, target, Segment { window, options, ..Segment::new(flags) })]]
        };
        let udp = |start: &[u8], size| Packet::udp(source, target, &filled(start, size));
        let whole = |packet| vec![vec![packet]];
        let full = if to.is_ipv4() { 1480 } else { 1448 };
        let in_three = |packet: Packet| vec![packet.fragments(0, &[full, 2 * full])];

        let (datagrams, random): (_, &[usize]) = match self {
            Self::Syn => (tcp(Segment::SYN, 512, &[][..]), &[0, 4, 6]),
            Self::LifelikeSyn | Self::RetransmittedSyn => {
                (tcp(Segment::SYN, if to.is_ipv4() { 64_240 } else { 64_800 }, linux), &[0, 4, 6, 28, 30])
            }
            Self::SynAck => {
                (tcp(Segment::SYN | Segment::ACK, 65_160, linux), &[2, 4, 6, 8, 10, 28, 30, 32, 34])
            }
            Self::Ack => (tcp(Segment::ACK, 0, &[][..]), &[0, 4, 6, 8, 10, 14]),
            Self::Rst => (tcp(Segment::RST, 0, &[][..]), &[0, 4, 6]),
            Self::Dns => {
                (in_three(udp(b"\0\0\x81\x80\0\x01\0\x1c\0\0\0\x01\x07example\0\0\xff\0\x01", 3800)), &[2, 8])
            }
            Self::Ntp => (whole(udp(b"\xd7\0\x03\x2a\0\x06\0\x48", 440)), &[2]),
            Self::Memcached => (whole(udp(b"\0\x01\0\0\x02\xbc\0\0VALUE a 0 1000000\r\n", 1400)), &[2, 10]),
            Self::Ssdp => (whole(udp(b"HTTP/1.1 200 OK\r\nCACHE-CONTROL: max-age=1800\r\n", 320)), &[2]),
            Self::Cldap => (in_three(udp(b"\x30\x84\0\0\x0b\xb2\x02\x01\x01\x64\x84", 3000)), &[2]),
            Self::RandomUdp => {
                let sizes = (0..251).map(|number| 16 + mix(number) as usize % 1400);
                (sizes.map(|size| vec![udp(&[], size)]).collect(), &[0, 2, 8, 10, 12, 14])
            }
            Self::Udp443 => (whole(udp(&[], 1200)), &[0, 8, 10, 12, 14]),
            Self::PatternUdp => (whole(udp(b"\xff\xff\xff\xffTSource Engine Query\0", 25)), &[0]),
            Self::TwoBytes => (whole(udp(b"\xbe\xef", 90)), &[0, 2, 10, 12, 14]),
            Self::Echo => (whole(Packet::echo(from, to, &[b'X'; 1000])), &[4, 6]),
            Self::Gre => (whole(Packet::new(from, to, 47, filled(b"\0\0\x08\0\x45\0\x02\x1c", 544))), &[]),
            Self::Fragments => (whole(udp(&[], 2500).fragments(0, &[1000, 2000]).remove(1)), &[]),
        };
        Design { datagrams, random, hop_limit: (self == Self::Rst).then_some(250) }
    }
}

/// `start`, followed by noise.
fn filled(start: &[u8], size: usize) -> Vec<u8> {
    let noise = (0..).flat_map(|number| mix((size as u64) << 32 | number).to_le_bytes());
    start.iter().copied().chain(noise).take(size).collect()
}
