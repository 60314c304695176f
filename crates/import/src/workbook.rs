//! Turns the sheets of an Excel workbook into CSV, so that they are read like any other table.

use std::{
    fmt::Display,
    io::{self, Cursor, Read},
};

use calamine::{Data, Reader, Xls, Xlsx};
use zip::ZipArchive;

use crate::{MAX_FILE_BYTES, table::BREAK_IN_CELL};

pub(crate) struct Sheet {
    pub(crate) name: String,
    /// Each row of the sheet is on the line of the same number.
    pub(crate) csv: String,
}

/// The sheets of an `.xlsx` or `.xls` file, or `None` if the file is neither.
pub(crate) fn sheets(bytes: &[u8]) -> Option<Result<Vec<Sheet>, String>> {
    match bytes {
        [b'P', b'K', 3, 4, ..] => Some(xlsx(bytes)),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => Some(xls(bytes)),
        _ => None,
    }
}

fn unreadable(why: impl Display) -> String {
    format!("this is a workbook or an archive that cannot be read ({why}); save the sheet as CSV")
}

fn too_large() -> String {
    format!("the workbook unpacks to over {} MiB; save the sheet as CSV", MAX_FILE_BYTES >> 20)
}

fn xlsx(bytes: &[u8]) -> Result<Vec<Sheet>, String> {
    check_unpacked_size(bytes)?;
    let (mut book, mut writer) = (Xlsx::new(Cursor::new(bytes)).map_err(unreadable)?, Writer::default());
    let listed = book.sheets_metadata().to_vec();
    let mut sheets = Vec::new();
    for sheet in listed.into_iter().filter(|sheet| sheet.typ == calamine::SheetType::WorkSheet) {
        // Cells are streamed, because a grid would take memory for all the space between two distant ones.
        let mut cells = book.worksheet_cells_reader(&sheet.name).map_err(unreadable)?;
        while let Some(cell) = cells.next_cell().map_err(unreadable)? {
            let (row, column) = cell.get_position();
            writer.cell((row as usize, column as usize), &cell.get_value().clone().into())?;
        }
        sheets.push(writer.finish(sheet.name));
    }
    Ok(sheets)
}

/// Unpacks every part and keeps none, because the sizes that an archive states need not be true.
fn check_unpacked_size(bytes: &[u8]) -> Result<(), String> {
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(unreadable)?;
    let mut room = MAX_FILE_BYTES as u64;
    for index in 0..archive.len() {
        let mut part = archive.by_index(index).map_err(unreadable)?.take(room + 1);
        let size = io::copy(&mut part, &mut io::sink()).map_err(unreadable)?;
        room = room.checked_sub(size).ok_or_else(too_large)?;
    }
    Ok(())
}

/// The older format, which is the one that phpIPAM writes.
fn xls(bytes: &[u8]) -> Result<Vec<Sheet>, String> {
    let (mut book, mut writer) = (Xls::new(Cursor::new(bytes)).map_err(unreadable)?, Writer::default());
    let mut sheets = Vec::new();
    for name in book.sheet_names() {
        let grid = book.worksheet_range(&name).map_err(unreadable)?;
        let (top, left) = grid.start().unwrap_or_default();
        for (row, column, value) in grid.used_cells() {
            writer.cell((top as usize + row, left as usize + column), value)?;
        }
        sheets.push(writer.finish(name));
    }
    Ok(sheets)
}

/// Writes one sheet after another, and refuses to write more than [`MAX_FILE_BYTES`] in all.
#[derive(Default)]
struct Writer {
    csv: String,
    /// The row and the column of the last cell written.
    last: Option<(usize, usize)>,
    earlier_sheets_bytes: usize,
}

impl Writer {
    fn cell(&mut self, (row, column): (usize, usize), value: &Data) -> Result<(), String> {
        let text = text(value);
        if text.is_empty() {
            return Ok(());
        }
        if self.last >= Some((row, column)) {
            return Err(unreadable("its cells are out of order"));
        }
        let (last_row, last_column) = self.last.replace((row, column)).unwrap_or_default();
        let (lines, commas) = (row - last_row, if row == last_row { column - last_column } else { column });
        if self.earlier_sheets_bytes + self.csv.len() + lines + commas + text.len() > MAX_FILE_BYTES {
            return Err(too_large());
        }
        self.csv.extend(["\n".repeat(lines), ",".repeat(commas)]);
        let escaped = text.replace('"', "\"\"").replace("\r\n", "\n").replace('\n', BREAK_IN_CELL);
        self.csv.extend(["\"", &escaped, "\""]);
        Ok(())
    }

    fn finish(&mut self, name: String) -> Sheet {
        self.earlier_sheets_bytes += self.csv.len();
        self.last = None;
        Sheet { name, csv: std::mem::take(&mut self.csv) }
    }
}

fn text(value: &Data) -> String {
    match value {
        Data::DateTime(time) if time.is_datetime() => {
            let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
            format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
        }
        other => other.to_string(),
    }
}
