//! Decides which MAC addresses and VLANs stand for which machine. No I/O.
//!
//! A machine can write what it likes into the router's neighbour table, and one MAC address can be a switch with many
//! hosts behind it. So a MAC address stands for a machine only while all of these hold:
//!
//! - The table has one of the lease's addresses or registered next hops at it.
//! - A frame has come from it under the lease's address, or the entry is static.
//! - No host of the operator's was there first.
//! - No other lease is there, and none of the operator's prefixes is routed through it.

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
};

use glacis_packet::{
    addr::Addr,
    whereabouts::{
        MAX_STATIONS, Whereabouts,
        station::{CONFIRMED, CURRENT, FORMER, IDENTIFIES, ON_LINK, SHARED},
    },
};
use glacis_wire::filter_state::LeaseState;

use super::{
    neighbourhood::{Neighbourhood, Way, operators_prefixes, routed_address},
    record::{Learnt, Station},
};
use crate::{
    config::Config,
    sync::{addresses::mac_bits, desired::Desired},
};

/// A lease, and what the maps hold for it.
pub(crate) struct Subject<'a> {
    pub lease: &'a LeaseState,
    pub before: Learnt,
    /// See [`Whereabouts::heard`].
    pub heard: u64,
    /// Frames have lately been dropped as this machine's forgeries.
    pub is_blamed: bool,
}

pub(crate) struct Located {
    /// For each subject in turn.
    pub learnt: Vec<Learnt>,
    /// The neighbours that the kernel should ask for, each with the index of its device.
    pub doubts: Vec<(u32, IpAddr)>,
}

/// A way to one of a lease's addresses.
struct LeaseWay {
    way: Way,
    /// It ends at the machine itself, and not at a gateway that could be anything.
    is_own: bool,
    is_on_link_v4: bool,
}

impl LeaseWay {
    fn all(lease: &LeaseState, neighbourhood: &Neighbourhood) -> Vec<Self> {
        let next_hops = [lease.next_hop4.map(IpAddr::from), lease.next_hop6.map(IpAddr::from)];
        let addresses = lease.addresses.iter().map(|held| routed_address(held.prefix));
        let ways = addresses.flat_map(|address| neighbourhood.ways_to(address)).map(|way| {
            let is_held = lease.holds(way.next).is_some();
            let is_own = is_held || next_hops.contains(&Some(way.next));
            Self { is_own, is_on_link_v4: is_held && way.next.is_ipv4(), way }
        });
        ways.collect()
    }

    fn mac(&self) -> Option<u64> {
        self.way.neighbour.map(|neighbour| mac_bits(neighbour.mac))
    }
}

/// Who else is at each MAC address and on each VLAN. A lease is known here by its index among the subjects.
#[derive(Default)]
struct Census {
    at_mac: HashMap<u64, HashSet<usize>>,
    on_vlan: HashMap<u16, HashSet<usize>>,
    /// Where a host of the operator's is, or a lease that was confirmed there before. No other lease is confirmed there.
    settled_macs: HashSet<u64>,
    /// The gateways to the operator's own prefixes, and their VLANs.
    gateway_macs: HashSet<u64>,
    gateway_vlans: HashSet<u16>,
    devices_of_vlan: HashMap<u16, Vec<u32>>,
}

pub(crate) fn locate(
    subjects: &[Subject<'_>],
    neighbourhood: &Neighbourhood,
    config: &Config,
    desired: &Desired,
) -> Located {
    let (mut census, mut doubts) = (Census::default(), Vec::new());
    for (&link, &vlan) in &neighbourhood.vlans {
        census.devices_of_vlan.entry(vlan).or_default().push(link);
    }
    for address in operators_prefixes(config, desired).map(routed_address) {
        for way in neighbourhood.ways_to(address).filter(|way| way.next != address) {
            census.gateway_vlans.insert(way.vlan);
            match way.neighbour {
                Some(neighbour) => _ = census.gateway_macs.insert(mac_bits(neighbour.mac)),
                // It may be the very switch that is some machine's next hop.
                None => doubts.push((way.link, way.next)),
            }
        }
    }
    census.settled_macs = operators_hosts(neighbourhood, config, desired);
    let ways = Vec::from_iter(subjects.iter().map(|subject| LeaseWay::all(subject.lease, neighbourhood)));
    for (index, (subject, ways)) in subjects.iter().zip(&ways).enumerate() {
        for vlan in ways.iter().map(|own| own.way.vlan).chain(subject.lease.vlan) {
            census.on_vlan.entry(vlan).or_default().insert(index);
        }
        for mac in ways.iter().filter_map(LeaseWay::mac) {
            census.at_mac.entry(mac).or_default().insert(index);
            if subject.before.stations.iter().any(|station| station.mac() == mac && station.has(CONFIRMED)) {
                census.settled_macs.insert(mac);
            }
        }
        // The blamed machine's NIC may be in another by now. A router that sends it nothing would never find out.
        let stale = ways.iter().filter(|own| own.way.neighbour.is_some_and(|neighbour| neighbour.is_stale));
        doubts.extend(stale.filter(|_| subject.is_blamed).map(|own| (own.way.link, own.way.next)));
    }
    doubts.sort_unstable();
    doubts.dedup();

    let learnt = subjects.iter().zip(&ways).map(|(subject, ways)| {
        let vlan = subject.lease.vlan.or(ways.first().map(|own| own.way.vlan)).unwrap_or(0);
        Learnt {
            stations: census.stations(subject, ways),
            vlan: vlan.into(),
            own_link: census.own_link(subject.lease, ways, vlan),
        }
    });
    Located { learnt: learnt.collect(), doubts }
}

/// The MAC addresses of the neighbours that have one of the operator's addresses, on the link that it is routed to.
fn operators_hosts(neighbourhood: &Neighbourhood, config: &Config, desired: &Desired) -> HashSet<u64> {
    let (mut next_hops, mut leased) = (HashSet::new(), HashSet::new());
    for lease in desired.leases.values() {
        next_hops
            .extend(lease.next_hop4.map(IpAddr::from).into_iter().chain(lease.next_hop6.map(IpAddr::from)));
        leased.extend(lease.addresses.iter().map(|held| Addr::from(held.prefix.network()).hi));
    }
    let mut others = Vec::from_iter(neighbourhood.neighbours.iter());
    others.retain(|((_, address), _)| {
        !next_hops.contains(address) && !leased.contains(&Addr::from(*address).hi)
    });
    let mut macs = HashSet::new();
    for prefix in operators_prefixes(config, desired) {
        let first = routed_address(prefix);
        for way in neighbourhood.ways_to(first).filter(|way| way.next == first) {
            let hosts =
                others.iter().filter(|((link, address), _)| *link == way.link && prefix.contains(address));
            macs.extend(hosts.map(|(_, neighbour)| mac_bits(neighbour.mac)));
        }
    }
    macs
}

impl Census {
    fn stations(&self, subject: &Subject<'_>, ways: &[LeaseWay]) -> Vec<Station> {
        let lasting = |station: &Station| Station(station.mac() | (station.0 & (CONFIRMED | FORMER)));
        let mut stations = Vec::from_iter(subject.before.stations.iter().map(lasting));
        let mut macs = Vec::new();
        for mac in ways.iter().filter_map(LeaseWay::mac) {
            // The other half of the places is kept for where the lease has been.
            if !macs.contains(&mac) && macs.len() < MAX_STATIONS / 2 {
                macs.push(mac);
            }
        }
        for mac in macs {
            match stations.iter_mut().find(|station| station.mac() == mac) {
                Some(station) => *station = self.current(subject, ways, *station),
                None => stations.push(self.current(subject, ways, Station(mac))),
            }
        }
        stations.retain(|station| station.has(CURRENT | CONFIRMED | FORMER));
        // The newest go first, so that a neighbour cannot push the real one out by announcing many others.
        while stations.len() > MAX_STATIONS
            && let Some(newest) = stations.iter().rposition(|station| !station.has(CURRENT))
        {
            stations.remove(newest);
        }
        stations
    }

    /// Adds the flags of a station at which the neighbour table has the lease now.
    fn current(&self, subject: &Subject<'_>, ways: &[LeaseWay], mut station: Station) -> Station {
        let mac = station.mac();
        let own = || ways.iter().filter(|own| own.is_own && own.mac() == Some(mac));
        let is_shared = own().next().is_none()
            || self.gateway_macs.contains(&mac)
            || self.at_mac.get(&mac).is_some_and(|leases| leases.len() > 1);
        let is_borne_out = subject.heard == mac
            || own().any(|own| own.way.neighbour.is_some_and(|neighbour| neighbour.is_static));
        // A machine that answers for a lease while that one's is away must not keep the address afterwards.
        if is_borne_out && !station.has(FORMER) && !self.settled_macs.contains(&mac) {
            station.0 |= CONFIRMED;
        }
        let identifies = station.has(CONFIRMED) && !is_shared && subject.lease.macs.is_empty();
        let is_on_link = own().any(|own| own.is_on_link_v4);
        for (flag, applies) in
            [(CURRENT, true), (SHARED, is_shared), (IDENTIFIES, identifies), (ON_LINK, is_on_link)]
        {
            station.0 |= if applies { flag } else { 0 };
        }
        station
    }

    fn own_link(&self, lease: &LeaseState, ways: &[LeaseWay], vlan: u16) -> u32 {
        // A VLAN that leads to a gateway may carry anyone's traffic.
        let ends_at_machine = !self.gateway_vlans.contains(&vlan)
            && ways.iter().any(|own| own.is_on_link_v4 && own.way.vlan == vlan);
        let is_alone = self.on_vlan.get(&vlan).is_some_and(|leases| leases.len() == 1);
        if vlan == 0 || !is_alone || !(lease.vlan.is_some() || ends_at_machine) {
            return 0;
        }
        match self.devices_of_vlan.get(&vlan).map(Vec::as_slice) {
            None => Whereabouts::NO_DEVICE,
            Some(&[link]) => link,
            Some(_) => 0,
        }
    }
}
