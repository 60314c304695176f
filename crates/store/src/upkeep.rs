//! Periodic work, and the turn-taking that keeps it on one replica.

use jiff::{SignedDuration, Timestamp};

use crate::{Actor, Result, Store};

/// How long deletions stay in the feeds, and silent nodes are waited for.
const NODE_MEMORY: SignedDuration = SignedDuration::from_hours(7 * 24);
const REPLY_MEMORY: SignedDuration = SignedDuration::from_hours(24);
const ATTACK_SAMPLE_MEMORY: SignedDuration = SignedDuration::from_hours(90 * 24);

impl Store {
    /// Takes or renews the duty `name` for `term`, unless another replica has it.
    pub async fn take_duty(&self, name: &str, term: SignedDuration) -> Result<bool> {
        // SQLite serves one process, which after a restart need not wait for its former self.
        if !self.0.postgres {
            return Ok(true);
        }
        let mut db = self.write().await?;
        // The database's clock, since those of the replicas may differ.
        let now = db.count(sql!("SELECT CAST(EXTRACT(EPOCH FROM now()) * 1000 AS BIGINT) AS n")).await?;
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
        change.run(sql!("DELETE FROM replies WHERE at < $1", now - REPLY_MEMORY)).await?;
        change.run(sql!("DELETE FROM attack_samples WHERE at < $1", now - ATTACK_SAMPLE_MEMORY)).await?;
        change.commit().await
    }
}
