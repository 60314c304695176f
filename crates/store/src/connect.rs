//! Opening the database.

use std::{
    fmt,
    fs::File,
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use sqlx::{
    AnyConnection, AssertSqlSafe, ConnectOptions, Connection, Executor,
    any::{AnyConnectOptions, AnyPoolOptions},
};
use tokio::sync::watch;

use crate::{
    Error, Lane, Policy, Result, Shared, Store,
    clock::TrustedClock,
    lanes::{Lanes, READERS},
    new_id,
    recovery::TIMELINE,
    sql::now,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_QUEUE_TIMEOUT: Duration = Duration::from_secs(5);
const WRITE_QUEUE_TIMEOUT: Duration = Duration::from_secs(15);
/// A connection that worked this lately is used without a test. PostgreSQL takes longer to restart.
const TRUSTED_FOR: Duration = Duration::from_millis(50);

/// A reader's cache is small, since there are many readers and each commit empties their caches.
const SQLITE_SETUP: &str =
    "PRAGMA busy_timeout = 15000; PRAGMA synchronous = FULL; PRAGMA cache_size = -1000";
const SQLITE_WRITER_SETUP: &str =
    "PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 67108864; PRAGMA cache_size = -8000";
/// The second setting frees the lock on `head` when a replica is cut off in the middle of a change.
const POSTGRES_SETUP: &str = "SET lock_timeout = '15s'; SET idle_in_transaction_session_timeout = '20s'; \
                              SET client_min_messages = warning";
/// Nearly all rows are looked up by their keys. PostgreSQL would keep the plans that it made while a table was small, and scan it
/// whole all through an import. It compiles a plan that it takes for costly, which here only wastes time.
const POSTGRES_PLANNER_SETUP: &str = "SET enable_seqscan = off; SET jit = off";
/// An insert of many rows is another statement for each number of rows.
const POSTGRES_STATEMENTS: &str = "400";

/// Where the database is.
#[derive(Clone)]
pub enum Location {
    Sqlite(PathBuf),
    /// A `postgres://` URL.
    Postgres(String),
}

/// Leaves out the password.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, self.options()) {
            (Self::Sqlite(path), _) => write!(f, "SQLite at {}", path.display()),
            (Self::Postgres(_), Ok(AnyConnectOptions { database_url: url, .. })) => {
                write!(f, "PostgreSQL at {}{}", url.host_str().unwrap_or("a local socket"), url.path())
            }
            (Self::Postgres(_), Err(_)) => f.write_str("PostgreSQL"),
        }
    }
}

impl Location {
    /// Makes SQLite's file, if there is none.
    pub(crate) fn create(&self) -> Result<()> {
        if let Self::Sqlite(path) = self
            && !path.exists()
        {
            // SQLite gives its other files the mode of this one.
            let created = File::options().append(true).create(true).mode(0o600).open(path);
            created.map_err(|source| Error::Create { path: path.clone(), source })?;
        }
        Ok(())
    }

    fn options(&self) -> Result<AnyConnectOptions> {
        Ok(match self {
            Self::Sqlite(path) => {
                let path = std::path::absolute(path)
                    .map_err(|source| Error::Create { path: path.clone(), source })?;
                // sqlx's own URL for a file leaves a `%` in its name unescaped.
                let escape = |&byte: &u8| if byte == b'/' { "/".to_owned() } else { format!("%{byte:02X}") };
                let escaped: String = path.as_os_str().as_encoded_bytes().iter().map(escape).collect();
                format!("sqlite://{escaped}").parse()?
            }
            Self::Postgres(url) => {
                let mut options: AnyConnectOptions = url.parse()?;
                options
                    .database_url
                    .query_pairs_mut()
                    .append_pair("statement-cache-capacity", POSTGRES_STATEMENTS);
                options
            }
        })
    }
}

impl Store {
    /// Opens the database, creating it or bringing it to this version's format as needed.
    pub async fn open(location: &Location, policy: Policy) -> Result<Self> {
        location.create()?;
        let store = Self::connect(location, policy).await?;
        store.migrate().await?;
        store.resume_clock().await?;
        Ok(store)
    }

    /// The format of the database, or `None` if it is yet to be created. Changes nothing.
    pub async fn inspect(location: &Location, policy: Policy) -> Result<Option<u32>> {
        if matches!(location, Location::Sqlite(path) if !path.exists()) {
            return Ok(None);
        }
        let store = Self::connect(location, policy).await?;
        let applied = store.read().await?.applied_migrations().await;
        store.close().await;
        Ok(applied?.last().copied())
    }

    pub(crate) async fn connect(location: &Location, policy: Policy) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let postgres = matches!(location, Location::Postgres(_));
        let options = location.options()?.disable_statement_logging();
        // A pool would retry in silence and then report only that it timed out.
        let first = tokio::time::timeout(CONNECT_TIMEOUT, AnyConnection::connect_with(&options)).await;
        let mut first = first.map_err(|elapsed| sqlx::Error::Io(elapsed.into()))??;
        let has_timeline =
            postgres && first.execute(AssertSqlSafe(format!("SELECT {TIMELINE}"))).await.is_ok();
        first.close().await?;

        let pool = |size, timeout, writes: bool| {
            AnyPoolOptions::new()
                .max_connections(size)
                .acquire_timeout(timeout)
                .acquire_slow_threshold(timeout)
                .test_before_acquire(false)
                .before_acquire(move |connection, state| {
                    Box::pin(async move {
                        if postgres && state.idle_for > TRUSTED_FOR {
                            connection.ping().await?;
                        }
                        Ok(true)
                    })
                })
                .after_connect(move |connection, _| {
                    Box::pin(async move {
                        let scripts: &[&'static str] = match (postgres, writes) {
                            (true, _) => &[POSTGRES_SETUP, POSTGRES_PLANNER_SETUP],
                            (false, true) => &[SQLITE_SETUP, SQLITE_WRITER_SETUP],
                            (false, false) => &[SQLITE_SETUP],
                        };
                        for script in scripts {
                            connection.execute(*script).await?;
                        }
                        Ok(())
                    })
                })
                .connect_lazy_with(options.clone())
        };
        let writers = pool(if postgres { 4 } else { 1 }, WRITE_QUEUE_TIMEOUT, true);
        Ok(Self(
            Arc::new(Shared {
                location: location.clone(),
                postgres,
                has_timeline,
                readers: pool(READERS, READ_QUEUE_TIMEOUT, false),
                urgent_writers: if postgres { pool(4, WRITE_QUEUE_TIMEOUT, true) } else { writers.clone() },
                writers,
                lanes: Lanes::new(),
                policy,
                clock: Mutex::new(TrustedClock::resuming_at(now())),
                is_unwritable: false.into(),
                group: Default::default(),
                committed: Mutex::default(),
                news: watch::Sender::default(),
                replica: new_id("api", now()),
            }),
            Lane::Staff,
        ))
    }

    /// Whether other replicas may be using the database. SQLite serves one process.
    pub fn is_shared(&self) -> bool {
        self.0.postgres
    }

    /// Waits for the transactions under way, and closes the connections.
    pub async fn close(&self) {
        self.0.readers.close().await;
        self.0.writers.close().await;
        self.0.urgent_writers.close().await;
    }
}
