//! A SKU, as the API shows it and as evidence is judged against it.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// All that is promised about a machine's hardware.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Sku {
    /// Its name, such as `1x-l40s`.
    #[schema(example = "8x-h100-sxm5")]
    pub name: String,
    /// The kind of GPU.
    #[schema(example = "h100-sxm5")]
    pub card: String,
    /// The card's name as NVML gives it.
    pub gpu_name: String,
    /// The card's usual PCI device id.
    pub pci_device_id: PciDeviceId,
    /// Further ids under which NVIDIA sells the same card.
    #[serde(default)]
    pub other_pci_device_ids: Vec<PciDeviceId>,
    /// The memory of one GPU, with ECC on.
    pub memory_mib: u64,
    /// The PCIe generation of each GPU's link.
    pub pcie_generation: u32,
    /// The lanes of each GPU's link.
    pub pcie_width: u32,
    /// How the GPUs are joined.
    pub topology: Topology,
    /// Null when the topology is `pcie`.
    pub nvlink: Option<Nvlink>,
    /// The whole machine, of which this SKU is all or a share.
    pub chassis: Chassis,
}

/// How the GPUs of a machine reach each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Topology {
    /// Every link goes to an NVSwitch.
    Switch,
    /// Four GPUs, on a switch or each joined directly to the other three.
    SwitchOrMesh,
    /// Direct links, in fully joined fours.
    CubeMesh,
    /// PCIe cards joined by bridges, in groups of `nvlink.group`.
    Bridged,
    Pcie,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Nvlink {
    /// Links of one GPU that are up.
    pub links: u32,
    /// GB/s of one GPU, all its links and both directions.
    pub gbs: f64,
    /// How many GPUs NVLink joins.
    pub group: u32,
    /// The least all-reduce bus bandwidth of one group in GB/s. It is null only in older certificates.
    pub all_reduce_gbs: Option<f64>,
    /// The higher figure to expect with NVLink SHARP, where the switches add up the data.
    pub all_reduce_sharp_gbs: Option<f64>,
    /// Who published the all-reduce figures, or how they were derived.
    pub all_reduce_source: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Chassis {
    /// How many GPUs it holds.
    pub gpus: u32,
    /// Its memory, in GB.
    pub ram_gb: u64,
    /// How many NVMe drives it has.
    pub nvme_drives: u32,
    /// Of one drive, in units of 10^9 bytes.
    pub nvme_gb: u64,
    /// The port's speed, in Gbit/s.
    pub port_gbps: u32,
    /// The speed that the port can be upgraded to, if any.
    pub upgrade_gbps: Option<u32>,
}

/// A card that is mistaken for a better one.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LookAlike {
    pub name: String,
    pub pci_device_id: Option<PciDeviceId>,
    pub note: String,
}

/// The device half of a PCI id, written as four hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String, example = "2330")]
pub struct PciDeviceId(pub u16);

impl FromStr for PciDeviceId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        u16::from_str_radix(text, 16)
            .ok()
            .filter(|_| text.len() == 4 && !text.starts_with('+'))
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not a PCI device id: expected four hexadecimal digits"))
    }
}

impl fmt::Display for PciDeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04X}", self.0)
    }
}

impl TryFrom<String> for PciDeviceId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<PciDeviceId> for String {
    fn from(id: PciDeviceId) -> Self {
        id.to_string()
    }
}

/// The bandwidth of a PCIe link in GB/s, both directions together, as vendors round it.
pub fn pcie_gbs(generation: u32, width: u32) -> f64 {
    2_f64.powi(generation.min(16) as i32 - 2) * f64::from(width)
}
