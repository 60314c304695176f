//! One card's NVLinks, and how two cards reach each other.

use glacis_evidence::facts::{FarEnd, Link, MAX_LINKS, Pair};
use nvml_wrapper_sys::bindings::{self as sys, field_id as field};

use super::library::{Answer, Code, Device, text};

/// Link numbers go up to 35, past the `NVML_NVLINK_MAX_LINKS` of older headers.
const LINK_NUMBERS: u32 = 36;
/// The bus id that an NVSwitch may show.
const NO_BUS_ID: &str = "FFFFFFFF:FF:FF.0";
/// Error counters up to Hopper, then those of Blackwell. A card has one set or the other.
const CORRECTED: [u32; 5] = [
    field::NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY,
    field::NVML_FI_DEV_NVLINK_ERROR_DL_CRC,
    field::NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS,
    field::NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_SUCCESSFUL_EVENTS,
    field::NVML_FI_DEV_NVLINK_COUNT_EFFECTIVE_ERRORS,
];
const SERIOUS: [u32; 4] = [
    field::NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY,
    field::NVML_FI_DEV_NVLINK_COUNT_LOCAL_LINK_INTEGRITY_ERRORS,
    field::NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS,
    field::NVML_FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS,
];

pub(super) struct Seen {
    pub(super) links: Answer<Vec<Link>>,
    pub(super) to_switch: Option<u32>,
}

/// `bus_ids` are those of the machine's GPUs, by index.
pub(super) fn describe(device: Device, bus_ids: &[Option<String>]) -> Seen {
    let to_switch = device.field(field::NVML_FI_DEV_NVSWITCH_CONNECTED_LINK_COUNT, 0).ok();
    Seen {
        links: (0..LINK_NUMBERS).filter_map(|index| link(device, index, bus_ids).transpose()).collect(),
        to_switch: to_switch.and_then(|count| u32::try_from(count).ok()).filter(|count| *count <= MAX_LINKS),
    }
}

fn link(device: Device, index: u32, bus_ids: &[Option<String>]) -> Answer<Option<Link>> {
    let enabled = match device.link_state(index) {
        Ok(state) => state != 0,
        // Either can mean that there is no such link.
        Err(Code::NOT_SUPPORTED | Code::INVALID_ARGUMENT) => return Ok(None),
        Err(code) => return Err(code),
    };
    let sum =
        |ids: &[u32]| ids.iter().filter_map(|&id| device.field(id, index).ok()).reduce(u64::saturating_add);
    let link =
        Link { index, corrected_errors: sum(&CORRECTED), serious_errors: sum(&SERIOUS), ..Link::default() };
    let asleep = || {
        device.field(field::NVML_FI_DEV_NVLINK_GET_STATE, index) == Ok(sys::NVML_NVLINK_STATE_SLEEP.into())
    };
    if !enabled && !asleep() {
        return Ok(Some(link));
    }
    let speed = device
        .field(field::NVML_FI_DEV_NVLINK_GET_SPEED, index)
        .or_else(|_| device.field(field::NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON, 0));
    Ok(Some(Link {
        active: true,
        megabytes_per_second: speed
            .ok()
            .and_then(|speed| u32::try_from(speed).ok())
            .filter(|speed| *speed > 0),
        far_end: far_end(device, index, bus_ids),
        version: device.link_version(index).ok(),
        ..link
    }))
}

fn far_end(device: Device, index: u32, bus_ids: &[Option<String>]) -> Option<FarEnd> {
    let kind = device.link_far_type(index).ok();
    if kind == Some(sys::nvmlIntNvLinkDeviceType_enum_NVML_NVLINK_DEVICE_TYPE_SWITCH) {
        return Some(FarEnd::Switch);
    }
    let bus_id = text(&device.link_far_pci(index).ok()?.busId).to_uppercase();
    if let Some(gpu) = bus_ids.iter().position(|known| known.as_ref() == Some(&bus_id)) {
        return Some(FarEnd::Gpu(gpu as u32));
    }
    match kind {
        // It may be a GPU whose own bus id could not be read.
        Some(sys::nvmlIntNvLinkDeviceType_enum_NVML_NVLINK_DEVICE_TYPE_GPU) => {
            bus_ids.iter().all(Option::is_some).then_some(FarEnd::Other)
        }
        Some(sys::nvmlIntNvLinkDeviceType_enum_NVML_NVLINK_DEVICE_TYPE_IBMNPU) => Some(FarEnd::Other),
        _ => (bus_id == NO_BUS_ID).then_some(FarEnd::Switch),
    }
}

pub(super) fn pair((a, first): (u32, Device), (b, second): (u32, Device)) -> Pair {
    let allowed = |capability| match first.p2p_status(second, capability).ok()? {
        sys::nvmlGpuP2PStatus_enum_NVML_P2P_STATUS_UNKNOWN => None,
        status => Some(status == sys::nvmlGpuP2PStatus_enum_NVML_P2P_STATUS_OK),
    };
    let path = first.common_ancestor(second).ok().and_then(|level| match level {
        sys::nvmlGpuLevel_enum_NVML_TOPOLOGY_INTERNAL | sys::nvmlGpuLevel_enum_NVML_TOPOLOGY_SINGLE => {
            Some("PIX")
        }
        sys::nvmlGpuLevel_enum_NVML_TOPOLOGY_MULTIPLE => Some("PXB"),
        sys::nvmlGpuLevel_enum_NVML_TOPOLOGY_HOSTBRIDGE => Some("PHB"),
        sys::nvmlGpuLevel_enum_NVML_TOPOLOGY_NODE => Some("NODE"),
        sys::nvmlGpuLevel_enum_NVML_TOPOLOGY_SYSTEM => Some("SYS"),
        _ => None,
    });
    Pair {
        gpus: [a, b],
        nvlinks: None,
        pcie_path: path.map(str::to_owned),
        p2p_read: allowed(sys::nvmlGpuP2PCapsIndex_enum_NVML_P2P_CAPS_INDEX_READ),
        p2p_nvlink: allowed(sys::nvmlGpuP2PCapsIndex_enum_NVML_P2P_CAPS_INDEX_NVLINK),
    }
}
