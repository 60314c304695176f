//! Apostrophes that keep a spreadsheet from running a cell as a formula, and the reader from changing it.
//!
//! A cell gets an apostrophe before it if its start is at risk. It gets one after it too if it ends in a space.

/// What stands for an empty cell in NetBox's tables and in people's.
const BLANKS: [&str; 5] = ["—", "–", "-", "n/a", "null"];

/// Whether a cell is empty, or stands for an empty one.
pub fn is_blank(cell: &str) -> bool {
    cell.is_empty() || BLANKS.iter().any(|blank| blank.eq_ignore_ascii_case(cell))
}

/// Whether the reader trims this character from the ends of a cell.
pub fn is_padding(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}')
}

/// The cell that holds this text.
pub fn guarded(text: &str) -> String {
    let [before, after] =
        [needs_opening(text), needs_closing(text)].map(|needed| if needed { "'" } else { "" });
    format!("{before}{text}{after}")
}

/// The text that [`guarded`] made this cell of.
pub fn unguarded(cell: &str) -> &str {
    match cell.strip_prefix('\'').filter(|rest| needs_opening(rest)) {
        Some(rest) => rest.strip_suffix('\'').filter(|text| needs_closing(text)).unwrap_or(rest),
        None => cell,
    }
}

fn needs_opening(text: &str) -> bool {
    text.starts_with(['=', '+', '-', '@', '\'', '"', '＝', '＋', '－', '＠'])
        || text.starts_with(is_padding)
        || (!text.is_empty() && is_blank(text))
        || needs_closing(text)
}

/// Text that looks as if it had a closing apostrophe already needs one too, since the reader takes one off.
fn needs_closing(text: &str) -> bool {
    text.trim_end_matches('\'').ends_with(is_padding)
}
