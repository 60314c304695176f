//! A feed in a local file, which is read again whenever it changes.

use std::{
    fs::{self, File, Metadata},
    io::Read,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use jiff::Timestamp;
use tokio::sync::Mutex;

use super::{MAX_BYTES, Reading, content, off_thread, too_large};
use crate::Broken;

pub(crate) struct WatchedFile {
    name: String,
    path: PathBuf,
    /// A file that could not be read is tried again after this long, even if it has not changed.
    retry_after: Duration,
    /// Locked while reading, so that the file is read once however many wait for it.
    last: Mutex<Option<(Instant, Option<Stamp>, Reading)>>,
}

/// The parts of a file's metadata that change when the file does.
type Stamp = (u64, u64, i64, i64);

fn stamp(file: &Metadata) -> Stamp {
    (file.ino(), file.len(), file.ctime(), file.ctime_nsec())
}

impl WatchedFile {
    pub(crate) fn new(name: &str, path: PathBuf, retry_after: Duration) -> Self {
        Self { name: name.to_owned(), path, retry_after, last: Mutex::default() }
    }

    pub(super) async fn current(&self) -> Reading {
        let mut last = self.last.lock().await;
        let now = tokio::fs::metadata(&self.path).await.ok().as_ref().map(stamp);
        if let Some((at, then, reading)) = &*last
            && *then == now
            && (reading.is_ok() || at.elapsed() < self.retry_after)
        {
            return reading.clone();
        }
        let (name, path) = (self.name.clone(), self.path.clone());
        let reading = off_thread(move || read(&name, &path)).await;
        *last = Some((Instant::now(), now, reading.clone()));
        reading
    }
}

fn read(name: &str, path: &Path) -> Reading {
    let unreadable = |error| Broken(format!("its file cannot be read: {error}"));
    let before = fs::metadata(path).map_err(unreadable)?;
    if !before.is_file() {
        return Err(Broken("its file is not a regular file".to_owned()));
    }
    if before.len() > MAX_BYTES as u64 {
        return Err(too_large());
    }
    let (file, mut bytes) =
        (File::open(path).map_err(unreadable)?, Vec::with_capacity(before.len() as usize));
    (&file).take(MAX_BYTES as u64).read_to_end(&mut bytes).map_err(unreadable)?;
    let after = file.metadata().map_err(unreadable)?;
    if after.len() != bytes.len() as u64 {
        return Err(Broken("its file is being written".to_owned()));
    }
    content(name, &bytes, Timestamp::from_second(after.mtime()).unwrap_or_else(|_| Timestamp::now()), None)
}
