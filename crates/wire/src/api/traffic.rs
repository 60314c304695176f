//! Traffic reports.

use std::{collections::BTreeMap, fmt::Display, str::FromStr};

use glacis_model::period::Period;
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, de};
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

/// What was let through in one address family, or all that an uplink carried.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Flow {
    pub in_bytes: u64,
    pub out_bytes: u64,
    pub in_packets: u64,
    pub out_packets: u64,
}

/// Bits a second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Rate {
    pub in_bps: u64,
    pub out_bps: u64,
    /// As a part of the port's or uplink's speed, where 1 is all of it.
    pub in_share: Option<f64>,
    pub out_share: Option<f64>,
}

impl Rate {
    /// The rates in and out, with their shares of `capacity_bps`.
    pub fn of([in_bps, out_bps]: [u64; 2], capacity_bps: Option<u64>) -> Self {
        let capacity = capacity_bps.filter(|capacity| *capacity > 0);
        let share = |bps: u64| capacity.map(|capacity| (bps as f64 / capacity as f64 * 1e6).round() / 1e6);
        Self { in_bps, out_bps, in_share: share(in_bps), out_share: share(out_bps) }
    }
}

/// One step of a report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TrafficPoint {
    pub start: Timestamp,
    #[serde(flatten)]
    pub totals: Totals,
    pub ipv4: Flow,
    pub ipv6: Flow,
    /// The mean over the part of the step that has passed.
    pub in_bps: u64,
    pub out_bps: u64,
}

// The series stands beside it, since serde buffers all that is flattened before it reads it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TrafficReport {
    /// The range that was asked for, widened to whole samples.
    pub from: Timestamp,
    pub to: Timestamp,
    /// Seconds.
    pub step: u64,
    pub totals: Totals,
    pub ipv4: Flow,
    pub ipv6: Flow,
    pub mean: Rate,
    /// The 95th percentile of the five-minute samples, idle ones included.
    pub p95: Rate,
    /// The highest five-minute sample.
    pub peak: Rate,
}

/// Dropped packets by reason.
pub type Drops = BTreeMap<String, u64>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LeaseTraffic {
    pub lease: String,
    pub port_gbps: u32,
    /// Always true: traffic is reported, and never billed or throttled.
    pub unmetered: bool,
    #[serde(flatten)]
    pub report: TrafficReport,
    pub series: Vec<TrafficPoint>,
    /// Dropped packets by reason, over the whole lease.
    pub drops: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SiteTraffic {
    pub site: String,
    pub uplink_gbps: Option<u32>,
    #[serde(flatten)]
    pub report: TrafficReport,
    pub series: Vec<TrafficPoint>,
    /// The 20 ports with the most bytes. Before yesterday, they are counted by whole days (UTC).
    pub busiest: Vec<BusyPort>,
    /// The site's use of its uplinks; the other fields are the sum of its ports. Null until a router has counted one.
    pub uplinks: Option<SiteUplinks>,
}

/// All that uplinks carried. `in` includes what the filter then dropped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UplinkUse {
    pub totals: Flow,
    pub mean: Rate,
    /// The 95th percentile of the five-minute samples.
    pub p95: Rate,
    /// The highest five-minute sample.
    pub peak: Rate,
}

/// The sum of a site's uplinks. Its shares are of the site's `uplink_gbps`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SiteUplinks {
    #[serde(flatten)]
    pub usage: UplinkUse,
    /// It has the same steps as the series of the ports.
    pub series: Vec<UplinkPoint>,
    /// Each uplink that has samples in the range.
    pub each: Vec<UplinkTraffic>,
}

/// One step of the sum of a site's uplinks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UplinkPoint {
    pub start: Timestamp,
    #[serde(flatten)]
    pub totals: Flow,
    pub in_bps: u64,
    pub out_bps: u64,
}

/// One uplink of one router. Its shares are of its present `capacity_bps`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UplinkTraffic {
    pub router: String,
    pub name: String,
    pub capacity_bps: Option<u64>,
    #[serde(flatten)]
    pub usage: UplinkUse,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BusyPort {
    pub lease: String,
    pub customer: String,
    pub machine: String,
    pub port_gbps: u32,
    pub in_bytes: u64,
    pub out_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TrafficFormat {
    Json,
    Csv,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TrafficQuery {
    /// Unless set, the start of the month (UTC) that the range ends in.
    #[serde(default, deserialize_with = "unless_empty")]
    pub from: Option<Timestamp>,
    /// Now unless set.
    #[serde(default, deserialize_with = "unless_empty")]
    pub to: Option<Timestamp>,
    /// Seconds, or as in `5m`, `1h` and `1d`. It is rounded up to whole samples.
    #[serde(default, deserialize_with = "unless_empty")]
    #[param(value_type = Option<String>)]
    pub step: Option<Period>,
    /// `csv` gives the series alone, as does `Accept: text/csv`.
    #[param(inline)]
    pub format: Option<TrafficFormat>,
}

fn unless_empty<'de, T: FromStr<Err: Display>, D: Deserializer<'de>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    let text = String::deserialize(field)?;
    // An offset's `+` that was not escaped arrives as a space.
    let parse =
        || text.parse().or_else(|error| text.replace(' ', "+").parse().map_err(|_| de::Error::custom(error)));
    (!text.is_empty()).then(parse).transpose()
}
