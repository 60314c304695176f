//! Customers' TSIG keys, and the signed DNS messages that name servers hand to the API.

use glacis_model::names::Text;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::feed::Cursor;

/// The most working keys of one customer.
pub const MAX_KEYS_PER_CUSTOMER: u64 = 100;
/// The most names that one dynamic update can be about. Other changes wait while it is applied.
pub const MAX_NAMES_PER_UPDATE: usize = 100;

/// A key with which a customer signs dynamic updates (RFC 2136).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DnsKey {
    /// What the API and the audit log call it.
    pub id: String,
    /// The customer whose names it can change.
    pub customer: String,
    /// What DNS clients call it.
    pub name: String,
    /// Such as `hmac-sha256`.
    pub algorithm: String,
    /// What it is for, for people.
    pub note: Option<String>,
    /// When it was made.
    pub created_at: Timestamp,
    /// When it stops working, which is when the customer's token that made it does.
    pub expires_at: Option<Timestamp>,
    /// Why the last update with it was refused, if it was. A DNS response has no room to say so.
    pub problem: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewDnsKey {
    /// `hmac-sha256` unless set.
    pub algorithm: KeyAlgorithm,
    /// What it is for, for people.
    pub note: Option<Text>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum KeyAlgorithm {
    #[default]
    HmacSha256,
    HmacSha384,
    HmacSha512,
}

impl KeyAlgorithm {
    /// Its name in DNS, and the bytes of its digest, which are also those of a good secret (RFC 8945, 8).
    pub fn name_and_size(self) -> (&'static str, usize) {
        match self {
            Self::HmacSha256 => ("hmac-sha256", 32),
            Self::HmacSha384 => ("hmac-sha384", 48),
            Self::HmacSha512 => ("hmac-sha512", 64),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct IssuedDnsKey {
    /// In base64. It is not shown again.
    pub secret: String,
    #[serde(flatten)]
    pub details: DnsKey,
}

/// A DNS message that is signed with a key which the name server does not have.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SignedRequest {
    /// The message as it arrived, in base64.
    pub request: String,
    /// For a query other than a transfer: the name server's own response, in base64, for the API to sign.
    pub response: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SignedResponse {
    /// The messages to send to the client, in base64. Only a transfer has more than one.
    pub messages: Vec<String>,
    /// If an update changed anything, the state that has the change.
    #[schema(value_type = Option<String>)]
    pub state: Option<Cursor>,
}
