//! The chassis: RAM, drives and port.

use glacis_model::catalogue::Chassis;

use super::{Check, Finding, check, not_seen, pass_if, unknown};
use crate::{
    facts::{Drive, Host, Nic},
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
    let port = host.nics.as_deref().map(|nics| port(nics, sold));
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

fn port(nics: &[Nic], sold: &Chassis) -> Finding {
    match nics
        .iter()
        .rev()
        .filter_map(|nic| Some((nic.speed_mbps?, &nic.name)))
        .max_by_key(|(speed, _)| *speed)
    {
        Some((mbps, name)) => {
            pass_if(mbps / 1000 >= sold.port_gbps, format!("{} Gbit/s on {name}", f64::from(mbps) / 1000.0))
        }
        None => unknown("no Ethernet port gives its speed"),
    }
}
