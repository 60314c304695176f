//! What a router hands back to an API whose database has lost changes.

use glacis_model::names::{Id, Text};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::feed::Cursor;

/// The leases that a router has in effect. It sends them before it applies a snapshot that does not follow from them.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct HeldState {
    /// The router's name.
    pub router: Id,
    /// The state of the feed that they are from.
    #[schema(value_type = String, example = "5f0c2a91d7e3-42")]
    pub cursor: Cursor,
    /// Each lease that the router has.
    pub leases: Vec<HeldLease>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct HeldLease {
    /// The lease's id.
    pub id: Id,
    /// The machine's id.
    pub machine: Id,
    /// The reason, if the lease is suspended.
    pub suspension: Option<Text>,
    /// Its IPv4 addresses and its /64.
    pub addresses: Vec<HeldAddress>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct HeldAddress {
    /// An IPv4 address as a /32, or a /64.
    #[schema(value_type = String, example = "203.0.113.10/32")]
    pub prefix: IpNet,
    /// Whether the router has its port 25 open.
    pub smtp_open: bool,
}
