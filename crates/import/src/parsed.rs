//! The rows that a file gave, and where in the file each of them came from.

use std::collections::BTreeMap;

use glacis_wire::api::import::{MAX_FAULTS, MAX_ROWS, Remark, Row, Serial};
use serde::Serialize;

/// The column of each field of a table, counted from 1.
pub(crate) type Columns = BTreeMap<&'static str, usize>;

/// Something said of a place in a file. Lines and columns count from 1; in a table, a column is a cell.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Message {
    /// The name of the sheet, if the file is a workbook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
    pub line: Option<usize>,
    pub column: Option<usize>,
    pub detail: String,
}

impl Message {
    pub(crate) fn at(line: usize, column: usize, detail: impl Into<String>) -> Self {
        Self { sheet: None, line: Some(line), column: Some(column), detail: detail.into() }
    }

    pub(crate) fn of_file(detail: String) -> Self {
        Self { sheet: None, line: None, column: None, detail }
    }
}

/// What one file holds. With any fault, its rows are not to be used.
#[derive(Debug, Default)]
pub struct Parsed {
    pub rows: Vec<Row>,
    pub serials: Vec<Serial>,
    /// What was left out, and what was taken to be in use.
    pub notes: Vec<Message>,
    pub faults: Vec<Message>,
    /// The line of each row and, in a zone file, the column of the record's value.
    pub(crate) places: Vec<(usize, Option<usize>)>,
    /// The columns of the table, if the file is a single one.
    pub(crate) columns: Columns,
    pub(crate) sheets: Vec<SheetRows>,
    /// About how much memory has gone into repeating a line's cells for each of its addresses.
    pub(crate) repeated_bytes: usize,
}

/// The rows from `first_row` on came from this sheet of a workbook.
#[derive(Debug)]
pub(crate) struct SheetRows {
    first_row: usize,
    name: String,
    columns: Columns,
}

impl Parsed {
    /// Where in the file a remark of the API belongs. Its row counts from this file's first.
    pub fn locate(&self, remark: Remark) -> Message {
        let place = self.places.get(remark.row);
        let sheet = self.sheets.iter().rfind(|sheet| sheet.first_row <= remark.row);
        let columns = sheet.map_or(&self.columns, |sheet| &sheet.columns);
        let in_zone =
            |&(_, name): &(usize, Option<usize>)| name.map(|at| if remark.field == "ptr" { at } else { 1 });
        Message {
            sheet: sheet.map(|sheet| sheet.name.clone()),
            line: place.map(|(line, _)| *line),
            column: columns.get(remark.field.as_str()).copied().or(place.and_then(in_zone)),
            detail: format!("{}: {}", remark.field, remark.detail),
        }
    }

    pub(crate) fn push(&mut self, row: Row, line: usize) {
        self.rows.push(row);
        self.places.push((line, None));
    }

    pub(crate) fn add_sheet(&mut self, name: &str, part: Self) {
        let name: String = name.chars().take(80).collect();
        let in_sheet = |message| Message { sheet: Some(name.clone()), ..message };
        self.notes.extend(part.notes.into_iter().map(in_sheet));
        self.faults.extend(part.faults.into_iter().map(in_sheet));
        self.sheets.push(SheetRows { first_row: self.rows.len(), name, columns: part.columns });
        self.rows.extend(part.rows);
        self.places.extend(part.places);
        self.repeated_bytes = part.repeated_bytes;
    }

    /// Whether reading on is of no use, because the file will be refused.
    pub(crate) fn is_full(&self) -> bool {
        self.faults.len() >= MAX_FAULTS || self.rows.len() > MAX_ROWS
    }
}
