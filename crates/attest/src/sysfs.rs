//! The chassis, from sysfs: RAM, NVMe drives, NICs, and the NUMA node of each GPU.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    str::FromStr,
};

use glacis_evidence::{
    Evidence,
    facts::{Drive, Host, Nic},
};

/// Whatever a drive's block size, sysfs counts in these.
const SECTOR_BYTES: u64 = 512;
const ARPHRD_ETHER: u32 = 1;

/// `interface` is the public interface, where the user has named it.
pub(crate) fn host(root: &Path, interface: Option<&str>) -> Host {
    Host {
        ram_mib: ram_mib(root),
        nvme: nvme(root),
        nics: nics(root),
        uplink: crate::uplink::find(root, interface),
    }
}

pub(crate) fn add_numa_nodes(evidence: &mut Evidence, root: &Path) {
    for gpu in &mut evidence.gpus {
        gpu.numa_node = gpu.bus_id.as_deref().and_then(|bus_id| {
            // NVML writes the domain with eight digits, and sysfs with four or more.
            let (domain, rest) = bus_id.split_once(':')?;
            let name = format!("{:04x}:{}", u32::from_str_radix(domain, 16).ok()?, rest.to_lowercase());
            value(root.join("bus/pci/devices").join(name).join("numa_node"))
        });
    }
}

/// The value in a file. When `T` is unsigned, the -1 that stands for an unknown speed or node gives `None`.
fn value<T: FromStr>(path: PathBuf) -> Option<T> {
    fs::read_to_string(path).ok()?.trim().replace(char::is_control, "").parse().ok()
}

pub(crate) fn entries(directory: PathBuf) -> Option<BTreeMap<String, PathBuf>> {
    let entries = fs::read_dir(directory).ok()?.flatten();
    Some(
        entries
            .map(|entry| (entry.file_name().to_string_lossy().replace(char::is_control, "?"), entry.path()))
            .collect(),
    )
}

fn ram_mib(root: &Path) -> Option<u64> {
    let mut kib = None;
    for (name, node) in entries(root.join("devices/system/node"))? {
        if name.strip_prefix("node").is_some_and(|number| number.parse::<u32>().is_ok()) {
            let text = fs::read_to_string(node.join("meminfo")).ok()?;
            let total: u64 = text.split_once("MemTotal:")?.1.split_whitespace().next()?.parse().ok()?;
            kib = Some(total.saturating_add(kib.unwrap_or(0)));
        }
    }
    kib.map(|kib| kib >> 10)
}

/// One entry for each drive, with the sizes of its namespaces added up.
fn nvme(root: &Path) -> Option<Vec<Drive>> {
    let mut drives = BTreeMap::new();
    for (name, path) in entries(root.join("block"))? {
        // `nvme0n1`; multipath's `nvme0c0n1` is the same namespace again.
        let number = name.strip_prefix("nvme").and_then(|rest| rest.split_once('n')?.0.parse::<u32>().ok());
        let Some(number) = number.filter(|_| is_local(&path)) else { continue };
        let drive = drives.entry(number).or_insert_with(|| Drive {
            name: format!("nvme{number}"),
            model: value(path.join("device/model")),
            bytes: 0,
        });
        drive.bytes =
            drive.bytes.saturating_add(value::<u64>(path.join("size"))?.saturating_mul(SECTOR_BYTES));
    }
    Some(drives.into_values().collect())
}

/// Whether a namespace is in this machine and not across a network. With multipath its `device` is a
/// subsystem, which holds the controllers.
fn is_local(namespace: &Path) -> bool {
    let device = namespace.join("device");
    let controllers =
        entries(device.clone()).into_iter().flatten().filter(|(name, _)| name.starts_with("nvme"));
    let mut places = controllers.map(|(_, path)| path).chain([device]);
    places
        .find_map(|path| value::<String>(path.join("transport")))
        .is_none_or(|transport| transport == "pcie")
}

/// Physical Ethernet ports; bonds, VLANs and bridges have no `device`.
fn nics(root: &Path) -> Option<Vec<Nic>> {
    let ports = entries(root.join("class/net"))?
        .into_iter()
        .filter(|(_, path)| path.join("device").exists() && value(path.join("type")) == Some(ARPHRD_ETHER));
    let nics = ports.map(|(name, path)| Nic {
        name,
        speed_mbps: speed_mbps(&path),
        numa_node: value(path.join("device/numa_node")),
    });
    Some(nics.collect())
}

/// The speed of a network interface. Drivers write 0, -1 or the largest number when they do not know it.
pub(crate) fn speed_mbps(interface: &Path) -> Option<u32> {
    value(interface.join("speed")).filter(|speed| (1..u32::MAX).contains(speed))
}
