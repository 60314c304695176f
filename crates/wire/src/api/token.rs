//! Tokens and their roles.

use glacis_model::names::{Id, Text};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Operator,
    /// The billing system: customers, leases and their addresses, PTRs, suspensions, reports and webhooks.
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
    /// The token's id, which is not its secret.
    pub id: String,
    /// What it is for.
    pub name: Option<String>,
    /// What the token may do.
    pub role: Role,
    /// For the role `customer`, whose it is.
    pub customer: Option<String>,
    /// For the role `node`, the site that it reaches.
    pub site: Option<String>,
    /// For the role `attester`, the machine that it speaks for.
    pub machine: Option<String>,
    /// Whether the token can only GET.
    pub read_only: bool,
    /// Whether a sign-in link gave it to a browser.
    #[serde(default)]
    pub session: bool,
    /// When it was created.
    pub created_at: Timestamp,
    /// When it stops working. Null is never.
    pub expires_at: Option<Timestamp>,
    /// When it was revoked, if it was.
    pub revoked_at: Option<Timestamp>,
}

impl Token {
    /// A token with no id and no expiry, for a caller that the API knows by other means.
    pub fn unstored(role: Role) -> Self {
        Self {
            id: String::new(),
            name: None,
            role,
            customer: None,
            site: None,
            machine: None,
            read_only: false,
            session: false,
            created_at: Timestamp::UNIX_EPOCH,
            expires_at: None,
            revoked_at: None,
        }
    }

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

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    /// What the token may do.
    pub role: Role,
    /// For the role `customer`.
    pub customer: Option<Id>,
    /// For the role `node`. The site need not exist yet.
    pub site: Option<Id>,
    /// For the role `attester`.
    pub machine: Option<Id>,
    /// What it is for.
    pub name: Option<Text>,
    /// The token can only GET.
    #[serde(default)]
    pub read_only: bool,
    /// When it stops working. Null is never.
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

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCustomerToken {
    /// What it is for.
    pub name: Option<Text>,
    /// The token can only GET.
    #[serde(default)]
    pub read_only: bool,
    /// A token that a customer makes expires no later than the one that made it, unless that is a session.
    pub expires_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TokenFilter {
    /// Only those with this role.
    #[param(inline)]
    pub role: Option<Role>,
    /// Only this customer's.
    pub customer: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSignInLink {
    /// Who will use it. The audit log shows this beside what they do.
    pub name: Option<Text>,
    /// The session can only look.
    #[serde(default)]
    pub read_only: bool,
}

/// A link that signs a customer in to the console, once.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct SignInLink {
    /// Where to send the customer's browser. Its last part is the code.
    pub url: String,
    /// When it stops working, if it has not been used.
    pub expires_at: Timestamp,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SignIn {
    /// The last part of a sign-in link.
    pub code: String,
}
