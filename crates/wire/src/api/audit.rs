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
    "latency_target.delete",
    "latency_target.set",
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
    "network.create",
    "network.delete",
    "network.join",
    "network.leave",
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
    "sign_in_link.create",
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
    "switch_port.apply",
    "switch_port.update",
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
    /// Who that is: the role and name of the token, and whose it is. Null for `system`, and for a customer's eyes.
    pub actor_name: Option<String>,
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
    /// Only what happened to this id, address or pool. An IPv6 address includes its /64, and a /64 the PTRs in it.
    pub subject: Option<String>,
    /// Only entries that hold each of these words, in any case, or that are about this address or prefix. It is for the staff.
    pub q: Option<String>,
    /// Only what happened from this time on.
    pub from: Option<Timestamp>,
    /// Newest first, in place of oldest first.
    pub reverse: Option<bool>,
}
