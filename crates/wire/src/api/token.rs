//! Tokens and their roles.

use glacis_model::names::{Id, Text};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Operator,
    /// The billing system: customers, leases, extra addresses and upgrades.
    Provisioner,
    Customer,
    /// A name server or router of one site.
    Node,
    /// One machine, reporting its hardware.
    Attester,
}

/// A token, without its secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub id: String,
    pub name: Option<String>,
    pub role: Role,
    pub customer: Option<String>,
    pub site: Option<String>,
    pub machine: Option<String>,
    pub read_only: bool,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    pub revoked_at: Option<Timestamp>,
}

impl Token {
    pub fn works_at(&self, now: Timestamp) -> bool {
        self.revoked_at.is_none() && self.expires_at.is_none_or(|expiry| now < expiry)
    }
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct IssuedToken {
    /// The secret. It is shown this once; only its hash is kept.
    pub token: String,
    #[serde(flatten)]
    pub details: Token,
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub role: Role,
    /// For the role `customer`.
    pub customer: Option<Id>,
    /// For the role `node`. The site need not exist yet.
    pub site: Option<Id>,
    /// For the role `attester`.
    pub machine: Option<Id>,
    pub name: Option<Text>,
    /// The token can only GET.
    #[serde(default)]
    pub read_only: bool,
    pub expires_at: Option<Timestamp>,
}

impl NewToken {
    /// A token of `role` with nothing else set.
    pub fn of(role: Role) -> Self {
        Self {
            role,
            customer: None,
            site: None,
            machine: None,
            name: None,
            read_only: false,
            expires_at: None,
        }
    }
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCustomerToken {
    pub name: Option<Text>,
    /// The token can only GET.
    #[serde(default)]
    pub read_only: bool,
    /// A token that a customer makes expires no later than the one that made it.
    pub expires_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TokenFilter {
    #[param(inline)]
    pub role: Option<Role>,
    pub customer: Option<String>,
}
