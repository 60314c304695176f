//! The files of systemd-networkd: one `.network` file, or for a VLAN that and two more.

use super::{ANY_ETHERNET, HEADER, Layout, Nic, vlan_name};
use crate::api::network::{MachineRoute, Network};

const STEM: &str = "/etc/systemd/network/50-glacis";
const NO_AUTOCONFIGURATION: &str = "DHCP=no\nIPv6AcceptRA=no\n";

pub(super) fn files(layout: &Layout<'_>) -> String {
    let matcher = match layout.nic {
        Nic::Named(name) => format!("Name={name}"),
        // A VLAN interface or a bridge takes the MAC address of its NIC, and differs from it in its type.
        Nic::WithMac(mac) => format!("MACAddress={mac}\nType=ether"),
        Nic::AnyEthernet => format!("Name={ANY_ETHERNET}\nType=ether"),
    };
    let nic = format!("{}[Match]\n{matcher}\n\n[Network]\n{NO_AUTOCONFIGURATION}", layout.comments);
    let addressing = addressing(layout.network);
    let Some(tag) = layout.tag else { return format!("{HEADER}{STEM}.network\n{nic}{addressing}") };
    let name = vlan_name(tag);
    format!(
        "{HEADER}{STEM}.network\n\
         # This is the first of three files, each of which begins with its path. --dir writes them apart.\n\
         {nic}LinkLocalAddressing=no\nVLAN={name}\n\n\
         {HEADER}{STEM}-vlan.netdev\n[NetDev]\nName={name}\nKind=vlan\n\n[VLAN]\nId={tag}\n\n\
         {HEADER}{STEM}-vlan.network\n[Match]\nName={name}\n\n[Network]\n{NO_AUTOCONFIGURATION}{addressing}"
    )
}

/// The end of a `[Network]` section, and the `[Route]` sections after it.
fn addressing(network: &Network) -> String {
    let addresses = network.addresses.iter().chain(&network.link_addresses);
    let routes = network.routes.iter().map(|MachineRoute { to, via, on_link, source }| {
        format!(
            "\n[Route]\nDestination={to}\nGateway={via}\nGatewayOnLink={on_link}\nPreferredSource={source}\n"
        )
    });
    addresses.map(|address| format!("Address={address}\n")).chain(routes).collect()
}
