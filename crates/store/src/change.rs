//! A change of desired state.
//!
//! Changes run one at a time, on any number of replicas: what a change has read stays true, and its numbers follow
//! commit order. Those that wait in one process share a transaction, as [`crate::group`] describes.

use std::{
    collections::BTreeSet,
    ops::{Deref, DerefMut},
    time::Duration,
};

use glacis_model::net::Unit;
use tokio::{
    sync::{OwnedSemaphorePermit, oneshot},
    time::timeout,
};

use crate::{
    Db, Error, Lane, Result, Store,
    audit::Allowance,
    group::{Group, Turn},
    recovery::TIMELINE,
    sql::{Sql, now},
};

/// How long a change waits for those before it.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(15);
/// How long one statement may take. A connection that has silently died must not hold up every later change.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(30);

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
///
/// It can read what earlier changes have yet to commit. So whoever acts on what it has read must commit it first, even
/// if it has written nothing.
pub struct Change {
    turn: Turn,
    _lane_permit: Option<OwnedSemaphorePermit>,
    pub(crate) actor: Actor,
    pub(crate) epoch: u64,
    /// The last state number and audit id given out.
    pub(crate) number: u64,
    pub(crate) audit_id: u64,
    /// The zones whose serials rise at the commit.
    pub(crate) touched_zones: BTreeSet<String>,
    /// The feeds whose nodes are woken after the commit.
    pub(crate) touched_feeds: BTreeSet<String>,
    /// If set, the only units that may be handed out.
    pub(crate) vetted: Option<Vec<Unit>>,
    /// If set, the audit entries count against a customer.
    pub(crate) allowance: Option<Allowance>,
}

impl Store {
    pub async fn change(&self, actor: Actor) -> Result<Change> {
        self.begin_change(actor, false).await
    }

    /// Begins a change that may take long, so the changes before it are committed first.
    pub async fn long_change(&self, actor: Actor) -> Result<Change> {
        self.begin_change(actor, true).await
    }

    async fn begin_change(&self, actor: Actor, is_long: bool) -> Result<Change> {
        let permit = self.queue(true).await;
        let beginning = async {
            let mut turn = Turn::wait(self).await;
            while turn.group().is_some_and(|group| is_long || group.is_due()) {
                turn = close(turn).await.map_err(|_| sqlx::Error::WorkerCrashed)?;
            }
            if turn.group().is_some() {
                turn.begin_member().await?;
                return Ok(Change::resume(turn));
            }
            let mut db = self.in_lane(Lane::Staff).write_urgently().await?;
            db.patience = self.0.postgres.then_some(STATEMENT_TIMEOUT);
            db.open_group(turn).await
        };
        let change = timeout(QUEUE_TIMEOUT, beginning).await.map_err(|_| sqlx::Error::PoolTimedOut)??;
        Ok(Change { actor, _lane_permit: permit, ..change })
    }
}

impl Db {
    /// Makes a change of a transaction that has begun already, on a store that nothing else uses.
    pub(crate) async fn into_change(self) -> Result<Change> {
        let turn = Turn::wait(&self.store).await;
        self.open_group(turn).await
    }

    /// Locks the one row of `head`, which keeps other replicas from making changes until the commit.
    async fn open_group(mut self, mut turn: Turn) -> Result<Change> {
        let select = sql!("SELECT epoch, number, audit, timeline,")
            .push(if self.store.0.has_timeline { TIMELINE } else { "timeline" })
            .push("AS current FROM head")
            .push(if self.store.0.postgres { "FOR UPDATE" } else { "" });
        let head = self.row(select).await?.ok_or_else(|| Error::Unreadable("head".to_owned()))?;
        turn.open(Group::new(self, head.get("epoch")?, head.get("number")?, head.get("audit")?));
        let mut change = Change::resume(turn);
        let (last, current): (Option<String>, Option<String>) = (head.get("timeline")?, head.get("current")?);
        if last != current {
            change.run(sql!("UPDATE head SET timeline = $1", current)).await?;
            if last.is_some() {
                Box::pin(change.recover_from_failover()).await?;
            }
        }
        Ok(change)
    }
}

impl Change {
    /// Goes on from where the group's last member ended.
    fn resume(mut turn: Turn) -> Self {
        turn.db.now = now();
        Self {
            actor: Actor::system(),
            epoch: turn.cursor.epoch,
            number: turn.cursor.number,
            audit_id: turn.audit_id,
            touched_zones: BTreeSet::new(),
            touched_feeds: BTreeSet::new(),
            vetted: None,
            allowance: None,
            _lane_permit: None,
            turn,
        }
    }

    /// Adds what this change has counted and touched to its group.
    fn into_turn(mut self) -> Turn {
        (self.turn.cursor.epoch, self.turn.cursor.number) = (self.epoch, self.number);
        self.turn.audit_id = self.audit_id;
        self.turn.touched_zones.append(&mut self.touched_zones);
        self.turn.touched_feeds.append(&mut self.touched_feeds);
        self.turn
    }

    /// Returns once the change is on disk.
    pub async fn commit(mut self) -> Result<()> {
        self.charge_allowance().await?;
        let (mut turn, (member, outcome)) = (self.into_turn(), oneshot::channel());
        if turn.end_member(member) == 1 {
            // The changes that are waiting now come before this in the queue, and so join the group.
            let later = turn.later();
            tokio::spawn(async move { drop(close(later.await)) });
        }
        drop(turn);
        outcome.await.map_err(|_| sqlx::Error::WorkerCrashed)?.map_err(Error::Shared)
    }

    /// Runs a statement. Being a method here lets its values borrow from the change.
    pub(crate) async fn run(&mut self, sql: Sql) -> Result<u64> {
        self.turn.db.run(sql).await
    }
}

/// Commits the open group, if there is one. It is a task of its own, so that no caller's leaving can cut it short.
fn close(mut turn: Turn) -> tokio::task::JoinHandle<Turn> {
    tokio::spawn(async move {
        if turn.group().is_none() {
            return turn;
        }
        let mut ready = turn.undo_abandoned().await;
        let mut change = Change::resume(turn);
        if ready.is_ok() {
            change.touched_zones = std::mem::take(&mut change.turn.touched_zones);
            ready = change.raise_serials().await;
        }
        let mut turn = change.into_turn();
        turn.commit(ready).await;
        turn
    })
}

impl Deref for Change {
    type Target = Db;

    fn deref(&self) -> &Db {
        &self.turn.db
    }
}

impl DerefMut for Change {
    fn deref_mut(&mut self) -> &mut Db {
        &mut self.turn.db
    }
}
