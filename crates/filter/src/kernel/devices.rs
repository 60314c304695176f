//! The router's network devices and their addresses, as the kernel describes them.

use std::net::IpAddr;

use glacis_wire::router_status::XdpMode;
use netlink_packet_core::NLM_F_DUMP;
use netlink_packet_route::{
    RouteNetlinkMessage,
    address::{AddressAttribute, AddressMessage},
    link::{
        BondMode, BondXmitHashPolicy, InfoBond, InfoData, InfoKind, InfoVlan, LinkAttribute, LinkInfo,
        LinkMessage, LinkXdp,
    },
};

use crate::{
    error::{Doing, Error},
    kernel::netlink::{self, Refusal},
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Device {
    pub name: String,
    pub index: u32,
    /// `None` for a NIC.
    pub kind: Option<InfoKind>,
    pub mtu: u32,
    pub mac: [u8; 6],
    /// The bond or bridge that it is in.
    pub controller: Option<u32>,
    /// For a VLAN device: its id, and the interface under it.
    pub vlan: Option<u16>,
    pub parent: Option<u32>,
    pub bond_mode: BondMode,
    pub bond_hash_policy: BondXmitHashPolicy,
    /// The id of its XDP program, and how that is attached.
    pub program: Option<(u32, XdpMode)>,
}

impl Device {
    pub(crate) fn all() -> Result<Vec<Self>, Error> {
        list(Vec::new(), NLM_F_DUMP).doing(|| "list the network interfaces".to_owned())
    }

    pub(crate) fn named(name: &str) -> Result<Option<Self>, Error> {
        match list(vec![LinkAttribute::IfName(name.to_owned())], 0) {
            Err(refusal) if refusal.cause.raw_os_error() == Some(libc::ENODEV) => Ok(None),
            found => Ok(found.doing(|| format!("look for the interface {name}"))?.pop()),
        }
    }

    /// The members of a bond.
    pub(crate) fn members(&self) -> Result<Vec<Self>, Error> {
        list(vec![LinkAttribute::Controller(self.index)], NLM_F_DUMP)
            .doing(|| format!("list the members of {}", self.name))
    }

    pub(crate) fn is_bond(&self) -> bool {
        self.kind == Some(InfoKind::Bond)
    }

    /// Whether its frames have come through another device first, as those of a bond, bridge or VLAN device do.
    pub(crate) fn is_stacked(&self) -> bool {
        !matches!(self.kind, None | Some(InfoKind::Veth | InfoKind::Tun))
    }

    fn read(link: LinkMessage) -> Self {
        let mut device = Self { index: link.header.index, ..Self::default() };
        for attribute in link.attributes {
            match attribute {
                LinkAttribute::IfName(name) => device.name = name,
                LinkAttribute::Mtu(mtu) => device.mtu = mtu,
                LinkAttribute::Address(mac) => device.mac = mac.try_into().unwrap_or_default(),
                LinkAttribute::Controller(index) => device.controller = Some(index),
                LinkAttribute::Link(index) => device.parent = Some(index),
                LinkAttribute::LinkInfo(infos) => infos.into_iter().for_each(|info| device.read_info(info)),
                LinkAttribute::Xdp(details) => {
                    device.program = details.into_iter().find_map(|detail| match detail {
                        LinkXdp::DrvProgId(id) | LinkXdp::HwProgId(id) => Some((id, XdpMode::Native)),
                        LinkXdp::SkbProgId(id) => Some((id, XdpMode::Generic)),
                        _ => None,
                    });
                }
                _ => {}
            }
        }
        device
    }

    fn read_info(&mut self, info: LinkInfo) {
        match info {
            LinkInfo::Kind(kind) => self.kind = Some(kind),
            LinkInfo::Data(InfoData::Vlan(details)) => {
                self.vlan = details.into_iter().find_map(|detail| match detail {
                    InfoVlan::Id(id) => Some(id),
                    _ => None,
                });
            }
            LinkInfo::Data(InfoData::Bond(details)) => {
                for detail in details {
                    match detail {
                        InfoBond::Mode(mode) => self.bond_mode = mode,
                        InfoBond::XmitHashPolicy(policy) => self.bond_hash_policy = policy,
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }
}

fn list(selectors: Vec<LinkAttribute>, flags: u16) -> Result<Vec<Device>, Refusal> {
    let mut request = LinkMessage::default();
    request.attributes = selectors;
    let devices =
        netlink::ask(RouteNetlinkMessage::GetLink(request), flags)?.into_iter().filter_map(|answer| {
            let RouteNetlinkMessage::NewLink(link) = answer else { return None };
            Some(Device::read(link))
        });
    Ok(devices.collect())
}

/// The router's own addresses, each with the index of its interface.
pub(crate) fn own_addresses() -> Result<Vec<(IpAddr, u32)>, Error> {
    let answers = netlink::ask(RouteNetlinkMessage::GetAddress(AddressMessage::default()), NLM_F_DUMP)
        .doing(|| "list the router's addresses".to_owned())?;
    let addresses = answers.into_iter().filter_map(|answer| {
        let RouteNetlinkMessage::NewAddress(message) = answer else { return None };
        // With a peer, the first attribute is the far end's address and the second is ours.
        message.attributes.into_iter().rev().find_map(|attribute| match attribute {
            AddressAttribute::Address(address) | AddressAttribute::Local(address) => {
                Some((address, message.header.index))
            }
            _ => None,
        })
    });
    Ok(addresses.collect())
}
