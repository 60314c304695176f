//! What was seen of a machine. Everywhere, `None` means "not seen", never "absent" or "fine".

use std::collections::BTreeMap;

use glacis_model::catalogue::PciDeviceId;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{driver_error::DriverError, signals::Reading};

/// The most GPUs in one machine, and the most NVLinks on one GPU, that evidence can hold.
pub const MAX_GPUS: u32 = 64;
pub const MAX_LINKS: u32 = 64;
const MAX_TEXT: usize = 1000;
const MAX_ITEMS: usize = (MAX_GPUS * MAX_GPUS) as usize;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub format: Format,
    /// How the GPUs were read. Only `glacis-attest submit` sets it, so that the certificate can say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// How many GPUs the driver has. `gpus` may describe fewer.
    pub gpu_count: Option<u32>,
    pub driver_version: Option<String>,
    /// The GPUs that were seen, in order of index.
    pub gpus: Vec<Gpu>,
    #[serde(default)]
    pub pairs: Vec<Pair>,
    #[serde(default)]
    pub host: Host,
    #[serde(default)]
    pub all_reduce: Vec<AllReduce>,
    /// Errors that belong to no GPU in `gpus`, such as the one for a GPU that could not be opened.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<DriverError>,
    /// Why something could not be seen.
    #[serde(default)]
    pub notes: Vec<String>,
    /// Signs that the inputs came from different machines.
    #[serde(default)]
    pub doubts: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    #[default]
    #[serde(rename = "glacis-evidence-1")]
    V1,
}

/// Where a statement's facts about the GPUs came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The driver was asked when the statement was made.
    Live,
    /// Files were read, which may be of any age.
    Saved,
    LiveAndSaved,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gpu {
    pub index: u32,
    /// The driver counts it but cannot reach it.
    #[serde(default)]
    pub lost: bool,
    pub name: Option<String>,
    pub uuid: Option<String>,
    pub serial: Option<String>,
    pub vbios_version: Option<String>,
    pub bus_id: Option<String>,
    pub pci_device_id: Option<PciDeviceId>,
    pub numa_node: Option<u32>,
    pub memory_mib: Option<u64>,
    pub virtualization: Option<Virtualization>,
    pub mig: Option<bool>,
    /// The highest generation that the card and the host both support.
    pub pcie_max_generation: Option<u32>,
    /// The highest generation that the card supports.
    pub pcie_card_generation: Option<u32>,
    /// The generation in use now, which can drop to 1 while the card is idle.
    pub pcie_current_generation: Option<u32>,
    pub pcie_current_width: Option<u32>,
    pub pcie_max_width: Option<u32>,
    /// Whether the driver says that nothing is running on the card.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idle: Option<bool>,
    /// The list is empty for a card that has no NVLink, or none that is up.
    pub nvlinks: Option<Vec<Link>>,
    /// How many links the driver says go to an NVSwitch.
    pub switch_links: Option<u32>,
    pub ecc: Option<bool>,
    /// The readings of the health signals, by the names in [`crate::signals::table`].
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub signals: BTreeMap<String, Reading>,
    /// The errors that the driver gave about this GPU, other than that it is lost.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<DriverError>,
    /// This field and those below repeat some of the signals, in the form that the first release used.
    pub fabric: Option<Fabric>,
    /// The count since the driver was loaded.
    pub uncorrected_ecc_errors: Option<u64>,
    pub correctable_remaps: Option<u64>,
    pub uncorrectable_remaps: Option<u64>,
    /// A row remap or, before Ampere, a page retirement waits for a reset.
    pub remap_pending: Option<bool>,
    pub remap_failed: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Virtualization {
    BareMetal,
    PassThrough,
    /// A slice of a card, seen from a guest.
    Vgpu,
    /// A card that this host cuts into slices.
    VgpuHost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fabric {
    /// The GPU reports no fabric, as on A100 boards and wherever there is no switch.
    NotSupported,
    NotStarted,
    InProgress,
    Completed,
    /// Registration ended with an error.
    Failed,
    /// Registered, but unhealthy or of limited capacity.
    Degraded,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub index: u32,
    pub active: bool,
    /// The speed in one direction.
    pub megabytes_per_second: Option<u32>,
    pub far_end: Option<FarEnd>,
    /// NVML's enum, which is not the generation and has shifted between drivers.
    pub version: Option<u32>,
    /// Errors that the link repaired by itself.
    pub corrected_errors: Option<u64>,
    /// Errors that took the link down or that it could not repair.
    pub serious_errors: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FarEnd {
    Switch,
    Gpu(u32),
    /// A CPU, or a GPU that this system does not have.
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pair {
    /// The indexes of the two GPUs, the lower one first.
    pub gpus: [u32; 2],
    /// The number of links between them, as `nvidia-smi topo -m` counts it.
    pub nvlinks: Option<u32>,
    /// `PIX`, `PXB`, `PHB`, `NODE` or `SYS`.
    pub pcie_path: Option<String>,
    pub p2p_read: Option<bool>,
    pub p2p_nvlink: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Host {
    /// What the kernel has, which is a little less than is fitted.
    pub ram_mib: Option<u64>,
    pub nvme: Option<Vec<Drive>>,
    pub nics: Option<Vec<Nic>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uplink: Option<Uplink>,
}

/// The way from the machine to the internet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Uplink {
    /// The interfaces of the preferred default routes. There is usually one, and there may be none.
    pub interfaces: Vec<String>,
    /// The ports and bonds under those interfaces. Where there are several, any may carry the traffic.
    pub ports: Vec<Port>,
}

/// A physical port, or a bond of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Port {
    pub name: String,
    /// For a bond, this is the total of the members that can send now.
    pub speed_mbps: Option<u32>,
    /// The members of a bond. A physical port has none.
    pub members: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Drive {
    pub name: String,
    pub model: Option<String>,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Nic {
    pub name: String,
    /// The speed is not known while the link is down.
    pub speed_mbps: Option<u32>,
    pub numa_node: Option<u32>,
}

/// The largest message size of one `all_reduce_perf` run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AllReduce {
    pub ranks: Option<u32>,
    pub bytes: u64,
    pub busbw_gbs: f64,
    pub wrong_results: bool,
    /// The error with which the run ended early.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crash: Option<String>,
}

impl Source {
    /// The words that a report uses for it.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Live => "read live from the driver",
            Self::Saved => "read from saved output, which may be older than this report",
            Self::LiveAndSaved => "read live from the driver, with saved output added",
        }
    }
}

impl Evidence {
    pub fn gpu(&self, index: u32) -> Option<&Gpu> {
        self.gpus.iter().find(|gpu| gpu.index == index)
    }

    pub fn pair(&self, a: u32, b: u32) -> Option<&Pair> {
        self.pairs.iter().find(|pair| pair.gpus == [a.min(b), a.max(b)])
    }

    /// Whether `gpus` describes every GPU that the machine has.
    pub fn is_complete(&self) -> bool {
        self.gpu_count.is_some_and(|count| count as usize == self.gpus.len())
    }

    /// Checks what judging and printing rely on: bounded sizes, ordered indexes, and no control characters.
    pub fn validate(&self) -> Result<(), String> {
        let count = self.gpu_count.unwrap_or(MAX_GPUS);
        if count > MAX_GPUS || self.gpus.iter().any(|gpu| gpu.index >= MAX_GPUS) {
            return Err(format!("it has more than the limit of {MAX_GPUS} GPUs"));
        }
        if let Some(gpu) = self.gpus.iter().find(|gpu| gpu.index >= count) {
            return Err(format!("it counts {count} GPUs but describes GPU {}", gpu.index));
        }
        if let Some([_, gpu]) = self.gpus.array_windows().find(|[a, b]| a.index >= b.index) {
            return Err(format!("GPU {} is listed twice or out of order", gpu.index));
        }
        for gpu in &self.gpus {
            let links = gpu.nvlinks.as_deref().unwrap_or_default();
            if !links.is_sorted_by(|a, b| a.index < b.index) {
                return Err(format!("a link of GPU {} is listed twice or out of order", gpu.index));
            }
        }
        let links = self.gpus.iter().flat_map(|gpu| gpu.nvlinks.iter().flatten()).map(|link| link.index);
        let bonded = self.pairs.iter().filter_map(|pair| pair.nvlinks);
        let switched = self.gpus.iter().filter_map(|gpu| gpu.switch_links);
        if links.chain(bonded).chain(switched).any(|links| links > MAX_LINKS) {
            return Err(format!("it has more than the limit of {MAX_LINKS} links on a GPU"));
        }
        plain(&serde_json::to_value(self).map_err(|error| error.to_string())?)
    }
}

fn plain(value: &Value) -> Result<(), String> {
    match value {
        Value::String(text) if text.len() > MAX_TEXT => Err(format!("a value is over {MAX_TEXT} bytes long")),
        Value::String(text) if text.contains(char::is_control) => {
            Err(format!("the value {text:?} holds a control character"))
        }
        Value::Array(items) if items.len() > MAX_ITEMS => Err(format!("a list has over {MAX_ITEMS} items")),
        Value::Array(items) => items.iter().try_for_each(plain),
        Value::Object(fields) if fields.len() > MAX_ITEMS => Err(format!("a map has over {MAX_ITEMS} items")),
        Value::Object(fields) => fields.values().try_for_each(plain),
        _ => Ok(()),
    }
}

impl Gpu {
    pub fn new(index: u32) -> Self {
        Self { index, ..Self::default() }
    }

    /// Whether MIG or vGPU has cut the card up. The driver then answers "not supported" for much that it has.
    pub fn is_partitioned(&self) -> bool {
        self.mig == Some(true) || self.virtualization == Some(Virtualization::Vgpu)
    }

    /// The links that are up, if the links were seen.
    pub fn active_links(&self) -> Option<impl Iterator<Item = &Link> + Clone> {
        Some(self.nvlinks.as_ref()?.iter().filter(|link| link.active))
    }
}

/// Whether two names are of one card. Older drivers leave out the "NVIDIA".
pub(crate) fn same_card(a: &str, b: &str) -> bool {
    a.trim_start_matches("NVIDIA ") == b.trim_start_matches("NVIDIA ")
}

/// A UUID or serial number, unless it was blanked out with zeros.
pub fn identifier(text: &str) -> Option<String> {
    let blank = text.trim_start_matches("GPU-").chars().all(|c| matches!(c, '0' | '-'));
    (!blank).then(|| text.to_owned())
}
