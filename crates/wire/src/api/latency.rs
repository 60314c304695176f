//! Round trips from each site's routers to the other sites, and to cities.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use glacis_model::names::{Id, Text};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// How often a router probes each address between two reports. A target that answers none of these is unreachable.
pub const PROBES_PER_REPORT: u32 = 6;
/// A later reply counts as lost.
pub const LONGEST_ROUND_TRIP_MICROS: u32 = 2_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TargetKind {
    /// Another site's routers.
    Site,
    /// A host that the operator has named.
    City,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reachability {
    Reachable,
    /// The latest probes got no reply.
    Unreachable,
    /// No router of the site has probed it lately.
    Unknown,
}

/// The last 30 days of one site's probes of one target, over one family.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Latency {
    /// The site that probes.
    pub site: String,
    /// What the target is.
    pub kind: TargetKind,
    /// The id of the other site, or of the operator's target.
    pub target: String,
    /// Where the target is.
    pub city: String,
    /// 4 or 6.
    pub family: u8,
    /// Whether it answers now.
    pub state: Reachability,
    /// The median round trip, to within 0.5%. Null unless the target is reachable now.
    pub median_ms: Option<f64>,
    /// The share of the probes that got no reply, from 0 to 1. Null if there were none.
    pub loss: Option<f64>,
    /// How many probes were sent.
    pub samples: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LatencyMatrix {
    /// By site, then target, then family.
    pub items: Vec<Latency>,
    /// When it was worked out.
    pub at: Timestamp,
}

/// A host that stands for a city.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LatencyTarget {
    /// The target's id.
    pub id: String,
    /// The city's name, for people.
    pub city: String,
    /// The IPv4 address that is probed.
    #[schema(value_type = Option<String>)]
    pub ipv4: Option<Ipv4Addr>,
    /// The IPv6 address that is probed.
    #[schema(value_type = Option<String>)]
    pub ipv6: Option<Ipv6Addr>,
}

/// It needs at least one address. The figures of a family start again when its address changes.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SetLatencyTarget {
    /// The city's name, for people. Unless set, it is the id.
    pub city: Option<Text>,
    /// An IPv4 address that answers ping.
    #[schema(value_type = Option<String>, format = Ipv4)]
    pub ipv4: Option<Ipv4Addr>,
    /// An IPv6 address that answers ping.
    #[schema(value_type = Option<String>, format = Ipv6)]
    pub ipv6: Option<Ipv6Addr>,
}

/// What a router has measured since its last report.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ProbeReport {
    /// The router's name.
    pub router: Id,
    /// Where the other sites can probe it over IPv4.
    #[schema(value_type = Option<String>, format = Ipv4)]
    pub ipv4: Option<Ipv4Addr>,
    /// Where the other sites can probe it over IPv6.
    #[schema(value_type = Option<String>, format = Ipv6)]
    pub ipv6: Option<Ipv6Addr>,
    /// One for each address that it probed.
    pub results: Vec<ProbeResult>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ProbeResult {
    /// What was probed.
    pub target: ProbeTarget,
    /// How many probes got no reply.
    pub lost: u16,
    /// The round trips of the others, in microseconds.
    pub micros: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct ProbeTarget {
    /// What it is.
    pub kind: TargetKind,
    /// The id of the site, or of the operator's target.
    pub id: String,
    /// Where the probes go.
    #[schema(value_type = String)]
    pub address: IpAddr,
}

impl ProbeTarget {
    /// 4 or 6.
    pub fn family(&self) -> u8 {
        if self.address.is_ipv4() { 4 } else { 6 }
    }
}

/// What a router is to probe until its next report.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ProbePlan {
    /// The time between two probes of one address.
    pub interval_ms: u32,
    /// Each address.
    pub targets: Vec<ProbeTarget>,
}
