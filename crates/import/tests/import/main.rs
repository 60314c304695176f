//! Files in, rows out.

mod coverage;
mod ipam;
mod own;
mod workbook;
mod zone;

use glacis_import::{Hints, Message, Parsed};
use serde_json::{Value, json};

fn parse(text: &str) -> Parsed {
    glacis_import::read("file", text.as_bytes(), &Hints::default())
}

/// The rows of a file that has no faults, without their empty fields.
fn rows(parsed: &Parsed) -> Value {
    assert_eq!(parsed.faults, []);
    let mut rows = json!(parsed.rows);
    rows.as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|row| drop(row.as_object_mut().unwrap().remove("foreign")));
    rows
}

/// Each row as its pool and site, or as its addresses with `held` after those that are.
fn outline(parsed: &Parsed) -> Vec<String> {
    assert_eq!(parsed.faults, []);
    let words = |row: &Value| {
        let fields = ["pool", "site", "address", "last_address", "status", "ptr"];
        fields.iter().filter_map(|field| row[field].as_str()).collect::<Vec<_>>().join(" ")
    };
    parsed.rows.iter().map(|row| words(&json!(row))).collect()
}

/// Each message as `line:column detail`.
fn shown(messages: &[Message]) -> Vec<String> {
    let show = |Message { line, column, detail, .. }: &Message| {
        format!("{}:{} {detail}", line.unwrap_or(0), column.unwrap_or(0))
    };
    messages.iter().map(show).collect()
}

fn assert_faults(cases: &[(&str, &str)]) {
    for (text, start) in cases {
        let faults = shown(&parse(text).faults);
        assert!(faults.len() == 1 && faults[0].starts_with(start), "{text}\n{faults:?}");
    }
}

#[test]
fn what_is_no_table_and_no_zone_is_refused() {
    assert_faults(&[
        (" \n", "0:0 the file is empty"),
        ("Dear all,\nthe site, as promised\n", "0:0 this is neither"),
        ("PK\x03\x04", "0:0 this is a workbook"),
        ("site,machine\n", "0:0 the file has nothing to import"),
        ("site,machine\n\0", "0:0 the file is not text"),
    ]);
}
