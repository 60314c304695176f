//! One card: its identity, its PCIe link and its health.

use glacis_evidence::{
    driver_error::DriverError,
    facts::{Gpu, Virtualization, identifier},
};
use glacis_model::catalogue::PciDeviceId;
use nvml_wrapper_sys::bindings as sys;

use super::{
    health,
    library::{Code, Device, text},
};

pub(super) fn describe(device: Device, index: u32) -> Gpu {
    let (name, pci, memory) = (device.name(), device.pci().ok(), device.memory());
    let (mode, clock_events) = (device.virtualization().ok(), health::clock_events(device));
    let mut gpu = Gpu {
        name: name.ok(),
        uuid: device.uuid().ok().as_deref().and_then(identifier),
        serial: device.serial().ok().as_deref().and_then(identifier),
        vbios_version: device.vbios_version().ok(),
        bus_id: pci.map(|pci| text(&pci.busId).to_uppercase()),
        pci_device_id: pci.map(|pci| PciDeviceId((pci.pciDeviceId >> 16) as u16)),
        memory_mib: memory.ok().map(|memory| memory.total >> 20),
        virtualization: mode.and_then(virtualization),
        mig: match device.mig() {
            Err(Code::NOT_SUPPORTED | Code::FUNCTION_NOT_FOUND) => Some(false),
            answer => answer.ok(),
        },
        pcie_max_generation: device.pcie_max_generation().ok(),
        pcie_card_generation: device.pcie_card_generation().ok(),
        pcie_current_generation: device.pcie_current_generation().ok(),
        pcie_current_width: device.pcie_current_width().ok(),
        pcie_max_width: device.pcie_max_width().ok(),
        idle: clock_events.ok().map(|events| events & u64::from(sys::nvmlClocksEventReasonGpuIdle) != 0),
        ecc: device.ecc().ok(),
        ..Gpu::new(index)
    };
    if let (Some(mode), None) = (mode, gpu.virtualization) {
        gpu.record_error(DriverError::new("nvmlDeviceGetVirtualizationMode", &format!("mode {mode}")));
    }
    gpu.record(health::read(device, clock_events));
    keep_errors(device, &mut gpu);
    gpu
}

pub(super) fn keep_errors(device: Device, gpu: &mut Gpu) {
    device.errors().into_iter().for_each(|error| gpu.record_error(error));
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
