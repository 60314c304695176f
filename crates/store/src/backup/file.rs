//! The backup file: JSON, a value a line.
//!
//! A [`Line::Header`] is followed by each table, as a [`Line::Table`] and its rows, and by a [`Line::End`] with
//! the SHA-256 of all before it. A row is an array, in which bytes are hexadecimal.

use std::io::{BufRead, Read, Write};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Error, Result};

/// The version of this layout. The tables have their own, in the header.
pub(super) const FORMAT: u32 = 1;
const MAX_LINE: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    pub format: u32,
    pub taken_at: Timestamp,
    pub migrations: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Line {
    #[serde(rename = "glacis_backup")]
    Header(Header),
    Table {
        name: String,
        columns: Vec<String>,
    },
    Row(Vec<serde_json::Value>),
    End {
        sha256: String,
    },
}

pub(super) struct Writer<W> {
    out: W,
    hash: Sha256,
}

impl<W: Write> Writer<W> {
    pub(super) fn new(out: W) -> Self {
        Self { out, hash: Sha256::new() }
    }

    pub(super) fn write(&mut self, line: &Line) -> Result<()> {
        let text = crate::value::json(line) + "\n";
        self.hash.update(&text);
        self.out.write_all(text.as_bytes()).map_err(Error::BackupIo)
    }

    pub(super) fn finish(mut self) -> Result<()> {
        self.write(&Line::End { sha256: hex::encode(self.hash.clone().finalize()) })?;
        self.out.flush().map_err(Error::BackupIo)
    }
}

pub(super) struct Reader<R> {
    input: R,
    hash: Sha256,
    number: u64,
}

impl<R: BufRead> Reader<R> {
    pub(super) fn open(input: R) -> Result<(Self, Header)> {
        let mut reader = Self { input, hash: Sha256::new(), number: 0 };
        let first = reader.bytes()?;
        reader.hash.update(&first);
        // The version is read by itself, since a newer header may have any shape.
        let header = serde_json::from_slice::<serde_json::Value>(&first).unwrap_or_default();
        match (header["glacis_backup"]["format"].as_u64(), serde_json::from_value(header)) {
            (Some(found), _) if found > FORMAT.into() => Err(Error::BadBackup(format!(
                "it has format {found}, and this version of Glacis reads up to {FORMAT}; upgrade Glacis"
            ))),
            (_, Ok(Line::Header(header))) => Ok((reader, header)),
            _ => Err(Error::BadBackup("it is not from `glacis backup`, or is still compressed".to_owned())),
        }
    }

    /// The next line, or `None` after an end that matches all that came before.
    pub(super) fn next(&mut self) -> Result<Option<Line>> {
        let bytes = self.bytes()?;
        // serde's message could quote a secret.
        match serde_json::from_slice(&bytes) {
            Err(_) if !bytes.ends_with(b"\n") => Err(self.fault("it is cut off")),
            Err(_) => Err(self.fault("it is damaged")),
            Ok(Line::End { sha256 }) if sha256 != hex::encode(self.hash.clone().finalize()) => {
                Err(Error::BadBackup("it is damaged: its checksum is wrong".to_owned()))
            }
            Ok(Line::End { .. }) if self.bytes()?.is_empty() => Ok(None),
            Ok(Line::End { .. }) => Err(self.fault("something follows its end")),
            Ok(line) => {
                self.hash.update(&bytes);
                Ok(Some(line))
            }
        }
    }

    pub(super) fn fault(&self, what: &str) -> Error {
        Error::BadBackup(format!("{what}, at line {}", self.number))
    }

    fn bytes(&mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.input.by_ref().take(MAX_LINE).read_until(b'\n', &mut bytes).map_err(Error::BackupIo)?;
        self.number += 1;
        Ok(bytes)
    }
}
