//! A table as people save it: with any delimiter, a title above it, and blank or repeated rows in it.

use std::fmt::Display;

use csv::{ReaderBuilder, StringRecord};
use glacis_model::cell;

use crate::{Message, Parsed, columns, parsed::Columns, quote};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// The header is among this many first lines that are not blank.
const HEADER_LINES: usize = 30;
/// Stands for a line break inside a workbook's cell, so that it does not count as a line. Decoded text has none.
pub(crate) const BREAK_IN_CELL: &str = "\r";

pub(crate) struct Table<'a> {
    /// The text above the header.
    title: &'a str,
    /// The text from the header on.
    text: &'a str,
    delimiter: u8,
    pub(crate) header_line: usize,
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
                    let (title, text) = text.split_at(start);
                    best = Some((known, Self { title, text, delimiter, header_line, headers, keys }));
                }
            }
        }
        best.map(|(_, table)| table)
    }

    pub(crate) fn starts_as_comment(&self) -> bool {
        self.text.trim_start().starts_with(';')
    }

    /// Names the lines above the header, which are left out.
    pub(crate) fn note_on_title(&self) -> Option<Message> {
        let mut lines =
            (1..).zip(self.title.lines()).filter(|(_, line)| line.contains(char::is_alphanumeric));
        let (number, first) = lines.next()?;
        let detail = format!(
            "all above the header in line {} is left out, from {} on",
            self.header_line,
            quote(first)
        );
        Some(Message::at(number, 1, detail))
    }

    /// Gives each column its field. Returns the number and the header of each column that has none.
    pub(crate) fn bind(
        &self,
        field_of: impl Fn(&str) -> Option<&'static str>,
        parsed: &mut Parsed,
    ) -> Vec<(usize, &str)> {
        let mut unused = Vec::new();
        for ((column, key), header) in (1..).zip(&self.keys).zip(&self.headers) {
            match field_of(key).map(|field| (field, parsed.columns.insert(field, column))) {
                Some((field, Some(first))) if !parsed.is_full() => {
                    let detail = format!("column {first} gives the {field} already");
                    parsed.faults.push(Message::at(self.header_line, column, detail));
                }
                None if !header.is_empty() => unused.push((column, header.as_str())),
                _ => {}
            }
        }
        unused
    }

    /// Calls `each` for every cell of a field that has something in it.
    pub(crate) fn column(&self, field: &str, parsed: &Parsed, mut each: impl FnMut(&str)) {
        if parsed.columns.contains_key(field) {
            let mut scratch = Parsed { columns: parsed.columns.clone(), ..Parsed::default() };
            self.rows(&mut scratch, |line, _| line.cell(field).into_iter().for_each(&mut each));
        }
    }

    /// Whether the first column holds free text, such as `#4711 database`, and a whole row follows it.
    fn is_row_after_free_text(&self, record: &StringRecord) -> bool {
        let field = self.keys.first().and_then(|key| columns::own_field(key).or(columns::ipam_field(key)));
        let is_free =
            field.is_none_or(|field| ["note", "customer_name", "customer_ref", "lease_ref"].contains(&field));
        is_free
            && record.len() == self.keys.len()
            && record.iter().skip(1).any(|cell| !cell.trim().is_empty())
    }

    /// Calls `each` for every row that has something in it.
    pub(crate) fn rows(&self, parsed: &mut Parsed, mut each: impl FnMut(&mut Line, &mut Parsed)) {
        let (mut reader, mut record) = (reader(self.text, self.delimiter), StringRecord::new());
        let (mut number, mut start, columns) = (self.header_line, 0, parsed.columns.clone());
        // The columns with no header that have not been named in a note yet.
        let mut unnamed: Vec<bool> = self.headers.iter().map(String::is_empty).collect();
        let mut in_comment = false;
        while !parsed.is_full() && reader.read_record(&mut record).unwrap_or(false) {
            // The reader's own line numbers are off after a blank line.
            let end = reader.position().byte() as usize;
            let raw = &self.text[start..end];
            let line = number + (raw.len() - raw.trim_start_matches('\n').len());
            (number, start) = (number + raw.matches('\n').count(), end);
            let commented =
                is_comment(record.get(0).unwrap_or_default().trim()) && !self.is_row_after_free_text(&record);
            let spans_lines = raw.trim().contains('\n');
            if record.iter().map(columns::key).eq(self.keys.iter().cloned()) {
                continue;
            }
            let follows_comment = std::mem::replace(&mut in_comment, commented);
            if commented && !spans_lines {
                let detail = "the comment that starts here is left out";
                parsed.notes.extend((!follows_comment).then(|| Message::at(line, 1, detail)));
                continue;
            }
            if record.as_slice().contains(BREAK_IN_CELL) {
                record = record.iter().map(|cell| cell.replace(BREAK_IN_CELL, "\n")).collect();
            }
            let extra = record.iter().skip(self.keys.len()).position(|cell| !cell.trim().is_empty());
            if spans_lines && (commented || raw.matches('"').count() % 2 == 1) {
                parsed.faults.push(Message::at(line, record.len(), "a quote opens here and is never closed"));
            } else if let Some(extra) = extra {
                let detail =
                    format!("the header has only {} columns; is a delimiter not in quotes?", self.keys.len());
                parsed.faults.push(Message::at(line, self.keys.len() + extra + 1, detail));
            } else if is_total(&record) {
                parsed.notes.push(Message::at(line, 1, "this row of totals is left out"));
            } else if record.iter().any(|cell| !cell.trim().is_empty()) {
                for ((column, cell), unnamed) in (1..).zip(&record).zip(&mut unnamed) {
                    if !cell.trim().is_empty() && std::mem::take(unnamed) {
                        parsed.notes.push(Message::at(
                            line,
                            column,
                            "this column has no header, and is left out",
                        ));
                    }
                }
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

/// Whether a row is a spreadsheet's sum: the word `Total`, and nothing else but numbers.
fn is_total(record: &StringRecord) -> bool {
    let mut cells = record.iter().map(str::trim);
    cells
        .next()
        .is_some_and(|first| ["total", "totals", "grandtotal", "sum"].contains(&columns::key(first).as_str()))
        && cells.all(|cell| cell.is_empty() || cell.parse::<f64>().is_ok())
}

fn has_subject(keys: &[String]) -> bool {
    keys.iter().filter_map(|key| columns::own_field(key)).any(|field| ["address", "pool"].contains(&field))
}

/// One row, and the faults found in it.
pub(crate) struct Line<'a> {
    pub(crate) number: usize,
    record: &'a StringRecord,
    columns: &'a Columns,
    faults: Vec<Message>,
}

impl<'a> Line<'a> {
    /// A cell's text, if it has any.
    pub(crate) fn cell(&self, field: &str) -> Option<&'a str> {
        let cell = self.record.get(self.columns.get(field)? - 1)?.trim_matches(cell::is_padding);
        // A quote after a space is not CSV's, and `="…"` is how a spreadsheet is made to keep text.
        let quoted =
            cell.strip_prefix("=\"").or(cell.strip_prefix('"')).and_then(|rest| rest.strip_suffix('"'));
        let cell = quoted.filter(|inner| !inner.contains('"')).unwrap_or(cell);
        (!cell::is_blank(cell)).then(|| cell::unguarded(cell))
    }

    /// The text of the row's one cell, if all the others are empty.
    pub(crate) fn only_cell(&self) -> Option<&'a str> {
        let mut cells = self.record.iter().map(str::trim).filter(|cell| !cell.is_empty());
        cells.next().filter(|_| cells.next().is_none())
    }

    pub(crate) fn has_faults(&self) -> bool {
        !self.faults.is_empty()
    }

    /// The value of a cell that must not be empty.
    pub(crate) fn required<T, E: Display>(
        &mut self,
        field: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Option<T> {
        if self.cell(field).is_none() {
            self.fault(field, "the cell is empty");
        }
        self.value(field, parse)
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
        Message { sheet: None, line: Some(self.number), column: self.columns.get(field).copied(), detail }
    }
}
