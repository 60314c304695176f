use std::sync::Arc;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no {kind} {name}")]
    Missing { kind: &'static str, name: String },
    #[error("the cursor is not one that this list gave")]
    BadCursor,
    #[error("the feed was pruned or restored while being read")]
    FeedMoved,
    #[error("an import that is under way is about to write the same thing; try again in a moment")]
    Claimed,
    #[error("another process has taken the import over, and will complete all of it or none")]
    ImportTakenOver,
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
    pub(crate) fn missing(kind: &'static str, name: impl ToString) -> Self {
        Self::Missing { kind, name: name.to_string() }
    }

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

    /// Whether the same write would fail again, because it does not fit what is stored.
    pub fn is_misfit(&self) -> bool {
        match self.cause() {
            Self::Database(sqlx::Error::Database(error)) => error.kind() != sqlx::error::ErrorKind::Other,
            error => matches!(error, Self::Missing { .. } | Self::Unreadable(_)),
        }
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
