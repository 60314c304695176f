//! Replacing the database with a backup, in one transaction.
//!
//! The tables are made as the backup's version had them, filled, and then migrated like any old database.

use std::io::BufRead;

use super::{
    Backup,
    file::{Header, Line, Reader},
    former::Former,
    tables::Table,
};
use crate::{Change, Db, Error, Location, Policy, Result, Store, migrate::unknown_format, value::Value};

const ROWS_AT_ONCE: usize = 1024;

/// A restore whose tables are filled, and that is not yet committed.
pub struct Restoring {
    pub change: Change,
    pub backup: Backup,
    /// What is kept of the database that is being replaced, if there was one.
    pub former: Option<Former>,
}

impl Store {
    /// Fills the tables from a backup, and leaves it to `go_on` to commit that. Replicas may be running on the database.
    /// Without `replace`, it must have no site or customer.
    pub async fn restore<T, E: From<Error>>(
        location: &Location,
        policy: Policy,
        backup: impl BufRead,
        replace: bool,
        go_on: impl AsyncFnOnce(Restoring) -> Result<T, E>,
    ) -> Result<T, E> {
        let (reader, header) = Reader::open(backup)?;
        if let Some(Error::NewerFormat { found, known }) = unknown_format(&header.migrations) {
            return Err(Error::BadBackup(format!(
                "its tables have format {found}, which this version of Glacis does not know (its own is \
                 {known}); upgrade Glacis"
            ))
            .into());
        }
        location.create()?;
        let store = Self::connect(location, policy).await?;
        let restored = async { go_on(store.replace_all(reader, &header, replace).await?).await }.await;
        store.close().await;
        restored
    }

    async fn replace_all(
        &self,
        reader: Reader<impl BufRead>,
        header: &Header,
        replace: bool,
    ) -> Result<Restoring> {
        let mut db = self.write().await?;
        db.allow_pauses().await?;
        db.lock_schema().await?;
        let former = db.clear(replace).await?;
        db.apply_migrations(|number| header.migrations.contains(&number)).await?;
        let backup = Backup { taken_at: header.taken_at, rows: db.load(reader).await? };
        db.upgrade().await?;
        // These belong to the server and the processes that the backup was taken from.
        db.script("UPDATE head SET timeline = NULL; DELETE FROM duties; DELETE FROM replicas".to_owned())
            .await?;
        Ok(Restoring { change: db.into_change().await?, backup, former })
    }
}

impl Db {
    /// Drops every table, after setting aside what must outlast them.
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
            let all = names.join(", ");
            let lock = format!(
                "LOCK TABLE head; DO $$ BEGIN FOR attempt IN 1..1000 LOOP BEGIN LOCK TABLE {all} NOWAIT; RETURN;
                 EXCEPTION WHEN lock_not_available THEN PERFORM pg_sleep(0.01); END; END LOOP; LOCK TABLE {all}; END $$"
            );
            self.script(lock).await?;
        }
        // The copies must have the columns that the restored tables will have.
        self.upgrade().await?;
        let former = self.set_former_aside().await?;
        for name in self.created_tables().await?.into_iter().rev().chain(["migrations"]) {
            self.script(format!("DROP TABLE IF EXISTS {name}")).await?;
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
