//! The audit log.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// Every action that the log can have. These are also the types of a webhook's events.
pub const ACTIONS: &[&str] = &[
    "address.add",
    "address.delisted",
    "address.hold",
    "address.listed",
    "address.primary",
    "address.reserve",
    "address.return",
    "address.swap",
    "address.unhold",
    "address.unreserve",
    "attack.end",
    "attack.start",
    "blocklist.broken",
    "blocklist.configure",
    "blocklist.mended",
    "blocklist.remove",
    "blocklist.resume",
    "blocklist.suspend",
    "certificate_key.rotate",
    "customer.create",
    "customer.delete",
    "customer.update",
    "database.failover",
    "database.restore",
    "delegation.delete",
    "delegation.set",
    "dns.configure",
    "dns_key.create",
    "dns_key.revoke",
    "import.fail",
    "lease.ceilings",
    "lease.end",
    "lease.modes",
    "lease.move",
    "lease.outbound_limit",
    "lease.resume",
    "lease.start",
    "lease.suspend",
    "lease.update",
    "machine.attest",
    "machine.create",
    "machine.delete",
    "machine.enrol",
    "machine.gpus_changed",
    "machine.override",
    "machine.update",
    "node.forget",
    "outbound_flood.end",
    "outbound_flood.start",
    "pool.create",
    "pool.delete",
    "pool.update",
    "ptr.delete",
    "ptr.set",
    "record.delete",
    "record.set",
    "rule.create",
    "rule.delete",
    "rule.expire",
    "rule.lift",
    "rule.restore",
    "site.confirm",
    "site.create",
    "site.delete",
    "site.modes",
    "site.outbound_limit",
    "site.recover",
    "site.rotate_secret",
    "site.update",
    "smtp.close",
    "smtp.open",
    "smtp.refuse",
    "smtp.request",
    "smtp.withhold",
    "token.create",
    "token.revoke",
    "uplink.near_capacity",
    "uplink.normal",
    "uplink.saturated",
    "webhook.create",
    "webhook.delete",
];

/// One change. Ids have no gaps and follow commit order; the last one seen is the `cursor` for what follows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    /// Its place in the log.
    pub id: u64,
    /// When the change was made.
    pub at: Timestamp,
    /// A token's id, or `system`.
    pub actor: String,
    /// What happened, as `noun.verb`.
    #[schema(example = "lease.start")]
    pub action: String,
    /// The id or address of what changed.
    pub subject: String,
    /// The reason that the actor gave.
    pub reason: Option<String>,
    /// More about it; the fields depend on the action.
    #[schema(value_type = Object)]
    pub detail: serde_json::Value,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AuditFilter {
    /// Only what this token did, or `system`.
    pub actor: Option<String>,
    /// Only this action, such as `lease.start`.
    pub action: Option<String>,
    /// Only what happened to this id or address.
    pub subject: Option<String>,
    /// Only what happened from this time on.
    pub from: Option<Timestamp>,
    /// Newest first, in place of oldest first.
    pub reverse: Option<bool>,
}
