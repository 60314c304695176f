//! The floods that the filter is held to. They are only frames: a [`Wire`](crate::Wire) sends them, which it
//! does between the lab's own namespaces alone, and within bounds.

mod stamp;
mod stream;
mod vector;

use std::time::Duration;

use self::Vector::*;
pub(crate) use self::{
    stamp::Stamp,
    stream::{CROWD, Stream, crowd_member},
    vector::Vector,
};

pub struct Flood {
    pub name: &'static str,
    /// What it sends at once, for one shape after another.
    pub(crate) shapes: &'static [&'static [Vector]],
    /// How long each shape lasts, if it is mitigated in time.
    pub(crate) shape_lasts: Duration,
    pub(crate) packets_per_second: u32,
    /// The packets a second that may pass under an alarm, if it has no constant feature that real traffic lacks.
    pub(crate) ceiling: Option<u32>,
    pub(crate) spread: Spread,
    pub(crate) unique_sources: bool,
    /// On for this much of each second.
    pub(crate) pulse: Option<Duration>,
}

/// Where a flood's packets go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Spread {
    One,
    /// Evenly to 254 addresses, or /64s, of the victim's pool.
    Pool,
    /// Each to another address of the victim's /64.
    Subnet,
}

/// More packets a second than one core can send, so a flood with this pace goes as fast as it can.
pub(crate) const FLAT_OUT: u32 = 5_000_000;

impl Flood {
    /// For a drill that picks the vector and the pace itself.
    pub(crate) const fn from_unique_sources(spread: Spread) -> Self {
        Self { spread, unique_sources: true, ..flood("", &[]) }
    }
}

const fn flood(name: &'static str, shapes: &'static [&'static [Vector]]) -> Flood {
    Flood {
        name,
        shapes,
        shape_lasts: Duration::from_secs(2),
        packets_per_second: FLAT_OUT,
        ceiling: None,
        spread: Spread::One,
        unique_sources: false,
        pulse: None,
    }
}

/// The ceilings are the defaults under an alarm, at a 1 Gbit/s port.
pub static FLOODS: &[Flood] = &[
    flood("SYN", &[&[Syn]]),
    Flood { ceiling: Some(20_000), unique_sources: true, ..flood("SYN, lifelike", &[&[LifelikeSyn]]) },
    Flood {
        ceiling: Some(20_000),
        unique_sources: true,
        shape_lasts: Duration::from_secs(3),
        // Its frames repeat after a second's worth, so it needs a pace that the sender can keep.
        packets_per_second: 200_000,
        ..flood("SYN, lifelike and retransmitted", &[&[RetransmittedSyn]])
    },
    Flood { ceiling: Some(10_000), ..flood("SYN-ACK", &[&[SynAck]]) },
    Flood { ceiling: Some(10_000), ..flood("ACK", &[&[Ack]]) },
    flood("RST", &[&[Rst]]),
    flood("DNS reflection", &[&[Dns]]),
    flood("NTP reflection", &[&[Ntp]]),
    flood("memcached reflection", &[&[Memcached]]),
    flood("SSDP reflection", &[&[Ssdp]]),
    flood("CLDAP reflection", &[&[Cldap]]),
    Flood { ceiling: Some(20_000), ..flood("Random UDP", &[&[RandomUdp]]) },
    Flood { ceiling: Some(20_000), ..flood("UDP to port 443", &[&[Udp443]]) },
    flood("ICMP echo", &[&[Echo]]),
    flood("GRE", &[&[Gre]]),
    flood("Fragments alone", &[&[Fragments]]),
    flood("Three at once", &[&[Ntp, Syn, Gre]]),
    flood("Changing every 2 s", &[&[Ssdp], &[Syn], &[PatternUdp]]),
    Flood {
        pulse: Some(Duration::from_millis(500)),
        shape_lasts: Duration::from_secs(4),
        ..flood("Pulses", &[&[PatternUdp]])
    },
    Flood { unique_sources: true, ..flood("Every source unique", &[&[PatternUdp]]) },
    Flood { spread: Spread::Pool, ..flood("Thin, over a pool", &[&[Ntp]]) },
    Flood {
        spread: Spread::Subnet,
        shape_lasts: Duration::from_secs(9),
        ..flood("A million addresses of a /64", &[&[PatternUdp]])
    },
    Flood { packets_per_second: 60_000, ..flood("Small SYN under a download", &[&[Syn]]) },
];

/// SplitMix64: random-looking bits for a number.
pub(crate) fn mix(number: u64) -> u64 {
    let bits = number.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

#[cfg(test)]
mod tests {
    use std::{collections::HashSet, net::IpAddr};

    use etherparse::{NetSlice, SlicedPacket, TransportSlice};

    use super::*;
    use crate::{Ethernet, Mac};

    fn stream(flood: &'static Flood, vector: Vector, target: &str) -> Stream {
        let ethernet = Ethernet::new(Mac([2; 6]), Mac([4; 6]));
        Stream::new(flood, vector, &ethernet, target.parse().unwrap())
    }

    /// Checks the frame's checksums, and returns its source and destination.
    fn addresses(frame: &[u8]) -> (IpAddr, IpAddr) {
        let packet = SlicedPacket::from_ethernet(frame).unwrap();
        match packet.net.unwrap() {
            NetSlice::Ipv4(ip) => {
                let header = ip.header().to_header();
                assert_eq!(header.header_checksum, header.calc_header_checksum());
                match packet.transport {
                    Some(TransportSlice::Udp(udp)) => {
                        assert_eq!(
                            udp.to_header().calc_checksum_ipv4(&header, udp.payload()),
                            Ok(udp.checksum())
                        );
                    }
                    Some(TransportSlice::Icmpv4(icmp)) => {
                        assert_eq!(icmp.icmp_type().calc_checksum(icmp.payload()), icmp.checksum());
                    }
                    _ => {}
                }
                (header.source.into(), header.destination.into())
            }
            NetSlice::Ipv6(ip) => {
                let (from, to) = (ip.header().source(), ip.header().destination());
                match packet.transport {
                    Some(TransportSlice::Tcp(tcp)) => {
                        assert_eq!(tcp.calc_checksum_ipv6(from, to), Ok(tcp.checksum()))
                    }
                    Some(TransportSlice::Icmpv6(icmp)) => assert!(icmp.is_checksum_valid(from, to)),
                    _ => {}
                }
                (from.into(), to.into())
            }
            NetSlice::Arp(_) => panic!("a flood is IP"),
        }
    }

    #[test]
    fn every_frame_is_valid_and_stays_inside_the_labs_prefixes() {
        for (target, pool, crowd) in [
            ("203.0.113.9", "203.0.113.0/24", CROWD[0]),
            ("2001:db8:100:9::1", "2001:db8:100::/48", CROWD[1]),
        ] {
            let [pool, crowd] = [pool, crowd].map(|prefix| prefix.parse::<ipnet::IpNet>().unwrap());
            for flood in FLOODS.iter().filter(|flood| flood.spread != Spread::Subnet || target.contains(':'))
            {
                for &vector in flood.shapes.iter().copied().flatten() {
                    let stream = stream(flood, vector, target);
                    let pairs: Vec<_> = (0..300).map(|number| addresses(&stream.frame(number))).collect();
                    assert!(
                        pairs.iter().all(|(from, to)| crowd.contains(from) && pool.contains(to)),
                        "{vector:?}"
                    );
                    let (sources, targets): (HashSet<_>, HashSet<_>) = pairs.into_iter().unzip();
                    let spread = match flood.spread {
                        Spread::One => 1,
                        Spread::Pool => 254,
                        Spread::Subnet => 300,
                    };
                    assert_eq!(targets.len(), spread, "{}", flood.name);
                    assert!(sources.len() >= if flood.unique_sources { 300 } else { 90 }, "{}", flood.name);
                }
            }
        }
    }

    #[test]
    fn a_retransmitted_syn_comes_again_a_second_later() {
        let flood = FLOODS.iter().find(|flood| flood.shapes == [[RetransmittedSyn]]).unwrap();
        let stream = stream(flood, RetransmittedSyn, "203.0.113.9");
        assert_eq!(stream.frame(10), stream.frame(11 + u64::from(flood.packets_per_second)));
        assert_ne!(stream.frame(10), stream.frame(12));
    }
}
