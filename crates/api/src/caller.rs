//! Who is calling, and what they may see.
//!
//! A handler names the roles that it serves by the type of its [`Caller`] argument.

use std::net::IpAddr;

use axum::{
    extract::FromRequestParts,
    http::{Extensions, request::Parts},
};
use glacis_control::{Authority, Change, Control};
use glacis_model::names::Text;
use glacis_store::{Db, Lane};
use glacis_wire::{
    api::{address::Address, token::Role},
    problem::{Code, Problem},
};

use crate::{
    App,
    authenticate::{authenticate, lane},
    conditional,
    failure::{Failure, Reply},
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

impl<const ROLES: u8> Allowed<ROLES> {
    pub(crate) fn roles() -> Vec<Role> {
        let all = [Role::Operator, Role::Provisioner, Role::Customer, Role::Node, Role::Attester];
        all.into_iter().filter(|role| ROLES & 1 << *role as u8 != 0).collect()
    }
}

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

/// Each request that is admitted has it as an extension, for the extractors that follow.
#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) app: App,
    pub(crate) authority: Authority,
}

/// This gives a caller's `token`.
impl std::ops::Deref for Caller {
    type Target = Authority;

    fn deref(&self) -> &Authority {
        &self.authority
    }
}

impl Caller {
    async fn admit(parts: &mut Parts, app: &App, roles: u8) -> Reply<Self> {
        let mut authority = authenticate(parts, app).await?;
        let token = &authority.token;
        if roles & 1 << token.role as u8 == 0 {
            let role = format!("{:?}", token.role).to_lowercase();
            return Err(Code::Forbidden.because(format!("the role {role} may not do this")).into());
        }
        if token.read_only && !parts.method.is_safe() {
            return Err(Code::Forbidden.because("the token is read-only").into());
        }
        let reason = parts
            .headers
            .get(REASON_HEADER)
            .map(|text| String::from_utf8_lossy(text.as_bytes()).parse::<Text>());
        let reason = reason
            .transpose()
            .map_err(|why| Code::BadParameter.because(format!("{REASON_HEADER}: {why}")))?;
        authority.reason = reason.as_ref().map(Text::to_string);
        authority.condition =
            conditional::prepare(parts, &app.control.in_lane(lane(&authority.token)), app).await?;
        let caller = Self { app: app.clone(), authority };
        parts.extensions.insert(caller.clone());
        Ok(caller)
    }

    /// The caller of a request whose handler has an [`Allowed`] as an earlier argument.
    pub(crate) fn of(extensions: &Extensions) -> &Self {
        extensions.get().expect("a handler's first argument is its caller")
    }

    /// Whether it is a customer or a machine.
    pub(crate) fn is_tenant(&self) -> bool {
        lane(&self.token) != Lane::Staff
    }

    /// When the tokens and keys that the caller makes must expire. A customer cannot outlast its own token with them. A
    /// session stands for the customer in person, who would have no use for a token that ends with it.
    pub(crate) fn latest_expiry(&self) -> Option<jiff::Timestamp> {
        self.token.expires_at.filter(|_| self.token.role == Role::Customer && !self.token.session)
    }

    /// The database, as far as this caller's share of it goes.
    pub(crate) fn control(&self) -> Control {
        self.app.control.in_lane(lane(&self.token))
    }

    pub(crate) async fn read(&self) -> Reply<Db> {
        Ok(self.control().read().await?)
    }

    /// A cheaper [`Self::read`], for a look-up that needs no consistent view.
    pub(crate) async fn glance(&self) -> Reply<Db> {
        Ok(self.control().glance().await?)
    }

    /// The database, for work that is not a [`Self::change`], if the token still works.
    pub(crate) async fn checked_control(&self) -> Reply<Control> {
        self.authority.check(&mut self.glance().await?, None).await?;
        Ok(self.control())
    }

    /// Starts a change in the caller's name. A revocation either comes after it, or makes this fail.
    pub(crate) async fn change(&self) -> Reply<Change> {
        Ok(self.control().change_by(&self.authority).await?)
    }

    /// Whether the caller may know of what belongs to `customer`.
    pub(crate) fn sees(&self, customer: Option<&str>) -> bool {
        self.token.customer.as_deref().is_none_or(|own| customer == Some(own))
    }

    /// Keeps a list's `customer` filter to what the caller may see.
    pub(crate) fn narrow(&self, filter: &mut Option<String>) -> Reply<()> {
        if let Some(customer) = filter {
            customer.make_ascii_lowercase();
            return found(self.sees(Some(customer)), "customer", customer);
        }
        filter.clone_from(&self.token.customer);
        Ok(())
    }

    /// The id of the lease that `name` stands for, unless that is another customer's. A lease's customer never changes.
    pub(crate) async fn lease_id(&self, name: &str) -> Reply<String> {
        let mut db = self.glance().await?;
        let id = glacis_control::find_lease(&mut db, name).await?;
        let lease = db.lease_rows(&[&id]).await?.pop();
        found(lease.is_some_and(|lease| self.sees(Some(&lease.customer))), "lease", name).map(|()| id)
    }

    /// Lets a list's `lease` filter be a machine or an address.
    pub(crate) async fn resolve_lease(&self, filter: &mut Option<String>) -> Reply<()> {
        if let Some(name) = filter {
            *name = glacis_control::find_lease(&mut self.glance().await?, name).await?;
        }
        Ok(())
    }

    /// The address, unless the caller is a customer that does not hold it.
    pub(crate) async fn address(&self, db: &mut Db, ip: IpAddr) -> Reply<Address> {
        let address = db.address(ip).await?;
        found(self.sees(address.customer.as_deref()), "address", ip).map(|()| address)
    }

    /// Refuses a customer an address that it does not hold.
    pub(crate) async fn check_holder(&self, db: &mut Db, ip: IpAddr) -> Reply<()> {
        if self.sees(None) {
            return Ok(());
        }
        found(self.sees(db.customer_with(ip).await?.as_deref()), "address", ip)
    }
}

/// What the caller may not see gets the same answer as what does not exist.
pub(crate) fn found(visible: bool, kind: &str, name: impl std::fmt::Display) -> Reply<()> {
    if visible { Ok(()) } else { Err(Problem::not_found(kind, name).into()) }
}
