//! Endpoints that are told of events.

use glacis_model::names::Id;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::token::Role;

/// The most endpoints that one customer can have, and the most that the staff can have together.
pub const MAX_CUSTOMER_WEBHOOKS: u64 = 4;
pub const MAX_STAFF_WEBHOOKS: u64 = 32;
pub const MAX_EVENT_PATTERNS: usize = 64;
pub const MAX_URL: usize = 2000;

/// An endpoint that gets a signed POST for each event of the types that it chose.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Webhook {
    /// The webhook's id.
    pub id: String,
    /// The customer whose events it gets. Null for one of the staff's, which gets everyone's.
    pub customer: Option<String>,
    /// The role of the token that registered it.
    pub role: Role,
    /// Where the events go.
    pub url: String,
    /// The types of event that it gets.
    pub events: Vec<String>,
    /// When it was registered. It gets what has happened since.
    pub created_at: Timestamp,
    /// When it last took an event.
    pub delivered_at: Option<Timestamp>,
    /// Why the last attempt failed. Null if it worked.
    pub problem: Option<String>,
    /// How many events it has yet to take.
    pub waiting: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewWebhook {
    /// An `http://` or `https://` URL. A customer's must lead to a public address that is not the operator's own.
    #[schema(example = "https://billing.example.org/glacis", max_length = 2000)]
    pub url: String,
    /// The types of event: each is an action of the audit log such as `lease.start`, a noun such as `smtp.*`, or `*`.
    #[schema(example = json!(["lease.*", "smtp.request"]), min_items = 1, max_items = 64)]
    pub events: Vec<String>,
    /// Makes it a customer's own, which gets only that customer's events. A customer's token need not give it.
    pub customer: Option<Id>,
}

/// A new webhook.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct IssuedWebhook {
    /// The key of its signatures, as `whsec_` and base64. It is shown only here.
    pub secret: String,
    #[serde(flatten)]
    pub details: Webhook,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WebhookFilter {
    /// Only this customer's own.
    pub customer: Option<String>,
}
