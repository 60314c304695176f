//! The webhook's queue, which is filled from the audit log.
//!
//! A replica claims an entry before it sends it, so no two send the same one. An entry waits for the earlier ones
//! on its subject, and for no others.

use glacis_wire::{api::audit::AuditEntry, uplink::UplinkLevel};
use jiff::{SignedDuration, Timestamp};

use crate::{
    Actor, Db, Result, Store,
    attack_reports::EVENTS,
    audit::read_entry,
    sql::{Sql, now},
    value::ToSql,
};

/// An audit entry that is to be sent.
pub struct Delivery {
    pub event: AuditEntry,
    /// How often it was tried before.
    pub attempts: u32,
}

fn due(now: Timestamp) -> Sql {
    sql!(
        "SELECT a.*, q.attempts FROM webhook_queue q JOIN audit a ON a.id = q.event WHERE q.due_at <= $1
         AND NOT EXISTS (SELECT 1 FROM webhook_queue e WHERE e.subject = q.subject AND e.event < q.event)
         ORDER BY q.attempts, q.event",
        now
    )
}

impl Db {
    pub async fn waiting_deliveries(&mut self) -> Result<u64> {
        self.count(sql!("SELECT COUNT(*) AS n FROM webhook_queue")).await
    }

    async fn has_deliveries(&mut self) -> Result<bool> {
        let unread = sql!("SELECT 1 FROM webhook_cursor c, head h WHERE c.event < h.audit");
        Ok(self.exists(unread).await? || self.exists(due(self.now)).await?)
    }
}

impl Store {
    /// Makes the webhook start with what happens from now on, unless it has run before.
    pub async fn start_webhook(&self) -> Result<()> {
        let mut change = self.change(Actor::system()).await?;
        let start = sql!("INSERT INTO webhook_cursor VALUES (1, $1) ON CONFLICT DO NOTHING", change.audit_id);
        change.run(start).await?;
        change.commit().await
    }

    /// The next entry that is due. No replica gets it again for `term`.
    pub async fn claim_delivery(&self, term: SignedDuration) -> Result<Option<Delivery>> {
        if !self.read().await?.has_deliveries().await? {
            return Ok(None);
        }
        let mut change = self.change(Actor::system()).await?;
        let now = change.now;
        let fill = sql!(
            "INSERT INTO webhook_queue SELECT id, subject, 0, 0 FROM audit
             WHERE id > (SELECT event FROM webhook_cursor) AND action IN"
        );
        let events = [EVENTS.as_flattened(), &UplinkLevel::ALL.map(UplinkLevel::event)].concat();
        change.run(fill.tuple(events.iter().map(ToSql::to_sql).collect())).await?;
        change.run(sql!("UPDATE webhook_cursor SET event = $1", change.audit_id)).await?;
        let mut delivery = None;
        if let Some(row) = change.row(due(now).push("LIMIT 1")).await? {
            let event = read_entry(&row)?;
            let claim = "UPDATE webhook_queue SET attempts = attempts + 1, due_at = $2 WHERE event = $1";
            change.run(sql!(claim, event.id, now + term)).await?;
            delivery = Some(read!(row => Delivery { attempts; event }));
        }
        change.commit().await?;
        Ok(delivery)
    }

    /// Takes an entry off the queue, or makes it due again after a pause.
    pub async fn settle_delivery(&self, event: u64, again_after: Option<SignedDuration>) -> Result<()> {
        let mut db = self.write().await?;
        db.run(match again_after {
            Some(pause) => {
                sql!("UPDATE webhook_queue SET due_at = $2 WHERE event = $1", event, now() + pause)
            }
            None => sql!("DELETE FROM webhook_queue WHERE event = $1", event),
        })
        .await?;
        db.commit().await
    }
}
