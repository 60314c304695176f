//! The real captures under `GLACIS_CORPUS`.

use std::{
    env,
    fs::{self, File},
    net::IpAddr,
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use etherparse::{Ipv4Header, LaxLinkExtSlice, LaxNetSlice, LaxSlicedPacket};
use pcap_file::pcap::PcapReader;

/// One unicast IP packet of a capture.
pub struct Recorded {
    /// Whether it is from the lower of its two addresses.
    pub from_lower: bool,
    /// The Ethernet header, with its tags.
    pub link_header: Vec<u8>,
    packet: Vec<u8>,
}

/// Each capture's name, and its unicast packets of one family.
pub fn captures(ipv4: bool) -> Result<Vec<(String, Vec<Recorded>)>> {
    let corpus = env::var_os("GLACIS_CORPUS").context("GLACIS_CORPUS is not set")?;
    let mut captures = Vec::new();
    for entry in fs::read_dir(Path::new(&corpus).join("captures"))? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "pcap") {
            let name = path.display().to_string();
            captures.push((name.clone(), unicast_packets(&path, ipv4).context(name)?));
        }
    }
    ensure!(captures.iter().any(|(_, packets)| !packets.is_empty()), "the corpus has no captures");
    Ok(captures)
}

fn unicast_packets(path: &Path, ipv4: bool) -> Result<Vec<Recorded>> {
    let mut reader = PcapReader::new(File::open(path)?)?;
    let mut packets = Vec::new();
    while let Some(record) = reader.next_raw_packet() {
        let frame = record?.data;
        let is_unicast = frame.first().is_some_and(|byte| byte & 1 == 0);
        let Ok(sliced) = LaxSlicedPacket::from_ethernet(&frame) else { continue };
        let tags =
            sliced.link_exts.iter().filter(|header| matches!(header, LaxLinkExtSlice::Vlan(_))).count();
        let (link_header, packet) = frame.split_at(14 + 4 * tags);
        let (from, to) = match (sliced.net, ipv4) {
            (Some(LaxNetSlice::Ipv4(_)), true) => (&packet[12..16], &packet[16..20]),
            (Some(LaxNetSlice::Ipv6(_)), false) => (&packet[8..24], &packet[24..40]),
            _ => continue,
        };
        if is_unicast {
            packets.push(Recorded {
                from_lower: from < to,
                link_header: link_header.to_vec(),
                packet: packet.to_vec(),
            });
        }
    }
    Ok(packets)
}

impl Recorded {
    /// The transport's checksum is left wrong, so the host at the far end keeps out of the conversation.
    pub fn readdressed(&self, from: IpAddr, to: IpAddr) -> Result<Vec<u8>> {
        let packet = &self.packet;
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
}
