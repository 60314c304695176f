//! What `deploy/` ships.

mod monitoring;
mod packages;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use glacis_lab::{Host, glacis_binary};

pub(crate) fn deploy(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy").join(path)
}

/// Makes both Debian packages in `folder`, of the programs under test.
pub(crate) fn build_packages(host: &Host, folder: &Path) -> Result<()> {
    let (script, binary) = (deploy("package.sh"), glacis_binary()?);
    let binaries = binary.parent().context("the binary is in no folder")?;
    host.output(["env".as_ref(), "GZIP_LEVEL=0".as_ref(), script.as_path(), binaries, folder])?
        .success()
        .map(drop)
}
