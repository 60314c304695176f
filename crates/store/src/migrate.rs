//! The schema. The number of the last migration is the database's format.

use crate::{Db, Error, Result, Store};

/// In order. One that is missing from a database is applied, and one that is unknown here is refused.
pub(crate) const MIGRATIONS: &[(u32, &str)] = &[
    (1, include_str!("../migrations/01_core.sql")),
    (2, include_str!("../migrations/02_traffic.sql")),
    (3, include_str!("../migrations/03_blocklists.sql")),
    (4, include_str!("../migrations/04_dns.sql")),
    (5, include_str!("../migrations/05_attestation.sql")),
    (6, include_str!("../migrations/06_attacks.sql")),
    (7, include_str!("../migrations/07_router_status.sql")),
    (8, include_str!("../migrations/08_uplinks.sql")),
    (9, include_str!("../migrations/09_outbound_limit.sql")),
    (10, include_str!("../migrations/10_safeguards.sql")),
    (11, include_str!("../migrations/11_imports.sql")),
    (12, include_str!("../migrations/12_automation.sql")),
    (13, include_str!("../migrations/13_names.sql")),
    (14, include_str!("../migrations/14_sign_in.sql")),
    (15, include_str!("../migrations/15_private_networks.sql")),
    (16, include_str!("../migrations/16_latency.sql")),
];

/// Keeps replicas that start together from migrating together.
const POSTGRES_LOCK: &str = "DO $$ BEGIN PERFORM pg_advisory_xact_lock(113702370634099); END $$";

impl Store {
    pub(crate) async fn migrate(&self) -> Result<()> {
        let mut db = self.write().await?;
        db.lock_schema().await?;
        db.upgrade().await?;
        db.commit().await
    }
}

/// The refusal, if one of these migrations is unknown here.
pub(crate) fn unknown_format(applied: &[u32]) -> Option<Error> {
    let known = || MIGRATIONS.iter().map(|(number, _)| *number);
    let found = *applied.iter().rfind(|number| !known().any(|known| known == **number))?;
    Some(Error::NewerFormat { found, known: known().max().unwrap_or(0) })
}

impl Db {
    pub(crate) async fn lock_schema(&mut self) -> Result<()> {
        if self.store.0.postgres {
            self.script(POSTGRES_LOCK.to_owned()).await?;
        }
        Ok(())
    }

    /// Brings the tables to this version's format, with the rows that must be there.
    pub(crate) async fn upgrade(&mut self) -> Result<()> {
        let applied = self.applied_migrations().await?;
        self.apply_migrations(|number| !applied.contains(&number)).await?;
        let epoch = rand::random::<u64>() >> 1;
        let head = "INSERT INTO head (id, epoch, number, pruned, audit) VALUES (1, $1, 0, 0, 0) ON CONFLICT DO NOTHING";
        self.run(sql!(head, epoch)).await?;
        self.ensure_certificate_key().await
    }

    pub(crate) async fn apply_migrations(&mut self, wanted: impl Fn(u32) -> bool) -> Result<()> {
        self.run(sql!(
            "CREATE TABLE IF NOT EXISTS migrations (number BIGINT PRIMARY KEY, at BIGINT NOT NULL)"
        ))
        .await?;
        for &(number, script) in MIGRATIONS {
            if wanted(number) {
                self.script(script.replace(" BLOB", if self.store.0.postgres { " BYTEA" } else { " BLOB" }))
                    .await?;
                self.run(sql!("INSERT INTO migrations VALUES ($1, $2)", number, self.now)).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn applied_migrations(&mut self) -> Result<Vec<u32>> {
        let table = if self.store.0.postgres {
            "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'migrations'"
        } else {
            "SELECT 1 FROM sqlite_schema WHERE name = 'migrations'"
        };
        if !self.exists(sql!(table)).await? {
            return Ok(Vec::new());
        }
        let applied: Vec<u32> =
            self.all(sql!("SELECT number FROM migrations ORDER BY number"), |row| row.get("number")).await?;
        unknown_format(&applied).map_or(Ok(applied), Err)
    }
}
