//! What all replicas together have asked of each blocklist's provider, so that its limits outlast a restart.

use glacis_wire::samples::DAY;
use jiff::{SignedDuration, Timestamp};

use crate::{Db, Result, Store, sql::now};

/// A copy is stored in rows of this many bytes, each of which fits a line of a backup.
const PIECE: usize = 1 << 20;

/// A feed as it was downloaded.
pub struct FeedCopy {
    pub fetched_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    pub body: Vec<u8>,
}

impl Db {
    /// The list's last good download, unless that is no newer than `newer_than`.
    pub async fn feed_copy(&mut self, name: &str, newer_than: Option<Timestamp>) -> Result<Option<FeedCopy>> {
        let kept = sql!("SELECT * FROM blocklist_usage WHERE name = $1 AND fetched_at IS NOT NULL", name)
            .and("fetched_at >", newer_than);
        let Some(kept) = self.row(kept).await? else { return Ok(None) };
        let pieces = sql!("SELECT piece FROM blocklist_copies WHERE name = $1 ORDER BY place", name);
        let body = self.all::<Vec<u8>>(pieces, |row| row.get("piece")).await?.concat();
        Ok(Some(read!(kept => FeedCopy { fetched_at, expires_at; body })))
    }

    pub(crate) async fn forget_download(&mut self, name: &str) -> Result<()> {
        self.run(sql!("UPDATE blocklist_usage SET claimed_at = 0, fetched_at = NULL WHERE name = $1", name))
            .await?;
        self.run(sql!("DELETE FROM blocklist_copies WHERE name = $1", name)).await.map(drop)
    }
}

impl Store {
    /// True for one caller in each `interval`. A claim from the future was made by a wrong clock, and does not count.
    pub async fn claim_download(&self, name: &str, interval: SignedDuration) -> Result<bool> {
        let claim =
            "INSERT INTO blocklist_usage (name, claimed_at) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE
            SET claimed_at = $2 WHERE blocklist_usage.claimed_at <= $3 OR blocklist_usage.claimed_at > $4";
        let now = now();
        Ok(self.write_alone(sql!(claim, name, now, now - interval, now + interval)).await? > 0)
    }

    pub async fn keep_feed_copy(&self, name: &str, copy: &FeedCopy) -> Result<()> {
        let mut db = self.write().await?;
        let keep = "INSERT INTO blocklist_usage (name, fetched_at, expires_at) VALUES ($1, $2, $3)
            ON CONFLICT (name) DO UPDATE SET fetched_at = $2, expires_at = $3";
        db.run(sql!(keep, name, copy.fetched_at, copy.expires_at)).await?;
        db.run(sql!("DELETE FROM blocklist_copies WHERE name = $1", name)).await?;
        for (place, piece) in (0_u64..).zip(copy.body.chunks(PIECE)) {
            db.run(sql!("INSERT INTO blocklist_copies VALUES ($1, $2, $3)", name, place, piece.to_vec()))
                .await?;
        }
        db.commit().await
    }

    /// Counts up to `wanted` queries, as far as today's stay within `most_today`, and tells how many that is.
    pub async fn spend_queries(&self, name: &str, wanted: u64, most_today: u64) -> Result<u64> {
        let mut db = self.write_urgently().await?;
        // This also locks the row.
        let today = "INSERT INTO blocklist_usage (name, day) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET day = $2,
            queries = CASE WHEN blocklist_usage.day = $2 THEN blocklist_usage.queries ELSE 0 END RETURNING queries AS n";
        let spent = db.count(sql!(today, name, db.now.as_second() / DAY)).await?;
        let granted = wanted.min(most_today.saturating_sub(spent));
        db.run(sql!("UPDATE blocklist_usage SET queries = $2 WHERE name = $1", name, spent + granted))
            .await?;
        db.commit().await.map(|()| granted)
    }
}
