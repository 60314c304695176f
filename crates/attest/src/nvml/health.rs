//! One card's health signals, read into the form that saved output gives them in.
//!
//! The rules that judge them are in `glacis_evidence::signals::table`.

use std::{thread, time::Duration};

use glacis_evidence::{
    driver_error::ErrorKind,
    signals::{Reading, Signal, table::*},
};
use nvml_wrapper_sys::bindings::{self as sys, field_id as field};

use super::library::{Answer, Code, Device};

/// nvidia-smi's words for each value of the enums in nvml.h. An empty word stands for "not supported".
const RECOVERY_ACTIONS: &[&str] = &[
    "none",
    "reset",
    "reboot",
    "drain p2p",
    "drain and reset",
    "recover imex domain",
    "bus reset",
    "system reboot",
];
const FABRIC_STATES: &[&str] = &["", "not started", "in progress", "completed"];
const FABRIC_SUMMARIES: &[&str] = &["", "healthy", "unhealthy", "limited capacity"];
const FABRIC_BANDWIDTHS: &[&str] = &["", "degraded", "full"];
const FABRIC_CONFIGURATIONS: &[&str] = &[
    "",
    "none",
    "incorrect system guid",
    "incorrect chassis serial number",
    "no partition",
    "insufficient nvlinks",
];

type Answers = Vec<(Signal, Answer<Reading>)>;

/// A signal that this driver does not know is left out. `clock_events` is the answer of [`clock_events`].
pub(super) fn read(device: Device, clock_events: Answer<u64>) -> impl Iterator<Item = (Signal, Reading)> {
    let answers = [card(device), memory(device), operating(device, clock_events), fabric(device)];
    answers.into_iter().flatten().filter_map(|(signal, answer)| {
        Some((signal, answer.map_or_else(|code| Reading::from_error(&code.text()), Some)?))
    })
}

/// The reasons why the clocks are lowered. nvml.h says that a hardware slowdown can also show while a card
/// changes its power state, as it does when it is first opened, so a slowdown counts only if it lasts.
pub(super) fn clock_events(device: Device) -> Answer<u64> {
    let ask = || or_older(device.clock_events(), || device.old_clock_events());
    let mut events = ask()?;
    for _ in 0..3 {
        if events & u64::from(sys::nvmlClocksThrottleReasonHwSlowdown) != 0 {
            thread::sleep(Duration::from_millis(100));
            events = ask()?;
        }
    }
    Ok(events)
}

fn card(device: Device) -> Answers {
    let count = |id| number(device.field(id, 0));
    let action = device.field(field::NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, 0);
    vec![
        (RECOVERY_ACTION, action.map(|action| state(RECOVERY_ACTIONS, action))),
        (RESET_REQUIRED, count(field::NVML_FI_DEV_RESET_STATUS)),
        (DRAIN_AND_RESET, count(field::NVML_FI_DEV_DRAIN_AND_RESET_STATUS)),
        (INFOROM_CHECKSUM, device.validate_inforom().map(|()| word("valid"))),
        (PCIE_REPLAYS, number(device.pcie_replays())),
        (PCIE_REPLAY_ROLLOVERS, count(field::NVML_FI_DEV_PCIE_REPLAY_ROLLOVER_COUNTER)),
    ]
}

fn memory(device: Device) -> Answers {
    let (rows, repairs) = (device.remapped_rows(), device.repairs());
    let uncorrected = device.ecc_errors(
        sys::nvmlMemoryErrorType_enum_NVML_MEMORY_ERROR_TYPE_UNCORRECTED,
        sys::nvmlEccCounterType_enum_NVML_VOLATILE_ECC,
    );
    let retired = |id| number(device.field(id, 0));
    let retired = retired(field::NVML_FI_DEV_RETIRED_SBE)
        .and_then(|single| Ok(single.plus(retired(field::NVML_FI_DEV_RETIRED_DBE)?)));
    vec![
        (CORRECTABLE_REMAPS, number(rows.map(|rows| rows.correctable))),
        (UNCORRECTABLE_REMAPS, number(rows.map(|rows| rows.uncorrectable))),
        (REMAP_PENDING, number(rows.map(|rows| rows.pending))),
        (REMAP_FAILED, number(rows.map(|rows| rows.failed))),
        (RETIREMENT_PENDING, number(device.retirement_pending())),
        (RETIRED_PAGES, retired),
        (UNCORRECTED_ECC_ERRORS, number(uncorrected)),
        (SRAM_THRESHOLD_EXCEEDED, number(device.sram_errors().map(|sram| sram.bThresholdExceeded))),
        (CHANNEL_REPAIR_PENDING, number(repairs.map(|repairs| repairs.bChannelRepairPending))),
        (TPC_REPAIR_PENDING, number(repairs.map(|repairs| repairs.bTpcRepairPending))),
        (UNREPAIRABLE_MEMORY, number(device.unrepairable_memory())),
    ]
}

fn operating(device: Device, clock_events: Answer<u64>) -> Answers {
    let event = |bit: u32| number(clock_events.map(|events| events & u64::from(bit) != 0));
    let limit = |kind| number(device.temperature_limit(kind));
    let watts =
        |milliwatts: Answer<u32>| number(milliwatts.map(|milliwatts| (u64::from(milliwatts) + 500) / 1000));
    vec![
        (HW_SLOWDOWN, event(sys::nvmlClocksThrottleReasonHwSlowdown)),
        (HW_THERMAL_SLOWDOWN, event(sys::nvmlClocksThrottleReasonHwThermalSlowdown)),
        (HW_POWER_BRAKE, event(sys::nvmlClocksThrottleReasonHwPowerBrakeSlowdown)),
        (SW_THERMAL_SLOWDOWN, event(sys::nvmlClocksEventReasonSwThermalSlowdown)),
        (GPU_TEMPERATURE, number(device.temperature(sys::nvmlTemperatureSensors_enum_NVML_TEMPERATURE_GPU))),
        (
            SLOWDOWN_TEMPERATURE,
            limit(sys::nvmlTemperatureThresholds_enum_NVML_TEMPERATURE_THRESHOLD_SLOWDOWN),
        ),
        (THERMAL_MARGIN, number(device.thermal_margin().map(|margin| margin.marginTemperature))),
        (SLOWDOWN_MARGIN, number(device.signed_field(field::NVML_FI_DEV_TEMPERATURE_SLOWDOWN_TLIMIT))),
        (MEMORY_TEMPERATURE, number(device.signed_field(field::NVML_FI_DEV_MEMORY_TEMP))),
        (
            MEMORY_TEMPERATURE_LIMIT,
            limit(sys::nvmlTemperatureThresholds_enum_NVML_TEMPERATURE_THRESHOLD_MEM_MAX),
        ),
        (POWER_LIMIT, watts(device.power_limit())),
        (DEFAULT_POWER_LIMIT, watts(device.default_power_limit())),
        (POWER_DRAW, watts(device.power_draw())),
    ]
}

fn fabric(device: Device) -> Answers {
    // Version 3 of the call adds the summary, and version 2 the health mask. What a version lacks stays zero.
    let ask = |version| {
        device.fabric(version).map(|info| (info.state, info.status, info.healthMask, info.healthSummary))
    };
    let oldest = || device.old_fabric().map(|info| (info.state, info.status, 0, 0));
    let (registration, status, mask, summary) = match or_older(ask(3), || or_older(ask(2), oldest)) {
        Ok(info) => info,
        Err(code) => return vec![(FABRIC_STATE, Err(code))],
    };
    let mut answers = vec![(FABRIC_STATE, Ok(state(FABRIC_STATES, registration.into())))];
    // nvml.h gives the other fields a meaning only once registration has completed.
    if u32::from(registration) != sys::NVML_GPU_FABRIC_STATE_COMPLETED {
        return answers;
    }
    let bits = |shift: u32, width: u32| u64::from(mask >> shift & width);
    let flag = |shift| match bits(shift, 0b11) {
        0 => Reading::NotSupported,
        value => Reading::Number((value != 2).into()),
    };
    let configuration = bits(sys::NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_INCORRECT_CONFIGURATION, 0b1111);
    let bandwidth = bits(sys::NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_DEGRADED_BW, 0b11);
    let readings = [
        (FABRIC_STATUS, if status == 0 { word("success") } else { Reading::Error(Code(status).text()) }),
        (FABRIC_SUMMARY, state(FABRIC_SUMMARIES, summary.into())),
        (FABRIC_BANDWIDTH, state(FABRIC_BANDWIDTHS, bandwidth)),
        (FABRIC_ROUTE_RECOVERY, flag(sys::NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_RECOVERY)),
        (FABRIC_ROUTE_UNHEALTHY, flag(sys::NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY)),
        (FABRIC_TIMEOUT_RECOVERY, flag(sys::NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ACCESS_TIMEOUT_RECOVERY)),
        (FABRIC_CONFIGURATION, state(FABRIC_CONFIGURATIONS, configuration)),
    ];
    answers.extend(readings.map(|(signal, reading)| (signal, Ok(reading))));
    answers
}

/// Asks in an older way if the driver does not know the newer one. Any other error stands.
fn or_older<T>(answer: Answer<T>, older: impl FnOnce() -> Answer<T>) -> Answer<T> {
    match answer {
        Err(code) if code.kind() == ErrorKind::NotOffered => older(),
        Err(Code::NOT_SUPPORTED) => {
            older().map_err(|code| if code.kind().is_harmless() { Code::NOT_SUPPORTED } else { code })
        }
        answer => answer,
    }
}

fn number(answer: Answer<impl TryInto<i64>>) -> Answer<Reading> {
    answer.map(|value| Reading::Number(value.try_into().unwrap_or(i64::MAX)))
}

fn word(word: &str) -> Reading {
    Reading::Word(word.to_owned())
}

/// The word for a value of an enum. A value that a later driver has added keeps its number, and so fails.
fn state(words: &[&str], value: u64) -> Reading {
    match usize::try_from(value).ok().and_then(|at| words.get(at)) {
        Some(&"") => Reading::NotSupported,
        Some(known) => word(known),
        None => Reading::Word(format!("state {value}")),
    }
}
