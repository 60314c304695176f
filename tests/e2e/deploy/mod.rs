//! What `deploy/` ships.

mod installed;
mod monitoring;
mod packages;

use std::path::{Path, PathBuf};

fn deploy(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy").join(path)
}
