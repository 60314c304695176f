//! The audit log.

use glacis_model::api::{
    Page, Paging,
    audit::{AuditEntry, AuditFilter},
};
use serde::Serialize;

use crate::{
    Change, Db, Result,
    sql::{Row, Sql, cursor, page},
    value::json,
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
        let sql = sql!("SELECT * FROM audit WHERE TRUE")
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
