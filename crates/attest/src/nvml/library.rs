//! Safe calls into `libnvidia-ml.so.1`. All of this program's `unsafe` is here.
//!
//! The raw bindings are used because nvml-wrapper loses a link's far-end type, reads every per-link field
//! from link 0, and has no fabric state.
//!
//! Any call can be the first to say that a GPU is lost or unfit. So each [`Device`] keeps the errors of all
//! its calls, and a caller that has no use for an error can drop it safely.

#![allow(unsafe_code, reason = "this is the NVML boundary")]

use std::{
    ffi::{c_char, c_uint},
    mem, ptr,
    sync::{Mutex, PoisonError},
};

use glacis_evidence::driver_error::{DriverError, ErrorKind};
use nvml_wrapper_sys::bindings::{
    self as sys, NvmlLib, nvmlDevice_t, nvmlEccSramErrorStatus_t, nvmlFieldValue_t, nvmlGpuFabricInfo_t,
    nvmlGpuFabricInfoV_t, nvmlMarginTemperature_t, nvmlMemory_t, nvmlPciInfo_t, nvmlRepairStatus_t,
    nvmlReturn_t,
};

const LIBRARY: &str = "libnvidia-ml.so.1";
/// This is larger than every `*_BUFFER_SIZE` in nvml.h.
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
    pub(super) const VERSION_MISMATCH: Self = Self(sys::nvmlReturn_enum_NVML_ERROR_LIB_RM_VERSION_MISMATCH);

    pub(super) fn text(self) -> String {
        DriverError::text_of(self.0)
    }

    pub(super) fn kind(self) -> ErrorKind {
        ErrorKind::of(&self.text())
    }
}

pub(super) type Answer<T> = Result<T, Code>;

/// Calls a function of the library, which an older driver may lack.
macro_rules! call {
    ($nvml:expr, $function:ident($($argument:expr),*)) => {
        match &$nvml.0.$function {
            // SAFETY: the bindings give the signature in nvml.h. Every caller in this file passes only
            // numbers, handles that NVML made, and pointers to its own live locals of the declared type
            // and length.
            Ok(function) => outcome(unsafe { function($($argument),*) }),
            Err(_) => Err(Code::FUNCTION_NOT_FOUND),
        }
    };
}

/// Calls a function about one device, and keeps the error if there is one.
macro_rules! ask {
    ($device:expr, $function:ident($($argument:expr),*)) => {
        $device.noted(stringify!($function), call!($device.nvml, $function($device.handle $(, $argument)*)))
    };
}

/// Methods for the functions that fill a struct whose first field names its version.
macro_rules! versioned_getters {
    ($($method:ident() -> $result:ident = $function:ident;)*) => {
        $(pub(super) fn $method(self) -> Answer<$result> {
            let mut result = $result { version: struct_version::<$result>(1), ..zeroed() };
            ask!(self, $function(&raw mut result)).map(|()| result)
        })*
    };
}

/// `NVML_STRUCT_VERSION` of nvml.h.
fn struct_version<T>(version: c_uint) -> c_uint {
    size_of::<T>() as c_uint | version << 24
}

/// Methods for the functions that take a device, some numbers, and a pointer for the one result.
macro_rules! getters {
    ($($method:ident($($parameter:ident),*) -> $result:ty = $function:ident;)*) => {
        $(pub(super) fn $method(self $(, $parameter: c_uint)*) -> Answer<$result> {
            let mut result: $result = zeroed();
            ask!(self, $function($($parameter,)* &raw mut result)).map(|()| result)
        })*
    };
}

/// A C type for which all zeros is a value.
trait Plain {}
impl Plain for u32 {}
impl Plain for u64 {}
impl Plain for nvmlEccSramErrorStatus_t {}
impl Plain for nvmlFieldValue_t {}
impl Plain for nvmlGpuFabricInfo_t {}
impl Plain for nvmlGpuFabricInfoV_t {}
impl Plain for nvmlMarginTemperature_t {}
impl Plain for nvmlMemory_t {}
impl Plain for nvmlPciInfo_t {}
impl Plain for nvmlRepairStatus_t {}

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
    /// The first call that gave each error. It is never freed, for the same reason as the library.
    errors: &'static Mutex<Vec<(&'static str, Code)>>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct RemappedRows {
    pub(super) correctable: u32,
    pub(super) uncorrectable: u32,
    pub(super) pending: u32,
    pub(super) failed: u32,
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
        call!(self, nvmlDeviceGetHandleByIndex_v2(index, &raw mut handle)).map(|()| Device {
            nvml: self,
            handle,
            errors: Box::leak(Box::default()),
        })
    }
}

macro_rules! text_getters {
    ($($method:ident = $function:ident;)*) => {
        $(pub(super) fn $method(self) -> Answer<String> {
            let mut buffer = [0; TEXT_SIZE];
            ask!(self, $function(buffer.as_mut_ptr(), TEXT_SIZE as c_uint))
                .map(|()| text(&buffer))
        })*
    };
}

impl Device {
    fn noted<T>(self, function: &'static str, answer: Answer<T>) -> Answer<T> {
        let mut errors = self.errors.lock().unwrap_or_else(PoisonError::into_inner);
        answer.inspect_err(|code| {
            if errors.iter().all(|(_, known)| known != code) {
                errors.push((function, *code));
            }
        })
    }

    /// A call about two GPUs does not say which of them is at fault. So after an error, both are asked
    /// about themselves, and the error is kept against this one only if neither proves to be at fault.
    fn noted_with<T>(self, peer: Self, function: &'static str, answer: Answer<T>) -> Answer<T> {
        let at_fault = |gpu: Self| gpu.memory().is_err_and(|code| code.kind().is_fault());
        match answer {
            Err(code) if code.kind().is_harmless() || at_fault(self) || at_fault(peer) => answer,
            _ => self.noted(function, answer),
        }
    }

    /// The errors that calls about this device have given so far.
    pub(super) fn errors(self) -> Vec<DriverError> {
        let errors = self.errors.lock().unwrap_or_else(PoisonError::into_inner);
        errors.iter().map(|(function, code)| DriverError::new(function, &code.text())).collect()
    }

    versioned_getters! {
        sram_errors() -> nvmlEccSramErrorStatus_t = nvmlDeviceGetSramEccErrorStatus;
        repairs() -> nvmlRepairStatus_t = nvmlDeviceGetRepairStatus;
        thermal_margin() -> nvmlMarginTemperature_t = nvmlDeviceGetMarginTemperature;
    }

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
        pcie_replays() -> u32 = nvmlDeviceGetPcieReplayCounter;
        clock_events() -> u64 = nvmlDeviceGetCurrentClocksEventReasons;
        old_clock_events() -> u64 = nvmlDeviceGetCurrentClocksThrottleReasons;
        temperature(sensor) -> u32 = nvmlDeviceGetTemperature;
        temperature_limit(kind) -> u32 = nvmlDeviceGetTemperatureThreshold;
        power_limit() -> u32 = nvmlDeviceGetEnforcedPowerLimit;
        default_power_limit() -> u32 = nvmlDeviceGetPowerManagementDefaultLimit;
        power_draw() -> u32 = nvmlDeviceGetPowerUsage;
        old_fabric() -> nvmlGpuFabricInfo_t = nvmlDeviceGetGpuFabricInfo;
        link_state(link) -> u32 = nvmlDeviceGetNvLinkState;
        link_version(link) -> u32 = nvmlDeviceGetNvLinkVersion;
        link_far_type(link) -> u32 = nvmlDeviceGetNvLinkRemoteDeviceType;
        link_far_pci(link) -> nvmlPciInfo_t = nvmlDeviceGetNvLinkRemotePciInfo_v2;
    }

    pub(super) fn mig(self) -> Answer<bool> {
        let (mut current, mut pending) = (0, 0);
        ask!(self, nvmlDeviceGetMigMode(&raw mut current, &raw mut pending)).map(|()| current != 0)
    }

    pub(super) fn ecc(self) -> Answer<bool> {
        let (mut current, mut pending) = (0, 0);
        ask!(self, nvmlDeviceGetEccMode(&raw mut current, &raw mut pending)).map(|()| current != 0)
    }

    pub(super) fn remapped_rows(self) -> Answer<RemappedRows> {
        let mut rows = RemappedRows::default();
        let RemappedRows { correctable, uncorrectable, pending, failed } = &mut rows;
        ask!(self, nvmlDeviceGetRemappedRows(correctable, uncorrectable, pending, failed)).map(|()| rows)
    }

    pub(super) fn validate_inforom(self) -> Answer<()> {
        ask!(self, nvmlDeviceValidateInforom())
    }

    /// The function is newer than the bindings, so it is looked up here.
    pub(super) fn unrepairable_memory(self) -> Answer<u32> {
        const NAME: &str = "nvmlDeviceGetUnrepairableMemoryFlag_v1";
        type Function = unsafe extern "C" fn(nvmlDevice_t, *mut c_uint) -> nvmlReturn_t;
        // SAFETY: this is the signature in nvml.h, whose result is a struct of one unsigned int.
        let function = unsafe { self.nvml.0.__library.get::<Function>(NAME.as_bytes()) };
        let function = function.map_err(|_| Code::FUNCTION_NOT_FOUND)?;
        let mut flag = 0;
        // SAFETY: NVML made the handle, and the pointer is to a live local of the declared type.
        let code = unsafe { function(self.handle, &raw mut flag) };
        self.noted(NAME, outcome(code)).map(|()| flag)
    }

    /// `version` is 2 or 3. The struct of version 2 is the start of that of version 3.
    pub(super) fn fabric(self, version: c_uint) -> Answer<nvmlGpuFabricInfoV_t> {
        let version = match version {
            2 => struct_version::<sys::nvmlGpuFabricInfo_v2_t>(2),
            _ => struct_version::<nvmlGpuFabricInfoV_t>(3),
        };
        let mut info = nvmlGpuFabricInfoV_t { version, ..zeroed() };
        ask!(self, nvmlDeviceGetGpuFabricInfoV(&raw mut info)).map(|()| info)
    }

    pub(super) fn p2p_status(self, peer: Self, capability: c_uint) -> Answer<u32> {
        let mut status = 0;
        let answer =
            call!(self.nvml, nvmlDeviceGetP2PStatus(self.handle, peer.handle, capability, &raw mut status));
        self.noted_with(peer, "nvmlDeviceGetP2PStatus", answer).map(|()| status)
    }

    pub(super) fn common_ancestor(self, peer: Self) -> Answer<u32> {
        let mut level = 0;
        let answer =
            call!(self.nvml, nvmlDeviceGetTopologyCommonAncestor(self.handle, peer.handle, &raw mut level));
        self.noted_with(peer, "nvmlDeviceGetTopologyCommonAncestor", answer).map(|()| level)
    }

    /// A field that is a count. `scope` is the link, for a field that has one.
    pub(super) fn field(self, id: u32, scope: u32) -> Answer<u64> {
        self.integer_field(id, scope)?.try_into().map_err(|_| Code::INVALID_ARGUMENT)
    }

    /// A field that is a temperature, and so can be below zero.
    pub(super) fn signed_field(self, id: u32) -> Answer<i32> {
        // Truncating also reads a negative number that the driver has labelled as unsigned.
        self.integer_field(id, 0).map(|value| value as i32)
    }

    fn integer_field(self, id: u32, scope: u32) -> Answer<i128> {
        let mut field = nvmlFieldValue_t { fieldId: id, scopeId: scope, ..zeroed() };
        ask!(self, nvmlDeviceGetFieldValues(1, &raw mut field))?;
        self.noted("nvmlDeviceGetFieldValues", outcome(field.nvmlReturn))?;
        // SAFETY: the union was zeroed whole, and every bit pattern is a value of each of these members.
        let (short, int, long) = unsafe { (field.value.usVal, field.value.uiVal, field.value.ullVal) };
        match field.valueType {
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_SHORT => Ok(short.into()),
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_INT => Ok(int.into()),
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_SIGNED_INT => Ok(int.cast_signed().into()),
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_LONG
            | sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_LONG_LONG => Ok(long.into()),
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_SIGNED_LONG_LONG => Ok(long.cast_signed().into()),
            _ => Err(Code::INVALID_ARGUMENT),
        }
    }
}

fn outcome(code: nvmlReturn_t) -> Answer<()> {
    if code == sys::nvmlReturn_enum_NVML_SUCCESS { Ok(()) } else { Err(Code(code)) }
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
