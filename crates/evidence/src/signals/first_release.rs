//! The health fields that evidence had before it had a map of signals.
//!
//! Evidence from the first release has only these fields, and an API of that release reads only these.
//! So they are written beside the signals, and are read wherever a signal is missing.

use super::{Health, Reading, Signal, table::*};
use crate::facts::{Fabric, Gpu};

/// The reading that the older fields hold for this signal, if they hold one.
pub(super) fn reading(gpu: &Gpu, signal: &Signal) -> Option<Reading> {
    let count = |count: u64| Reading::Number(count.try_into().unwrap_or(i64::MAX));
    let flag = |set: bool| Reading::Number(set.into());
    let word = |word: &str| Some(Reading::Word(word.to_owned()));
    let is = |other: Signal| other.name == signal.name;
    match gpu.fabric {
        _ if is(UNCORRECTED_ECC_ERRORS) => gpu.uncorrected_ecc_errors.map(count),
        _ if is(CORRECTABLE_REMAPS) => gpu.correctable_remaps.map(count),
        _ if is(UNCORRECTABLE_REMAPS) => gpu.uncorrectable_remaps.map(count),
        _ if is(REMAP_PENDING) => gpu.remap_pending.map(flag),
        _ if is(REMAP_FAILED) => gpu.remap_failed.map(flag),
        // Where the state is among the signals, the older field is only a summary of them.
        _ if gpu.signals.contains_key(FABRIC_STATE.name) => None,
        Some(Fabric::NotSupported) if is(FABRIC_STATE) => Some(Reading::NotSupported),
        Some(Fabric::NotStarted) if is(FABRIC_STATE) => word("not started"),
        Some(Fabric::InProgress) if is(FABRIC_STATE) => word("in progress"),
        Some(_) if is(FABRIC_STATE) => word("completed"),
        Some(Fabric::Failed) if is(FABRIC_STATUS) => word("failed"),
        Some(Fabric::Degraded) if is(FABRIC_SUMMARY) => word("unhealthy"),
        _ => None,
    }
}

/// Brings the older fields up to date with the signals.
pub(super) fn fill_fields(gpu: &mut Gpu) {
    let count = |signal| match gpu.reading(signal)? {
        Reading::Number(number) => u64::try_from(number).ok(),
        _ => None,
    };
    let flag = |signal| count(signal).map(|count| count > 0);
    let faulty = |signal: &Signal| matches!(signal.health(gpu), Some(Health::Fault(_)));
    let fabric = match gpu.reading(&FABRIC_STATE) {
        None => None,
        Some(Reading::NotSupported) => Some(Fabric::NotSupported),
        Some(Reading::Word(state)) if state == "not started" => Some(Fabric::NotStarted),
        Some(Reading::Word(state)) if state == "in progress" => Some(Fabric::InProgress),
        Some(_) if faulty(&FABRIC_STATE) || faulty(&FABRIC_STATUS) => Some(Fabric::Failed),
        Some(_) if FABRIC.signals.iter().any(faulty) => Some(Fabric::Degraded),
        Some(state) => matches!(state, Reading::Word(_)).then_some(Fabric::Completed),
    };
    // A card that retires pages has no remapping to fail.
    let retiring = flag(&RETIREMENT_PENDING);
    let remaps = (flag(&REMAP_PENDING).max(retiring), flag(&REMAP_FAILED).or(retiring.map(|_| false)));
    let counts = [&UNCORRECTED_ECC_ERRORS, &CORRECTABLE_REMAPS, &UNCORRECTABLE_REMAPS].map(count);
    gpu.fabric = fabric;
    (gpu.remap_pending, gpu.remap_failed) = remaps;
    [gpu.uncorrected_ecc_errors, gpu.correctable_remaps, gpu.uncorrectable_remaps] = counts;
}
