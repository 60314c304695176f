//! A made-up site of any size, for the tests and the benchmarks.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use glacis_filter::Desired;
use glacis_lab::{Ethernet, Mac, Packet};
use glacis_wire::filter_state::{FilterEntry, LeaseState, LeasedAddress, Modes, SiteState};
use ipnet::IpNet;

/// An address of machine `number`. For IPv6 it is the first of its /64.
pub(crate) fn machine(number: u32, v6: bool) -> IpAddr {
    let host = number as u16 + 1;
    if v6 {
        Ipv6Addr::new(0x2001, 0xdb8, 0x100, host, 0, 0, 0, 1).into()
    } else {
        Ipv4Addr::from_bits(Ipv4Addr::new(198, 18, 0, 0).to_bits() | u32::from(host)).into()
    }
}

/// One of 2^22 addresses on the internet, scattered over many networks.
pub(crate) fn stranger(number: u32, v6: bool) -> IpAddr {
    let scattered = number.wrapping_mul(0x9e37_79b1) & 0x3f_ffff;
    if v6 {
        Ipv6Addr::new(0x3fff, (scattered >> 16) as u16, scattered as u16, 0, 0, 0, 0, 9).into()
    } else {
        Ipv4Addr::from_bits(Ipv4Addr::new(100, 64, 0, 0).to_bits() | scattered).into()
    }
}

pub(crate) fn lease(number: u32) -> LeaseState {
    let held = |v6| {
        let prefix = IpNet::new(machine(number, v6), if v6 { 64 } else { 32 }).unwrap().trunc();
        LeasedAddress { prefix, smtp_open: false }
    };
    LeaseState {
        id: format!("l{number}"),
        machine: format!("n{number}"),
        port_gbps: 1,
        addresses: vec![held(false), held(true)],
        vlan: None,
        macs: Vec::new(),
        next_hop4: None,
        next_hop6: None,
        modes: Modes::default(),
    }
}

pub(crate) fn site(machines: u32) -> Desired {
    let mut desired = Desired::default();
    desired.put(FilterEntry::Site(SiteState { flow_salt: [1, 2, 3, 4], ..SiteState::default() }));
    for prefix in ["198.18.0.0/16", "2001:db8:100::/48"] {
        desired.put(FilterEntry::Pool { prefix: prefix.parse().unwrap() });
    }
    (0..machines).for_each(|number| desired.put(FilterEntry::Lease(lease(number))));
    desired
}

pub(crate) fn ethernet() -> Ethernet {
    Ethernet::new(Mac([2, 0, 0, 0, 0, 1]), Mac([2, 0, 0, 0, 0, 2]))
}

pub(crate) fn frame(packet: &Packet) -> Vec<u8> {
    ethernet().frame(packet)
}
