//! The name servers and routers that follow the API.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// One follower of one feed. A node that has been silent for seven days is forgotten.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Node {
    /// `dns:<name>` or `filter:<site>:<name>`.
    pub id: String,
    pub name: String,
    /// The site of a router; null for a name server.
    pub site: Option<String>,
    pub version: Option<String>,
    /// The state number that it has acknowledged.
    pub number: u64,
    /// How many entries of its feed have changed since.
    pub behind: u64,
    /// To within half a minute.
    pub seen_at: Timestamp,
}
