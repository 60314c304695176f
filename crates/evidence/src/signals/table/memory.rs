//! The signals of a GPU's memory.

use super::{HealthCheck, Rule, Signal, readable};

pub(crate) const REMAPPED_ROWS: HealthCheck = HealthCheck {
    name: "remapped_rows",
    expected: "none pending or failed, at most 512 uncorrectable",
    signals: &[
        REMAP_FAILED,
        REMAP_PENDING,
        UNCORRECTABLE_REMAPS,
        CORRECTABLE_REMAPS,
        RETIREMENT_PENDING,
        RETIRED_PAGES,
    ],
    required: &[REMAP_FAILED, REMAP_PENDING],
};

pub const REMAP_FAILED: Signal = Signal {
    name: "remap_failed",
    xml: &["remapped_rows/remapped_row_failure"],
    csv: &["remapped_rows.failure"],
    rule: Rule::AtMost(0),
    complaint: "a remap has failed",
};

pub const REMAP_PENDING: Signal = Signal {
    name: "remap_pending",
    xml: &["remapped_rows/remapped_row_pending"],
    csv: &["remapped_rows.pending"],
    rule: Rule::AtMost(0),
    complaint: "a remap is pending until the GPU is reset",
};

/// The limit is NVIDIA's threshold for returning a card.
pub const UNCORRECTABLE_REMAPS: Signal = Signal {
    name: "uncorrectable_remaps",
    xml: &["remapped_rows/remapped_row_unc"],
    csv: &["remapped_rows.uncorrectable"],
    rule: Rule::AtMost(512),
    complaint: "{} uncorrectable remaps",
};

pub const CORRECTABLE_REMAPS: Signal =
    readable("correctable_remaps", &["remapped_rows/remapped_row_corr"], &["remapped_rows.correctable"]);

/// Cards before Ampere retire pages of memory where later ones remap rows.
pub const RETIREMENT_PENDING: Signal = Signal {
    name: "retirement_pending",
    xml: &["retired_pages/pending_retirement", "retired_pages/pending_blacklist"],
    csv: &["retired_pages.pending"],
    rule: Rule::AtMost(0),
    complaint: "a page retirement is pending until the GPU is reset",
};

/// DCGM's limit has been 60 pages and 63 pages. This is the stricter of the two.
pub const RETIRED_PAGES: Signal = Signal {
    name: "retired_pages",
    xml: &[
        "retired_pages/multiple_single_bit_retirement/retired_count",
        "retired_pages/double_bit_retirement/retired_count",
    ],
    csv: &["retired_pages.single_bit_ecc.count", "retired_pages.double_bit.count"],
    rule: Rule::AtMost(59),
    complaint: "{} retired pages",
};

pub(crate) const ECC_ERRORS: HealthCheck = HealthCheck {
    name: "ecc_errors",
    expected: "none uncorrected",
    signals: &[UNCORRECTED_ECC_ERRORS],
    required: &[],
};

pub const UNCORRECTED_ECC_ERRORS: Signal = Signal {
    name: "uncorrected_ecc_errors",
    xml: &[
        "ecc_errors/volatile/dram_uncorrectable",
        "ecc_errors/volatile/sram_uncorrectable",
        "ecc_errors/volatile/sram_uncorrectable_parity",
        "ecc_errors/volatile/sram_uncorrectable_secded",
        "ecc_errors/volatile/double_bit/total",
    ],
    csv: &["ecc.errors.uncorrected.volatile.total"],
    rule: Rule::AtMost(0),
    complaint: "{} uncorrected since the driver was loaded",
};

pub(crate) const MEMORY_REPAIR: HealthCheck = HealthCheck {
    name: "memory_repair",
    expected: "no repair pending or impossible",
    signals: &[SRAM_THRESHOLD_EXCEEDED, CHANNEL_REPAIR_PENDING, TPC_REPAIR_PENDING, UNREPAIRABLE_MEMORY],
    required: &[],
};

pub const SRAM_THRESHOLD_EXCEEDED: Signal = Signal {
    name: "sram_threshold_exceeded",
    xml: &["ecc_errors/aggregate/sram_threshold_exceeded"],
    csv: &["ecc.errors.uncorrected.aggregate.sram.thresholdExceeded"],
    rule: Rule::AtMost(0),
    complaint: "its SRAM errors are over NVIDIA's threshold for returning the card",
};

pub const CHANNEL_REPAIR_PENDING: Signal = Signal {
    name: "channel_repair_pending",
    xml: &["ecc_errors/channel_repair_pending"],
    csv: &[],
    rule: Rule::AtMost(0),
    complaint: "the repair of a memory channel is pending",
};

pub const TPC_REPAIR_PENDING: Signal = Signal {
    name: "tpc_repair_pending",
    xml: &["ecc_errors/tpc_repair_pending"],
    csv: &[],
    rule: Rule::AtMost(0),
    complaint: "the repair of a group of cores (TPC) is pending",
};

pub const UNREPAIRABLE_MEMORY: Signal = Signal {
    name: "unrepairable_memory",
    xml: &["ecc_errors/unrepairable_memory"],
    csv: &[],
    rule: Rule::AtMost(0),
    complaint: "it has memory that cannot be repaired",
};
