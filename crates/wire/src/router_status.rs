//! What a router says is in effect in its kernel, as opposed to what the API asked of it.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    filter_state::Mode,
    uplink::{DiversionStatus, FlowSpecStatus, UplinkStatus},
};

/// A router reports this often, and at once when its status changes.
pub const REPORT_EVERY_SECONDS: u64 = 5;
/// A report lists at most this many of the routes that failed; [`RouteStatus::failed`] counts them all.
pub const MAX_ROUTE_FAILURES: usize = 1000;
/// A report lists at most this many of the leases that have no slot; [`UnplacedLeases::count`] counts them all.
pub const MAX_UNPLACED_LEASES: usize = 1000;

/// The body of `POST /v1/sites/{id}/status`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RouterStatus {
    /// The router's `node_name`.
    pub router: String,
    /// The `mode` of its config. With `monitor` it drops nothing, whatever the site and its leases ask for.
    pub mode: Mode,
    /// Whether its kernel holds the site's state. Without that it closes port 25 to all, and checks no source.
    pub has_state: bool,
    /// What each job does in its kernel, for a lease that sets no modes of its own.
    pub jobs: JobModes,
    /// One for each interface in its config.
    pub attachments: Vec<Attachment>,
    /// Null unless its config has `install_routes`.
    pub routes: Option<RouteStatus>,
    /// The leases that the router could not put into its kernel.
    #[serde(default)]
    pub unplaced_leases: UnplacedLeases,
    /// The use of each uplink.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub uplinks: Vec<UplinkStatus>,
    /// Left out unless its config has `[filter.flowspec]`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flowspec: Option<FlowSpecStatus>,
    /// Left out unless its config has `[filter.divert]`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diversion: Option<DiversionStatus>,
}

impl RouterStatus {
    /// Whether the filter sees the traffic of every interface that it should.
    pub fn is_filtering(&self) -> bool {
        self.attachments.iter().all(|attachment| attachment.problem.is_none())
    }
}

/// The leases for which a router's maps have no room. Their port 25 and suspensions work, but they have no
/// ceilings, rules or counters, and their addresses are guarded only as the operator's are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct UnplacedLeases {
    /// How many there are.
    pub count: u64,
    /// The first 1,000 of them.
    pub ids: Vec<String>,
}

/// The mode of each of the filter's jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct JobModes {
    /// The mode of flood filtering.
    pub ddos: Mode,
    /// The mode of the block on outbound port 25.
    pub smtp: Mode,
    /// The mode of source validation.
    pub source: Mode,
}

/// The filter on one interface.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Attachment {
    /// The interface's name.
    pub interface: String,
    /// Whether the interface, or some of its VLANs, is an uplink.
    pub uplink: bool,
    /// Whether the interface, or some of its VLANs, is a customer port.
    pub customer_port: bool,
    /// How the program is attached; null if it is not.
    pub xdp: Option<XdpMode>,
    /// Why traffic passes this interface unfiltered, with the remedy; null while it is filtered.
    pub problem: Option<String>,
}

/// Where the kernel runs the program: in the NIC's driver, or later and more slowly in the network stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum XdpMode {
    Native,
    Generic,
}

/// The routes that a router keeps to its site's leased addresses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RouteStatus {
    /// The number of the site's state that the routes were made from; 0 before the first.
    pub number: u64,
    /// How many routes to leases are in the kernel.
    pub installed: u64,
    /// How many could not be added.
    pub failed: u64,
    /// The first 1,000 of the routes that failed.
    pub failures: Vec<RouteFailure>,
    /// Whether the router forwards IPv4 at all. If not, its routes carry nothing.
    pub forwards_ipv4: bool,
    /// Whether the router forwards IPv6 at all.
    pub forwards_ipv6: bool,
    /// The site's gateways that are not addresses of this router. That is normal on a VRRP backup, but a
    /// machine cannot send if no router has its gateway.
    #[schema(value_type = Vec<String>)]
    pub missing_gateways: Vec<IpAddr>,
    /// The customer VLANs whose links lack the site's link-local IPv6 gateway, which the router has on another
    /// interface. 0 stands for the untagged link.
    #[serde(default)]
    pub vlans_without_gateway6: Vec<u16>,
}

/// A route that the router could not install.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RouteFailure {
    /// The lease's id.
    pub lease: String,
    /// The address or /64 that has no route.
    #[schema(value_type = String)]
    pub prefix: IpNet,
    /// The cause, with the remedy where one is known.
    pub reason: String,
}
