//! Reads what the kernel has counted and what is in effect, for the API, the metrics and `glacis explain`.

pub(crate) mod counters;
pub(crate) mod explain;
pub(crate) mod metrics;
pub(crate) mod outbox;
pub(crate) mod reporter;
pub(crate) mod status;
pub(crate) mod whereabouts;
