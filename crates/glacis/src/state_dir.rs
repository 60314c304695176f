//! The folder where a process keeps its database and its nodes' state.

use std::{
    fs::{DirBuilder, File, TryLockError},
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use anyhow::{Context, Result, ensure};
use nix::unistd::{AccessFlags, eaccess};

/// Fails unless this process could write in `dir`, or create it. Changes nothing.
pub(crate) fn check(dir: &Path) -> Result<()> {
    let nearest = dir.ancestors().find(|path| path.exists()).unwrap_or(dir);
    let (name, culprit) = (dir.display(), nearest.display());
    ensure!(nearest.is_dir(), "the state_dir {name} cannot be used: {culprit} is not a folder");
    eaccess(nearest, AccessFlags::W_OK | AccessFlags::X_OK)
        .map_err(std::io::Error::from)
        .with_context(|| format!("the state_dir {name} cannot be used: this user cannot write in {culprit}"))
}

/// Creates `dir`. It counts as [in use](is_in_use) for as long as the result is open.
pub(crate) fn claim(dir: &Path) -> Result<File> {
    let claim = || {
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        let handle = File::open(dir)?;
        handle.lock_shared().map(|()| handle)
    };
    claim().with_context(|| format!("could not create the state_dir {}", dir.display()))
}

/// Whether a `glacis serve` is running on `dir`.
pub(crate) fn is_in_use(dir: &Path) -> bool {
    File::open(dir).is_ok_and(|handle| matches!(handle.try_lock(), Err(TryLockError::WouldBlock)))
}
