//! The name servers and routers that follow the API.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::effect::{JobEffects, RouterHealth};
use crate::{feed::Cursor, router_status::RouterStatus};

/// One follower of one feed. A node that has been silent for seven days is forgotten.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Node {
    /// `dns:<name>` or `filter:<site>:<name>`.
    pub id: String,
    /// The name in its config.
    pub name: String,
    /// The site of a router; null for a name server.
    pub site: Option<String>,
    /// The version of Glacis that it runs.
    pub version: Option<String>,
    /// The state number that it has acknowledged.
    pub number: u64,
    /// How many entries of its feed have changed since.
    pub behind: u64,
    /// How long ago the earliest of them last changed; 0 if it is not behind.
    pub lag_ms: u64,
    /// To within half a minute.
    pub seen_at: Timestamp,
    /// Null for a name server, as are the next three fields.
    pub health: Option<RouterHealth>,
    /// When its last status arrived.
    pub reported_at: Option<Timestamp>,
    /// What the router says of its kernel. Null unless `health` is `reporting`.
    pub status: Option<RouterStatus>,
    /// What each job does on this router.
    pub effective: Option<JobEffects>,
    /// What the operator should look at on this router, in plain words.
    pub problems: Vec<String>,
}

/// How far a change has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Spread {
    /// The state that was asked about.
    #[schema(value_type = String)]
    pub state: Cursor,
    /// Whether every node has put it into effect, and all changes before it.
    pub reached: bool,
    /// The ids of those that have not.
    pub waiting_for: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SpreadQuery {
    /// Seconds to hold the request while a node lacks the change; 60 at most.
    #[serde(default)]
    pub wait: u32,
}
