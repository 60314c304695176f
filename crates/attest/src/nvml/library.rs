//! Safe calls into `libnvidia-ml.so.1`. All of this program's `unsafe` is here.
//!
//! The raw bindings are used because nvml-wrapper loses a link's far-end type, reads every per-link field
//! from link 0, and has no fabric state.

#![allow(unsafe_code, reason = "this is the NVML boundary")]

use std::{
    ffi::{c_char, c_uint},
    mem, ptr,
};

use nvml_wrapper_sys::bindings::{
    self as sys, NvmlLib, nvmlDevice_t, nvmlFieldValue_t, nvmlGpuFabricInfo_t, nvmlGpuFabricInfoV_t,
    nvmlMemory_t, nvmlPciInfo_t, nvmlReturn_t,
};

const LIBRARY: &str = "libnvidia-ml.so.1";
/// Above every `*_BUFFER_SIZE` in nvml.h.
const TEXT_SIZE: usize = 128;

/// An `nvmlReturn_t` other than success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Code(pub(super) nvmlReturn_t);

impl Code {
    pub(super) const INVALID_ARGUMENT: Self = Self(sys::nvmlReturn_enum_NVML_ERROR_INVALID_ARGUMENT);
    pub(super) const NOT_SUPPORTED: Self = Self(sys::nvmlReturn_enum_NVML_ERROR_NOT_SUPPORTED);
    pub(super) const NO_PERMISSION: Self = Self(sys::nvmlReturn_enum_NVML_ERROR_NO_PERMISSION);
    pub(super) const DRIVER_NOT_LOADED: Self = Self(sys::nvmlReturn_enum_NVML_ERROR_DRIVER_NOT_LOADED);
    pub(super) const FUNCTION_NOT_FOUND: Self = Self(sys::nvmlReturn_enum_NVML_ERROR_FUNCTION_NOT_FOUND);
    pub(super) const GPU_IS_LOST: Self = Self(sys::nvmlReturn_enum_NVML_ERROR_GPU_IS_LOST);
    pub(super) const VERSION_MISMATCH: Self = Self(sys::nvmlReturn_enum_NVML_ERROR_LIB_RM_VERSION_MISMATCH);
}

pub(super) type Answer<T> = Result<T, Code>;

/// Calls a function of the library, which an older driver may lack.
macro_rules! call {
    ($nvml:expr, $function:ident($($argument:expr),*)) => {
        match &$nvml.0.$function {
            // SAFETY: the bindings give the signature in nvml.h. Every caller in this file passes only
            // numbers, handles that NVML made, and pointers to its own live locals of the declared type
            // and length.
            Ok(function) => match unsafe { function($($argument),*) } {
                sys::nvmlReturn_enum_NVML_SUCCESS => Ok(()),
                code => Err(Code(code)),
            },
            Err(_) => Err(Code::FUNCTION_NOT_FOUND),
        }
    };
}

/// Methods for the functions that take a device, some numbers, and a pointer for the one result.
macro_rules! getters {
    ($($method:ident($($parameter:ident),*) -> $result:ty = $function:ident;)*) => {
        $(pub(super) fn $method(self $(, $parameter: c_uint)*) -> Answer<$result> {
            let mut result: $result = zeroed();
            call!(self.nvml, $function(self.handle, $($parameter,)* &raw mut result)).map(|()| result)
        })*
    };
}

/// A C type for which all zeros is a value.
trait Plain {}
impl Plain for u32 {}
impl Plain for u64 {}
impl Plain for nvmlFieldValue_t {}
impl Plain for nvmlGpuFabricInfo_t {}
impl Plain for nvmlGpuFabricInfoV_t {}
impl Plain for nvmlMemory_t {}
impl Plain for nvmlPciInfo_t {}

fn zeroed<T: Plain>() -> T {
    // SAFETY: each `Plain` type is made of integers, floats and arrays of them.
    unsafe { mem::zeroed() }
}

/// The library. It is never unloaded or shut down, since a call that hangs may still be inside it.
#[derive(Clone, Copy)]
pub(super) struct Nvml(&'static NvmlLib);

#[derive(Clone, Copy)]
pub(super) struct Device {
    nvml: Nvml,
    handle: nvmlDevice_t,
}

// SAFETY: nvml.h says that NVML is thread-safe, and a handle is an opaque name that it never frees.
unsafe impl Send for Device {}

impl Nvml {
    pub(super) fn load() -> Result<Self, String> {
        // SAFETY: this runs the initialisers of NVIDIA's library, found by the system's own search.
        let library = unsafe { NvmlLib::new(LIBRARY) }.map_err(|error| error.to_string())?;
        Ok(Self(Box::leak(Box::new(library))))
    }

    pub(super) fn init(self) -> Answer<()> {
        call!(self, nvmlInit_v2())
    }

    pub(super) fn driver_version(self) -> Answer<String> {
        let mut buffer = [0; TEXT_SIZE];
        call!(self, nvmlSystemGetDriverVersion(buffer.as_mut_ptr(), TEXT_SIZE as c_uint))
            .map(|()| text(&buffer))
    }

    pub(super) fn count(self) -> Answer<u32> {
        let mut count = 0;
        call!(self, nvmlDeviceGetCount_v2(&raw mut count)).map(|()| count)
    }

    pub(super) fn device(self, index: u32) -> Answer<Device> {
        let mut handle = ptr::null_mut();
        call!(self, nvmlDeviceGetHandleByIndex_v2(index, &raw mut handle))
            .map(|()| Device { nvml: self, handle })
    }
}

macro_rules! text_getters {
    ($($method:ident = $function:ident;)*) => {
        $(pub(super) fn $method(self) -> Answer<String> {
            let mut buffer = [0; TEXT_SIZE];
            call!(self.nvml, $function(self.handle, buffer.as_mut_ptr(), TEXT_SIZE as c_uint))
                .map(|()| text(&buffer))
        })*
    };
}

impl Device {
    text_getters! {
        name = nvmlDeviceGetName;
        uuid = nvmlDeviceGetUUID;
        serial = nvmlDeviceGetSerial;
        vbios_version = nvmlDeviceGetVbiosVersion;
    }

    getters! {
        pci() -> nvmlPciInfo_t = nvmlDeviceGetPciInfo_v3;
        memory() -> nvmlMemory_t = nvmlDeviceGetMemoryInfo;
        virtualization() -> u32 = nvmlDeviceGetVirtualizationMode;
        pcie_max_generation() -> u32 = nvmlDeviceGetMaxPcieLinkGeneration;
        pcie_card_generation() -> u32 = nvmlDeviceGetGpuMaxPcieLinkGeneration;
        pcie_current_generation() -> u32 = nvmlDeviceGetCurrPcieLinkGeneration;
        pcie_current_width() -> u32 = nvmlDeviceGetCurrPcieLinkWidth;
        pcie_max_width() -> u32 = nvmlDeviceGetMaxPcieLinkWidth;
        ecc_errors(kind, counter) -> u64 = nvmlDeviceGetTotalEccErrors;
        retirement_pending() -> u32 = nvmlDeviceGetRetiredPagesPendingStatus;
        old_fabric() -> nvmlGpuFabricInfo_t = nvmlDeviceGetGpuFabricInfo;
        link_state(link) -> u32 = nvmlDeviceGetNvLinkState;
        link_version(link) -> u32 = nvmlDeviceGetNvLinkVersion;
        link_far_type(link) -> u32 = nvmlDeviceGetNvLinkRemoteDeviceType;
        link_far_pci(link) -> nvmlPciInfo_t = nvmlDeviceGetNvLinkRemotePciInfo_v2;
    }

    pub(super) fn mig(self) -> Answer<bool> {
        let (mut current, mut pending) = (0, 0);
        call!(self.nvml, nvmlDeviceGetMigMode(self.handle, &raw mut current, &raw mut pending))
            .map(|()| current != 0)
    }

    pub(super) fn ecc(self) -> Answer<bool> {
        let (mut current, mut pending) = (0, 0);
        call!(self.nvml, nvmlDeviceGetEccMode(self.handle, &raw mut current, &raw mut pending))
            .map(|()| current != 0)
    }

    /// Correctable rows, uncorrectable rows, whether one is pending, and whether one failed.
    pub(super) fn remapped_rows(self) -> Answer<(u32, u32, bool, bool)> {
        let (mut good, mut bad, mut pending, mut failed) = (0, 0, 0, 0);
        call!(
            self.nvml,
            nvmlDeviceGetRemappedRows(
                self.handle,
                &raw mut good,
                &raw mut bad,
                &raw mut pending,
                &raw mut failed
            )
        )
        .map(|()| (good, bad, pending != 0, failed != 0))
    }

    pub(super) fn fabric(self) -> Answer<nvmlGpuFabricInfoV_t> {
        // NVML_STRUCT_VERSION(GpuFabricInfo, 3)
        let version = size_of::<nvmlGpuFabricInfoV_t>() as c_uint | 3 << 24;
        let mut info = nvmlGpuFabricInfoV_t { version, ..zeroed() };
        call!(self.nvml, nvmlDeviceGetGpuFabricInfoV(self.handle, &raw mut info)).map(|()| info)
    }

    pub(super) fn p2p_status(self, peer: Self, capability: c_uint) -> Answer<u32> {
        let mut status = 0;
        call!(self.nvml, nvmlDeviceGetP2PStatus(self.handle, peer.handle, capability, &raw mut status))
            .map(|()| status)
    }

    pub(super) fn common_ancestor(self, peer: Self) -> Answer<u32> {
        let mut level = 0;
        call!(self.nvml, nvmlDeviceGetTopologyCommonAncestor(self.handle, peer.handle, &raw mut level))
            .map(|()| level)
    }

    /// A field that is a count. `scope` is the link, for a field that has one.
    pub(super) fn field(self, id: u32, scope: u32) -> Answer<u64> {
        let mut field = nvmlFieldValue_t { fieldId: id, scopeId: scope, ..zeroed() };
        call!(self.nvml, nvmlDeviceGetFieldValues(self.handle, 1, &raw mut field))?;
        if field.nvmlReturn != sys::nvmlReturn_enum_NVML_SUCCESS {
            return Err(Code(field.nvmlReturn));
        }
        // SAFETY: the union was zeroed whole, and every bit pattern is a value of each of these members.
        let (short, int, long) = unsafe { (field.value.usVal, field.value.uiVal, field.value.ullVal) };
        match field.valueType {
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_SHORT => Ok(short.into()),
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_INT => Ok(int.into()),
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_LONG
            | sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_LONG_LONG => Ok(long),
            _ => Err(Code::NOT_SUPPORTED),
        }
    }
}

/// The printable part of a C string.
pub(super) fn text(buffer: &[c_char]) -> String {
    let bytes = buffer.iter().map(|c| c.to_ne_bytes()[0]).take_while(|byte| *byte != 0);
    bytes.map(char::from).filter(|c| !c.is_control()).collect()
}

/// Ends the process without running NVML's exit handlers, which could wait for a call that hangs.
pub(crate) fn exit_at_once(status: u8) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status.into()) }
}
