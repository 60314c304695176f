//! Backing up and restoring the database that a config names. The API may be running.

use std::{
    io::{BufRead, Write},
    path::Path,
};

use glacis_control::{Control, RestoreOptions, Restored};
use glacis_store::{Backup, Store};

use crate::{Config, Error};

/// Writes the database, as it is at one moment, to `out`.
pub async fn backup(config: &Config, state_dir: &Path, out: impl Write) -> Result<Backup, Error> {
    let location = config.location(state_dir)?;
    let made = Store::backup(&location, config.policy()?.for_store(), out).await;
    made.map_err(|source| Error::Backup { location: location.to_string(), source: Box::new(source.into()) })
}

/// Makes the database what `backup` holds, or changes nothing.
pub async fn restore(
    config: &Config,
    state_dir: &Path,
    backup: impl BufRead,
    options: RestoreOptions,
) -> Result<Restored, Error> {
    let location = config.location(state_dir)?;
    let restored = Control::restore(&location, config.policy()?, backup, options).await;
    restored.map_err(|source| Error::Restore { location: location.to_string(), source: Box::new(source) })
}
