//! Users' files, however their editor or shell saved them.

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[non_exhaustive]
pub enum NotText {
    #[error("the file begins as UTF-16 text, but is cut off or damaged")]
    BrokenUtf16,
    #[error("the file is not text: it holds NUL bytes")]
    Binary,
}

/// The text of a file in UTF-8, UTF-16 or Windows-1252, with no byte order mark and with `\n` line ends.
pub fn decode(bytes: &[u8]) -> Result<String, NotText> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let encoding = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => UTF_16LE,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => UTF_16BE,
        _ if str::from_utf8(bytes).is_ok() => UTF_8,
        _ => WINDOWS_1252,
    };
    let text =
        encoding.decode_without_bom_handling_and_without_replacement(bytes).ok_or(NotText::BrokenUtf16)?;
    if text.contains('\0') {
        return Err(NotText::Binary);
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// Text that cannot steer a terminal or break a line.
pub fn printable(text: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if steers(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_save_a_file_reads_the_same() {
        let (clean, windows) = ("# Zürich €\nkey\n", "# Zürich €\r\nkey\r\n");
        let marked = format!("\u{feff}{windows}");
        let mut files = vec![b"# Z\xfcrich \x80\rkey\r".to_vec()];
        for text in [clean, windows, &marked] {
            files.push(text.into());
            files.push(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
            files.push(text.encode_utf16().flat_map(u16::to_be_bytes).collect());
        }
        for file in files {
            assert_eq!(decode(&file).as_deref(), Ok(clean), "{file:?}");
        }
    }

    #[test]
    fn what_is_not_text_is_refused() {
        assert_eq!(decode(b"\x7fELF\x02\0\0"), Err(NotText::Binary));
        assert_eq!(decode(b"\xff\xfea\0b"), Err(NotText::BrokenUtf16));
    }
}
