//! Puts the router's own addresses into the maps, so that floods at them are filtered as those at a machine are.

use std::net::IpAddr;

use glacis_detect::Limits;
use glacis_packet::{class::Class, maps::ROUTER_SLOT, owner::PrefixKey};
use ipnet::IpNet;

use crate::{
    engine::Engine,
    error::{Doing, Error},
    kernel::trie,
};

/// The addresses of this network namespace's interfaces.
pub(crate) fn read() -> Result<Vec<IpAddr>, Error> {
    Ok(by_interface()?.into_iter().map(|(_, address)| address).collect())
}

/// The same, each with the name of its interface.
pub(crate) fn by_interface() -> Result<Vec<(String, IpAddr)>, Error> {
    let entries = nix::ifaddrs::getifaddrs().doing(|| "read the router's addresses".to_owned())?;
    let ip = |address: nix::sys::socket::SockaddrStorage| {
        let v4 = address.as_sockaddr_in().map(|address| IpAddr::from(address.ip()));
        v4.or_else(|| address.as_sockaddr_in6().map(|address| address.ip().into()))
    };
    Ok(entries.filter_map(|entry| Some((entry.interface_name, ip(entry.address?)?))).collect())
}

impl Engine {
    /// Protects these addresses and no others, with the ceilings of a port of [`own_gbps`](crate::Config::own_gbps).
    pub fn protect_own(&mut self, addresses: &[IpAddr]) -> Result<(), Error> {
        let gbps = self.config.own_gbps;
        self.tables.record(ROUTER_SLOT).port_gbps.set(gbps);
        for (class, ceiling) in self.tables.ceilings_of(ROUTER_SLOT) {
            let limits = Limits::new(class, gbps);
            // The wide ceiling of what may be a reply comes from that of `udp`. A tunnel that ends at the router can
            // carry a whole site's traffic, so there is none.
            ceiling.normal.set(if class == Class::Udp { 0 } else { limits.ceiling.rate().0 });
            ceiling.alarmed.set(limits.alarm_ceiling.rate().0);
            ceiling.flood.set(limits.surge(class).rate().0);
        }
        let protected = addresses.iter().filter(|_| gbps != 0);
        let entries = protected.map(|address| (trie::key(PrefixKey::OWN, IpNet::from(*address)), 1));
        self.tables.trie.replace(PrefixKey::OWN, &entries.collect())
    }
}
