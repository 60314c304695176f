//! Real captures, readdressed and played through the router.

use std::{
    env,
    fs::{self, File},
    net::IpAddr,
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use etherparse::{Ipv4Header, LaxLinkExtSlice, LaxNetSlice, LaxSlicedPacket};
use pcap_file::pcap::PcapReader;

use crate::{Internet, Lab, Packet, Tenant, wait_until};

/// Plays every unicast packet of the family of `address`, with the machine as each of the two parties in turn.
pub(super) fn replay(lab: &Lab, tenant: &Tenant, address: IpAddr) -> Result<()> {
    let corpus = env::var_os("GLACIS_CORPUS").context("GLACIS_CORPUS is not set")?;
    let (inbound, outbound) = (lab.inbound_wire()?, lab.outbound_wire(&tenant.machine)?);
    let far = Internet::facing(address);

    // Some of the captures are of mail, and some have large frames.
    lab.site.set_mtu(&[&tenant.machine], 9100)?;
    lab.operator.set_smtp(address, true)?;
    let mail = outbound.ethernet.frame(&Packet::syn((address, 40_000).into(), (far, 25).into()));
    wait_until("port 25 to open", || outbound.passes(&mail))?;

    let mut played = 0;
    for entry in fs::read_dir(Path::new(&corpus).join("captures"))? {
        let path = entry?.path();
        if path.extension().is_none_or(|extension| extension != "pcap") {
            continue;
        }
        let packets =
            unicast_packets(&path, address.is_ipv4()).with_context(|| path.display().to_string())?;
        for machine_is_lower in [true, false] {
            for (from_lower, packet) in &packets {
                let (wire, from, to) = if *from_lower == machine_is_lower {
                    (&outbound, address, far)
                } else {
                    (&inbound, far, address)
                };
                let ether_type = if address.is_ipv4() { 0x0800 } else { 0x86dd };
                wire.send(&wire.ethernet.raw(ether_type, &readdressed(packet, from, to)?))?;
                played += 1;
            }
        }
    }
    ensure!(played > 0, "the corpus has no captures");
    Ok(())
}

/// Each IP packet, and whether it is from the lower of its two addresses.
fn unicast_packets(path: &Path, ipv4: bool) -> Result<Vec<(bool, Vec<u8>)>> {
    let mut reader = PcapReader::new(File::open(path)?)?;
    let mut packets = Vec::new();
    while let Some(record) = reader.next_raw_packet() {
        let frame = record?.data;
        let is_unicast = frame.first().is_some_and(|byte| byte & 1 == 0);
        let Ok(sliced) = LaxSlicedPacket::from_ethernet(&frame) else { continue };
        let tags =
            sliced.link_exts.iter().filter(|header| matches!(header, LaxLinkExtSlice::Vlan(_))).count();
        let packet = &frame[14 + 4 * tags..];
        let (from, to) = match (sliced.net, ipv4) {
            (Some(LaxNetSlice::Ipv4(_)), true) => (&packet[12..16], &packet[16..20]),
            (Some(LaxNetSlice::Ipv6(_)), false) => (&packet[8..24], &packet[24..40]),
            _ => continue,
        };
        if is_unicast {
            packets.push((from < to, packet.to_vec()));
        }
    }
    Ok(packets)
}

/// The transport's checksum is left wrong, so the host at the far end keeps out of the conversation.
fn readdressed(packet: &[u8], from: IpAddr, to: IpAddr) -> Result<Vec<u8>> {
    Ok(match (from, to) {
        (IpAddr::V6(from), IpAddr::V6(to)) => {
            [&packet[..8], &from.octets(), &to.octets(), &packet[40..]].concat()
        }
        (IpAddr::V4(from), IpAddr::V4(to)) => {
            let (mut header, rest) = Ipv4Header::from_slice(packet)?;
            (header.source, header.destination) = (from.octets(), to.octets());
            header.header_checksum = header.calc_header_checksum();
            [&header.to_bytes()[..], rest].concat()
        }
        _ => bail!("{from} and {to} are of different families"),
    })
}
