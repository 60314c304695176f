//! Traffic reports.

use std::{collections::BTreeMap, fmt::Display, str::FromStr};

use glacis_model::{cell::guarded, period::Period};
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, de};
use utoipa::{IntoParams, ToSchema};

/// Ethernet frames without the FCS, seen from the machine: `in` is what was let through to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Totals {
    /// The bytes that came in from the internet.
    pub in_bytes: u64,
    /// The bytes that went out to the internet.
    pub out_bytes: u64,
    /// The packets that came in from the internet.
    pub in_packets: u64,
    /// The packets that went out to the internet.
    pub out_packets: u64,
    /// The bytes that the filter dropped. They are in no other figure.
    pub filtered_bytes: u64,
    /// The packets that the filter dropped. They are in no other figure.
    pub filtered_packets: u64,
}

/// What was let through in one address family, or all that an uplink carried.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Flow {
    /// The bytes that came in from the internet.
    pub in_bytes: u64,
    /// The bytes that went out to the internet.
    pub out_bytes: u64,
    /// The packets that came in from the internet.
    pub in_packets: u64,
    /// The packets that went out to the internet.
    pub out_packets: u64,
}

/// Bits a second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Rate {
    /// The inbound rate, in bits a second.
    pub in_bps: u64,
    /// The outbound rate, in bits a second.
    pub out_bps: u64,
    /// As a part of the port's or uplink's speed, where 1 is all of it.
    pub in_share: Option<f64>,
    /// The outbound rate as a share of the capacity, where 1 is all of it.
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
    /// When this step of the series begins.
    pub start: Timestamp,
    #[serde(flatten)]
    pub totals: Totals,
    /// The part that was IPv4.
    pub ipv4: Flow,
    /// The part that was IPv6.
    pub ipv6: Flow,
    /// The mean over the part of the step that has passed.
    pub in_bps: u64,
    /// The outbound rate, in bits a second.
    pub out_bps: u64,
}

// The series stands beside it, since serde buffers all that is flattened before it reads it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TrafficReport {
    /// The range that was asked for, widened to whole samples.
    pub from: Timestamp,
    /// The end of the range, which is not included.
    pub to: Timestamp,
    /// Seconds.
    pub step: u64,
    /// The sums over the whole range.
    pub totals: Totals,
    /// The part that was IPv4.
    pub ipv4: Flow,
    /// The part that was IPv6.
    pub ipv6: Flow,
    /// The mean rate.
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
    /// The lease's id.
    pub lease: String,
    /// The port's speed, in Gbit/s.
    pub port_gbps: u32,
    /// Always true: traffic is reported, and never billed or throttled.
    pub unmetered: bool,
    #[serde(flatten)]
    pub report: TrafficReport,
    /// One point for each step, oldest first.
    pub series: Vec<TrafficPoint>,
    /// Dropped packets by reason, over the whole lease.
    pub drops: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SiteTraffic {
    /// The site's id.
    pub site: String,
    /// What the site's uplinks carry together, in Gbit/s.
    pub uplink_gbps: Option<u32>,
    #[serde(flatten)]
    pub report: TrafficReport,
    /// One point for each step, oldest first.
    pub series: Vec<TrafficPoint>,
    /// The 20 ports with the most bytes. Before yesterday, they are counted by whole days (UTC).
    pub busiest: Vec<BusyPort>,
    /// The site's use of its uplinks; the other fields are the sum of its ports. Null until a router has counted one.
    pub uplinks: Option<SiteUplinks>,
}

/// All that uplinks carried. `in` includes what the filter then dropped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UplinkUse {
    /// The sums over the whole range.
    pub totals: Flow,
    /// The mean rate.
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
    /// When this step of the series begins.
    pub start: Timestamp,
    #[serde(flatten)]
    pub totals: Flow,
    /// The inbound rate, in bits a second.
    pub in_bps: u64,
    /// The outbound rate, in bits a second.
    pub out_bps: u64,
}

/// One uplink of one router. Its shares are of its present `capacity_bps`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UplinkTraffic {
    /// The router's name.
    pub router: String,
    /// The uplink's interface.
    pub name: String,
    /// What it can carry, in bits a second.
    pub capacity_bps: Option<u64>,
    #[serde(flatten)]
    pub usage: UplinkUse,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BusyPort {
    /// The lease's id.
    pub lease: String,
    /// The customer's id.
    pub customer: String,
    /// The machine's id.
    pub machine: String,
    /// The port's speed, in Gbit/s.
    pub port_gbps: u32,
    /// The bytes that came in from the internet.
    pub in_bytes: u64,
    /// The bytes that went out to the internet.
    pub out_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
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

/// One lease's traffic in a month.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PortTraffic {
    /// The lease's id.
    pub lease: String,
    /// The billing system's own id of the lease.
    pub external_ref: Option<String>,
    /// The customer's id.
    pub customer: String,
    /// The site's id.
    pub site: String,
    /// The machine that the lease is on, or ended on.
    pub machine: String,
    /// The speed of its port.
    pub port_gbps: u32,
    /// When the lease began.
    pub started_at: Timestamp,
    /// When the lease ended. Null while it runs.
    pub ended_at: Option<Timestamp>,
    /// The bytes that went to the machine, in both families.
    pub in_bytes: u64,
    /// The bytes that the machine sent, in both families.
    pub out_bytes: u64,
    /// The 95th percentile of the five-minute rates to the machine, over the part of the month in which the lease ran.
    pub in_p95_bps: u64,
    /// The same for the rates from the machine.
    pub out_p95_bps: u64,
}

/// A month's traffic of every port.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct MonthTraffic {
    /// The start of the month, in UTC.
    pub from: Timestamp,
    /// The start of the next month.
    pub to: Timestamp,
    /// One for each lease that ran at some time in the month, in the order of their ids.
    pub leases: Vec<PortTraffic>,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct MonthQuery {
    /// The year and the month. Unless set, it is this one.
    #[param(example = "2026-03", pattern = "^[0-9]{4}-[0-9]{2}$")]
    pub month: Option<String>,
    /// Only the leases at this site.
    pub site: Option<String>,
    /// Only this customer's leases.
    pub customer: Option<String>,
    /// `csv` gives the rows as CSV, as does `Accept: text/csv`.
    #[param(inline)]
    pub format: Option<TrafficFormat>,
}

impl MonthTraffic {
    /// The leases as CSV, in which no reference can run as a spreadsheet's formula.
    pub fn csv(&self) -> csv::Result<Vec<u8>> {
        let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
        let columns = "lease,external_ref,customer,site,machine,port_gbps,started_at,ended_at,in_bytes,out_bytes,in_p95_bps,out_p95_bps";
        writer.write_record(columns.split(','))?;
        for lease in &self.leases {
            writer.serialize(PortTraffic {
                external_ref: lease.external_ref.as_deref().map(guarded),
                ..lease.clone()
            })?;
        }
        Ok(writer.into_inner().map_err(csv::IntoInnerError::into_error)?)
    }
}
