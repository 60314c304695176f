//! What a router says of its uplinks, and of what it has asked the networks beyond them to do.

use ipnet::IpNet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::api::traffic::Flow;

/// How full an uplink is, in the busier direction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum UplinkLevel {
    #[default]
    Normal,
    NearCapacity,
    Saturated,
}

impl UplinkLevel {
    pub const ALL: [Self; 3] = [Self::Normal, Self::NearCapacity, Self::Saturated];

    /// The audit log's action for an uplink that has come to this level.
    pub fn event(self) -> &'static str {
        match self {
            Self::Normal => "uplink.normal",
            Self::NearCapacity => "uplink.near_capacity",
            Self::Saturated => "uplink.saturated",
        }
    }
}

/// One uplink: a whole interface, or one VLAN of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct UplinkStatus {
    /// As in `eth0` or `bond0:10`.
    pub name: String,
    /// From the router's config, or else the link's speed. Null if neither is known, and `level` then stays `normal`.
    pub capacity_bps: Option<u64>,
    /// How full it is.
    pub level: UplinkLevel,
    /// Bits in the last second, with each frame's preamble, FCS and gap. `in` includes what was dropped.
    pub in_bps: u64,
    /// The outbound rate, in bits a second.
    pub out_bps: u64,
    /// When `counts` were zero.
    pub counted_since: Timestamp,
    /// Its cumulative counters.
    pub counts: Flow,
}

/// What a router has handed to BIRD for its carriers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FlowSpecStatus {
    /// The FlowSpec routes that the router announces.
    pub routes: Vec<FlowSpecRoute>,
    /// Why there is no session with BIRD; null while there is one.
    pub problem: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FlowSpecRoute {
    /// The automatic rule that it was made from. Lifting that rule withdraws the route.
    pub rule: String,
    /// What the carrier is asked to drop.
    pub text: String,
}

/// What a router's hook has sent to a scrubbing service.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct DiversionStatus {
    /// The pools for which the hook's `start` has succeeded, and its `stop` has not.
    #[schema(value_type = Vec<String>)]
    pub pools: Vec<IpNet>,
    /// How the hook failed, until it has succeeded.
    pub problem: Option<String>,
}
