//! Webhooks' endpoints, and their queues of audit entries.
//!
//! A replica claims an entry before it sends it, so no two send the same one. An entry waits for the earlier ones on its
//! subject at the same endpoint, and for no others.

use glacis_wire::api::{
    Page, Paging,
    audit::AuditEntry,
    webhook::{Webhook, WebhookFilter},
};
use jiff::SignedDuration;

use crate::{
    Change, Db, Error, Result, Store,
    audit::read_entry,
    sql::{Row, now, page},
};

/// An endpoint that was registered through the API.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub webhook: Webhook,
    pub secret: String,
    /// The last audit entry from before it was registered.
    pub after_event: u64,
}

/// An audit entry that is to be sent.
pub struct Delivery {
    pub event: AuditEntry,
    /// How often it was tried before.
    pub attempts: u32,
}

/// A place in the audit log, up to which entries have been queued. Only a replica whose config has an endpoint knows
/// which entries that one wants, so it has a cursor of its own.
#[derive(Clone, Copy, Debug)]
pub enum EventCursor {
    Configured = 1,
    Registered = 2,
}

const ENDPOINTS: &str = "SELECT w.*, (SELECT COUNT(*) FROM deliveries WHERE webhook = w.id) AS waiting FROM webhooks w WHERE TRUE";
const IS_FIRST: &str = "AND NOT EXISTS (SELECT 1 FROM deliveries e WHERE e.webhook = d.webhook AND e.subject = d.subject AND e.event < d.event)";

fn read_endpoint(row: &Row) -> Result<Endpoint> {
    let webhook =
        read!(row => Webhook { id, customer, role, url, events, created_at, delivered_at, problem, waiting });
    Ok(read!(row => Endpoint { secret, after_event; webhook }))
}

impl Db {
    pub async fn endpoint(&mut self, id: &str) -> Result<Endpoint> {
        self.first(sql!(ENDPOINTS).bind("AND id =", id), read_endpoint)
            .await?
            .ok_or_else(|| Error::missing("webhook", id))
    }

    /// Without `with_operators`, the staff's endpoints that an operator registered are left out.
    pub async fn webhooks(
        &mut self,
        filter: &WebhookFilter,
        with_operators: bool,
        paging: &Paging,
    ) -> Result<Page<Webhook>> {
        let select = sql!(ENDPOINTS)
            .push(if with_operators { "" } else { "AND (customer IS NOT NULL OR role <> 'operator')" })
            .and("customer =", filter.customer.as_ref())
            .paged::<String>("id", paging)?;
        Ok(page(self.all(select, |row| Ok(read_endpoint(row)?.webhook)).await?, paging, |webhook| {
            webhook.id.clone()
        }))
    }

    /// The endpoints of the staff, and those of these customers.
    pub async fn endpoints_for(&mut self, customers: &[&str]) -> Result<Vec<Endpoint>> {
        let select = sql!(ENDPOINTS).push("AND customer");
        let mut endpoints = self.all(select.clone().push("IS NULL"), read_endpoint).await?;
        endpoints.extend(self.rows_among(select.push("IN"), customers, read_endpoint).await?);
        Ok(endpoints)
    }

    /// How many endpoints a customer has or, with none, the staff.
    pub async fn count_endpoints(&mut self, customer: Option<&str>) -> Result<u64> {
        self.count(sql!(
            "SELECT COUNT(*) AS n FROM webhooks WHERE COALESCE(customer, '') = $1",
            customer.unwrap_or_default()
        ))
        .await
    }

    /// What the staff's endpoints have yet to take. A customer's endpoint is that customer's to mend.
    pub async fn waiting_deliveries(&mut self) -> Result<u64> {
        let count = "SELECT COUNT(*) AS n FROM deliveries WHERE webhook NOT IN (SELECT id FROM webhooks WHERE customer IS NOT NULL)";
        self.count(sql!(count)).await
    }

    /// The endpoints that have an entry which can be sent now.
    pub async fn due_endpoints(&mut self) -> Result<Vec<String>> {
        let due =
            sql!("SELECT DISTINCT webhook FROM deliveries d WHERE due_at <= $1", self.now).push(IS_FIRST);
        self.all(due, |row| row.get("webhook")).await
    }

    /// The cursor's place, and the entries that follow it. There are none for a cursor that is not in use.
    pub async fn unqueued_events(
        &mut self,
        cursor: EventCursor,
        limit: u32,
    ) -> Result<(u64, Vec<AuditEntry>)> {
        let place = self
            .first(sql!("SELECT event FROM webhook_cursor WHERE id = $1", cursor as i64), |row| {
                row.get("event")
            });
        let Some(place) = place.await? else { return Ok((0, Vec::new())) };
        Ok((
            place,
            self.all(
                sql!("SELECT * FROM audit WHERE id > $1 ORDER BY id LIMIT $2", place, limit),
                read_entry,
            )
            .await?,
        ))
    }
}

impl Store {
    /// Moves a cursor on and queues entries for endpoints, unless another replica has moved it first.
    pub async fn queue_events(
        &self,
        cursor: EventCursor,
        (from, to): (u64, u64),
        queued: &[(&str, &AuditEntry)],
    ) -> Result<()> {
        let mut db = self.write().await?;
        if db
            .run(sql!(
                "UPDATE webhook_cursor SET event = $3 WHERE id = $1 AND event = $2",
                cursor as i64,
                from,
                to
            ))
            .await?
            > 0
        {
            let rows = queued
                .iter()
                .map(|(webhook, event)| values![webhook, event.id, event.subject, 0_u32, 0_u32])
                .collect();
            db.insert("INSERT INTO deliveries VALUES", rows, "ON CONFLICT DO NOTHING").await?;
        }
        db.commit().await
    }

    /// An endpoint's next entry that is due. No replica gets it again for `term`.
    pub async fn claim_delivery(&self, webhook: &str, term: SignedDuration) -> Result<Option<Delivery>> {
        let due = "SELECT a.*, d.attempts FROM deliveries d JOIN audit a ON a.id = d.event WHERE d.webhook = $1 AND d.due_at <= $2";
        let due = sql!(due, webhook, now()).push(IS_FIRST).push("ORDER BY d.attempts, d.event LIMIT 1");
        let due = self
            .glance()
            .await?
            .first(due, |row| Ok(read!(row => Delivery { attempts; event: read_entry(row)? })))
            .await?;
        let Some(due) = due else { return Ok(None) };
        let claim = "UPDATE deliveries SET attempts = $3 + 1, due_at = $4 WHERE webhook = $1 AND event = $2 AND attempts = $3";
        let is_claimed =
            self.write_alone(sql!(claim, webhook, due.event.id, due.attempts, now() + term)).await? > 0;
        Ok(is_claimed.then_some(due))
    }

    /// Takes an entry off an endpoint's queue, or makes it due again after a pause. `problem` is why it was not delivered.
    pub async fn settle_delivery(
        &self,
        webhook: &str,
        event: u64,
        problem: Option<&str>,
        again_after: Option<SignedDuration>,
    ) -> Result<()> {
        let mut db = self.write().await?;
        let note =
            "UPDATE webhooks SET problem = $2, delivered_at = COALESCE($3, delivered_at) WHERE id = $1";
        db.run(sql!(note, webhook, problem, problem.is_none().then_some(db.now))).await?;
        db.run(match again_after {
            Some(pause) => sql!(
                "UPDATE deliveries SET due_at = $3 WHERE webhook = $1 AND event = $2",
                webhook,
                event,
                db.now + pause
            ),
            None => sql!("DELETE FROM deliveries WHERE webhook = $1 AND event = $2", webhook, event),
        })
        .await?;
        db.commit().await
    }
}

impl Change {
    /// Puts a cursor at the end of the log, unless it is in use.
    pub async fn start_cursor(&mut self, cursor: EventCursor) -> Result<()> {
        self.run(sql!(
            "INSERT INTO webhook_cursor VALUES ($1, $2) ON CONFLICT DO NOTHING",
            cursor as i64,
            self.tally.audit
        ))
        .await
        .map(drop)
    }

    /// The endpoint gets what happens from now on.
    pub async fn insert_endpoint(&mut self, webhook: &Webhook, secret: &str) -> Result<()> {
        let Webhook { id, customer, role, url, events, created_at, .. } = webhook;
        let row = values![id, customer, role, url, secret, events, self.tally.audit, created_at];
        self.run(
            sql!("INSERT INTO webhooks (id, customer, role, url, secret, events, after_event, created_at) VALUES")
                .tuple(row),
        )
        .await?;
        self.start_cursor(EventCursor::Registered).await
    }

    pub async fn remove_endpoint(&mut self, id: &str) -> Result<()> {
        self.run(sql!("DELETE FROM webhooks WHERE id = $1", id)).await?;
        self.run(sql!("DELETE FROM deliveries WHERE webhook = $1", id)).await?;
        let unused = "DELETE FROM webhook_cursor WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM webhooks)";
        self.run(sql!(unused, EventCursor::Registered as i64)).await.map(drop)
    }
}
