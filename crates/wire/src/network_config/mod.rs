//! A lease's [`Network`] as the configuration files of its machine.
//!
//! Only addresses, numbers and checked names are written, so nothing in a file needs escaping.

mod netplan;
mod networkd;

use glacis_model::{mac::Mac, net::Family};
use serde::Serialize;

use crate::{
    api::{
        network::{Network, NetworkFormat, NetworkQuery},
        private_network::Member,
    },
    problem::{Code, Problem},
};

/// Each file's first line is this comment and the file's path, so that several can be told apart in one text.
const HEADER: &str = "# File: ";
/// Matches the kernel's `eth0` as well as systemd's `eno1` and `enp1s0f0`.
const ANY_ETHERNET: &str = "e*";

/// One file of a machine's configuration.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ConfigFile {
    /// Where it belongs on the machine.
    pub path: String,
    /// All of it, with the header.
    pub text: String,
}

/// How the machine's NIC is found.
#[derive(Clone, Copy)]
enum Nic<'a> {
    Named(&'a str),
    WithMac(Mac),
    AnyEthernet,
}

/// What every format has to say.
struct Layout<'a> {
    network: &'a Network,
    nic: Nic<'a>,
    /// The tag of the VLAN interface that gets the addresses; with none, the NIC itself gets them.
    tag: Option<u16>,
    /// Comment lines for the top of the first file.
    comments: String,
}

/// The files for a machine at `site`, one after another.
pub fn render(network: &Network, site: &str, query: &NetworkQuery) -> Result<String, Problem> {
    if network.routes.is_empty() {
        return Err(Code::NoGateway.because(format!(
            "site {site} has no gateway for the lease's addresses, so the machine could reach nothing; the \
             operator sets them with `glacis site update {site} --gateway4 IP --gateway6 IP`"
        )));
    }
    let nic = match (&query.interface, network.macs.first()) {
        (Some(name), _) => Nic::Named(name),
        (None, Some(mac)) => Nic::WithMac(*mac),
        (None, None) => Nic::AnyEthernet,
    };
    let tag = network.vlan.filter(|_| !query.untagged);
    let mut tags = tag.into_iter().chain(network.private.iter().map(|member| member.vlan));
    if let Nic::Named(name) = nic
        && tags.any(|tag| name == vlan_name(tag))
    {
        let detail = format!("interface: {name} is the VLAN interface to be made; name the NIC under it");
        return Err(Code::BadParameter.because(detail));
    }
    let comments = notes(network, site, nic, tag).iter().map(|note| format!("# {note}\n")).collect();
    let layout = Layout { network, nic, tag, comments };
    Ok(match query.format {
        NetworkFormat::Netplan => netplan::for_netplan(&layout),
        NetworkFormat::CloudInit => netplan::for_cloud_init(&layout),
        NetworkFormat::Networkd => networkd::files(&layout),
    })
}

/// The files in what [`render`] gave.
pub fn split(text: &str) -> Vec<ConfigFile> {
    let mut files = Vec::new();
    for line in text.split_inclusive('\n') {
        if let Some(path) = line.strip_prefix(HEADER) {
            files.push(ConfigFile { path: path.trim_end().to_owned(), text: String::new() });
        }
        if let Some(file) = files.last_mut() {
            file.text += line;
        }
    }
    files
}

fn private_address(member: &Member) -> String {
    format!("{}/{}", member.address, member.subnet.prefix_len())
}

fn vlan_name(tag: u16) -> String {
    format!("vlan{tag}")
}

/// What the reader may have to change, or would otherwise miss; one line each.
fn notes(network: &Network, site: &str, nic: Nic<'_>, tag: Option<u16>) -> Vec<String> {
    let mut notes = vec!["It sets no DNS resolvers; add your own.".to_owned()];
    match nic {
        Nic::AnyEthernet => notes.extend([
            format!(
                "No MAC address is on record, so \"{ANY_ETHERNET}\" matches every NIC, such as eth0 or eno1."
            ),
            "If the machine has more than one, name the right one with --interface.".to_owned(),
        ]),
        Nic::WithMac(_) if network.macs.len() > 1 => {
            let others = Vec::from_iter(network.macs[1..].iter().map(Mac::to_string)).join(", ");
            notes.push(format!(
                "The machine may also send from {others}; choose such a NIC with --interface."
            ));
        }
        Nic::WithMac(_) | Nic::Named(_) => {}
    }
    notes.extend(network.vlan.map(|vlan| match tag {
        Some(_) => {
            format!("The machine tags its frames with VLAN {vlan}. On an access port, use --untagged.")
        }
        None => {
            format!("The machine sends untagged frames, so its switch port must add the tag of VLAN {vlan}.")
        }
    }));
    notes.extend(network.link_addresses.iter().map(|hop| {
        format!("The routers reach the machine at {}. It sends from its leased addresses.", hop.addr())
    }));
    notes.extend(network.private.iter().map(|member| {
        format!(
            "{} is the private network {}. Its frames are always tagged.",
            vlan_name(member.vlan),
            member.network
        )
    }));
    for (family, option) in [(Family::V4, "--gateway4"), (Family::V6, "--gateway6")] {
        if !network.addresses.iter().any(|address| Family::of(address.addr()) == family) {
            notes.push(format!("The lease has no {family} address."));
        } else if !network.routes.iter().any(|route| Family::of(route.via) == family) {
            notes.push(format!(
                "There is no {family} default route, because site {site} has no {family} gateway."
            ));
            notes.push(format!("The operator sets one with `glacis site update {site} {option} IP`."));
        }
    }
    notes
}
