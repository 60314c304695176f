//! A change in someone's name: the caller's token must still work, and a customer has an allowance.

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
};

use glacis_model::net::Unit;
use glacis_store::{Actor, Db, Revision};
use glacis_wire::{
    api::token::{Role, Token},
    problem::{Code, Problem},
    samples::DAY,
};
use jiff::Timestamp;

use crate::{Condition, Control, Expected, Policy, Result, error::refuse};

/// Each of a customer's running leases adds this fraction to its daily allowance.
const LEASES_PER_ALLOWANCE: u64 = 64;

/// A token that worked when its request began.
#[derive(Clone, Debug)]
pub struct Authority {
    pub token: Token,
    /// When the token was read. `None` for one that is never stored: that of the nodes in the API's own process, or
    /// one that stands for a DNS key.
    pub seen: Option<Revision>,
    /// It goes into the audit log.
    pub reason: Option<String>,
    pub condition: Option<Condition>,
}

/// Refuses a token that is unknown, revoked or past its expiry.
pub fn working(token: Option<Token>) -> Result<Token, Problem> {
    let why = match token {
        Some(token) if token.works_at(Timestamp::now()) => return Ok(token),
        Some(Token { revoked_at: Some(_), .. }) => "the token was revoked",
        Some(_) => "the token has expired",
        None => "the token is unknown",
    };
    Err(Code::Unauthorized.because(why))
}

impl Authority {
    /// Whether the token is known to work still. It need not be read again if the `current` revision is the same.
    pub fn is_current(&self, current: Option<Revision>) -> bool {
        (self.seen.is_none() || self.seen == current) && self.token.works_at(Timestamp::now())
    }

    /// Refuses a token that has stopped working, since a client decides how long its request takes.
    pub async fn check(&self, db: &mut Db, current: Option<Revision>) -> Result<()> {
        if !self.is_current(current) {
            working(db.find_token(&self.token.id).await?)?;
        }
        Ok(())
    }
}

/// A [`glacis_store::Change`] whose methods keep the rules. Dropping it undoes all that it did.
pub struct Change {
    pub(crate) rows: glacis_store::Change,
    pub(crate) policy: Arc<Policy>,
    /// The role of the caller's token. Glacis itself may do all that an operator may.
    pub(crate) role: Role,
    /// If set, the only units that may be handed out.
    pub(crate) vetted: Option<Vec<Unit>>,
    /// The customer whose token makes the change. The audit entries count against its allowance.
    pub(crate) customer: Option<String>,
    /// The bytes of those that do not count.
    pub(crate) uncharged: u64,
    /// The caller's condition, and whether it held at the start. Only the commit refuses it, so that a caller learns
    /// nothing about an object that it may not change.
    condition: Option<(Condition, bool)>,
}

impl Control {
    /// Begins a change that needs no token.
    pub async fn change(&self, actor: Actor) -> Result<Change> {
        Ok(Change::new(self.store.change(actor).await?, self.policy.clone()))
    }

    /// Begins a change in a caller's name. A revocation either comes after it, or makes this fail.
    pub async fn change_by(&self, authority: &Authority) -> Result<Change> {
        let Authority { token, reason, .. } = authority;
        let mut change = self.change(Actor { id: token.id.clone(), reason: reason.clone() }).await?;
        change.yields_to_import = token.customer.is_some();
        let revision = change.revision();
        authority.check(&mut change, Some(revision)).await?;
        if let Some(condition) = &authority.condition {
            change.condition = Some((condition.clone(), condition.holds(&mut change).await?));
        }
        Ok(Change { role: token.role, customer: token.customer.clone(), ..change })
    }
}

impl Change {
    pub(crate) fn new(rows: glacis_store::Change, policy: Arc<Policy>) -> Self {
        Self {
            rows,
            policy,
            role: Role::Operator,
            vetted: None,
            customer: None,
            uncharged: 0,
            condition: None,
        }
    }

    /// Returns once the change is on disk.
    pub async fn commit(mut self) -> Result<()> {
        self.settle_condition().await?;
        self.charge_allowance().await?;
        Ok(self.rows.commit().await?)
    }

    async fn settle_condition(&mut self) -> Result<()> {
        let Some((Condition { resource, outcome, expected }, held)) = self.condition.take() else {
            return Ok(());
        };
        if !held {
            let detail = match expected {
                Expected::Absent => "it exists already, and If-None-Match asks that it does not",
                _ => "someone has changed it since the ETag in If-Match was given; read it again",
            };
            return refuse(Code::Changed, detail);
        }
        if let Some(version) = resource.version(self).await? {
            outcome.get_or_init(|| version);
        }
        Ok(())
    }

    async fn charge_allowance(&mut self) -> Result<()> {
        let (added, day) = (self.logged_bytes() - self.uncharged, self.now.as_second() / DAY);
        let Some((customer, bytes_a_day)) =
            self.customer.take().zip(self.policy.audit_bytes_a_day).filter(|_| added > 0)
        else {
            return Ok(());
        };
        let used = self.add_audit_usage(&customer, day, added).await?;
        if used <= bytes_a_day {
            return Ok(());
        }
        let allowed =
            bytes_a_day + bytes_a_day / LEASES_PER_ALLOWANCE * self.count_running_leases(&customer).await?;
        if used <= allowed {
            return Ok(());
        }
        let kib = allowed >> 10;
        let detail = format!(
            "{customer}'s changes may add {kib} KiB a day to the audit log; try after midnight UTC, or ask the operator"
        );
        refuse(Code::ChangeLimit, detail)
    }

    /// What this actor was told when it last used the idempotency key.
    pub async fn earlier_reply(&mut self, key: &str, request: &str) -> Result<Option<String>> {
        match self.kept_reply(key, request).await? {
            Some((_, false)) => refuse(
                Code::IdempotencyMismatch,
                format!("the Idempotency-Key {key:?} was used with another route or body"),
            ),
            Some((reply, true)) => {
                // The request's own first run has changed the object.
                self.condition = None;
                Ok(Some(reply))
            }
            None => Ok(None),
        }
    }
}

impl Deref for Change {
    type Target = glacis_store::Change;

    fn deref(&self) -> &Self::Target {
        &self.rows
    }
}

impl DerefMut for Change {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.rows
    }
}
