//! A change of desired state.
//!
//! Every change first locks the one row of `head` and keeps it until it commits. So changes run one at a time,
//! on any number of replicas: what a change has read stays true, and its numbers follow commit order.

use std::{
    collections::BTreeSet,
    ops::{Deref, DerefMut},
};

use glacis_model::net::Unit;

use crate::{Db, Error, Result, Store, audit::Allowance, recovery::TIMELINE, sql::now};

/// Who makes a change, and why.
#[derive(Clone, Debug)]
pub struct Actor {
    /// A token's id.
    pub id: String,
    pub reason: Option<String>,
}

impl Actor {
    /// Glacis itself.
    pub fn system() -> Self {
        Self { id: "system".to_owned(), reason: None }
    }
}

/// A transaction that may change anything. Dropping it undoes all that it did.
pub struct Change {
    db: Db,
    pub(crate) actor: Actor,
    /// The last state number and audit id given out.
    pub(crate) number: u64,
    pub(crate) audit_id: u64,
    began_at: (u64, u64),
    /// The zones whose serials rise at the commit.
    pub(crate) touched_zones: BTreeSet<String>,
    /// If set, the only units that may be handed out.
    pub(crate) vetted: Option<Vec<Unit>>,
    /// If set, the audit entries count against a customer.
    pub(crate) allowance: Option<Allowance>,
}

impl Store {
    pub async fn change(&self, actor: Actor) -> Result<Change> {
        self.write_urgently().await?.into_change(actor).await
    }
}

impl Db {
    /// Takes the lock, in a transaction that may write.
    pub(crate) async fn into_change(mut self, actor: Actor) -> Result<Change> {
        let select = if self.store.0.has_timeline {
            sql!("SELECT number, audit, timeline,").push(TIMELINE).push("AS current")
        } else {
            sql!("SELECT number, audit, timeline, timeline AS current")
        };
        let lock = if self.store.0.postgres { "FOR UPDATE" } else { "" };
        let head = self.row(select.push("FROM head").push(lock)).await?;
        let head = head.ok_or_else(|| Error::Unreadable("head".to_owned()))?;
        let (number, audit_id) = (head.get("number")?, head.get("audit")?);
        self.now = now();
        let mut change = Change {
            db: self,
            actor: Actor::system(),
            number,
            audit_id,
            began_at: (number, audit_id),
            touched_zones: BTreeSet::new(),
            vetted: None,
            allowance: None,
        };
        let (last, current): (Option<String>, Option<String>) = (head.get("timeline")?, head.get("current")?);
        if last != current {
            change.run(sql!("UPDATE head SET timeline = $1", current)).await?;
            if last.is_some() {
                Box::pin(change.recover_from_failover()).await?;
            }
        }
        change.actor = actor;
        Ok(change)
    }
}

impl Change {
    pub async fn commit(mut self) -> Result<()> {
        self.charge_allowance().await?;
        self.raise_serials().await?;
        let has_news = self.number != self.began_at.0;
        if (self.number, self.audit_id) != self.began_at {
            let mut update = sql!("UPDATE head SET number = $1, audit = $2", self.number, self.audit_id);
            if has_news && self.store.0.postgres {
                // PostgreSQL delivers this to the other replicas at the commit; see `Store::hear_replicas`.
                update = (update.bind("RETURNING CAST(pg_notify(current_schema(),", &self.store.0.replica))
                    .push(") AS TEXT)");
            }
            self.db.run(update).await?;
        }
        let store = self.db.store.clone();
        self.db.commit().await?;
        if has_news {
            store.0.published.send_replace(());
        }
        Ok(())
    }

    /// Runs a statement. Being a method here lets its values borrow from the change.
    pub(crate) async fn run(&mut self, sql: crate::sql::Sql) -> Result<u64> {
        self.db.run(sql).await
    }
}

impl Deref for Change {
    type Target = Db;

    fn deref(&self) -> &Db {
        &self.db
    }
}

impl DerefMut for Change {
    fn deref_mut(&mut self) -> &mut Db {
        &mut self.db
    }
}
