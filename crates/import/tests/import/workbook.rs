//! The files in `files/` were written with openpyxl and xlwt.

use std::io::{Cursor, Read, Write};

use glacis_import::{Hints, MAX_FILE_BYTES, Parsed};
use glacis_wire::api::import::Remark;
use serde_json::json;
use zip::{ZipArchive, ZipWriter, write::SimpleFileOptions};

use crate::rows;

const SITE: &[u8] = include_bytes!("files/site.xlsx");

fn read(bytes: &[u8]) -> Parsed {
    glacis_import::read("", bytes, &Hints::default())
}

/// The sample workbook, with these rows in its last sheet.
fn with_sheet(rows: &str) -> Vec<u8> {
    let (mut old, mut new) =
        (ZipArchive::new(Cursor::new(SITE)).unwrap(), ZipWriter::new(Cursor::new(Vec::new())));
    for index in 0..old.len() {
        let (mut part, mut text) = (old.by_index(index).unwrap(), String::new());
        let name = part.enclosed_name().unwrap().display().to_string();
        part.read_to_string(&mut text).unwrap();
        if name.ends_with("sheet3.xml") {
            text = format!("<worksheet><sheetData>{rows}</sheetData></worksheet>");
        }
        new.start_file(name, SimpleFileOptions::default().compression_level(Some(1))).unwrap();
        new.write_all(text.as_bytes()).unwrap();
    }
    new.finish().unwrap().into_inner()
}

#[test]
fn every_sheet_of_a_workbook_is_read_or_named() {
    let parsed = read(SITE);
    let expected = json!([
        {"site": "ams", "pool": "203.0.113.0/24"},
        {
            "machine": "n1", "vlan": 101, "lease_start": "2025-03-01T14:30:00Z", "smtp": "open",
            "note": "two\n\"lines\"", "address": "203.0.113.10",
        },
        {"machine": "n2", "address": "203.0.113.11"},
    ]);
    assert_eq!(rows(&parsed), expected);
    assert_eq!(parsed.notes[0].sheet.as_deref(), Some("About"));
    assert!(parsed.notes[0].detail.starts_with("this sheet is left out"));
    let place = parsed.locate(Remark { row: 2, field: "address".into(), detail: String::new() });
    assert_eq!((place.sheet.as_deref(), place.line, place.column), (Some("Leases"), Some(6), Some(7)));
}

#[test]
fn the_older_format_that_phpipam_writes_is_read() {
    let expected = json!([{"address": "192.0.2.7", "ptr": "mx.example.org", "note": "Müller"}]);
    assert_eq!(rows(&read(include_bytes!("files/phpipam.xls"))), expected);
}

#[test]
fn a_small_workbook_cannot_take_much_memory() {
    let distant: String = (1..5000).map(|row| format!("<row><c r=\"XFD{row}\"><v>1</v></c></row>")).collect();
    for sheet in [" ".repeat(MAX_FILE_BYTES), distant] {
        let bomb = with_sheet(&sheet);
        assert!(bomb.len() < 1 << 20);
        assert!(read(&bomb).faults[0].detail.starts_with("the workbook unpacks to over 64 MiB"));
    }
    let corners = "<row><c r=\"A1\"><v>1</v></c></row><row><c r=\"XFD1048576\"><v>1</v></c></row>";
    assert_eq!(rows(&read(&with_sheet(corners))), json!([{"site": "ams", "pool": "203.0.113.0/24"}]));
}
