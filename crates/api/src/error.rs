use std::{io, path::PathBuf};

/// Why the API cannot start, or its database cannot be copied.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("[api] {key}: {why}")]
    Config { key: &'static str, why: String },
    #[error("could not open the database ({location})")]
    Database { location: String, source: Box<glacis_control::Error> },
    #[error("could not back up the database ({location})")]
    Backup { location: String, source: Box<glacis_control::Error> },
    #[error("could not restore the database ({location})")]
    Restore { location: String, source: Box<glacis_control::Error> },
    #[error("could not use {}", path.display())]
    File { path: PathBuf, source: io::Error },
}
