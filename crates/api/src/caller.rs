//! Who is calling, and what they may see.
//!
//! A handler names the roles that it serves by the type of its [`Caller`] argument.

use std::net::IpAddr;

use axum::{
    extract::FromRequestParts,
    http::{header::AUTHORIZATION, request::Parts},
};
use glacis_model::{
    api::{
        address::Address,
        lease::Lease,
        token::{Role, Token},
    },
    names::Text,
    problem::{Code, Problem},
};
use glacis_store::{Actor, Change, Db};
use jiff::Timestamp;

use crate::{
    App,
    failure::{Failure, Reply},
    limits,
};

/// The header whose text goes into the audit log as the reason for a change.
pub(crate) const REASON_HEADER: &str = "Glacis-Reason";

const OPERATOR: u8 = 1 << Role::Operator as u8;
const PROVISIONER: u8 = 1 << Role::Provisioner as u8;
const CUSTOMER: u8 = 1 << Role::Customer as u8;
const NODE: u8 = 1 << Role::Node as u8;
const ATTESTER: u8 = 1 << Role::Attester as u8;

pub(crate) type Operator = Allowed<OPERATOR>;
/// The operator or the billing system.
pub(crate) type Staff = Allowed<{ OPERATOR | PROVISIONER }>;
/// The operator, or a customer for what is its own.
pub(crate) type Owner = Allowed<{ OPERATOR | CUSTOMER }>;
/// Staff, or a customer for what is its own.
pub(crate) type StaffOrOwner = Allowed<{ OPERATOR | PROVISIONER | CUSTOMER }>;
/// Staff, or a machine for what is its own.
pub(crate) type StaffOrAttester = Allowed<{ OPERATOR | PROVISIONER | ATTESTER }>;
/// The operator, or a node for its own site.
pub(crate) type Node = Allowed<{ OPERATOR | NODE }>;
/// A machine, for itself.
pub(crate) type Attester = Allowed<ATTESTER>;
pub(crate) type Anyone = Allowed<{ u8::MAX }>;

/// A caller whose role is in the set `ROLES`.
pub(crate) struct Allowed<const ROLES: u8>(Caller);

impl<const ROLES: u8> std::ops::Deref for Allowed<ROLES> {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.0
    }
}

impl<const ROLES: u8> FromRequestParts<App> for Allowed<ROLES> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Reply<Self> {
        Caller::admit(parts, app, ROLES).await.map(Self)
    }
}

pub(crate) struct Caller {
    pub(crate) app: App,
    pub(crate) token: Token,
    reason: Option<Text>,
}

async fn authenticate(parts: &Parts, app: &App) -> Reply<Token> {
    let refuse = |detail: &str| Code::Unauthorized.because(detail);
    let header = parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    let secret = (header.and_then(|header| header.split_once(' ')))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, secret)| secret.trim())
        .ok_or_else(|| refuse("send a token as Authorization: Bearer"))?;
    if same_secret(secret, &app.local_node_token) {
        return Ok(local_node());
    }
    let token = app.store.read().await?.token_with_secret(secret).await?;
    match token.ok_or_else(|| refuse("the token is unknown"))? {
        token if token.works_at(Timestamp::now()) => limits::charge(parts, app, &token).map(|()| token),
        Token { revoked_at: Some(_), .. } => Err(refuse("the token was revoked").into()),
        _ => Err(refuse("the token has expired").into()),
    }
}

/// Takes the same time wherever they differ.
fn same_secret(given: &str, known: &str) -> bool {
    let difference =
        given.bytes().zip(known.bytes()).fold(0, |all, (a, b)| std::hint::black_box(all | (a ^ b)));
    given.len() == known.len() && difference == 0
}

fn local_node() -> Token {
    Token {
        id: "local".to_owned(),
        name: None,
        role: Role::Node,
        customer: None,
        site: None,
        machine: None,
        read_only: false,
        created_at: Timestamp::UNIX_EPOCH,
        expires_at: None,
        revoked_at: None,
    }
}

impl Caller {
    async fn admit(parts: &Parts, app: &App, roles: u8) -> Reply<Self> {
        let token = authenticate(parts, app).await?;
        if roles & 1 << token.role as u8 == 0 {
            let role = format!("{:?}", token.role).to_lowercase();
            return Err(Code::Forbidden.because(format!("the role {role} may not do this")).into());
        }
        if token.read_only && !parts.method.is_safe() {
            return Err(Code::Forbidden.because("the token is read-only").into());
        }
        let reason =
            parts.headers.get(REASON_HEADER).map(|text| String::from_utf8_lossy(text.as_bytes()).parse());
        let reason = reason
            .transpose()
            .map_err(|why| Code::BadParameter.because(format!("{REASON_HEADER}: {why}")))?;
        Ok(Self { app: app.clone(), token, reason })
    }

    pub(crate) async fn read(&self) -> Reply<Db> {
        Ok(self.app.store.read().await?)
    }

    /// Starts a change in the caller's name.
    pub(crate) async fn change(&self) -> Reply<Change> {
        let actor = Actor { id: self.token.id.clone(), reason: self.reason.as_ref().map(Text::to_string) };
        Ok(self.app.store.change(actor).await?)
    }

    /// Whether the caller may know of what belongs to `customer`.
    pub(crate) fn sees(&self, customer: Option<&str>) -> bool {
        self.token.customer.as_deref().is_none_or(|own| customer == Some(own))
    }

    /// Keeps a list's `customer` filter to what the caller may see.
    pub(crate) fn narrow(&self, filter: &mut Option<String>) -> Reply<()> {
        if let Some(customer) = filter {
            return self.check_customer(customer);
        }
        filter.clone_from(&self.token.customer);
        Ok(())
    }

    pub(crate) fn check_customer(&self, id: &str) -> Reply<()> {
        found(self.sees(Some(id)), "customer", id)
    }

    pub(crate) fn check_site(&self, id: &str) -> Reply<()> {
        found(self.token.site.as_deref().is_none_or(|own| own == id), "site", id)
    }

    pub(crate) fn check_machine(&self, id: &str) -> Reply<()> {
        found(self.token.machine.as_deref().is_none_or(|own| own == id), "machine", id)
    }

    /// The lease, unless it is another customer's.
    pub(crate) async fn lease(&self, db: &mut Db, id: &str) -> Reply<Lease> {
        let lease = db.lease(id).await?;
        found(self.sees(Some(&lease.customer)), "lease", id).map(|()| lease)
    }

    /// The address, unless the caller is a customer that does not hold it.
    pub(crate) async fn address(&self, db: &mut Db, ip: IpAddr) -> Reply<Address> {
        let address = db.address(ip).await?;
        found(self.sees(address.customer.as_deref()), "address", ip).map(|()| address)
    }
}

/// What the caller may not see gets the same answer as what does not exist.
pub(crate) fn found(visible: bool, kind: &str, name: impl std::fmt::Display) -> Reply<()> {
    if visible { Ok(()) } else { Err(Problem::not_found(kind, name).into()) }
}
