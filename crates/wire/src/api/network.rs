//! What a leased machine must configure.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use glacis_model::{mac::Mac, names::InterfaceName};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::private_network::Member;

/// What the machine must configure. There is no DHCP, and there are no router advertisements.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Network {
    /// Each IPv4 address as a /32, and the first address of the /64.
    #[schema(value_type = Vec<String>)]
    pub addresses: Vec<IpNet>,
    /// The next hops that the interface must have besides `addresses`, with their prefix lengths.
    #[schema(value_type = Vec<String>)]
    pub link_addresses: Vec<IpNet>,
    /// A default route for each family in which the lease has an address and the site has a gateway.
    pub routes: Vec<MachineRoute>,
    /// The default route, on-link.
    #[schema(value_type = Option<String>)]
    pub gateway4: Option<Ipv4Addr>,
    /// The IPv6 default route.
    #[schema(value_type = Option<String>)]
    pub gateway6: Option<Ipv6Addr>,
    /// The machine's own address on the link, through which the router reaches its addresses.
    #[schema(value_type = Option<String>)]
    pub next_hop4: Option<Ipv4Addr>,
    /// The machine's address that the routers send its /64 to.
    #[schema(value_type = Option<String>)]
    pub next_hop6: Option<Ipv6Addr>,
    /// The tag with which the machine's frames must reach the router.
    pub vlan: Option<u16>,
    /// The MAC addresses that the machine may send from; any, if there are none.
    pub macs: Vec<Mac>,
    /// Its private networks. Each needs a VLAN interface on the same NIC, with no routes.
    #[serde(default)]
    pub private: Vec<Member>,
}

/// A route on the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct MachineRoute {
    /// The destination.
    #[schema(value_type = String)]
    pub to: IpNet,
    /// The gateway.
    #[schema(value_type = String)]
    pub via: IpAddr,
    /// The gateway is on the link, although no prefix of the machine holds it.
    pub on_link: bool,
    /// The leased address to send from. Without it the machine might send from its next hop.
    #[schema(value_type = String)]
    pub source: IpAddr,
}

/// How a machine is connected: what its own record and its site's say.
#[derive(Clone, Debug, Default)]
pub struct Link {
    pub gateway4: Option<Ipv4Addr>,
    pub gateway6: Option<Ipv6Addr>,
    pub next_hop4: Option<Ipv4Addr>,
    pub next_hop6: Option<Ipv6Addr>,
    pub vlan: Option<u16>,
    pub macs: Vec<Mac>,
}

impl Network {
    /// `leased` is the lease's /32s, the primary one first, and its /64.
    pub fn new(leased: &[IpNet], link: Link) -> Self {
        let Link { gateway4, gateway6, next_hop4, next_hop6, vlan, macs } = link;
        let addresses: Vec<IpNet> = leased.iter().copied().map(first_host).collect();
        let (mut link_addresses, mut routes) = (Vec::new(), Vec::new());
        for (any, gateway, next_hop) in [
            (IpAddr::V4(Ipv4Addr::UNSPECIFIED), gateway4.map(IpAddr::V4), next_hop4.map(IpAddr::V4)),
            (IpAddr::V6(Ipv6Addr::UNSPECIFIED), gateway6.map(IpAddr::V6), next_hop6.map(IpAddr::V6)),
        ] {
            let of_family = |address: &IpAddr| address.is_ipv4() == any.is_ipv4();
            let Some(source) = addresses.iter().map(IpNet::addr).find(of_family) else { continue };
            let to = IpNet::new_assert(any, 0);
            routes.extend(gateway.map(|via| MachineRoute { to, via, on_link: true, source }));
            // Routers ignore a next hop within the lease's own prefixes, and a machine that took the gateway's
            // address would cut off its neighbours.
            let is_needed =
                |hop: &IpAddr| Some(*hop) != gateway && !leased.iter().any(|prefix| prefix.contains(hop));
            link_addresses.extend(next_hop.filter(is_needed).map(link_address));
        }
        Self {
            addresses,
            link_addresses,
            routes,
            gateway4,
            gateway6,
            next_hop4,
            next_hop6,
            vlan,
            macs,
            private: Vec::new(),
        }
    }
}

/// An IPv4 /32 as it is, and `PREFIX::1/64` for a /64.
fn first_host(prefix: IpNet) -> IpNet {
    match prefix.addr() {
        IpAddr::V4(_) => prefix,
        IpAddr::V6(first) => IpNet::new_assert(Ipv6Addr::from_bits(first.to_bits() + 1).into(), 64),
    }
}

/// The link's own prefix length is not known, and a host address is enough to answer the router's ARP or NDP.
fn link_address(next_hop: IpAddr) -> IpNet {
    match next_hop {
        IpAddr::V6(address) if address.is_unicast_link_local() => IpNet::new_assert(next_hop, 64),
        _ => next_hop.into(),
    }
}

/// The program that configures the machine's network.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum NetworkFormat {
    #[default]
    Netplan,
    CloudInit,
    Networkd,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct NetworkQuery {
    /// `netplan` unless set.
    #[param(inline, required = false)]
    pub format: NetworkFormat,
    /// The interface to configure, in place of the one with the machine's first MAC address.
    #[param(value_type = Option<String>, example = "eno1")]
    pub interface: Option<InterfaceName>,
    /// Make no VLAN interface, because the machine is on an access port and the switch adds the tag.
    #[param(required = false)]
    pub untagged: bool,
}
