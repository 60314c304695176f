//! The audit log.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// One change. Ids have no gaps and follow commit order; the last one seen is the `cursor` for what follows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    pub id: u64,
    pub at: Timestamp,
    /// A token's id, or `system`.
    pub actor: String,
    #[schema(example = "lease.start")]
    pub action: String,
    /// The id or address of what changed.
    pub subject: String,
    pub reason: Option<String>,
    #[schema(value_type = Object)]
    pub detail: serde_json::Value,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AuditFilter {
    pub actor: Option<String>,
    pub action: Option<String>,
    pub subject: Option<String>,
    /// Only what happened from this time on.
    pub from: Option<Timestamp>,
    /// Newest first, in place of oldest first.
    pub reverse: Option<bool>,
}
