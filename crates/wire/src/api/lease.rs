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
    /// The lease's id.
    pub id: String,
    /// Whether it is running.
    pub state: LeaseStatus,
    /// The customer's id.
    pub customer: String,
    /// The site's id.
    pub site: String,
    /// The machine's id.
    pub machine: String,
    /// The name of the SKU, such as `1x-l40s`.
    pub sku: String,
    /// The port's speed, in Gbit/s.
    pub port_gbps: u32,
    /// Its IPv4 addresses, of which the first cannot be given back. Empty once it has ended.
    #[schema(value_type = Vec<String>)]
    pub ipv4: Vec<Ipv4Addr>,
    /// The routed /64. Null once the lease has ended.
    #[schema(value_type = Option<String>)]
    pub ipv6: Option<IpNet>,
    /// What the machine must configure. Null once the lease has ended.
    pub network: Option<Network>,
    /// What is unset follows the site.
    pub modes: Modes,
    /// Its own ceilings on unsolicited traffic. A class that is left out has its default.
    pub ceilings: Ceilings,
    /// The unanswered openings that the machine is held to if it floods or scans. Null follows the site.
    pub outbound_openings_per_second: Option<u64>,
    /// Null unless the lease is suspended.
    pub suspension: Option<Suspension>,
    /// What the routers do for it. An ended lease, and the answer to a creation, leave it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effective: Option<LeaseEffects>,
    /// The billing system's own id.
    pub external_ref: Option<String>,
    /// When it began.
    pub started_at: Timestamp,
    /// When it ended. Null while it runs.
    pub ended_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewLease {
    /// A machine that is not leased.
    pub machine: Id,
    /// The customer's id.
    pub customer: Id,
    /// The billing system's own id.
    pub external_ref: Option<Text>,
    /// 10, to start with the upgrade.
    pub port_gbps: Option<u32>,
    /// Leases the machine although its newest attestation failed. Only an operator may set it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub despite_attestation: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LeasePatch {
    /// The billing system's own id.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Text>)]
    pub external_ref: Option<Option<Text>>,
    /// 10 upgrades a port of 1 or 2 Gbit/s; the SKU's own speed takes the upgrade back.
    pub port_gbps: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LeaseMove {
    /// A machine at the same site that is not leased.
    pub machine: Id,
    /// The machine's SKU. It must be named if it is not the lease's.
    pub sku: Option<Id>,
    /// The port's speed after the move. It must be named if it is lower than the lease's.
    pub port_gbps: Option<u32>,
    /// Moves to the machine although its newest attestation failed. Only an operator may set it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub despite_attestation: bool,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LeaseFilter {
    /// `active` unless set.
    #[param(inline)]
    pub state: Option<LeaseStatus>,
    /// Only this customer's.
    pub customer: Option<String>,
    /// Only those at this site.
    pub site: Option<String>,
    /// Only those of this machine.
    pub machine: Option<String>,
    /// Only those with exactly this id of the billing system's.
    pub external_ref: Option<String>,
    /// Only the suspended ones, or only the others.
    pub suspended: Option<bool>,
    /// Only those whose id, machine, customer, site, SKU and reference hold each of these words, in any case.
    pub q: Option<String>,
}
