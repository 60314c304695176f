//! Reads CSV, NetBox exports and reverse zone files as rows to import, and writes an export; no I/O.

#![forbid(unsafe_code)]

mod cells;
mod columns;
mod netbox;
mod own;
mod table;
mod zone;

use std::collections::BTreeMap;

use glacis_model::{names::Text, text};
use glacis_wire::api::import::{MAX_FAULTS, MAX_ROWS, Remark, Row, Serial};
use serde::Serialize;

pub use own::write;

/// The largest file that is read.
pub const MAX_FILE_BYTES: usize = 64 << 20;

/// What a file leaves to the command line.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    /// For pools and machines whose row names no site.
    pub site: Option<Text>,
    /// A name in the file, and the id of the site that it stands for.
    pub site_names: Vec<(String, Text)>,
    /// For a zone file with no `$ORIGIN`.
    pub origin: Option<String>,
}

/// Something said of a place in a file. Lines and columns count from 1; in a table, a column is a cell.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Message {
    pub line: Option<usize>,
    pub column: Option<usize>,
    pub detail: String,
}

/// What one file holds. With any fault, its rows are not to be used.
#[derive(Debug, Default)]
pub struct Parsed {
    pub rows: Vec<Row>,
    pub serials: Vec<Serial>,
    /// What was left out.
    pub notes: Vec<Message>,
    pub faults: Vec<Message>,
    /// The line of each row and, in a zone file, the column of its PTR's name.
    places: Vec<(usize, Option<usize>)>,
    /// For a table: the column of each field of a row.
    columns: BTreeMap<&'static str, usize>,
}

/// Reads a file of any of the kinds, known by its content. `name` can give a zone its origin.
pub fn read(name: &str, bytes: &[u8], hints: &Hints) -> Parsed {
    let mut parsed = Parsed::default();
    if let Err(detail) = read_into(&mut parsed, name, bytes, hints) {
        parsed.faults.push(Message { line: None, column: None, detail });
    }
    parsed
}

fn read_into(parsed: &mut Parsed, name: &str, bytes: &[u8], hints: &Hints) -> Result<(), String> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(format!("the file is over the limit of {} MiB", MAX_FILE_BYTES >> 20));
    }
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        return Err("this is a workbook or an archive; save the sheet as CSV".into());
    }
    let text = text::decode(bytes).map_err(|why| why.to_string())?;
    if text.trim().is_empty() {
        return Err("the file is empty".into());
    }
    // A zone file's comment can read as a header with semicolons.
    let table =
        table::Table::find(&text).filter(|table| !(table.starts_as_comment() && zone::recognises(&text)));
    match table {
        Some(table) if netbox::recognises(&table) => netbox::read(table, hints, parsed),
        Some(table) => own::read(table, hints, parsed),
        None if zone::recognises(&text) => zone::read(&text, name, hints, parsed),
        None => {
            return Err(
                "this is neither a reverse zone file nor a table: no header row names columns such as \
                site, machine, address or prefix"
                    .into(),
            );
        }
    }
    if parsed.rows.len() > MAX_ROWS {
        return Err(format!("the file has over {MAX_ROWS} rows, which is the limit of one import"));
    }
    if parsed.rows.is_empty() && parsed.serials.is_empty() && parsed.faults.is_empty() {
        return Err("the file has nothing to import".into());
    }
    Ok(())
}

impl Parsed {
    /// Where in the file a remark of the API belongs. Its row counts from this file's first.
    pub fn locate(&self, remark: Remark) -> Message {
        let place = self.places.get(remark.row);
        let in_zone =
            |&(_, name): &(usize, Option<usize>)| name.map(|at| if remark.field == "ptr" { at } else { 1 });
        let column = self.columns.get(remark.field.as_str()).copied().or(place.and_then(in_zone));
        Message {
            line: place.map(|(line, _)| *line),
            column,
            detail: format!("{}: {}", remark.field, remark.detail),
        }
    }

    fn push(&mut self, row: Row, line: usize) {
        self.rows.push(row);
        self.places.push((line, None));
    }

    /// Whether reading on is of no use.
    fn is_full(&self) -> bool {
        self.faults.len() >= MAX_FAULTS || self.rows.len() > MAX_ROWS
    }
}

impl Message {
    fn at(line: usize, column: usize, detail: impl Into<String>) -> Self {
        Self { line: Some(line), column: Some(column), detail: detail.into() }
    }
}

impl Hints {
    /// The site that a row's cell stands for.
    fn site(&self, named: Option<Text>) -> Option<Text> {
        let mapped = |name: &Text| self.site_names.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        named.as_ref().and_then(mapped).map(|(_, id)| id.clone()).or(named).or(self.site.clone())
    }
}

/// The start of a user's text, quoted and escaped.
fn quote(text: &str) -> String {
    format!("{:?}", text.chars().take(80).collect::<String>())
}
