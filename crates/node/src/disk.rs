//! The node's copy of its feed.
//!
//! One file holds a [`Header`], a snapshot, and then the journal: every batch since, appended. A [`Seal`]
//! follows each batch. A new snapshot replaces the file by a rename, so snapshot and journal always match.
//!
//! A batch is synced before it takes effect. A tail without its seal is dropped, if the [`applied`] record shows that
//! it never did. A copy that may lack something that did take effect is stale, and one that could not be kept up to
//! date is renamed to [`STALE`].

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use glacis_wire::feed::Cursor;
use serde::{Deserialize, Serialize};
use tracing::warn;

use crate::{
    Error, Replica, applied,
    batch::{self, BadBatch, Summary},
    chain,
    spool::Spool,
};

/// The version of the file's layout. Its lines carry the feed's own.
pub(crate) const FORMAT: u32 = 1;

const CURRENT: &str = "state.jsonl";
const STALE: &str = "stale.jsonl";
const INCOMING: &str = "incoming.jsonl";

/// A journal is worth replacing once it is longer than both its snapshot and this.
const MIN_JOURNAL_TO_COMPACT: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    #[serde(default)]
    feed: String,
}

#[derive(Serialize, Deserialize)]
struct Seal {
    crc32: u32,
}

fn json_line(value: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(value).expect("a struct of numbers and text is JSON");
    line.push(b'\n');
    line
}

fn seal_of(line: &[u8]) -> Option<u32> {
    serde_json::from_slice::<Seal>(line.strip_suffix(b"\n")?).ok().map(|seal| seal.crc32)
}

fn io_error(path: &Path) -> impl Fn(io::Error) -> Error {
    move |source| Error::Io { path: path.to_owned(), source }
}

/// What [`inspect`] found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Inspection {
    /// There is a copy of some feed.
    pub has_copy: bool,
    /// A running process holds the directory.
    pub in_use: bool,
}

/// Looks at a node's directory, which need not exist, and changes nothing. Fails on a copy that
/// [`Follower::open`](crate::Follower::open) would refuse.
pub fn inspect(dir: &Path) -> Result<Inspection, Error> {
    let handle = match File::open(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Inspection::default()),
        other => other.map_err(io_error(dir))?,
    };
    let in_use = matches!(handle.try_lock_shared(), Err(TryLockError::WouldBlock));
    drop(handle);
    Ok(Inspection { has_copy: Stored::find(dir)?.is_some(), in_use })
}

/// A state file, read up to the end of its header.
struct Stored {
    path: PathBuf,
    stale: bool,
    header: Option<Header>,
    reader: BufReader<File>,
}

/// The part of a state file that can be used.
#[derive(Default)]
struct Extent {
    batches: u64,
    /// Of the last batch.
    cursor: Option<Cursor>,
    snapshot_end: u64,
    end: u64,
}

impl Stored {
    fn find(dir: &Path) -> Result<Option<Self>, Error> {
        for name in [CURRENT, STALE] {
            let path = dir.join(name);
            let mut reader = match File::open(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                other => BufReader::with_capacity(1 << 16, other.map_err(io_error(&path))?),
            };
            let mut line = Vec::new();
            batch::read_line(&mut reader, &mut line).map_err(io_error(&path))?;
            return match serde_json::from_slice::<Header>(&line).ok() {
                Some(Header { format: found, .. }) if found > FORMAT => {
                    Err(Error::NewerFormat { path, found })
                }
                header => Ok(Some(Self { path, stale: name == STALE, header, reader })),
            };
        }
        Ok(None)
    }

    /// Verifies batch after batch, and says what stopped it, unless that was the end of the file.
    fn scan(&mut self) -> io::Result<(Extent, Option<BadBatch>)> {
        let mut extent = Extent { end: self.reader.stream_position()?, ..Extent::default() };
        let mut line = Vec::new();
        while extent.batches == 0 || !self.reader.fill_buf()?.is_empty() {
            let summary = match batch::measure(&mut self.reader) {
                Ok(summary) => summary,
                Err(fault) => return Ok((extent, Some(fault))),
            };
            batch::read_line(&mut self.reader, &mut line)?;
            if seal_of(&line) != Some(summary.crc32) || summary.snapshot != (extent.batches == 0) {
                return Ok((extent, Some(BadBatch::Malformed("its checksum is missing or wrong"))));
            }
            extent.end += summary.bytes + line.len() as u64;
            if summary.snapshot {
                extent.snapshot_end = extent.end;
            }
            (extent.batches, extent.cursor) = (extent.batches + 1, Some(summary.cursor));
        }
        Ok((extent, None))
    }

    fn replay<R: Replica>(&mut self, batches: u64, replica: &mut R) -> Result<Option<Cursor>, BadBatch> {
        let (mut line, mut cursor) = (Vec::new(), None);
        self.reader.rewind()?;
        replica.begin(true);
        for _ in 0..batches {
            // The header, or the seal of the batch before.
            batch::read_line(&mut self.reader, &mut line)?;
            cursor = Some(batch::replay(&mut self.reader, replica)?.cursor);
        }
        Ok(cursor)
    }
}

/// The state file, while it has everything that took effect.
struct Journal {
    file: File,
    snapshot_end: u64,
    end: u64,
}

pub(crate) struct Disk {
    dir: PathBuf,
    /// The directory itself, locked for as long as this is open.
    handle: File,
    feed: String,
    journal: Option<Journal>,
}

impl Disk {
    pub(crate) fn open(dir: &Path, feed: &str) -> Result<Self, Error> {
        DirBuilder::new().recursive(true).mode(0o700).create(dir).map_err(io_error(dir))?;
        let handle = File::open(dir).map_err(io_error(dir))?;
        // `inspect` holds the lock for an instant, and so does a process that is exiting.
        for _ in 0..10 {
            match handle.try_lock() {
                Ok(()) => {
                    return Ok(Self { dir: dir.to_owned(), handle, feed: feed.to_owned(), journal: None });
                }
                Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(20)),
                Err(TryLockError::Error(error)) => return Err(io_error(dir)(error)),
            }
        }
        Err(Error::InUse { dir: dir.to_owned() })
    }

    /// Hands the copy to `replica` as one snapshot, and returns the cursor to commit it at.
    pub(crate) fn load<R: Replica>(&mut self, replica: &mut R) -> Result<Option<Cursor>, Error> {
        let Some(mut stored) = Stored::find(&self.dir)? else { return Ok(None) };
        self.load_stored(&mut stored, replica).or_else(|fault| {
            warn!(file = %stored.path.display(), "ignoring the saved state: {}", chain(&fault));
            Ok(None)
        })
    }

    fn load_stored<R: Replica>(
        &mut self,
        stored: &mut Stored,
        replica: &mut R,
    ) -> Result<Option<Cursor>, BadBatch> {
        let path = stored.path.clone();
        let file = path.display();
        match &stored.header {
            Some(header) if header.feed == self.feed => {}
            Some(header) => {
                warn!(%file, "ignoring the saved state: it is of {}, not {}", header.feed, self.feed);
                return Ok(None);
            }
            None => {
                warn!(%file, "ignoring the saved state: its first line is damaged");
                return Ok(None);
            }
        }

        let (extent, fault) = stored.scan()?;
        // A snapshot of another epoch was saved after the record was last written, and is whole or absent.
        let lacks_applied = applied::read(&self.dir)
            .zip(extent.cursor)
            .map(|(applied, last)| applied.epoch == last.epoch && applied.number > last.number);
        match (fault, lacks_applied) {
            (Some(fault), _) if extent.batches == 0 => return Err(fault),
            (Some(_), Some(false)) => warn!(%file, "dropping an interrupted write after byte {}", extent.end),
            (Some(fault), _) => {
                warn!(%file, "the journal is damaged after byte {}: {}", extent.end, chain(&fault));
                stored.stale = true;
            }
            (None, Some(true)) => {
                warn!(%file, "the journal is cut short after byte {}", extent.end);
                stored.stale = true;
            }
            (None, _) => {}
        }
        if !stored.stale {
            let reopened = File::options().write(true).open(&path);
            self.journal = reopened
                .and_then(|file| file.set_len(extent.end).map(|()| file))
                .map(|file| Journal { file, snapshot_end: extent.snapshot_end, end: extent.end })
                .inspect_err(|error| warn!(%file, "cannot add to the saved state: {error}"))
                .ok();
        } else if R::STARTS_FROM_STALE {
            warn!(%file, "starting from saved state that lacks the latest changes");
        } else {
            warn!(%file, "ignoring the saved state: it lacks the latest changes");
            return Ok(None);
        }
        // A later version may have saved entries that this one cannot read. Then only a snapshot mends it.
        stored.replay(extent.batches, replica).inspect_err(|_| self.journal = None)
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    pub(crate) fn spool(&self) -> Spool {
        Spool::new(self.dir.join(INCOMING), json_line(&Header { format: FORMAT, feed: self.feed.clone() }))
    }

    /// Whether the copy has every batch so far. If not, only a snapshot mends it.
    pub(crate) fn is_current(&self) -> bool {
        self.journal.is_some()
    }

    pub(crate) fn wants_compaction(&self) -> bool {
        self.journal.as_ref().is_some_and(|journal| {
            journal.end - journal.snapshot_end > journal.snapshot_end.max(MIN_JOURNAL_TO_COMPACT)
        })
    }

    /// Saves the batch in `spool`, or marks the copy as stale.
    pub(crate) fn save(&mut self, spool: &mut Spool, summary: &Summary) -> io::Result<()> {
        let seal = json_line(&Seal { crc32: summary.crc32 });
        let saved = match self.journal.take() {
            _ if summary.snapshot => self.replace(spool, &seal).map(Some),
            Some(journal) => journal.append(spool, summary, &seal).map(Some),
            None => Ok(None),
        };
        let outcome = saved.and_then(|journal| {
            journal.as_ref().map_or(Ok(()), |_| applied::write(&self.dir, summary.cursor))?;
            self.journal = journal;
            Ok(())
        });
        if self.journal.is_none() {
            self.mark_stale();
        }
        outcome
    }

    fn replace(&self, spool: &mut Spool, seal: &[u8]) -> io::Result<Journal> {
        spool.push(seal)?;
        let (file, end) = spool.persist(&self.dir.join(CURRENT))?;
        self.handle.sync_all()?;
        // Usually there is none, and one that stays is not read while the current file exists.
        let _ = fs::remove_file(self.dir.join(STALE));
        Ok(Journal { file, snapshot_end: end, end })
    }

    fn mark_stale(&self) {
        let current = self.dir.join(CURRENT);
        // A full disk can refuse even a rename.
        let marked = fs::rename(&current, self.dir.join(STALE)).or_else(|_| fs::remove_file(&current));
        match marked.and_then(|()| self.handle.sync_all()) {
            Err(error) if error.kind() != ErrorKind::NotFound => warn!(
                file = %current.display(),
                "could not mark the saved state as stale, so a restart would begin from it: {error}"
            ),
            _ => {}
        }
    }
}

impl Journal {
    fn append(mut self, spool: &Spool, summary: &Summary, seal: &[u8]) -> io::Result<Self> {
        self.file.seek(SeekFrom::Start(self.end))?;
        let mut writer = BufWriter::with_capacity(1 << 16, &self.file);
        self.end += io::copy(&mut spool.reader()?.take(summary.bytes).chain(seal), &mut writer)?;
        writer.flush()?;
        drop(writer);
        self.file.sync_data()?;
        Ok(self)
    }
}
