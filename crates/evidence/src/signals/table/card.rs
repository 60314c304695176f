//! The signals of the card as a whole, and of its PCIe link.

use super::{HealthCheck, Rule, Signal};

pub(crate) const RECOVERY: HealthCheck = HealthCheck {
    name: "recovery",
    expected: "no reset or reboot needed",
    signals: &[RECOVERY_ACTION, RESET_REQUIRED, DRAIN_AND_RESET],
    required: &[],
};

pub const RECOVERY_ACTION: Signal = Signal {
    name: "recovery_action",
    xml: &["gpu_recovery_action"],
    csv: &["gpu_recovery_action"],
    rule: Rule::OneOf(&["none"]),
    complaint: "the driver asks for the recovery action \"{}\"",
};

/// Older drivers have this flag and the next in place of the recovery action.
pub const RESET_REQUIRED: Signal = Signal {
    name: "reset_required",
    xml: &["gpu_reset_status/reset_required"],
    csv: &["reset_status.reset_required"],
    rule: Rule::AtMost(0),
    complaint: "it needs a reset",
};

pub const DRAIN_AND_RESET: Signal = Signal {
    name: "drain_and_reset",
    xml: &["gpu_reset_status/drain_and_reset_recommended"],
    csv: &["reset_status.drain_and_reset_recommended"],
    rule: Rule::AtMost(0),
    complaint: "it needs to be drained and reset",
};

pub(crate) const INFOROM: HealthCheck =
    HealthCheck { name: "inforom", expected: "valid checksums", signals: &[INFOROM_CHECKSUM], required: &[] };

/// The infoROM is the card's flash memory, which holds its record of faults.
pub const INFOROM_CHECKSUM: Signal = Signal {
    name: "inforom_checksum",
    xml: &[],
    csv: &["inforom.checksum_validation"],
    rule: Rule::OneOf(&["valid"]),
    complaint: "the infoROM is {}",
};

pub(crate) const PCIE_ERRORS: HealthCheck = HealthCheck {
    name: "pcie_errors",
    expected: "no packets sent again",
    signals: &[PCIE_REPLAYS, PCIE_REPLAY_ROLLOVERS],
    required: &[],
};

/// DCGM judges the rate of replays, which one reading does not give. Healthy H100s have shown 174.
pub const PCIE_REPLAYS: Signal = Signal {
    name: "pcie_replays",
    xml: &["pci/replay_counter"],
    csv: &[],
    rule: Rule::AdviseAboveZero,
    complaint: "{} replays since the last reset (compare two runs: over 8 a minute is a fault)",
};

pub const PCIE_REPLAY_ROLLOVERS: Signal = Signal {
    name: "pcie_replay_rollovers",
    xml: &["pci/replay_rollover_counter"],
    csv: &[],
    rule: Rule::AdviseAboveZero,
    complaint: "the link was retrained {} times after repeated replays",
};
