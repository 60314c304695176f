//! Leases.

use std::net::Ipv4Addr;

use glacis_model::names::{Id, Text};
use ipnet::IpNet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    effect::LeaseEffects,
    network::Network,
    present,
    rule::{Ceilings, Suspension},
};
use crate::filter_state::Modes;

/// How many IPv4 addresses a lease can have beyond its first.
pub const MAX_EXTRA_ADDRESSES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum LeaseStatus {
    Active,
    Ended,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Lease {
    pub id: String,
    pub state: LeaseStatus,
    pub customer: String,
    pub site: String,
    pub machine: String,
    pub sku: String,
    pub port_gbps: u32,
    /// The first stays for the whole lease. Empty once it has ended.
    #[schema(value_type = Vec<String>)]
    pub ipv4: Vec<Ipv4Addr>,
    /// The routed /64. Null once the lease has ended.
    #[schema(value_type = Option<String>)]
    pub ipv6: Option<IpNet>,
    pub network: Option<Network>,
    /// What is unset follows the site.
    pub modes: Modes,
    pub ceilings: Ceilings,
    /// The unanswered openings that the machine is held to if it floods or scans. Null follows the site.
    pub outbound_openings_per_second: Option<u64>,
    /// Null unless the operator has suspended the lease.
    pub suspension: Option<Suspension>,
    /// What the routers do for it. An ended lease, and the answer to a creation, leave it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effective: Option<LeaseEffects>,
    /// The billing system's own id.
    pub external_ref: Option<String>,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewLease {
    pub machine: Id,
    pub customer: Id,
    pub external_ref: Option<Text>,
    /// 10, to start with the upgrade.
    pub port_gbps: Option<u32>,
}

#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LeasePatch {
    #[serde(deserialize_with = "present")]
    #[schema(value_type = Option<Text>)]
    pub external_ref: Option<Option<Text>>,
    /// 10 upgrades a port of 1 or 2 Gbit/s; the SKU's own speed takes the upgrade back.
    pub port_gbps: Option<u32>,
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LeaseMove {
    /// A machine at the same site that is not leased.
    pub machine: Id,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LeaseFilter {
    /// `active` unless set.
    #[param(inline)]
    pub state: Option<LeaseStatus>,
    pub customer: Option<String>,
    pub site: Option<String>,
    pub machine: Option<String>,
    pub external_ref: Option<String>,
}
