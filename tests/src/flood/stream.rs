//! The frames of one vector. Each is a function of its number, so a flood is the same every time.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::{Flood, Spread, Vector, mix, stamp::Stamp};
use crate::Ethernet;

/// The crowd is 100.64.0.0/10 and 2001:db8:8000::/34. Attackers and new clients are both scattered over it, so
/// that no prefix tells them apart.
pub(crate) const CROWD: [&str; 2] = ["100.64.0.0/10", "2001:db8:8000::/34"];
/// A botnet's, or a list of reflectors'.
const USUAL_SOURCES: u64 = 4096;

/// One of the crowd's four million members, in the family of `other`.
pub(crate) fn crowd_member(other: IpAddr, number: u64) -> IpAddr {
    let bits = crowd_bits(other.is_ipv4(), number);
    if other.is_ipv4() { Ipv4Addr::from_bits(bits as u32).into() } else { Ipv6Addr::from_bits(bits).into() }
}

fn crowd_bits(ipv4: bool, number: u64) -> u128 {
    // Multiplying by an odd number shuffles the values of any width.
    let shuffled = number.wrapping_mul(0x9e37_79b9) as u128;
    match ipv4 {
        true => 0x6440_0000 | shuffled & 0x3f_ffff,
        false => (0x2001_0db8_8000_0000 | shuffled & 0x3fff_ffff) << 64 | mix(number) as u128,
    }
}

pub(crate) struct Stream {
    flood: &'static Flood,
    vector: Vector,
    stamps: Vec<Stamp>,
    fragments: u64,
    random: &'static [usize],
    hop_limit: Option<u8>,
    ipv4: bool,
    target: u128,
}

impl Stream {
    pub(crate) fn new(flood: &'static Flood, vector: Vector, ethernet: &Ethernet, target: IpAddr) -> Self {
        let design = vector.design(crowd_member(target, 0), target);
        Self {
            flood,
            vector,
            stamps: design
                .datagrams
                .iter()
                .flatten()
                .map(|packet| Stamp::new(ethernet.frame(packet)))
                .collect(),
            fragments: design.datagrams[0].len() as u64,
            random: design.random,
            hop_limit: design.hop_limit,
            ipv4: target.is_ipv4(),
            target: match target {
                IpAddr::V4(address) => address.to_bits().into(),
                IpAddr::V6(address) => address.to_bits(),
            },
        }
    }

    pub(crate) fn frame(&self, number: u64) -> Vec<u8> {
        let mut stamp = self.stamps[number as usize % self.stamps.len()].clone();
        let mut datagram = number / self.fragments;
        if self.vector == Vector::RetransmittedSyn {
            // Every other frame repeats the one of a second ago.
            let second = u64::from(self.flood.packets_per_second) / 2;
            datagram = number / 2 + if number.is_multiple_of(2) { second } else { 0 };
        }
        let mut random = mix(datagram ^ (self.vector as u64) << 48);

        let source = if self.flood.unique_sources { datagram } else { (random >> 16) % USUAL_SOURCES };
        stamp.set_source(crowd_bits(self.ipv4, source));
        stamp.set_hop_limit(self.hop_limit.unwrap_or(64 - (source % 24) as u8));
        stamp.set_id(random as u16);
        match self.flood.spread {
            Spread::One => {}
            Spread::Pool => {
                let shift = if self.ipv4 { 0 } else { 64 };
                stamp.set_destination(self.target & !(0xff << shift) | (1 + datagram as u128 % 254) << shift);
            }
            Spread::Subnet => stamp.set_destination(self.target >> 64 << 64 | mix(datagram) as u128),
        }
        for &offset in self.random {
            random = mix(random);
            // A random source port is an ephemeral one.
            stamp.set_transport(offset, random as u16 | if offset == 0 { 0x8000 } else { 0 });
        }
        stamp.into_frame()
    }
}
