//! Reads tables, IPAM exports and reverse zone files as rows to import, and writes an export; no I/O.
//!
//! Whatever a file shows to be in use is covered by a row, and whatever is left out is named in a note.

#![forbid(unsafe_code)]

mod cells;
mod columns;
mod dates;
mod ipam;
mod own;
mod parsed;
mod table;
mod workbook;
mod zone;

use glacis_model::{names::Text, text};
use glacis_wire::api::import::MAX_ROWS;
use ipnet::IpNet;

use crate::table::Table;
pub use crate::{
    own::write,
    parsed::{Message, Parsed},
};

/// The largest file that is read. A workbook may also unpack to no more than this.
pub const MAX_FILE_BYTES: usize = 64 << 20;

const NO_HEADER: &str = "no header row names columns such as site, machine, address or prefix";
/// NetBox and phpIPAM translate the headers and the statuses of an export.
const ENGLISH_ONLY: &str = "if it is an export in another language, export it again in English";

/// What a file leaves to the command line.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    /// The site of pools and machines whose row names none.
    pub site: Option<Text>,
    /// A name in the file, and the id of the site that it stands for.
    pub site_names: Vec<(String, Text)>,
    /// The origin of a zone file with no `$ORIGIN`.
    pub origin: Option<String>,
    /// The pools that other files bring. They settle which way round a file name such as `db.192.0.2` is meant.
    pub pools: Vec<IpNet>,
    /// Whether the PTRs that `$GENERATE` makes are filler names on unused addresses.
    pub free_generated: bool,
    /// The VRFs that face the internet, besides the global table.
    pub vrfs: Vec<String>,
    /// The tenants that stand for the operator and not for a customer.
    pub own_tenants: Vec<String>,
}

/// Reads a file of any of the kinds, known by its content. `name` can give a zone its origin.
pub fn read(name: &str, bytes: &[u8], hints: &Hints) -> Parsed {
    let mut parsed = Parsed::default();
    if let Err(detail) = read_into(&mut parsed, name, bytes, hints) {
        parsed.faults.push(Message::of_file(detail));
    }
    parsed
}

fn read_into(parsed: &mut Parsed, name: &str, bytes: &[u8], hints: &Hints) -> Result<(), String> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(format!("the file is over the limit of {} MiB", MAX_FILE_BYTES >> 20));
    }
    if let Some(sheets) = workbook::sheets(bytes) {
        read_sheets(sheets?, hints, parsed);
    } else {
        let text = text::decode(bytes).map_err(|why| why.to_string())?;
        if text == write(&[]) {
            // This is the export of a Glacis that has nothing in it yet.
            return Ok(());
        }
        read_text(name, &text, hints, parsed)?;
    }
    parsed.notes.sort_by(|a, b| (&a.sheet, a.line).cmp(&(&b.sheet, b.line)));
    if parsed.rows.len() > MAX_ROWS {
        return Err(format!("the file has over {MAX_ROWS} rows, which is the limit of one import"));
    }
    if parsed.rows.is_empty() && parsed.serials.is_empty() && parsed.faults.is_empty() {
        let why = parsed
            .notes
            .last()
            .map(|note| format!("; the last note on it is: {}", note.detail))
            .unwrap_or_default();
        return Err(format!("the file has nothing to import{why}"));
    }
    Ok(())
}

fn read_text(name: &str, text: &str, hints: &Hints, parsed: &mut Parsed) -> Result<(), String> {
    if text.trim().is_empty() {
        return Err("the file is empty".into());
    }
    // A zone file's comment can read as a header with semicolons.
    match Table::find(text).filter(|table| !(table.starts_as_comment() && zone::recognises(text))) {
        Some(table) => read_table(&table, hints, parsed)?,
        None if zone::recognises(text) => zone::read(text, name, hints, parsed),
        None => {
            return Err(format!(
                "this is neither a reverse zone file nor a table: {NO_HEADER}; {ENGLISH_ONLY}"
            ));
        }
    }
    Ok(())
}

fn read_sheets(sheets: Vec<workbook::Sheet>, hints: &Hints, parsed: &mut Parsed) {
    for sheet in sheets.into_iter().filter(|sheet| !sheet.csv.is_empty()) {
        let mut part = Parsed { repeated_bytes: parsed.repeated_bytes, ..Parsed::default() };
        let table = Table::find(&sheet.csv).ok_or(NO_HEADER.to_owned());
        if let Err(why) = table.and_then(|table| read_table(&table, hints, &mut part)) {
            part.notes = vec![Message::of_file(format!("this sheet is left out: {why}"))];
        }
        parsed.add_sheet(&sheet.name, part);
        if parsed.is_full() {
            break;
        }
    }
}

fn read_table(table: &Table, hints: &Hints, parsed: &mut Parsed) -> Result<(), String> {
    parsed.notes.extend(table.note_on_title());
    if columns::are_from_ipam(&table.keys) {
        return ipam::read(table, hints, parsed);
    }
    own::read(table, hints, parsed);
    Ok(())
}

impl Hints {
    /// The site that a row's cell stands for, or the default one if the cell is empty.
    fn site(&self, named: Option<Text>) -> Option<Text> {
        let mapped = |name: &Text| self.site_names.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        named.as_ref().and_then(mapped).map(|(_, id)| id.clone()).or(named).or(self.site.clone())
    }
}

/// The start of a user's text, quoted and escaped.
fn quote(text: &str) -> String {
    format!("{:?}", text.chars().take(80).collect::<String>())
}
