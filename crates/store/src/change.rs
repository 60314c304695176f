//! A change of desired state.
//!
//! Changes run one at a time, on any number of replicas: what a change has read stays true, and its numbers follow
//! commit order. Those that wait in one process share a transaction, as [`crate::group`] describes. No change may be
//! long, so an import is cut into many ([`crate::imports`]).

use std::{
    collections::BTreeSet,
    ops::{Deref, DerefMut},
    time::Duration,
};

use tokio::{
    sync::{OwnedSemaphorePermit, oneshot},
    time::timeout,
};

use crate::{
    Db, Error, Lane, Result, Store, Subject,
    group::{Group, Turn},
    outbox::Outbox,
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

/// The counts in the row of `head`. Each change takes them over from the one before, and the commit saves them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tally {
    pub(crate) epoch: u64,
    /// The last state number that was given out.
    pub(crate) number: u64,
    /// The last id in the audit log.
    pub(crate) audit: u64,
    pub(crate) revocations: u64,
    /// See [`crate::ImportState`].
    pub(crate) import_step: Option<u64>,
}

/// A transaction that may change anything. Dropping it undoes all that it did.
///
/// It can read what earlier changes have yet to commit. So whoever acts on what it has read must commit it first, even
/// if it has written nothing.
pub struct Change {
    pub(crate) turn: Turn,
    _lane_permit: Option<OwnedSemaphorePermit>,
    pub actor: Actor,
    pub(crate) tally: Tally,
    pub(crate) outbox: Outbox,
    /// Whether it has written the outbox of the group's earlier members into the tables, along with its own.
    pub(crate) has_flushed: bool,
    /// What it has written that an import could rely on.
    pub(crate) subjects: BTreeSet<Subject>,
    /// Whether it is a step of the import.
    pub(crate) is_import: bool,
    /// Whether it is refused for the claims of an import that is not accepted yet, as a customer's change is.
    pub yields_to_import: bool,
    pub(crate) logged_bytes: u64,
}

impl Store {
    pub async fn change(&self, actor: Actor) -> Result<Change> {
        let permit = self.queue(true).await;
        let beginning = async {
            let mut turn = Turn::wait(self).await;
            while turn.group().is_some_and(Group::is_due) {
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
        let select = sql!("SELECT epoch, number, audit, revocations, import_step, timeline,")
            .push(if self.store.0.has_timeline { TIMELINE } else { "timeline" })
            .push("AS current FROM head")
            .push(if self.store.0.postgres { "FOR UPDATE" } else { "" });
        let head = self.head_row(select).await?;
        turn.open(Group::new(self, read!(head => Tally { epoch, number, audit, revocations, import_step })));
        let mut change = Change::resume(turn);
        let (last, current): (Option<String>, Option<String>) = (head.get("timeline")?, head.get("current")?);
        if last != current {
            change.run(sql!("UPDATE head SET timeline = $1", current)).await?;
            if last.is_some() {
                Box::pin(change.recover_from_failover()).await?;
                // The entry about the failover does not count against the caller's allowance.
                change.logged_bytes = 0;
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
            tally: turn.tally,
            outbox: Outbox::default(),
            has_flushed: false,
            subjects: BTreeSet::new(),
            is_import: false,
            yields_to_import: false,
            logged_bytes: 0,
            _lane_permit: None,
            turn,
        }
    }

    /// Hands what this change has counted and announced to its group.
    fn into_turn(mut self) -> Turn {
        self.turn.tally = self.tally;
        if self.has_flushed {
            self.turn.outbox.forget_rows();
        }
        self.turn.outbox.append(self.outbox);
        self.turn
    }

    /// The last state number that was given out.
    pub fn state_number(&self) -> u64 {
        self.tally.number
    }

    /// The state that has all that the change has published so far.
    pub fn state(&self) -> glacis_wire::feed::Cursor {
        glacis_wire::feed::Cursor { epoch: self.tally.epoch, number: self.tally.number }
    }

    /// Returns once the change is on disk.
    pub async fn commit(mut self) -> Result<()> {
        self.respect_claims().await?;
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
        let undone = turn.undo_abandoned().await;
        let mut change = Change::resume(turn);
        let ready = async {
            undone?;
            change.raise_serials().await?;
            change.flush().await
        };
        let ready = ready.await;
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
