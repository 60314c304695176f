//! Reading the audit log. [`crate::outbox`] writes it.

use glacis_wire::api::{
    Page, Paging,
    audit::{AuditEntry, AuditFilter},
};

use crate::{
    Db, Result,
    sql::{Row, Sql, cursor, page},
};

pub(crate) fn read_entry(row: &Row) -> Result<AuditEntry> {
    Ok(read!(row => AuditEntry { id, at, actor, action, subject, reason, detail }))
}

impl Db {
    pub async fn audit_log(&mut self, filter: &AuditFilter, paging: &Paging) -> Result<Page<AuditEntry>> {
        self.audit_page(sql!("SELECT * FROM audit WHERE TRUE"), filter, paging).await
    }

    /// The entries with one of `actions` that are about a customer's attacks.
    pub async fn attack_events(
        &mut self,
        customer: &str,
        actions: &[&str],
        filter: &AuditFilter,
        paging: &Paging,
    ) -> Result<Page<AuditEntry>> {
        // Other subjects are names that people choose, and one could be the same as an attack's id.
        let own =
            "SELECT * FROM audit WHERE subject IN (SELECT id FROM attacks WHERE customer = $1) AND action IN";
        self.audit_page(sql!(own, customer).list(actions), filter, paging).await
    }

    /// For each of `subjects`, its newest entry with one of `actions`.
    pub async fn last_entries(&mut self, actions: &[&str], subjects: &[&str]) -> Result<Vec<AuditEntry>> {
        let mut entries = Vec::new();
        for subjects in subjects.chunks(256) {
            let newest = sql!("SELECT * FROM audit WHERE id IN (SELECT MAX(id) FROM audit WHERE action IN")
                .list(actions);
            entries.extend(
                self.all(newest.push("AND subject IN").list(subjects).push("GROUP BY subject)"), read_entry)
                    .await?,
            );
        }
        Ok(entries)
    }

    /// Adds to what a customer has written to the log on `day`, and gives the sum.
    pub async fn add_audit_usage(&mut self, customer: &str, day: i64, bytes: u64) -> Result<u64> {
        let add = "INSERT INTO audit_usage VALUES ($1, $2, $3) ON CONFLICT (customer) DO UPDATE SET day = $2,
            bytes = $3 + CASE WHEN audit_usage.day = $2 THEN audit_usage.bytes ELSE 0 END RETURNING bytes AS n";
        self.count(sql!(add, customer, day, bytes)).await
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
