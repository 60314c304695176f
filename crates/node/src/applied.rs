//! A second record of the last batch that was saved.
//!
//! The state file alone cannot tell a write that was interrupted, which never took effect, from a file that has lost
//! its end. This record is written after a batch is synced and before it takes effect, so it can.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::Path,
};

use glacis_wire::feed::Cursor;

const FILE: &str = "applied";

/// The cursor and its checksum. It has a fixed length, so that it is overwritten within one sector.
fn line(cursor: Cursor) -> String {
    let text = cursor.to_string();
    format!("{text:40} {:08x}\n", crc32fast::hash(text.as_bytes()))
}

pub(crate) fn write(dir: &Path, cursor: Cursor) -> io::Result<()> {
    let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(dir.join(FILE))?;
    file.write_all_at(line(cursor).as_bytes(), 0)?;
    file.sync_data()
}

/// `None` if the record is damaged or missing.
pub(crate) fn read(dir: &Path) -> Option<Cursor> {
    let text = fs::read_to_string(dir.join(FILE)).ok()?;
    text.split(' ').next()?.parse().ok().filter(|cursor| line(*cursor) == text)
}
