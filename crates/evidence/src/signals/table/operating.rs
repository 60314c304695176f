//! The signals of how a GPU is running now: its clocks, temperature and power.

use super::{HealthCheck, Rule, Signal, readable};

pub(crate) const SLOWDOWN: HealthCheck = HealthCheck {
    name: "slowdown",
    expected: "no slowdown by the hardware",
    signals: &[HW_SLOWDOWN, HW_THERMAL_SLOWDOWN, HW_POWER_BRAKE, SW_THERMAL_SLOWDOWN],
    required: &[],
};

pub const HW_SLOWDOWN: Signal = Signal {
    name: "hw_slowdown",
    xml: &[
        "clocks_event_reasons/clocks_event_reason_hw_slowdown",
        "clocks_throttle_reasons/clocks_throttle_reason_hw_slowdown",
    ],
    csv: &["clocks_event_reasons.hw_slowdown", "clocks_throttle_reasons.hw_slowdown"],
    rule: Rule::AtMost(0),
    complaint: "the hardware has cut its clocks by half or more",
};

pub const HW_THERMAL_SLOWDOWN: Signal = Signal {
    name: "hw_thermal_slowdown",
    xml: &[
        "clocks_event_reasons/clocks_event_reason_hw_thermal_slowdown",
        "clocks_throttle_reasons/clocks_throttle_reason_hw_thermal_slowdown",
    ],
    csv: &["clocks_event_reasons.hw_thermal_slowdown", "clocks_throttle_reasons.hw_thermal_slowdown"],
    rule: Rule::AtMost(0),
    complaint: "it is slowed down by heat",
};

pub const HW_POWER_BRAKE: Signal = Signal {
    name: "hw_power_brake",
    xml: &[
        "clocks_event_reasons/clocks_event_reason_hw_power_brake_slowdown",
        "clocks_throttle_reasons/clocks_throttle_reason_hw_power_brake_slowdown",
    ],
    csv: &["clocks_event_reasons.hw_power_brake_slowdown", "clocks_throttle_reasons.hw_power_brake_slowdown"],
    rule: Rule::AtMost(0),
    complaint: "the power supply has applied its brake",
};

/// A healthy card can do this under full load, and NVSentinel takes no action on it.
pub const SW_THERMAL_SLOWDOWN: Signal = Signal {
    name: "sw_thermal_slowdown",
    xml: &[
        "clocks_event_reasons/clocks_event_reason_sw_thermal_slowdown",
        "clocks_throttle_reasons/clocks_throttle_reason_sw_thermal_slowdown",
    ],
    csv: &["clocks_event_reasons.sw_thermal_slowdown", "clocks_throttle_reasons.sw_thermal_slowdown"],
    rule: Rule::AdviseAboveZero,
    complaint: "the driver is lowering its clocks to keep it cool",
};

pub(crate) const TEMPERATURE: HealthCheck = HealthCheck {
    name: "temperature",
    expected: "below the card's limits",
    signals: &[
        GPU_TEMPERATURE,
        SLOWDOWN_TEMPERATURE,
        THERMAL_MARGIN,
        SLOWDOWN_MARGIN,
        MEMORY_TEMPERATURE,
        MEMORY_TEMPERATURE_LIMIT,
    ],
    required: &[],
};

pub const GPU_TEMPERATURE: Signal = Signal {
    name: "gpu_temperature",
    xml: &["temperature/gpu_temp"],
    csv: &["temperature.gpu"],
    rule: Rule::Against(&SLOWDOWN_TEMPERATURE, |degrees, limit| limit <= 0 || degrees < limit),
    complaint: "it is at {} °C and slows down at {limit} °C",
};

pub const SLOWDOWN_TEMPERATURE: Signal =
    readable("slowdown_temperature", &["temperature/gpu_temp_slow_threshold"], &[]);

/// From Ada and Hopper on, limits are given as degrees left below the highest operating temperature.
pub const THERMAL_MARGIN: Signal = Signal {
    name: "thermal_margin",
    xml: &["temperature/gpu_temp_tlimit"],
    csv: &["temperature.gpu.tlimit"],
    rule: Rule::Against(&SLOWDOWN_MARGIN, |margin, limit| margin > limit),
    complaint: "its thermal margin is {} °C and it slows down at {limit} °C",
};

pub const SLOWDOWN_MARGIN: Signal =
    readable("slowdown_margin", &["temperature/gpu_temp_slow_tlimit_threshold"], &[]);

pub const MEMORY_TEMPERATURE: Signal = Signal {
    name: "memory_temperature",
    xml: &["temperature/memory_temp"],
    csv: &["temperature.memory"],
    rule: Rule::Against(&MEMORY_TEMPERATURE_LIMIT, |degrees, limit| limit <= 0 || degrees <= limit),
    complaint: "its memory is at {} °C, over the limit of {limit} °C",
};

pub const MEMORY_TEMPERATURE_LIMIT: Signal =
    readable("memory_temperature_limit", &["temperature/gpu_temp_max_mem_threshold"], &[]);

pub(crate) const POWER: HealthCheck = HealthCheck {
    name: "power",
    expected: "a limit of at least 90% of the default",
    signals: &[POWER_LIMIT, DEFAULT_POWER_LIMIT, POWER_DRAW],
    required: &[],
};

/// A card that is held well below its default power is slower than the one that was sold.
pub const POWER_LIMIT: Signal = Signal {
    name: "power_limit",
    xml: &["gpu_power_readings/current_power_limit", "power_readings/enforced_power_limit"],
    csv: &["enforced.power.limit"],
    rule: Rule::Against(&DEFAULT_POWER_LIMIT, |watts, default| watts as f64 >= 0.9 * default as f64),
    complaint: "it is capped at {} W of its default {limit} W",
};

pub const DEFAULT_POWER_LIMIT: Signal = readable(
    "default_power_limit",
    &["gpu_power_readings/default_power_limit", "power_readings/default_power_limit"],
    &["power.default_limit"],
);

/// DCGM takes a power sensor that cannot be read as a fault.
pub const POWER_DRAW: Signal = readable(
    "power_draw",
    &["gpu_power_readings/instant_power_draw", "gpu_power_readings/power_draw", "power_readings/power_draw"],
    &["power.draw"],
);
