//! Traffic reports.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// Ethernet frames without the FCS, seen from the machine: `in` is what was let through to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Totals {
    pub in_bytes: u64,
    pub out_bytes: u64,
    pub in_packets: u64,
    pub out_packets: u64,
    pub filtered_bytes: u64,
    pub filtered_packets: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TrafficReport {
    pub from: Timestamp,
    pub to: Timestamp,
    pub totals: Totals,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TrafficQuery {
    /// The start of this month (UTC) unless set.
    pub from: Option<Timestamp>,
    /// Now unless set.
    pub to: Option<Timestamp>,
}
