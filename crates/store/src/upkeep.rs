//! Periodic work, and the turn-taking that keeps it on one replica.

use std::sync::atomic::Ordering::Relaxed;

use jiff::{SignedDuration, Timestamp};
use nix::sys::statvfs::statvfs;

use crate::{Actor, Db, Location, Result, Store};

/// How long deletions stay in the feeds, and silent nodes are waited for.
const NODE_MEMORY: SignedDuration = SignedDuration::from_hours(7 * 24);
const REPLY_MEMORY: SignedDuration = SignedDuration::from_hours(24);
const ATTACK_SAMPLE_MEMORY: SignedDuration = SignedDuration::from_hours(90 * 24);
/// With fewer bytes free, SQLite still takes a small write into the room that its log has, and fails a larger one.
const LEAST_FREE_DISK: u64 = 1 << 20;

impl Db {
    /// PostgreSQL's time in milliseconds. Terms are measured by it, since the replicas' clocks may differ.
    pub(crate) async fn server_time(&mut self) -> Result<u64> {
        self.count(sql!("SELECT CAST(EXTRACT(EPOCH FROM now()) * 1000 AS BIGINT) AS n")).await
    }
}

impl Store {
    /// Saves the trusted time, and so finds out whether the database takes writes. Like any change, it also notices
    /// that a standby was promoted.
    pub async fn heartbeat(&self) -> Result<()> {
        let beat = async {
            let mut change = self.change(Actor::system()).await?;
            let save = "UPDATE head SET trusted_at = CASE WHEN trusted_at > $1 THEN trusted_at ELSE $1 END";
            change.run(sql!(save, self.trusted_now())).await?;
            change.commit().await
        };
        let outcome = beat.await;
        self.0.is_unwritable.store(outcome.as_ref().is_err_and(|error| error.is_unwritable()), Relaxed);
        outcome
    }

    /// False while the database's disk is full, failing or read-only.
    pub fn takes_writes(&self) -> bool {
        let is_full = match &self.0.location {
            Location::Sqlite(path) => statvfs(path)
                .is_ok_and(|disk| disk.blocks_available() * disk.fragment_size() < LEAST_FREE_DISK),
            Location::Postgres(_) => false,
        };
        !is_full && !self.0.is_unwritable.load(Relaxed)
    }

    /// Takes or renews the duty `name` for `term`, unless another replica has it.
    pub async fn take_duty(&self, name: &str, term: SignedDuration) -> Result<bool> {
        // SQLite serves one process, which after a restart need not wait for its former self.
        if !self.0.postgres {
            return Ok(true);
        }
        let mut db = self.write().await?;
        let now = db.server_time().await?;
        let take = sql!(
            "INSERT INTO duties VALUES ($1, $2, $3 + $4) ON CONFLICT (name) DO UPDATE
             SET holder = $2, until = $3 + $4 WHERE duties.holder = $2 OR duties.until <= $3",
            name,
            self.0.replica,
            now,
            term.as_millis() as i64
        );
        let taken = db.run(take).await? > 0;
        db.commit().await?;
        Ok(taken)
    }

    /// Forgets old deletions, silent nodes, and old idempotency keys and attacks' samples.
    pub async fn prune(&self, now: Timestamp) -> Result<()> {
        let mut change = self.change(Actor::system()).await?;
        let old = now - NODE_MEMORY;
        let last = change
            .count(sql!("SELECT MAX(number) AS n FROM feed WHERE entry IS NULL AND at < $1", old))
            .await?;
        change.run(sql!("UPDATE head SET pruned = $1 WHERE pruned < $1", last)).await?;
        change.run(sql!("DELETE FROM feed WHERE entry IS NULL AND at < $1", old)).await?;
        change.run(sql!("DELETE FROM nodes WHERE seen_at < $1", old)).await?;
        change.run(sql!("DELETE FROM recoveries WHERE unconfirmed = 0 AND since < $1", old)).await?;
        change.run(sql!("DELETE FROM replies WHERE at < $1", now - REPLY_MEMORY)).await?;
        change.run(sql!("DELETE FROM attack_samples WHERE at < $1", now - ATTACK_SAMPLE_MEMORY)).await?;
        // A queue can outlive its endpoint by a race with the deletion, or by a restore.
        change.run(sql!("DELETE FROM deliveries WHERE webhook <> 'config' AND webhook NOT IN (SELECT id FROM webhooks)")).await?;
        change.commit().await
    }
}
