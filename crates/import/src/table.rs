//! A table as people save it: with any delimiter, a title above it, and blank or repeated rows in it.

use std::{collections::BTreeMap, fmt::Display};

use csv::{ReaderBuilder, StringRecord};

use crate::{Message, Parsed, columns, quote};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// The header is among this many first lines that are not blank.
const HEADER_LINES: usize = 30;
/// What stands for an empty cell in NetBox's tables and in people's.
const BLANKS: [&str; 5] = ["—", "–", "-", "n/a", "null"];

pub(crate) struct Table<'a> {
    /// From the header on.
    text: &'a str,
    delimiter: u8,
    header_line: usize,
    headers: Vec<String>,
    /// The headers, as [`columns::key`] gives them.
    pub(crate) keys: Vec<String>,
}

fn reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

impl<'a> Table<'a> {
    /// The table under the line that names the most known columns.
    pub(crate) fn find(text: &'a str) -> Option<Self> {
        let lines = (1..).zip(text.split_inclusive('\n')).scan(0, |offset, (number, line)| {
            *offset += line.len();
            Some((number, line, *offset - line.len()))
        });
        let mut best: Option<(usize, Self)> = None;
        for (header_line, line, start) in
            lines.filter(|(_, line, _)| !line.trim().is_empty()).take(HEADER_LINES)
        {
            for delimiter in DELIMITERS {
                let record =
                    reader(line, delimiter).into_records().next().and_then(Result::ok).unwrap_or_default();
                let keys: Vec<String> = record.iter().map(columns::key).collect();
                let known = keys.iter().filter(|key| columns::is_known(key)).count();
                // One known word is a title, or a zone file's comment, unless it heads a list of addresses.
                let enough = known > 1 || (has_subject(&keys) && !line.trim_start().starts_with([';', '#']));
                if enough && known > best.as_ref().map_or(0, |(most, _)| *most) {
                    let headers = record.iter().map(|header| header.trim().to_owned()).collect();
                    best =
                        Some((known, Self { text: &text[start..], delimiter, header_line, headers, keys }));
                }
            }
        }
        best.map(|(_, table)| table)
    }

    pub(crate) fn starts_as_comment(&self) -> bool {
        self.text.trim_start().starts_with(';')
    }

    /// Gives each column its field, and tells of those that have none.
    pub(crate) fn bind(
        &self,
        field_of: fn(&str) -> Option<&'static str>,
        parsed: &mut Parsed,
    ) -> Vec<Message> {
        let mut unused = Vec::new();
        for ((column, key), header) in (1..).zip(&self.keys).zip(&self.headers) {
            let say = |detail| Message::at(self.header_line, column, detail);
            match field_of(key) {
                Some(field) => match parsed.columns.insert(field, column) {
                    Some(first) => {
                        parsed.faults.push(say(format!("column {first} gives the {field} already")))
                    }
                    None => continue,
                },
                None if header.is_empty() => {}
                None => {
                    unused.push(say(format!("the column {} is not known, and is left out", quote(header))))
                }
            }
        }
        unused
    }

    /// Calls `each` for every row that has something in it.
    pub(crate) fn rows(&self, parsed: &mut Parsed, mut each: impl FnMut(&mut Line, &mut Parsed)) {
        let (mut reader, mut record) = (reader(self.text, self.delimiter), StringRecord::new());
        let (mut number, mut start, columns) = (self.header_line, 0, parsed.columns.clone());
        while !parsed.is_full() && reader.read_record(&mut record).unwrap_or(false) {
            // The reader's own line numbers are off after a blank line.
            let end = reader.position().byte() as usize;
            let raw = &self.text[start..end];
            let line = number + (raw.len() - raw.trim_start_matches('\n').len());
            (number, start) = (number + raw.matches('\n').count(), end);
            let commented = is_comment(record.get(0).unwrap_or_default().trim());
            let spans_lines = raw.trim().contains('\n');
            if (commented && !spans_lines) || record.iter().map(columns::key).eq(self.keys.iter().cloned()) {
                continue;
            }
            let extra = record.iter().skip(self.keys.len()).position(|cell| !cell.trim().is_empty());
            if spans_lines && (commented || raw.matches('"').count() % 2 == 1) {
                parsed.faults.push(Message::at(line, record.len(), "a quote opens here and is never closed"));
            } else if let Some(extra) = extra {
                let detail =
                    format!("the header has only {} columns; is a delimiter not in quotes?", self.keys.len());
                parsed.faults.push(Message::at(line, self.keys.len() + extra + 1, detail));
            } else if record.iter().any(|cell| !cell.trim().is_empty()) {
                let mut line = Line { number: line, record: &record, columns: &columns, faults: Vec::new() };
                each(&mut line, parsed);
                parsed.faults.append(&mut line.faults);
            }
        }
    }
}

/// Whether a row's first cell makes it a comment or a Markdown fence. A spreadsheet's `#REF!` does not.
fn is_comment(cell: &str) -> bool {
    let is_error = !cell.contains(' ') && (cell.ends_with(['!', '?']) || cell == "#N/A");
    cell.starts_with("```") || (cell.starts_with('#') && !is_error)
}

fn has_subject(keys: &[String]) -> bool {
    keys.iter().filter_map(|key| columns::own_field(key)).any(|field| ["address", "pool"].contains(&field))
}

/// One row, and the faults found in it.
pub(crate) struct Line<'a> {
    pub(crate) number: usize,
    record: &'a StringRecord,
    columns: &'a BTreeMap<&'static str, usize>,
    faults: Vec<Message>,
}

impl<'a> Line<'a> {
    /// A cell's text, if it has any.
    pub(crate) fn cell(&self, field: &str) -> Option<&'a str> {
        let cell = self.record.get(self.columns.get(field)? - 1)?.trim_matches(is_padding);
        // A quote after a space is not CSV's, and `="…"` is how a spreadsheet is made to keep text.
        let quoted =
            cell.strip_prefix("=\"").or(cell.strip_prefix('"')).and_then(|rest| rest.strip_suffix('"'));
        let cell = quoted.filter(|inner| !inner.contains('"')).unwrap_or(cell);
        if cell.is_empty() || BLANKS.iter().any(|blank| blank.eq_ignore_ascii_case(cell)) {
            return None;
        }
        Some(cell.strip_prefix('\'').filter(|rest| needs_guard(rest)).unwrap_or(cell))
    }

    /// A cell's value. One that cannot be read is a fault, and counts as empty.
    pub(crate) fn value<T, E: Display>(
        &mut self,
        field: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Option<T> {
        parse(self.cell(field)?).map_err(|why| self.fault(field, why)).ok()
    }

    pub(crate) fn fault(&mut self, field: &str, why: impl Display) {
        self.faults.push(self.say(field, why));
    }

    pub(crate) fn say(&self, field: &str, what: impl Display) -> Message {
        let detail = format!("{field}: {what}").chars().take(400).collect();
        Message { line: Some(self.number), column: self.columns.get(field).copied(), detail }
    }
}

fn is_padding(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}')
}

/// Whether text needs an apostrophe before it, so that a spreadsheet does not run it as a formula and the
/// reader above gives it back unchanged.
pub(crate) fn needs_guard(text: &str) -> bool {
    text.starts_with(['=', '+', '-', '@', '\t', '\r', '\'', '"', '＝', '＋', '－', '＠'])
        || BLANKS.iter().any(|blank| blank.eq_ignore_ascii_case(text))
}
