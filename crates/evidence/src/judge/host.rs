//! The chassis: RAM, drives and port.

use glacis_model::catalogue::Chassis;

use super::{Check, Finding, check, not_seen, pass_if, unknown};
use crate::{
    facts::{Drive, Host, Port},
    words,
};

/// Firmware and kernel keep about 2% of the RAM; a dead module of 32 costs 3% more.
const RAM_SHARE: f64 = 0.96;
const DRIVE_SHARE: f64 = 0.98;

pub(super) fn checks(host: &Host, sold: &Chassis) -> [Check; 3] {
    let ram = host.ram_mib.map(|mib| {
        let gb = mib as f64 / 1024.0;
        pass_if(gb >= sold.ram_gb as f64 * RAM_SHARE, format!("{gb:.0} GB usable"))
    });
    let drives = host.nvme.as_deref().map(|drives| nvme(drives, sold));
    let port = port(host, sold);
    [
        check("ram", format!("{} GB", sold.ram_gb), ram.unwrap_or_else(not_seen)),
        check(
            "nvme",
            format!("{} × {}", sold.nvme_drives, terabytes(sold.nvme_gb as f64 * 1e9)),
            drives.unwrap_or_else(not_seen),
        ),
        check("nic_speed", format!("{} Gbit/s", sold.port_gbps), port.unwrap_or_else(not_seen)),
    ]
}

fn terabytes(bytes: f64) -> String {
    format!("{} TB", (bytes / 1e10).round() / 100.0)
}

fn nvme(drives: &[Drive], sold: &Chassis) -> Finding {
    let large = drives.iter().filter(|drive| drive.bytes as f64 >= sold.nvme_gb as f64 * 1e9 * DRIVE_SHARE);
    let sizes = words::gather(drives.iter().map(|drive| (terabytes(drive.bytes as f64), ())));
    let found = words::join(sizes.iter().map(|(size, drives)| format!("{} × {size}", drives.len())), ", ");
    pass_if(
        large.count() >= sold.nvme_drives as usize,
        if drives.is_empty() { "none".to_owned() } else { found },
    )
}

/// Judges what carries the public route. A faster card on a private network does not count.
fn port(host: &Host, sold: &Chassis) -> Option<Finding> {
    let Some(uplink) = &host.uplink else {
        // Without the routes, any port that is up could be the public one.
        let up = host.nics.as_ref()?.iter().filter(|nic| nic.speed_mbps.is_some());
        let ports: Vec<Port> = up
            .map(|nic| Port { name: nic.name.clone(), speed_mbps: nic.speed_mbps, members: Vec::new() })
            .collect();
        return Some(if ports.is_empty() {
            unknown("no Ethernet port gives its speed")
        } else {
            any_of(&ports, sold)
        });
    };
    Some(match (uplink.interfaces.join(", ").as_str(), uplink.ports.is_empty()) {
        ("", _) => unknown("there is no default route; name the public interface with --interface"),
        (names, true) => {
            unknown(format!("{names} leads to no physical port; name the port with --interface"))
        }
        _ => any_of(&uplink.ports, sold),
    })
}

/// Passes if each of the ports is fast enough, and fails if they are too slow even together.
fn any_of(ports: &[Port], sold: &Chassis) -> Finding {
    let describe = |port: &Port| {
        let speed = port
            .speed_mbps
            .map_or("no speed".to_owned(), |mbps| format!("{} Gbit/s", f64::from(mbps) / 1000.0));
        let members =
            if port.members.is_empty() { String::new() } else { format!(" ({})", port.members.join(" + ")) };
        format!("{speed} on {}{members}", port.name)
    };
    let found = words::some(&ports.iter().map(describe).collect::<Vec<_>>(), ", ");
    let sold_mbps = u64::from(sold.port_gbps) * 1000;
    match ports.iter().map(|port| port.speed_mbps.map(u64::from)).collect::<Option<Vec<_>>>() {
        None => unknown(found),
        Some(speeds) if speeds.iter().all(|speed| *speed >= sold_mbps) => pass_if(true, found),
        Some(speeds) if speeds.iter().sum::<u64>() < sold_mbps => pass_if(false, found),
        Some(_) => unknown(format!("{found}; name the one that carries the public route with --interface")),
    }
}
