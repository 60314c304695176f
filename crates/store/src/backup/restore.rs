//! Replacing the database with a backup, in one transaction.
//!
//! The tables are made as the backup's version had them, filled, and then migrated like any old database.

use std::io::BufRead;

use serde_json::json;

use super::{
    Backup,
    file::{Header, Line, Reader},
    former::Former,
    tables::Table,
};
use crate::{Change, Db, Error, Location, Policy, Result, Store, migrate::unknown_format, value::Value};

const ROWS_AT_ONCE: usize = 1024;

#[derive(Clone, Copy, Debug, Default)]
pub struct RestoreOptions {
    /// Whether a database that has a site or a customer may be replaced.
    pub replace: bool,
    /// The operator's word that nothing was changed after the backup, as in a move to another database.
    pub latest: bool,
    /// Find the differences, and change nothing.
    pub dry_run: bool,
}

/// What a restore did, or would do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Restored {
    pub backup: Backup,
    /// How the result differs from the backup and from the database that it replaced, in sentences.
    pub differences: Vec<String>,
}

impl Store {
    /// Makes the database what the backup holds, or changes nothing. Replicas may be running on it.
    pub async fn restore(
        location: &Location,
        policy: Policy,
        backup: impl BufRead,
        options: RestoreOptions,
    ) -> Result<Restored> {
        let (reader, header) = Reader::open(backup)?;
        if let Some(Error::NewerFormat { found, known }) = unknown_format(&header.migrations) {
            return Err(Error::BadBackup(format!(
                "its tables have format {found}, which this version of Glacis does not know (its own is \
                 {known}); upgrade Glacis"
            )));
        }
        location.create()?;
        let store = Self::connect(location, policy).await?;
        let restored = store.replace_all(reader, &header, options).await;
        store.close().await;
        restored
    }

    async fn replace_all(
        &self,
        reader: Reader<impl BufRead>,
        header: &Header,
        options: RestoreOptions,
    ) -> Result<Restored> {
        let mut db = self.write().await?;
        db.allow_pauses().await?;
        db.lock_schema().await?;
        let former = db.clear(options.replace || options.dry_run).await?;
        db.apply_migrations(|number| header.migrations.contains(&number)).await?;
        let backup = Backup { taken_at: header.taken_at, rows: db.load(reader).await? };
        db.upgrade().await?;
        // These belong to the server and the processes that the backup was taken from.
        db.script("UPDATE head SET timeline = NULL; DELETE FROM duties; DELETE FROM replicas".to_owned())
            .await?;
        let mut change = db.into_change().await?;
        let differences = change.go_on_from(backup, former, options.latest).await?;
        if !options.dry_run {
            change.commit().await?;
        }
        Ok(Restored { backup, differences })
    }
}

impl Change {
    /// Makes the tables of a backup safe to serve from, and says what that took.
    async fn go_on_from(
        &mut self,
        backup: Backup,
        former: Option<Former>,
        latest: bool,
    ) -> Result<Vec<String>> {
        let is_continued = former.is_some() && self.former_continues_backup().await?;
        let mut differences = Vec::new();
        if !is_continued && !latest {
            self.await_routers(true).await?;
        }
        if let Some(former) = &former {
            // Whoever follows the log has seen the former ids.
            self.audit_id = self.audit_id.max(former.audit_id);
            if is_continued {
                differences = self.keep_later_changes().await?;
            }
            self.keep_tokens_and_nodes().await?;
        }
        self.begin_epoch(backup.taken_at, None).await?;
        if let Some(former) = &former {
            self.keep_serials_and_blocklists(former).await?;
        }
        self.actor.reason = None;
        let withheld = self.withhold_ports().await?;
        for site in self.unconfirmed_sites().await? {
            differences.push(format!(
                "What changed at site {site} after the backup is not known. It leases no address until one of its \
                 routers hands back its state, or you run `glacis site confirm {site}`."
            ));
        }
        if withheld > 0 {
            differences
                .push(format!("Until then, port 25 is closed for {withheld} addresses that had it open."));
        }
        self.audit("database.restore", "database", &json!({"taken_at": backup.taken_at})).await?;
        self.apply_dns_settings().await.map(|()| differences)
    }
}

impl Db {
    /// Drops every table and view, after setting aside what must outlast them.
    async fn clear(&mut self, replace: bool) -> Result<Option<Former>> {
        let names: Vec<_> = self.tables().await?.iter().map(|table| table.name).collect();
        if names.is_empty() {
            return Ok(None);
        }
        if !replace && self.exists(sql!("SELECT 1 FROM sites UNION ALL SELECT 1 FROM customers")).await? {
            return Err(Error::NotEmpty);
        }
        if self.store.0.postgres {
            // Waiting for one table while holding another could deadlock with a running replica.
            let all = [self.created("CREATE VIEW ").await?, names].concat().join(", ");
            let lock = format!(
                "LOCK TABLE head; DO $$ BEGIN FOR attempt IN 1..1000 LOOP BEGIN LOCK TABLE {all} NOWAIT; RETURN;
                 EXCEPTION WHEN lock_not_available THEN PERFORM pg_sleep(0.01); END; END LOOP; LOCK TABLE {all}; END $$"
            );
            self.script(lock).await?;
        }
        // The copies must have the columns that the restored tables will have.
        self.upgrade().await?;
        let former = self.set_former_aside().await?;
        for view in self.created("CREATE VIEW ").await?.iter().rev() {
            self.script(format!("DROP VIEW {view}")).await?;
        }
        for name in self.created("CREATE TABLE ").await?.into_iter().rev().chain(["migrations"]) {
            self.script(format!("DROP TABLE {name}")).await?;
        }
        Ok(Some(former))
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
