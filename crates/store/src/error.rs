use std::sync::Arc;

use glacis_wire::problem::Problem;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request breaks a rule, and changed nothing.
    #[error(transparent)]
    Refused(#[from] Problem),
    #[error("the database failed: {0}")]
    Database(sqlx::Error),
    /// What made a whole group of changes fail.
    #[error(transparent)]
    Shared(Arc<Error>),
    #[error("the database holds a value in {0} that this version cannot read")]
    Unreadable(String),
    #[error(
        "the database has format {found}, which this version of Glacis does not know (its own is {known}); \
         upgrade Glacis, or restore a backup into an empty database"
    )]
    NewerFormat { found: u32, known: u32 },
    #[error("it has not been set up yet")]
    NoDatabase,
    #[error("it holds sites or customers; give --replace to discard all that it holds")]
    NotEmpty,
    #[error("the backup cannot be used: {0}")]
    BadBackup(String),
    #[error("could not use the backup's file")]
    BackupIo(#[source] std::io::Error),
    #[error("could not create {}", path.display())]
    Create { path: std::path::PathBuf, source: std::io::Error },
}

// Not `#[from]`: sqlx's message already holds its cause, which a chain of sources would repeat.
impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error)
    }
}

impl Error {
    fn cause(&self) -> &Self {
        if let Self::Shared(error) = self { error.cause() } else { self }
    }

    /// Whether the database cannot store anything, as opposed to being busy or away.
    pub(crate) fn is_unwritable(&self) -> bool {
        let Self::Database(sqlx::Error::Database(error)) = self.cause() else { return false };
        error.code().is_some_and(|code| match code.len() {
            // PostgreSQL's read-only transaction, full disk and I/O error.
            5 => ["25006", "53100", "58030"].contains(&&*code),
            // SQLite's READONLY, IOERR and FULL, in the low byte.
            _ => code.parse::<u32>().is_ok_and(|code| matches!(code & 0xff, 8 | 10 | 13)),
        })
    }

    /// Whether the database is away or overloaded, so that the same request may work later.
    pub fn is_unavailable(&self) -> bool {
        use sqlx::Error::{Database, Io, PoolClosed, PoolTimedOut, Protocol, Tls};
        match self.cause() {
            Self::Database(Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed) => true,
            Self::Database(Database(error)) => error.code().is_some_and(|code| match code.len() {
                // PostgreSQL's classes: connection, idle too long, rollback, resources, lock, shutdown.
                5 => ["08", "25", "40", "53", "55", "57"].contains(&&code[..2]),
                // SQLite's BUSY and FULL, in the low byte.
                _ => code.parse::<u32>().is_ok_and(|code| matches!(code & 0xff, 5 | 13)),
            }),
            _ => false,
        }
    }
}
