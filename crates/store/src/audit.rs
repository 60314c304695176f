//! The audit log.

use glacis_model::api::{
    Page, Paging,
    audit::{AuditEntry, AuditFilter},
};
use serde::Serialize;

use crate::{
    Change, Db, Result,
    attack_reports::EVENTS,
    sql::{Row, Sql, cursor, page},
    value::{ToSql, json},
};

impl Change {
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
