//! One card: identity, PCIe, memory and fabric.

use glacis_evidence::facts::{Fabric, Gpu, Virtualization, identifier};
use glacis_model::catalogue::PciDeviceId;
use nvml_wrapper_sys::bindings as sys;

use super::library::{Code, Device, text};

pub(super) fn describe(device: Device, index: u32) -> Gpu {
    let (name, pci, memory) = (device.name(), device.pci().ok(), device.memory());
    let rows = device.remapped_rows().ok();
    let retirement = device.retirement_pending().ok().map(|pending| pending != 0);
    let uncorrected = sys::nvmlMemoryErrorType_enum_NVML_MEMORY_ERROR_TYPE_UNCORRECTED;
    Gpu {
        // The name may come from the driver's cache; the memory never does.
        lost: name == Err(Code::GPU_IS_LOST) || matches!(memory, Err(Code::GPU_IS_LOST)),
        name: name.ok(),
        uuid: device.uuid().ok().as_deref().and_then(identifier),
        serial: device.serial().ok().as_deref().and_then(identifier),
        vbios_version: device.vbios_version().ok(),
        bus_id: pci.map(|pci| text(&pci.busId).to_uppercase()),
        pci_device_id: pci.map(|pci| PciDeviceId((pci.pciDeviceId >> 16) as u16)),
        memory_mib: memory.ok().map(|memory| memory.total >> 20),
        virtualization: device.virtualization().ok().and_then(virtualization),
        mig: match device.mig() {
            Err(Code::NOT_SUPPORTED | Code::FUNCTION_NOT_FOUND) => Some(false),
            answer => answer.ok(),
        },
        pcie_max_generation: device.pcie_max_generation().ok(),
        pcie_card_generation: device.pcie_card_generation().ok(),
        pcie_current_generation: device.pcie_current_generation().ok(),
        pcie_current_width: device.pcie_current_width().ok(),
        pcie_max_width: device.pcie_max_width().ok(),
        fabric: fabric(device),
        ecc: device.ecc().ok(),
        uncorrected_ecc_errors: device
            .ecc_errors(uncorrected, sys::nvmlEccCounterType_enum_NVML_VOLATILE_ECC)
            .ok(),
        correctable_remaps: rows.map(|(correctable, ..)| correctable.into()),
        uncorrectable_remaps: rows.map(|(_, uncorrectable, ..)| uncorrectable.into()),
        remap_pending: rows.map(|(_, _, pending, _)| pending).max(retirement),
        // A card that retires pages has no remapping to fail.
        remap_failed: rows.map(|(.., failed)| failed).or(retirement.map(|_| false)),
        ..Gpu::new(index)
    }
}

pub(super) fn hides_links(gpu: &Gpu) -> bool {
    gpu.mig == Some(true) || gpu.virtualization == Some(Virtualization::Vgpu)
}

fn virtualization(mode: u32) -> Option<Virtualization> {
    match mode {
        sys::nvmlGpuVirtualizationMode_NVML_GPU_VIRTUALIZATION_MODE_NONE => Some(Virtualization::BareMetal),
        sys::nvmlGpuVirtualizationMode_NVML_GPU_VIRTUALIZATION_MODE_PASSTHROUGH => {
            Some(Virtualization::PassThrough)
        }
        sys::nvmlGpuVirtualizationMode_NVML_GPU_VIRTUALIZATION_MODE_VGPU => Some(Virtualization::Vgpu),
        sys::nvmlGpuVirtualizationMode_NVML_GPU_VIRTUALIZATION_MODE_HOST_VGPU
        | sys::nvmlGpuVirtualizationMode_NVML_GPU_VIRTUALIZATION_MODE_HOST_VSGA => {
            Some(Virtualization::VgpuHost)
        }
        _ => None,
    }
}

fn fabric(device: Device) -> Option<Fabric> {
    // Only recent drivers know the version of this call that has a health summary.
    let answer = device.fabric().map(|info| (info.state, info.status, info.healthSummary));
    let (state, status, health) =
        match answer.or_else(|_| device.old_fabric().map(|info| (info.state, info.status, 0))) {
            Ok(info) => info,
            Err(code) => return (code == Code::NOT_SUPPORTED).then_some(Fabric::NotSupported),
        };
    Some(match (state.into(), health.into()) {
        (sys::NVML_GPU_FABRIC_STATE_NOT_SUPPORTED, _) => Fabric::NotSupported,
        (sys::NVML_GPU_FABRIC_STATE_NOT_STARTED, _) => Fabric::NotStarted,
        (sys::NVML_GPU_FABRIC_STATE_IN_PROGRESS, _) => Fabric::InProgress,
        (sys::NVML_GPU_FABRIC_STATE_COMPLETED, _) if status != sys::nvmlReturn_enum_NVML_SUCCESS => {
            Fabric::Failed
        }
        (
            sys::NVML_GPU_FABRIC_STATE_COMPLETED,
            sys::NVML_GPU_FABRIC_HEALTH_SUMMARY_UNHEALTHY
            | sys::NVML_GPU_FABRIC_HEALTH_SUMMARY_LIMITED_CAPACITY,
        ) => Fabric::Degraded,
        (sys::NVML_GPU_FABRIC_STATE_COMPLETED, _) => Fabric::Completed,
        _ => return None,
    })
}
