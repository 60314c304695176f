//! Replacing the database with a backup, in one transaction.
//!
//! The tables are made as the backup's version had them, filled, and then migrated like any old database.

use std::io::BufRead;

use glacis_model::api::blocklist::BlocklistAction;
use jiff::Timestamp;
use serde_json::json;

use super::{
    Backup,
    file::{Header, Line, Reader},
    tables::Table,
};
use crate::{
    Actor, Change, Configured, Db, Error, Location, Policy, Result, Store, migrate::unknown_format,
    value::Value,
};

const ROWS_AT_ONCE: usize = 1024;
/// Half of the furthest that a serial may move (RFC 1982).
const MAX_SERIAL_LEAP: u64 = 1 << 30;
/// For clocks that differ, in milliseconds.
const CLOCK_SLACK: u64 = 60_000;

/// What must not go back in time, from the database that is being replaced.
#[derive(Default)]
struct Former {
    audit_id: u64,
    serials: Vec<(String, u64)>,
    revocations: Vec<(String, Timestamp)>,
    /// Those of the running replicas, which ask only the lists that the database names.
    blocklists: Option<Vec<(String, BlocklistAction, u32)>>,
}

impl Store {
    /// Makes the database what the backup holds, or changes nothing. Replicas may be running on it.
    /// One that has a site or a customer needs `replace`.
    pub async fn restore(
        location: &Location,
        policy: Policy,
        backup: impl BufRead,
        replace: bool,
    ) -> Result<Backup> {
        let (reader, header) = Reader::open(backup)?;
        if let Some(Error::NewerFormat { found, known }) = unknown_format(&header.migrations) {
            return Err(Error::BadBackup(format!(
                "its tables have format {found}, which this version of Glacis does not know (its own is \
                 {known}); upgrade Glacis"
            )));
        }
        location.create()?;
        let store = Self::connect(location, policy).await?;
        let restored = store.replace_all(reader, &header, replace).await;
        store.close().await;
        restored
    }

    async fn replace_all(
        &self,
        reader: Reader<impl BufRead>,
        header: &Header,
        replace: bool,
    ) -> Result<Backup> {
        let mut db = self.write().await?;
        db.allow_pauses().await?;
        db.lock_schema().await?;
        let former = db.clear(replace).await?;
        db.apply_migrations(|number| header.migrations.contains(&number)).await?;
        let backup = Backup { taken_at: header.taken_at, rows: db.load(reader).await? };
        db.upgrade().await?;
        let mut change = db.into_change(Actor::system()).await?;
        change.begin_epoch(backup.taken_at, former).await?;
        change.commit().await.map(|()| backup)
    }
}

impl Db {
    /// Drops every table and view.
    async fn clear(&mut self, replace: bool) -> Result<Former> {
        let names: Vec<_> = self.tables().await?.iter().rev().map(|table| table.name).collect();
        if names.is_empty() {
            return Ok(Former::default());
        }
        if !replace && self.exists(sql!("SELECT 1 FROM sites UNION ALL SELECT 1 FROM customers")).await? {
            return Err(Error::NotEmpty);
        }
        let views = self.created("CREATE VIEW ").await?;
        if self.store.0.postgres {
            // Waiting for one table while holding another could deadlock with a running replica.
            let all = [&views[..], &names].concat().join(", ");
            let lock = format!(
                "LOCK TABLE head; DO $$ BEGIN FOR attempt IN 1..1000 LOOP BEGIN LOCK TABLE {all} NOWAIT; RETURN;
                 EXCEPTION WHEN lock_not_available THEN PERFORM pg_sleep(0.01); END; END LOOP; LOCK TABLE {all}; END $$"
            );
            self.script(lock).await?;
        }
        let revoked = sql!("SELECT id, revoked_at FROM tokens WHERE revoked_at IS NOT NULL");
        let zones = sql!("SELECT name, serial FROM zones");
        let blocklists =
            if names.contains(&"blocklists") { Some(self.configured_blocklists().await?) } else { None };
        let former = Former {
            blocklists,
            audit_id: self.count(sql!("SELECT audit AS n FROM head")).await?,
            serials: self.all(zones, |row| Ok((row.get("name")?, row.get("serial")?))).await?,
            revocations: self.all(revoked, |row| Ok((row.get("id")?, row.get("revoked_at")?))).await?,
        };
        for view in views.iter().rev() {
            self.script(format!("DROP VIEW {view}")).await?;
        }
        for name in names.into_iter().chain(["migrations"]) {
            self.script(format!("DROP TABLE {name}")).await?;
        }
        Ok(former)
    }

    /// Fills every table, and tells with how many rows.
    async fn load(&mut self, mut reader: Reader<impl BufRead>) -> Result<u64> {
        let (mut line, mut count) = (reader.next()?, 0);
        for table in self.tables().await? {
            let ours = table.columns.iter().map(|column| &column.name);
            if !matches!(&line, Some(Line::Table { name, columns }) if name == table.name && columns.iter().eq(ours))
            {
                return Err(
                    reader.fault(&format!("the table {} is missing or has other columns", table.name))
                );
            }
            let mut rows = Vec::new();
            line = loop {
                let cells = match reader.next()? {
                    Some(Line::Row(cells)) => cells,
                    other => break other,
                };
                rows.push(typed(&table, cells).ok_or_else(|| reader.fault("a row does not fit its table"))?);
                count += 1;
                if rows.len() == ROWS_AT_ONCE {
                    self.fill(table.name, std::mem::take(&mut rows)).await?;
                }
            };
            self.fill(table.name, rows).await?;
            if self.store.0.postgres {
                self.script(format!("ANALYZE {}", table.name)).await?;
            }
        }
        match line {
            None => Ok(count),
            Some(_) => Err(reader.fault("it has a table that this version does not know")),
        }
    }

    async fn fill(&mut self, table: &'static str, rows: Vec<Vec<Value>>) -> Result<()> {
        self.insert_with(|| sql!("INSERT INTO").push(table).push("VALUES"), rows, "").await
    }
}

fn typed(table: &Table, cells: Vec<serde_json::Value>) -> Option<Vec<Value>> {
    let fits = cells.len() == table.columns.len();
    table.columns.iter().zip(cells).map(|(column, cell)| column.import(cell).filter(|_| fits)).collect()
}

impl Change {
    /// Cuts the restored data off from the future that it had, which nodes and secondaries still hold.
    async fn begin_epoch(&mut self, taken_at: Timestamp, former: Former) -> Result<()> {
        self.run(sql!("UPDATE head SET epoch = $1", rand::random::<u64>() >> 1)).await?;
        self.run(sql!("UPDATE nodes SET number = 0, status = NULL, status_at = NULL")).await?;
        self.run(sql!("DELETE FROM duties")).await?;
        // Any address may have had port 25 opened since, so none is leased until its routers have started over.
        self.run(sql!("UPDATE addresses SET fence = 1 WHERE fence = 0")).await?;
        for (id, at) in former.revocations {
            self.run(sql!("UPDATE tokens SET revoked_at = $2 WHERE id = $1", id, at)).await?;
        }

        let age = u64::try_from(self.now.duration_since(taken_at).as_millis()).unwrap_or(0);
        let raise = sql!(
            "UPDATE zones SET serial = CASE WHEN serial < $1 THEN $1 ELSE serial END + $2",
            taken_at.as_second(),
            serial_leap(age)
        );
        self.run(raise).await?;
        for (name, serial) in former.serials {
            self.run(sql!("UPDATE zones SET serial = $2 WHERE name = $1 AND serial < $2", name, serial))
                .await?;
        }
        let served = sql!("SELECT name FROM zones WHERE served = 1");
        let served = self.all::<String>(served, |row| row.get("name")).await?;
        self.touched_zones.extend(served);

        // Whoever follows the log has seen the former ids.
        self.audit_id = self.audit_id.max(former.audit_id);
        self.audit("database.restore", "database", &json!({"taken_at": taken_at})).await?;
        if let Some(lists) = &former.blocklists {
            let lists: Vec<Configured<'_>> = lists
                .iter()
                .map(|(name, action, identity)| Configured {
                    name: name.as_str(),
                    action: *action,
                    identity: *identity,
                })
                .collect();
            self.configure_blocklists(&lists).await?;
        }
        self.apply_dns_settings().await
    }
}

/// How far a serial can have risen in `age` milliseconds: by one for each change, and changes take longer than a
/// millisecond. It grows with the age, so a second restore of the same backup passes the first.
fn serial_leap(age: u64) -> u64 {
    (age + CLOCK_SLACK).min(MAX_SERIAL_LEAP) + age / 1000
}
