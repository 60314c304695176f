//! Netplan's YAML, which is also version 2 of cloud-init's network config.
//!
//! Every string is quoted, since YAML 1.1 reads a MAC address of digits, or a NIC named `no`, as another type.

use super::{ANY_ETHERNET, HEADER, Layout, Nic, private_address, vlan_name};
use crate::api::network::{MachineRoute, Network};

/// Netplan's id for a NIC whose name is not known.
const NIC_ID: &str = "glacis";
const NO_AUTOCONFIGURATION: [&str; 3] = ["dhcp4: false", "dhcp6: false", "accept-ra: false"];

pub(super) fn for_netplan(layout: &Layout<'_>) -> String {
    format!("{HEADER}/etc/netplan/50-glacis.yaml\n{}{}", layout.comments, document(layout))
}

pub(super) fn for_cloud_init(layout: &Layout<'_>) -> String {
    format!(
        "{HEADER}/etc/cloud/cloud.cfg.d/50-glacis.cfg\n\
         # It is also the network-config of a NoCloud seed. It is not user data.\n\
         # The image needs netplan: cloud-init's other renderers can drop on-link and the source address.\n{}{}",
        layout.comments,
        document(layout)
    )
}

fn document(layout: &Layout<'_>) -> String {
    let (id, matcher) = match layout.nic {
        Nic::Named(name) => (name, None),
        Nic::WithMac(mac) => (NIC_ID, Some(format!("  macaddress: \"{mac}\""))),
        Nic::AnyEthernet => (NIC_ID, Some(format!("  name: \"{ANY_ETHERNET}\""))),
    };
    let mut nic = matcher.map_or_else(Vec::new, |matcher| vec!["match:".to_owned(), matcher]);
    nic.extend(NO_AUTOCONFIGURATION.map(str::to_owned));
    let vlan = |tag: u16, addressing: Vec<String>| {
        let link = [format!("id: {tag}"), format!("link: \"{id}\"")];
        device(&vlan_name(tag), &[&link[..], &NO_AUTOCONFIGURATION.map(str::to_owned), &addressing].concat())
    };
    let mut vlans = String::new();
    match layout.tag {
        None => nic.extend(addressing(layout.network)),
        Some(tag) => {
            nic.push("link-local: []".to_owned());
            vlans += &vlan(tag, addressing(layout.network));
        }
    }
    for member in &layout.network.private {
        vlans +=
            &vlan(member.vlan, vec!["addresses:".to_owned(), format!("  - \"{}\"", private_address(member))]);
    }
    let heading = if vlans.is_empty() { "" } else { "  vlans:\n" };
    format!("network:\n  version: 2\n  ethernets:\n{}{heading}{vlans}", device(id, &nic))
}

fn device(id: &str, settings: &[String]) -> String {
    let settings: String = settings.iter().map(|line| format!("      {line}\n")).collect();
    format!("    \"{id}\":\n{settings}")
}

fn addressing(network: &Network) -> Vec<String> {
    let mut lines = vec!["addresses:".to_owned()];
    let addresses = network.addresses.iter().chain(&network.link_addresses);
    lines.extend(addresses.map(|address| format!("  - \"{address}\"")));
    lines.push("routes:".to_owned());
    for MachineRoute { to, via, on_link, source } in &network.routes {
        lines.extend([
            format!("  - to: \"{to}\""),
            format!("    via: \"{via}\""),
            format!("    on-link: {on_link}"),
            format!("    from: \"{source}\""),
        ]);
    }
    lines
}
