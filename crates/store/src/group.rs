//! Group commit: the changes that are waiting in one process share one transaction, and so one write to the disk.
//!
//! Each member but the first runs after a savepoint, so one that is refused or abandoned is undone alone. No member is
//! told of success before the whole group is committed.

use std::{
    ops::{Deref, DerefMut},
    sync::{Arc, PoisonError, Weak},
    time::{Duration, Instant},
};

use glacis_wire::feed::Cursor;
use tokio::sync::{Mutex, OwnedMutexGuard, oneshot};

use crate::{Db, Error, Result, Store, change::Tally, news::notice, outbox::Outbox};

/// PostgreSQL slows down for all readers while a transaction has more than 64 savepoints.
const MAX_MEMBERS: usize = 32;
/// A group takes no more members once its first has waited for this long.
const MAX_DELAY: Duration = Duration::from_millis(20);

/// Where a member is told whether its group was committed.
type Member = oneshot::Sender<Result<(), Arc<Error>>>;

/// An open transaction that has the lock on `head`, and what its members have done so far.
pub(crate) struct Group {
    pub(crate) db: Db,
    pub(crate) tally: Tally,
    pub(crate) outbox: Outbox,
    began_at: Tally,
    members: Vec<Member>,
    first_ended_at: Option<Instant>,
    /// Whether a change has begun after a savepoint and has not ended. In another's turn, it was abandoned.
    has_unfinished: bool,
}

impl Group {
    pub(crate) fn new(db: Db, tally: Tally) -> Self {
        Self {
            db,
            tally,
            outbox: Outbox::default(),
            began_at: tally,
            members: Vec::new(),
            first_ended_at: None,
            has_unfinished: false,
        }
    }

    pub(crate) fn is_due(&self) -> bool {
        self.members.len() >= MAX_MEMBERS || self.first_ended_at.is_some_and(|at| at.elapsed() >= MAX_DELAY)
    }

    /// The name changes with each member that ends, so that no rollback can reach back into such a one.
    fn savepoint(&self) -> String {
        format!("SAVEPOINT after_{}", self.members.len())
    }

    pub(crate) async fn undo_abandoned(&mut self) -> Result<()> {
        if self.has_unfinished {
            let undo = format!("ROLLBACK TO {}", self.savepoint());
            // If the change was abandoned in the middle of a statement, the first error can be that statement's.
            if self.db.script(undo.clone()).await.is_err() {
                self.db.script(undo).await?;
            }
            self.has_unfinished = false;
        }
        Ok(())
    }

    /// Tells how many members there are now.
    pub(crate) fn end_member(&mut self, member: Member) -> usize {
        self.has_unfinished = false;
        self.first_ended_at.get_or_insert_with(Instant::now);
        self.members.push(member);
        self.members.len()
    }

    async fn save(mut self) -> Result<()> {
        let store = self.db.store.clone();
        let Tally { epoch, number, audit, revocations, import_step } = self.tally;
        if self.tally != self.began_at {
            let save =
                "UPDATE head SET epoch = $1, number = $2, audit = $3, revocations = $4, import_step = $5";
            let mut update = sql!(save, epoch, number, audit, revocations, import_step);
            if store.0.postgres && !self.outbox.feeds.is_empty() {
                // PostgreSQL delivers this to the other replicas at the commit.
                let notice = notice(&store.0.replica, &self.outbox.feeds);
                update = update.bind("RETURNING CAST(pg_notify(current_schema(),", notice).push(") AS TEXT)");
            }
            self.db.run(update).await?;
        }
        self.db.commit().await?;
        *store.0.committed.lock().unwrap_or_else(PoisonError::into_inner) = Some(Cursor { epoch, number });
        store.announce(self.outbox.feeds.iter().map(String::as_str));
        Ok(())
    }
}

/// Where a store finds its open group. Only those who have or await a turn keep the group alive, so that its
/// transaction cannot outlast the task that was to commit it.
#[derive(Default)]
pub(crate) struct GroupPlace(std::sync::Mutex<Weak<Mutex<Option<Group>>>>);

impl GroupPlace {
    fn get(&self) -> Arc<Mutex<Option<Group>>> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let place = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&place);
        place
    }
}

/// The right to use this process's group. Turns are given in the order in which they were asked for.
pub(crate) struct Turn(OwnedMutexGuard<Option<Group>>);

impl Turn {
    pub(crate) async fn wait(store: &Store) -> Self {
        Self(store.0.group.get().lock_owned().await)
    }

    /// Gives a later turn. The group lives for as long as this future does.
    pub(crate) fn later(&self) -> impl Future<Output = Self> + use<> {
        let place = OwnedMutexGuard::mutex(&self.0).clone();
        async move { Self(place.lock_owned().await) }
    }

    pub(crate) fn group(&self) -> Option<&Group> {
        self.0.as_ref()
    }

    pub(crate) fn open(&mut self, group: Group) {
        *self.0 = Some(group);
    }

    /// Makes the open group ready for one more change. If that fails, so does the whole group.
    pub(crate) async fn begin_member(&mut self) -> Result<()> {
        let (undone, savepoint) = (self.undo_abandoned().await, self.savepoint());
        let begun = if undone.is_ok() { self.db.script(savepoint).await } else { undone };
        if begun.is_err() {
            return self.commit(begun).await.map_or(Ok(()), |error| Err(Error::Shared(error)));
        }
        self.has_unfinished = true;
        Ok(())
    }

    /// Commits the group if it is `ready`, and else rolls it back. Its members get the error, as does the caller.
    pub(crate) async fn commit(&mut self, ready: Result<()>) -> Option<Arc<Error>> {
        let mut group = self.0.take()?;
        let members = std::mem::take(&mut group.members);
        let outcome = if ready.is_ok() { group.save().await } else { ready }.map_err(Arc::new);
        for member in members {
            // A member whose caller has left is committed all the same.
            let _ = member.send(outcome.clone());
        }
        outcome.err()
    }
}

impl Drop for Turn {
    /// A group whose first change was abandoned has nothing to commit, and gives up its lock at once.
    fn drop(&mut self) {
        self.0.take_if(|group| group.members.is_empty());
    }
}

impl Deref for Turn {
    type Target = Group;

    fn deref(&self) -> &Group {
        self.0.as_ref().expect("a change runs only in an open group")
    }
}

impl DerefMut for Turn {
    fn deref_mut(&mut self) -> &mut Group {
        self.0.as_mut().expect("a change runs only in an open group")
    }
}

impl Store {
    /// The state after the last change that this process has committed.
    pub fn committed(&self) -> Option<Cursor> {
        *self.0.committed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
