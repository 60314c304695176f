//! The machine whose traffic a capture is taken to be.

use std::{collections::HashMap, net::IpAddr};

use glacis_filter::Desired;
use glacis_model::net::Unit;
use glacis_packet::packet::Packet;
use glacis_wire::filter_state::{FilterEntry, LeaseState, LeasedAddress, Modes, SiteState};
use ipnet::IpNet;
use serde::Serialize;

use super::capture::Capture;

/// A flood can have a new source in every packet. When this many are counted, those seen least are forgotten.
const MOST_COUNTED: usize = 1 << 18;

#[derive(Serialize)]
pub(super) struct SlotConfig {
    /// Each IPv4 address as a /32, and the /64 of each IPv6 address.
    pub(super) addresses: Vec<IpNet>,
    /// The addresses were not given, and are the capture's busiest.
    pub(super) guessed: bool,
    pub(super) port_gbps: u32,
    pub(super) smtp_open: bool,
}

impl SlotConfig {
    pub(super) fn holds(&self, address: IpAddr) -> bool {
        self.addresses.iter().any(|prefix| prefix.contains(&address))
    }

    /// A site with only this machine, and the defaults.
    pub(super) fn site(&self) -> Desired {
        let leased = |prefix: &IpNet| LeasedAddress { prefix: *prefix, smtp_open: self.smtp_open };
        let mut desired = Desired::default();
        // A fixed salt makes every run the same.
        desired.put(FilterEntry::Site(SiteState { flow_salt: [1, 2, 3, 4], ..SiteState::default() }));
        desired.put(FilterEntry::Lease(LeaseState {
            id: "replay".to_owned(),
            machine: "replay".to_owned(),
            port_gbps: self.port_gbps,
            addresses: self.addresses.iter().map(leased).collect(),
            vlan: None,
            macs: Vec::new(),
            next_hop4: None,
            next_hop6: None,
            modes: Modes::default(),
        }));
        desired
    }
}

/// The source and the destination.
pub(super) fn ends(packet: &Packet) -> [IpAddr; 2] {
    [packet.source, packet.destination].map(|address| address.to_ip(packet.is_v6()))
}

fn could_be_leased(address: IpAddr) -> bool {
    let special = match address {
        IpAddr::V4(address) => address.is_link_local() || address.is_broadcast(),
        IpAddr::V6(address) => address.is_unicast_link_local() || address.segments()[0] == 0,
    };
    !(special || address.is_multicast() || address.is_loopback() || address.is_unspecified())
}

/// The unicast address or /64 of each family that is in the most packets. Of equals, it is the one that received
/// the most bytes.
pub(super) fn busiest(mut capture: Capture<'_>) -> Vec<Unit> {
    let mut counts = HashMap::<Unit, (u64, u64)>::new();
    // Damage is reported when the replay comes to it.
    while let Ok(Some(mut frame)) = capture.next_frame() {
        let ends = frame.packet().into_iter().flat_map(|packet| ends(&packet));
        for (address, received) in
            ends.zip([0, frame.length]).filter(|(address, _)| could_be_leased(*address))
        {
            let (packets, bytes) = counts.entry(Unit::of(address)).or_default();
            (*packets, *bytes) = (*packets + 1, *bytes + u64::from(received));
        }
        if counts.len() >= MOST_COUNTED {
            let mut seen: Vec<u64> = counts.values().map(|count| count.0).collect();
            let median = *seen.select_nth_unstable(MOST_COUNTED / 2).1;
            counts.retain(|_, count| count.0 > median);
        }
    }
    let best = |ipv4| {
        let family = counts.iter().filter(|(unit, _)| unit.address().is_ipv4() == ipv4);
        family.max_by_key(|(unit, count)| (**count, **unit)).map(|(unit, _)| *unit)
    };
    [true, false].into_iter().filter_map(best).collect()
}
