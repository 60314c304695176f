//! The signals of a GPU's registration with the NVSwitches, which NVIDIA calls the fabric.

use super::{HealthCheck, Rule, Signal};

pub(crate) const FABRIC: HealthCheck = HealthCheck {
    name: "fabric",
    expected: "completed and healthy",
    signals: &[
        FABRIC_STATE,
        FABRIC_STATUS,
        FABRIC_SUMMARY,
        FABRIC_BANDWIDTH,
        FABRIC_ROUTE_RECOVERY,
        FABRIC_ROUTE_UNHEALTHY,
        FABRIC_TIMEOUT_RECOVERY,
        FABRIC_CONFIGURATION,
    ],
    required: &[],
};

pub const FABRIC_STATE: Signal = Signal {
    name: "fabric_state",
    xml: &["fabric/state"],
    csv: &["fabric.state"],
    rule: Rule::OneOf(&["completed"]),
    complaint: "{}; is nvidia-fabricmanager running?",
};

pub const FABRIC_STATUS: Signal = Signal {
    name: "fabric_status",
    xml: &["fabric/status"],
    csv: &["fabric.status"],
    rule: Rule::OneOf(&["success", "nvml_success"]),
    complaint: "registration with the switch failed",
};

/// The driver can leave the summary unset while one of the signals below shows a fault.
pub const FABRIC_SUMMARY: Signal = Signal {
    name: "fabric_summary",
    xml: &["fabric/health/summary"],
    csv: &["fabric.health.summary"],
    rule: Rule::OneOf(&["healthy"]),
    complaint: "unhealthy or of limited capacity",
};

pub const FABRIC_BANDWIDTH: Signal = Signal {
    name: "fabric_bandwidth",
    xml: &["fabric/health/bandwidth"],
    csv: &["fabric.health.bandwidth"],
    rule: Rule::OneOf(&["full"]),
    complaint: "its bandwidth is {}",
};

pub const FABRIC_ROUTE_RECOVERY: Signal = Signal {
    name: "fabric_route_recovery",
    xml: &["fabric/health/route_recovery_in_progress"],
    csv: &["fabric.health.route_recovery_in_progress"],
    rule: Rule::AtMost(0),
    complaint: "a route is being recovered",
};

pub const FABRIC_ROUTE_UNHEALTHY: Signal = Signal {
    name: "fabric_route_unhealthy",
    xml: &["fabric/health/route_unhealthy"],
    csv: &["fabric.health.route_unhealthy"],
    rule: Rule::AtMost(0),
    complaint: "a route is unhealthy",
};

pub const FABRIC_TIMEOUT_RECOVERY: Signal = Signal {
    name: "fabric_timeout_recovery",
    xml: &["fabric/health/access_timeout_recovery"],
    csv: &["fabric.health.access_timeout_recovery"],
    rule: Rule::AtMost(0),
    complaint: "it is recovering from an access timeout",
};

pub const FABRIC_CONFIGURATION: Signal = Signal {
    name: "fabric_configuration",
    xml: &["fabric/health/incorrect_configuration"],
    csv: &["fabric.health.incorrect_configuration"],
    rule: Rule::OneOf(&["none"]),
    complaint: "it is configured wrongly ({})",
};
