//! The API's errors: RFC 9457 problems with a stable `code`.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The body of every error, sent as `application/problem+json`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    /// `urn:glacis:problem:` and the code.
    #[serde(rename = "type")]
    pub kind: String,
    /// What the code means, in words.
    pub title: String,
    /// The HTTP status.
    pub status: u16,
    /// What programs should test. New codes can appear; none changes its meaning.
    #[schema(example = "pool_exhausted")]
    pub code: String,
    /// What went wrong this time, for people.
    pub detail: String,
}

macro_rules! codes {
    ($($variant:ident = $code:literal, $status:literal, $title:literal;)*) => {
        /// The kinds of problem that this version reports.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Code {
            $(#[doc = $title] $variant,)*
        }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The code's name, HTTP status and title.
            fn parts(self) -> (&'static str, u16, &'static str) {
                match self {
                    $(Self::$variant => ($code, $status, $title),)*
                }
            }
        }
    };
}

codes! {
    BadJson = "bad_json", 400, "The body is not JSON";
    BadParameter = "bad_parameter", 400, "A path, query or header value is not valid";
    Unauthorized = "unauthorized", 401, "The token is missing, unknown or revoked";
    Forbidden = "forbidden", 403, "The token may not do this";
    NotFound = "not_found", 404, "No such thing";
    NoRoute = "no_route", 404, "No such route";
    MethodNotAllowed = "method_not_allowed", 405, "The route does not take this method";
    Timeout = "timeout", 408, "The body took too long to arrive";
    AlreadyExists = "already_exists", 409, "That exists already";
    InUse = "in_use", 409, "That is still in use";
    PoolOverlap = "pool_overlap", 409, "Pools may not overlap";
    PoolExhausted = "pool_exhausted", 409, "The site has no address to hand out";
    BlocklistBroken = "blocklist_broken", 409, "No address can be checked while a blocklist is broken";
    MachineLeased = "machine_leased", 409, "The machine is leased";
    OtherSite = "other_site", 409, "The machine is at another site";
    LeaseEnded = "lease_ended", 409, "The lease has ended";
    NoGateway = "no_gateway", 409, "The site has no gateway";
    AddressLimit = "address_limit", 409, "The lease has all the addresses it can have";
    PrimaryAddress = "primary_address", 409, "The first IPv4 address and the /64 stay for the whole lease";
    NotLeased = "not_leased", 409, "The address is not leased";
    NotUpgradable = "not_upgradable", 409, "The port cannot have that speed";
    LastOperatorToken = "last_operator_token", 409, "The last operator token cannot be revoked";
    Delegated = "delegated", 409, "The reverse zone of the /64 is delegated";
    RecordLimit = "record_limit", 409, "The limit of DNS records is reached";
    RuleLimit = "rule_limit", 409, "The limit of filter rules is reached";
    TokenLimit = "token_limit", 409, "The limit of tokens is reached";
    KeyLimit = "key_limit", 409, "The limit of DNS keys is reached";
    NetworkLimit = "network_limit", 409, "The limit of private networks is reached";
    NoVlan = "no_vlan", 409, "The site has no VLAN id to give out";
    SubnetFull = "subnet_full", 409, "The private network has no free address";
    SwitchPending = "switch_pending", 409, "A switch port has a change that has not been acknowledged";
    TargetLimit = "target_limit", 409, "The limit of latency targets is reached";
    ChangeLimit = "change_limit", 409, "The customer has made all the changes that it can today";
    NodeLimit = "node_limit", 409, "The site has all the nodes that it can have";
    NotEnrolled = "not_enrolled", 409, "The machine has no enrolled key";
    NotAttested = "not_attested", 409, "The machine has no fresh attestation that passed";
    BadNonce = "bad_nonce", 409, "The nonce was used, replaced or never issued, or has expired";
    AttestationLimit = "attestation_limit", 409, "The machine has attested too often";
    AttestationFailed = "attestation_failed", 409, "The machine's newest attestation failed";
    OtherHardware = "other_hardware", 409, "The machine has another SKU or a slower port, and the request does not name it";
    NotFree = "not_free", 409, "The chosen address cannot be handed out";
    WebhookLimit = "webhook_limit", 409, "The limit of webhooks is reached";
    RotatedLately = "rotated_lately", 409, "The routers still need the secret from before the last rotation";
    Changed = "changed", 412, "It has changed since it was read";
    BodyTooLarge = "body_too_large", 413, "The body is too large";
    Invalid = "invalid", 422, "A field is missing, unknown or not valid";
    ForeignName = "foreign_name", 422, "The name belongs to someone else";
    Unconfirmed = "unconfirmed", 422, "The name does not resolve back to the address";
    ForeignAddress = "foreign_address", 422, "The customer does not hold the address";
    BadSignature = "bad_signature", 422, "The machine's key did not sign this statement";
    IdempotencyMismatch = "idempotency_mismatch", 422, "The Idempotency-Key was used for another request";
    RateLimited = "rate_limited", 429, "The customer or the token has made too many requests";
    Internal = "internal", 500, "The server failed";
    Unavailable = "unavailable", 503, "The database is away or busy";
}

impl Code {
    pub fn name(self) -> &'static str {
        self.parts().0
    }

    /// A problem of this kind.
    pub fn because(self, detail: impl Into<String>) -> Problem {
        let (code, status, title) = self.parts();
        Problem {
            kind: format!("urn:glacis:problem:{code}"),
            title: title.to_owned(),
            status,
            code: code.to_owned(),
            detail: detail.into(),
        }
    }
}

impl Problem {
    /// There is no `kind` (such as "lease") of this name, or none that the caller may know of.
    pub fn not_found(kind: &str, name: impl std::fmt::Display) -> Self {
        Code::NotFound.because(format!("there is no {kind} {name}"))
    }

    pub fn is(&self, code: Code) -> bool {
        self.code == code.name()
    }
}
