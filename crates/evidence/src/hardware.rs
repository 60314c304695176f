//! Evidence cut down to what a picture of the machine needs.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Evidence, Matrix, facts::Gpu};

/// The GPUs that a machine reported, and the links between them. Null stands for what was not seen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Hardware {
    /// The version of NVIDIA's driver.
    pub driver_version: Option<String>,
    /// Each GPU that the driver saw.
    pub gpus: Vec<HardwareGpu>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct HardwareGpu {
    /// Its number, as in `nvidia-smi`.
    pub index: u32,
    /// The product's name.
    pub name: Option<String>,
    /// It names this one card for life.
    pub uuid: Option<String>,
    /// Its memory, in MiB.
    pub memory_mib: Option<u64>,
    /// How many NVLinks join it to each GPU, in the order of `gpus`; 0 to itself.
    pub nvlinks: Vec<Option<u32>>,
}

impl From<&Evidence> for Hardware {
    fn from(evidence: &Evidence) -> Self {
        let links =
            |a: &Gpu, b: &Gpu| if a.index == b.index { Some(0) } else { Matrix(evidence).links(a, b) };
        let describe = |gpu: &Gpu| HardwareGpu {
            index: gpu.index,
            name: gpu.name.clone(),
            uuid: gpu.uuid.clone(),
            memory_mib: gpu.memory_mib,
            nvlinks: evidence.gpus.iter().map(|other| links(gpu, other)).collect(),
        };
        Self {
            driver_version: evidence.driver_version.clone(),
            gpus: evidence.gpus.iter().map(describe).collect(),
        }
    }
}
