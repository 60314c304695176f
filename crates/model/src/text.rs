//! Users' files, however their editor or shell saved them.

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[non_exhaustive]
pub enum NotText {
    #[error("the file begins as UTF-16 text, but is cut off or damaged")]
    BrokenUtf16,
    #[error("the file is not text: it holds NUL bytes")]
    Binary,
}

/// What Windows-1252 has at 0x80 to 0x9f. Elsewhere it agrees with Unicode.
const WINDOWS_1252: &str = "€\u{81}‚ƒ„…†‡ˆ‰Š‹Œ\u{8d}Ž\u{8f}\u{90}‘’“”•–—˜™š›œ\u{9d}žŸ";

/// The text of a file in UTF-8, UTF-16 or Windows-1252, with no byte order mark and with `\n` line ends.
pub fn decode(bytes: &[u8]) -> Result<String, NotText> {
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => {
            let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
            str::from_utf8(bytes).map_or_else(|_| bytes.iter().map(windows_1252).collect(), str::to_owned)
        }
    };
    if text.contains('\0') {
        return Err(NotText::Binary);
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, NotText> {
    let (units, []) = bytes.as_chunks::<2>() else { return Err(NotText::BrokenUtf16) };
    char::decode_utf16(units.iter().copied().map(unit))
        .collect::<Result<_, _>>()
        .map_err(|_| NotText::BrokenUtf16)
}

fn windows_1252(&byte: &u8) -> char {
    let special = byte.checked_sub(0x80).and_then(|index| WINDOWS_1252.chars().nth(index.into()));
    special.unwrap_or(byte.into())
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
