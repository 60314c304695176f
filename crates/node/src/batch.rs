//! Reads the lines of a batch, from the API or from disk.

use std::io::{self, BufRead, BufReader, Read};

use glacis_wire::feed::{Cursor, Entry, FORMAT, Line};
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::sync::mpsc::Receiver;

use crate::Replica;

/// The longest entry is a rule with 100,000 IPv6 prefixes, at 4.6 MB.
const MAX_LINE: u64 = 8 << 20;

/// What is known of a batch that was read to its end.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Summary {
    pub cursor: Cursor,
    pub snapshot: bool,
    pub count: u64,
    pub bytes: u64,
    pub crc32: u32,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum BadBatch {
    #[error("the batch was cut off")]
    CutOff,
    #[error("the batch has format {0}, and this version of Glacis reads up to {FORMAT}; upgrade this node")]
    NewerFormat(u32),
    #[error("line {line} of the batch is not understood")]
    Syntax { line: u64, source: serde_json::Error },
    #[error("the batch is malformed: {0}")]
    Malformed(&'static str),
    #[error("could not read the batch")]
    Io(#[from] io::Error),
}

/// Replaces `line` with the next line, newline included. An overlong line comes in pieces.
pub(crate) fn read_line(reader: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<usize> {
    line.clear();
    reader.take(MAX_LINE).read_until(b'\n', line)
}

/// Reads one batch, to learn that it is whole before a replica sees any of it.
pub(crate) fn verify<E: Entry>(chunks: Receiver<Vec<u8>>) -> Result<Summary, BadBatch> {
    let mut reader = BufReader::new(Arriving { chunks, chunk: io::Cursor::default() });
    let summary = read::<E, E::Key>(&mut reader, |_| {})?;
    if reader.fill_buf()?.is_empty() {
        Ok(summary)
    } else {
        Err(BadBatch::Malformed("something follows its end"))
    }
}

/// The bytes of chunks that are not empty, as they come.
struct Arriving {
    chunks: Receiver<Vec<u8>>,
    chunk: io::Cursor<Vec<u8>>,
}

impl Read for Arriving {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.fill_buf()?.is_empty() {
            self.chunk = io::Cursor::new(self.chunks.blocking_recv().unwrap_or_default());
        }
        self.chunk.read(buffer)
    }
}

/// Reads one batch that was verified before it was saved, for its checksum to show that it is unchanged.
pub(crate) fn measure(reader: &mut impl BufRead) -> Result<Summary, BadBatch> {
    read::<IgnoredAny, IgnoredAny>(reader, |_| {})
}

/// Hands the puts and deletes of one verified batch to `replica`.
pub(crate) fn replay<R: Replica>(reader: &mut impl BufRead, replica: &mut R) -> Result<Summary, BadBatch> {
    read(reader, |line| match line {
        Line::Put(entry) => replica.put(entry),
        Line::Delete(key) => replica.delete(key),
        Line::Begin { .. } | Line::End { .. } => {}
    })
}

fn read<E: DeserializeOwned, K: DeserializeOwned>(
    reader: &mut impl BufRead,
    mut change: impl FnMut(Line<E, K>),
) -> Result<Summary, BadBatch> {
    let (mut text, mut crc, mut bytes, mut line) = (Vec::new(), crc32fast::Hasher::new(), 0, 0);
    let mut next = || -> Result<Line<E, K>, BadBatch> {
        let length = read_line(reader, &mut text)? as u64;
        if !text.ends_with(b"\n") {
            return Err(if length == MAX_LINE {
                BadBatch::Malformed("a line is longer than 8 MiB")
            } else {
                BadBatch::CutOff
            });
        }
        crc.update(&text);
        bytes += length;
        line += 1;
        serde_json::from_slice(&text).map_err(|source| BadBatch::Syntax { line, source })
    };

    let Line::Begin { format, cursor, snapshot } = next()? else {
        return Err(BadBatch::Malformed("it has no beginning"));
    };
    if format > FORMAT {
        return Err(BadBatch::NewerFormat(format));
    }
    let mut seen = 0;
    loop {
        match next()? {
            Line::Begin { .. } => return Err(BadBatch::Malformed("it begins twice")),
            Line::End { count } if count == seen => {
                return Ok(Summary { cursor, snapshot, count, bytes, crc32: crc.finalize() });
            }
            Line::End { .. } => return Err(BadBatch::Malformed("its count does not match its lines")),
            other => change(other),
        }
        seen += 1;
    }
}
