//! Holds a batch between its arrival and its use: a small one in memory, a large one in a file.
//!
//! What the disk refuses stays in memory, so that a full disk stops no batch.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

const SPILL_AT: usize = 1 << 20;
const MAX_IN_MEMORY: usize = 1 << 30;

/// The bytes are the first `on_disk` of `file`, then `tail`. They open with a state file's header, so that
/// a snapshot becomes the state file by a rename.
pub(crate) struct Spool {
    path: PathBuf,
    header_len: u64,
    file: Option<File>,
    on_disk: u64,
    tail: Vec<u8>,
    refused: bool,
}

impl Spool {
    pub(crate) fn new(path: PathBuf, header: Vec<u8>) -> Self {
        Self { path, header_len: header.len() as u64, file: None, on_disk: 0, tail: header, refused: false }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.tail.len() > MAX_IN_MEMORY {
            return Err(io::Error::other("the batch fits neither on disk nor in 1 GiB of memory"));
        }
        self.tail.extend_from_slice(bytes);
        Ok(())
    }

    pub(crate) fn should_spill(&self) -> bool {
        !self.refused && self.tail.len() >= SPILL_AT
    }

    pub(crate) fn spill(&mut self) {
        self.refused = self.flush().is_err();
    }

    fn flush(&mut self) -> io::Result<&File> {
        let file = match self.file.take() {
            Some(file) => file,
            None => File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(true)
                .mode(0o600)
                .open(&self.path)?,
        };
        let file = self.file.insert(file);
        file.write_all_at(&self.tail, self.on_disk)?;
        self.on_disk += self.tail.len() as u64;
        self.tail.clear();
        Ok(file)
    }

    /// The batch, from its first line.
    pub(crate) fn reader(&self) -> io::Result<Box<dyn BufRead + '_>> {
        match self.file.as_ref().filter(|_| self.on_disk > 0) {
            Some(mut file) => {
                file.seek(SeekFrom::Start(self.header_len))?;
                let head = BufReader::with_capacity(1 << 16, file.take(self.on_disk - self.header_len));
                Ok(Box::new(head.chain(&self.tail[..])))
            }
            None => Ok(Box::new(&self.tail[self.header_len as usize..])),
        }
    }

    /// Makes the bytes the file `target`, and returns it with its length. The spool stays readable.
    pub(crate) fn persist(&mut self, target: &Path) -> io::Result<(File, u64)> {
        let file = self.flush()?.try_clone()?;
        file.sync_all()?;
        fs::rename(&self.path, target)?;
        Ok((file, self.on_disk))
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        if self.file.is_some() {
            // A leftover does no harm: the next spool overwrites it.
            let _ = fs::remove_file(&self.path);
        }
    }
}
