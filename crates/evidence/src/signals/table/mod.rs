//! Every health signal, grouped by the check that reports it.
//!
//! These are the signals that DCGM's health watches, gpud and NVSentinel act on and that one look at the
//! driver can show. To add one, define it here and read it in `crates/attest/src/nvml/health.rs`.

mod card;
mod fabric;
mod memory;
mod operating;

pub use self::{card::*, fabric::*, memory::*, operating::*};
use super::{HealthCheck, Rule, Signal};

/// The checks, in the order of the report.
pub static CHECKS: [HealthCheck; 10] = [
    RECOVERY,
    REMAPPED_ROWS,
    ECC_ERRORS,
    MEMORY_REPAIR,
    INFOROM,
    SLOWDOWN,
    TEMPERATURE,
    POWER,
    PCIE_ERRORS,
    FABRIC,
];

/// A signal that has no limit of its own, such as the limit of another.
const fn readable(name: &'static str, xml: &'static [&'static str], csv: &'static [&'static str]) -> Signal {
    Signal { name, xml, csv, rule: Rule::Readable, complaint: "" }
}
