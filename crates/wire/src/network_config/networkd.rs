//! The files of systemd-networkd: one `.network` file, and two more for each VLAN.

use super::{ANY_ETHERNET, HEADER, Layout, Nic, private_address, vlan_name};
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
    let mut nic = format!("{}[Match]\n{matcher}\n\n[Network]\n{NO_AUTOCONFIGURATION}", layout.comments);
    let mut others = String::new();
    let public = layout.tag.map(|tag| ("vlan".to_owned(), tag, addressing(layout.network)));
    let private = layout.network.private.iter().map(|member| {
        (format!("private-{}", member.vlan), member.vlan, format!("Address={}\n", private_address(member)))
    });
    for (suffix, tag, addressing) in public.into_iter().chain(private) {
        let name = vlan_name(tag);
        nic += &format!("VLAN={name}\n");
        others += &format!(
            "\n{HEADER}{STEM}-{suffix}.netdev\n[NetDev]\nName={name}\nKind=vlan\n\n[VLAN]\nId={tag}\n\n\
             {HEADER}{STEM}-{suffix}.network\n[Match]\nName={name}\n\n[Network]\n{NO_AUTOCONFIGURATION}{addressing}"
        );
    }
    nic += &if layout.tag.is_some() {
        "LinkLocalAddressing=no\n".to_owned()
    } else {
        addressing(layout.network)
    };
    let note = if others.is_empty() {
        ""
    } else {
        "# This is the first of several files, each of which begins with its path. --dir writes them apart.\n"
    };
    format!("{HEADER}{STEM}.network\n{note}{nic}{others}")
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
