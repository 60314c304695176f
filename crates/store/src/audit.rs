//! Reading the audit log. [`crate::outbox`] writes it.

use std::net::{IpAddr, Ipv6Addr};

use glacis_model::net::{Unit, parse_address};
use glacis_wire::api::{
    Page, Paging,
    audit::{AuditEntry, AuditFilter},
};
use ipnet::IpNet;

use crate::{
    Db, Result,
    sql::{Row, Sql, cursor, page},
};

pub(crate) fn read_entry(row: &Row) -> Result<AuditEntry> {
    Ok(read!(row => AuditEntry { id, at, actor, action, subject, reason, detail; actor_name: None }))
}

/// The log, with who made each entry in words.
const WITH_ACTORS: &str = "SELECT * FROM (SELECT a.*, COALESCE(
        t.role || COALESCE(' ' || COALESCE(t.customer, t.site, t.machine), '') || COALESCE(': ' || t.name, ''),
        'customer ' || k.customer || ': DNS key' || COALESCE(' ' || k.note, '')) AS actor_name
    FROM audit a LEFT JOIN tokens t ON t.id = a.actor LEFT JOIN dns_keys k ON k.id = a.actor) log WHERE TRUE";
/// What a filter's words are looked for in.
const WORDS: &str = "action || ' ' || subject || ' ' || actor || ' ' || COALESCE(actor_name, '') || ' ' || COALESCE(reason, '') || ' ' || detail";

fn parse_prefix(text: &str) -> Option<IpNet> {
    text.parse().ok().or_else(|| parse_address(text).map(IpNet::from).ok())
}

/// Appends the condition that an entry is about `subject`, which the log may spell in another way. With `or_naming`, an
/// entry that has an address in its detail counts too, as a lease's start does.
fn about(sql: Sql, subject: &str, or_naming: bool) -> Sql {
    let Some(prefix) = parse_prefix(subject) else { return sql.bind("AND subject =", subject) };
    let (address, unit) = (prefix.addr(), Unit::of(prefix.addr()));
    let mut spellings = vec![subject.to_owned(), prefix.trunc().to_string().replace('/', "_")];
    if prefix.prefix_len() >= unit.prefix().prefix_len() {
        spellings.extend([address.to_string(), unit.to_string()]);
    }
    let mut sql = sql.push("AND (subject IN").list(&spellings);
    for spelling in spellings.iter().skip(2).filter(|_| or_naming) {
        sql = sql.bind("OR detail LIKE", format!("%\"{spelling}\"%"));
    }
    if let (IpAddr::V6(first), true) = (address, prefix == unit.prefix()) {
        // The text of an address begins in one of these ways, depending on where its longest run of zeros is.
        for host in [0, 1 << 48, 0x0001_0001_0001_0001] {
            let text = Ipv6Addr::from_bits(first.to_bits() | host).to_string();
            let start = text.strip_suffix("1:1:1:1").or(text.strip_suffix("1::")).unwrap_or(&text);
            sql = sql.bind("OR action LIKE 'ptr.%' AND subject LIKE", format!("{start}%"));
        }
    }
    sql.push(")")
}

impl Db {
    pub async fn audit_log(&mut self, filter: &AuditFilter, paging: &Paging) -> Result<Page<AuditEntry>> {
        let entries = match filter.q.as_deref().map(str::trim) {
            Some(text) if parse_prefix(text).is_some() => about(sql!(WITH_ACTORS), text, true),
            words => sql!(WITH_ACTORS).holding_words(WORDS, words),
        };
        self.audit_page(entries, filter, paging).await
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
        let own = "SELECT *, NULL AS actor_name FROM audit WHERE subject IN (SELECT id FROM attacks WHERE customer = $1) AND action IN";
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
            .and("at >=", filter.from);
        let sql = filter.subject.iter().fold(sql, |sql, subject| about(sql, subject, false));
        let sql = if filter.reverse == Some(true) {
            sql.and("id <", cursor::<u64>(paging)?).bind("ORDER BY id DESC LIMIT", paging.size() + 1)
        } else {
            sql.paged::<u64>("id", paging)?
        };
        let entries =
            self.all(sql, |row| Ok(AuditEntry { actor_name: row.get("actor_name")?, ..read_entry(row)? }));
        Ok(page(entries.await?, paging, |entry| entry.id.to_string()))
    }
}
