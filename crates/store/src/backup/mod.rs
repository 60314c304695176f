//! A copy of every table in a file that either database can take. Only a restore names tables, to
//! keep what must not go back in time, so a new table needs only its migration.

mod file;
mod former;
mod restore;
mod tables;

use std::io::Write;

use jiff::Timestamp;

use self::file::{FORMAT, Header, Line, Writer};
pub use self::{
    former::{Former, FormerAddress},
    restore::Restoring,
};
use crate::{Db, Error, Location, Policy, Result, Store};

/// What a backup holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Backup {
    pub taken_at: Timestamp,
    pub rows: u64,
}

impl Store {
    /// Writes the database as of one moment, and holds up no change meanwhile. Changes nothing.
    pub async fn backup(location: &Location, policy: Policy, out: impl Write) -> Result<Backup> {
        if matches!(location, Location::Sqlite(path) if !path.exists()) {
            return Err(Error::NoDatabase);
        }
        let store = Self::connect(location, policy).await?;
        let made = async { store.read().await?.dump(Writer::new(out)).await }.await;
        store.close().await;
        made
    }
}

impl Db {
    async fn dump(&mut self, mut writer: Writer<impl Write>) -> Result<Backup> {
        self.allow_pauses().await?;
        let (migrations, mut backup) =
            (self.applied_migrations().await?, Backup { taken_at: self.now, rows: 0 });
        if migrations.is_empty() {
            return Err(Error::NoDatabase);
        }
        writer.write(&Line::Header(Header { format: FORMAT, taken_at: backup.taken_at, migrations }))?;
        for table in self.tables().await? {
            let columns = table.columns.iter().map(|column| column.name.clone()).collect();
            writer.write(&Line::Table { name: table.name.to_owned(), columns })?;
            self.each(sql!("SELECT * FROM").push(table.name), |row| {
                backup.rows += 1;
                let cells = table.columns.iter().map(|column| column.export(row));
                writer.write(&Line::Row(cells.collect::<Result<_>>()?))
            })
            .await?;
        }
        writer.finish().map(|()| backup)
    }

    /// The file may be a slow pipe.
    async fn allow_pauses(&mut self) -> Result<()> {
        if self.store.0.postgres {
            self.script("SET LOCAL idle_in_transaction_session_timeout = 0".to_owned()).await?;
        }
        Ok(())
    }
}
