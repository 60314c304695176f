//! JSON as text for people.

use comfy_table::{Table, presets::NOTHING};
pub(super) use glacis_model::text::printable;
use serde_json::Value;

/// The fields that a table shows, such as `id` or `smtp.state`. The last part of each is its heading.
pub(super) type Columns = &'static [&'static str];

pub(super) fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::Bool(flag) => if *flag { "yes" } else { "no" }.to_owned(),
        Value::String(text) => match text.parse::<jiff::Timestamp>() {
            Ok(time) => format!("{time:.0}"),
            Err(_) => printable(text),
        },
        Value::Array(items) if items.is_empty() => "-".to_owned(),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(", "),
        Value::Object(fields) => {
            let set = fields.iter().filter(|(_, value)| !value.is_null());
            let pairs: Vec<_> =
                set.map(|(name, value)| format!("{}={}", printable(name), cell(value))).collect();
            if pairs.is_empty() { "-".to_owned() } else { pairs.join(" ") }
        }
        Value::Number(number) => number.to_string(),
    }
}

pub(super) fn cells(columns: Columns, item: &Value) -> Vec<String> {
    columns.iter().map(|path| cell(path.split('.').fold(item, |value, name| &value[name]))).collect()
}

/// Rows with their columns lined up.
pub(super) fn aligned(rows: &[Vec<String>]) -> String {
    let mut table = Table::new();
    table.load_style(NOTHING).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.lines().map(|line| line.trim_end().to_owned() + "\n").collect()
}

pub(super) fn table(columns: Columns, items: &Value) -> String {
    let heading = |path: &&str| match path.rsplit_once('.') {
        Some((parent, "state" | "status")) => parent.to_uppercase(),
        Some((_, name)) => name.to_uppercase(),
        None => path.to_uppercase(),
    };
    let rows = items.as_array().into_iter().flatten().map(|item| cells(columns, item));
    aligned(&std::iter::once(columns.iter().map(heading).collect()).chain(rows).collect::<Vec<_>>())
}

/// The row of a field, or for a list of objects a row for each.
fn rows_of(name: &str, value: &Value) -> Vec<Vec<String>> {
    match value.as_array().filter(|items| items.iter().any(Value::is_object)) {
        Some(items) => items.iter().map(|item| vec![printable(name), cell(item)]).collect(),
        None => vec![vec![printable(name), cell(value)]],
    }
}

/// An object's fields, one to a line, its name first.
pub(super) fn fields(object: &Value) -> String {
    aligned(&field_rows(object))
}

/// The lines of [`fields`], before they are aligned.
pub(super) fn field_rows(object: &Value) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    for (name, value) in object.as_object().into_iter().flatten() {
        match value.as_object() {
            Some(inner) => {
                let set = inner.iter().filter(|(_, value)| !value.is_null());
                rows.extend(set.flat_map(|(field, value)| rows_of(&format!("{name}.{field}"), value)));
            }
            None => rows.extend(rows_of(name, value)),
        }
    }
    rows.sort_by_key(|row| !matches!(row[0].as_str(), "id" | "address" | "name"));
    rows
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_table_lines_up_and_keeps_text_harmless() {
        let items = json!([
            {"id": "a", "smtp": {"state": "open", "reason": "x\n\u{1b}[2J\u{202e}"}, "at": "2026-01-02T03:04:05.678Z"},
            {"id": "long", "smtp": {"state": "closed"}},
        ]);
        assert_eq!(
            table(&["id", "smtp.state", "at", "smtp.reason"], &items),
            "ID    SMTP    AT                    REASON\n\
             a     open    2026-01-02T03:04:05Z  x\\n\\u{1b}[2J\\u{202e}\n\
             long  closed  -                     -\n"
        );
    }

    #[test]
    fn a_wide_letter_takes_two_columns() {
        let items = json!([{"city": "東京", "id": "nrt"}, {"city": "Paris", "id": "cdg"}]);
        assert_eq!(table(&["city", "id"], &items), "CITY   ID\n東京   nrt\nParis  cdg\n");
    }
}
