//! What the router's routes and neighbours say about its customer ports at one moment.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv6Addr},
};

use ipnet::IpNet;

use crate::{
    config::Config,
    error::{Doing, Error},
    kernel::{
        devices::Device,
        neighbours::{self, Neighbour, Path},
        netlink::Session,
    },
    sync::{desired::Desired, routes::plan::CustomerDevices},
};

#[derive(Clone, Debug, Default)]
pub struct Neighbourhood {
    /// The VLAN of each device that leads to machines, by its index. VLAN 0 stands for the untagged frames.
    pub vlans: HashMap<u32, u16>,
    /// The paths of the route that each address takes.
    pub routes: HashMap<IpAddr, Vec<Path>>,
    /// The neighbours that have a MAC address, by the index of their device and their IP address.
    pub neighbours: HashMap<(u32, IpAddr), Neighbour>,
}

/// One way from the router to an address, over a customer port.
pub(super) struct Way {
    pub link: u32,
    pub vlan: u16,
    /// The gateway, or on a link the address itself.
    pub next: IpAddr,
    pub neighbour: Option<Neighbour>,
}

impl Neighbourhood {
    /// Asks for the route of each address in turn, which finds it among a full table's whoever has installed it.
    pub(super) fn read(config: &Config, addresses: &[IpAddr]) -> Result<Self, Error> {
        let vlans = CustomerDevices::new(&config.interfaces()?, &Device::all()?).vlans();
        let action = || "read the routes and neighbours".to_owned();
        let mut session = Session::open().doing(action)?;
        let mut routes = HashMap::new();
        for &address in addresses {
            routes.insert(address, neighbours::paths_to(&mut session, address).doing(action)?);
        }
        Ok(Self { vlans, routes, neighbours: neighbours::all(&mut session).doing(action)? })
    }

    pub(super) fn ways_to(&self, address: IpAddr) -> impl Iterator<Item = Way> {
        self.routes.get(&address).into_iter().flatten().filter_map(move |&Path { link, via }| {
            let next = via.unwrap_or(address);
            let neighbour = self.neighbours.get(&(link, next)).copied();
            Some(Way { link, vlan: *self.vlans.get(&link)?, next, neighbour })
        })
    }
}

/// The address whose route stands for a prefix's. For a /64 it is the first, which the machine itself has.
pub(super) fn routed_address(prefix: IpNet) -> IpAddr {
    match prefix {
        IpNet::V6(prefix) if prefix.prefix_len() < 128 => {
            Ipv6Addr::from_bits(prefix.network().to_bits() + 1).into()
        }
        _ => prefix.network(),
    }
}

pub(super) fn operators_prefixes<'a>(
    config: &'a Config,
    desired: &'a Desired,
) -> impl Iterator<Item = IpNet> {
    config.infrastructure.iter().chain(&config.infrastructure_smtp).chain(&desired.reserved).copied()
}
