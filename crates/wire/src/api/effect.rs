//! What is in effect on a site's routers, as opposed to what was asked for.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// One word for what the routers do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EffectState {
    /// A job or a suspension: every router drops what it should.
    Enforce,
    /// Every router only counts what it would drop.
    Monitor,
    /// On every router, an interface that the job needs has no filter, or the maps have no room for the lease.
    Unfiltered,
    /// Port 25: every router refuses connections to it.
    Closed,
    /// Port 25: it was opened, and every router lets it pass.
    Open,
    /// Routing: every router routes all of the lease's addresses.
    Routed,
    /// Routing: on every router, some address of the lease cannot be reached or cannot send.
    Failed,
    /// Routing: the routers leave it to the operator, so Glacis cannot tell.
    Unmanaged,
    /// The routers differ.
    Partial,
    /// A router has not yet applied the latest change.
    Pending,
    /// A router is silent or does not report, or there is no router.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Effect {
    /// The weakest that any router of the site does.
    pub state: EffectState,
    /// Why it may not be what was asked for, in plain words. Only an operator's name routers and interfaces.
    pub reasons: Vec<String>,
}

/// What each of the filter's jobs does, for a lease that sets no modes of its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct JobEffects {
    /// What is in effect of flood filtering.
    pub ddos: Effect,
    /// What is in effect of the block on outbound port 25.
    pub smtp: Effect,
    /// What is in effect of source validation.
    pub source: Effect,
}

/// What the routers do for one lease.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LeaseEffects {
    /// What is in effect of flood filtering.
    pub ddos: Effect,
    /// What is in effect of the block on outbound port 25.
    pub smtp: Effect,
    /// What is in effect of source validation.
    pub source: Effect,
    /// Null unless the lease is suspended.
    pub suspension: Option<Effect>,
    /// Whether the routers have routes to its addresses.
    pub routing: Effect,
}

/// Whether a router's status is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RouterHealth {
    /// Its last status is at most 20 seconds old.
    Reporting,
    /// It has stopped reporting. Its kernel may well go on filtering.
    Silent,
    /// It follows the feed and has sent no status, like a router of an older release.
    Unknown,
}
