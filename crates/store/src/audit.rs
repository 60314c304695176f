//! The audit log.

use glacis_wire::{
    api::{
        Page, Paging,
        audit::{AuditEntry, AuditFilter},
    },
    problem::Code,
    samples::DAY,
};
use serde::Serialize;

use crate::{
    Change, Db, Result,
    attack_reports::EVENTS,
    sql::{Row, Sql, cursor, page},
    value::{ToSql, json},
};

/// What an entry takes in the database besides its subject, reason and detail.
const BYTES_PER_ENTRY: usize = 256;
/// Each of a customer's running leases adds this fraction to its daily allowance.
const LEASES_PER_ALLOWANCE: u64 = 64;
/// A customer can always do this, whatever it has used. Its tokens are limited in number, so this is bounded too.
const NEVER_CHARGED: &str = "token.revoke";

/// What one change adds to the log in a customer's name.
pub(crate) struct Allowance {
    customer: String,
    bytes_a_day: u64,
    added: u64,
}

impl Change {
    /// Has the commit fail if it takes what `customer` has added to the log today beyond its allowance.
    pub fn charge_to(&mut self, customer: &str, bytes_a_day: u64) {
        self.allowance = Some(Allowance { customer: customer.to_owned(), bytes_a_day, added: 0 });
    }

    pub(crate) async fn charge_allowance(&mut self) -> Result<()> {
        let Some(Allowance { customer, bytes_a_day, added: added @ 1.. }) = self.allowance.take() else {
            return Ok(());
        };
        let charge = sql!(
            "INSERT INTO audit_usage VALUES ($1, $2, $3) ON CONFLICT (customer) DO UPDATE SET day = $2,
             bytes = $3 + CASE WHEN audit_usage.day = $2 THEN audit_usage.bytes ELSE 0 END RETURNING bytes AS n",
            customer,
            self.now.as_second() / DAY,
            added
        );
        let used = self.count(charge).await?;
        if used <= bytes_a_day {
            return Ok(());
        }
        let leases =
            sql!("SELECT COUNT(*) AS n FROM leases WHERE customer = $1 AND ended_at IS NULL", customer);
        let allowed = bytes_a_day + bytes_a_day / LEASES_PER_ALLOWANCE * self.count(leases).await?;
        if used <= allowed {
            return Ok(());
        }
        let detail = format!(
            "{customer}'s changes may add {} KiB a day to the audit log; try after midnight UTC, or ask the operator",
            allowed >> 10
        );
        Err(Code::ChangeLimit.because(detail).into())
    }

    /// Logs that `action` (`noun.verb`) happened to `subject`. `detail` is a JSON object.
    pub(crate) async fn audit(
        &mut self,
        action: &str,
        subject: &str,
        detail: &(impl Serialize + Sync),
    ) -> Result<()> {
        let entry = self.audit_entry(action, subject, json(detail));
        self.run(entry).await.map(drop)
    }

    fn audit_entry(&mut self, action: &str, subject: &str, detail: String) -> Sql {
        self.audit_id += 1;
        if let Some(allowance) = self.allowance.as_mut().filter(|_| action != NEVER_CHARGED) {
            let reason = self.actor.reason.as_ref().map_or(0, String::len);
            allowance.added += (BYTES_PER_ENTRY + subject.len() + reason + detail.len()) as u64;
        }
        sql!("INSERT INTO audit (id, at, actor, action, subject, reason, detail) VALUES").tuple(values![
            self.audit_id,
            self.now,
            self.actor.id,
            action,
            subject,
            self.actor.reason,
            detail
        ])
    }

    /// Makes `reason` the reason of the audit entries that follow.
    pub(crate) fn because(&mut self, reason: &str) {
        self.actor.reason = Some(reason.to_owned());
    }
}

pub(crate) fn read_entry(row: &Row) -> Result<AuditEntry> {
    Ok(read!(row => AuditEntry { id, at, actor, action, subject, reason, detail }))
}

impl Db {
    pub async fn audit_log(&mut self, filter: &AuditFilter, paging: &Paging) -> Result<Page<AuditEntry>> {
        self.audit_page(sql!("SELECT * FROM audit WHERE TRUE"), filter, paging).await
    }

    /// The starts and ends of the floods at and from a customer's leases.
    pub async fn attack_events(
        &mut self,
        customer: &str,
        filter: &AuditFilter,
        paging: &Paging,
    ) -> Result<Page<AuditEntry>> {
        // Other subjects are names that people choose, and one could be the same as an attack's id.
        let own =
            "SELECT * FROM audit WHERE subject IN (SELECT id FROM attacks WHERE customer = $1) AND action IN";
        let actions = EVENTS.as_flattened().iter().map(ToSql::to_sql).collect();
        self.audit_page(sql!(own, customer).tuple(actions), filter, paging).await
    }

    async fn audit_page(
        &mut self,
        entries: Sql,
        filter: &AuditFilter,
        paging: &Paging,
    ) -> Result<Page<AuditEntry>> {
        let sql = entries
            .and("actor =", filter.actor.as_ref())
            .and("action =", filter.action.as_ref())
            .and("subject =", filter.subject.as_ref())
            .and("at >=", filter.from);
        let sql = if filter.reverse == Some(true) {
            sql.and("id <", cursor::<u64>(paging)?).bind("ORDER BY id DESC LIMIT", paging.size() + 1)
        } else {
            sql.paged::<u64>("id", paging)?
        };
        Ok(page(self.all(sql, read_entry).await?, paging, |entry| entry.id.to_string()))
    }
}
