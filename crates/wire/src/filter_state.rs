//! What the routers of one site need to know.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use glacis_model::{
    mac::Mac,
    rule::{LeasePolicy, Lift, RuleState},
};
use ipnet::IpNet;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{api::present, feed::Entry};

/// The longest lease id, in bytes; a router keeps it in a fixed field.
pub const MAX_LEASE_ID: usize = 32;
/// The most MAC addresses that a machine can have.
pub const MAX_MACS: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FilterEntry {
    Site(SiteState),
    Pool {
        prefix: IpNet,
    },
    /// A /32 or /64 of a pool that is the operator's own.
    Reserved {
        prefix: IpNet,
    },
    Lease(LeaseState),
    Policy(LeasePolicy),
    Rule(RuleState),
    Lift(Lift),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FilterKey {
    Site,
    Pool(IpNet),
    Reserved(IpNet),
    Lease(String),
    Policy(String),
    Rule(String),
    Lift(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SiteState {
    pub modes: Modes,
    /// Random and secret. All routers of the site tag flows with it, so that they can share them.
    pub flow_salt: [u32; 4],
    /// The secret before the last rotation, under which flows that have been idle since are still known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub former_salt: Option<FormerSalt>,
    /// The machines' default routes. A router reports whether it has these addresses.
    pub gateway4: Option<Ipv4Addr>,
    pub gateway6: Option<Ipv6Addr>,
    /// What a machine that floods or scans is held to, in place of the routers' default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outbound_openings_per_second: Option<u64>,
}

/// How long a site's former secret is still used to recognise flows. No flow stays known for longer while it is idle.
pub const FORMER_SALT_LASTS: SignedDuration = SignedDuration::from_hours(4);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FormerSalt {
    pub salt: [u32; 4],
    pub rotated_at: Timestamp,
}

/// A running lease, with the machine that it is on now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeaseState {
    pub id: String,
    pub machine: String,
    pub port_gbps: u32,
    /// Each IPv4 address as a /32, and the /64.
    pub addresses: Vec<LeasedAddress>,
    pub vlan: Option<u16>,
    pub macs: Vec<Mac>,
    pub next_hop4: Option<Ipv4Addr>,
    pub next_hop6: Option<Ipv6Addr>,
    /// What is unset here follows the site.
    pub modes: Modes,
}

impl LeaseState {
    pub fn holds(&self, address: IpAddr) -> Option<&LeasedAddress> {
        self.addresses.iter().find(|held| held.prefix.contains(&address))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeasedAddress {
    pub prefix: IpNet,
    pub smtp_open: bool,
}

/// Whether one of the filter's jobs drops packets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Enforce,
    /// Count what would be dropped, and pass it.
    Monitor,
}

/// The mode of each job. A job left unset follows the site on a lease, and enforces on a site.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Modes {
    /// The mode of flood filtering.
    pub ddos: Option<Mode>,
    /// The mode of the block on outbound port 25.
    pub smtp: Option<Mode>,
    /// The mode of source validation.
    pub source: Option<Mode>,
}

/// Changes to some jobs' modes. A job that is left out stays as it is, and null unsets it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ModesPatch {
    /// The mode of flood filtering.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Mode>)]
    pub ddos: Option<Option<Mode>>,
    /// The mode of the block on outbound port 25.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Mode>)]
    pub smtp: Option<Option<Mode>>,
    /// The mode of source validation.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Mode>)]
    pub source: Option<Option<Mode>>,
}

impl Modes {
    #[must_use]
    pub fn patched(self, patch: ModesPatch) -> Self {
        Self {
            ddos: patch.ddos.unwrap_or(self.ddos),
            smtp: patch.smtp.unwrap_or(self.smtp),
            source: patch.source.unwrap_or(self.source),
        }
    }

    /// These modes, with the unset ones taken from `fallback`.
    #[must_use]
    pub fn or(self, fallback: Self) -> Self {
        Self {
            ddos: self.ddos.or(fallback.ddos),
            smtp: self.smtp.or(fallback.smtp),
            source: self.source.or(fallback.source),
        }
    }
}

impl Entry for FilterEntry {
    type Key = FilterKey;

    fn key(&self) -> FilterKey {
        match self {
            Self::Site(_) => FilterKey::Site,
            Self::Pool { prefix } => FilterKey::Pool(*prefix),
            Self::Reserved { prefix } => FilterKey::Reserved(*prefix),
            Self::Lease(lease) => FilterKey::Lease(lease.id.clone()),
            Self::Policy(policy) => FilterKey::Policy(policy.lease.clone()),
            Self::Rule(rule) => FilterKey::Rule(rule.id.clone()),
            Self::Lift(lift) => FilterKey::Lift(lift.rule.clone()),
        }
    }
}
