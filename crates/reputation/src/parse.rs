//! Reads a feed: a plain list, a FireHOL set, Spamhaus DROP as text or JSON, or Tor's exit list.
//!
//! Each line is recognised by itself. A line with an address that cannot be read is damage, and no part of a damaged
//! feed is used. A line of words with no address is passed over and counted.

use std::fmt;

use glacis_model::prefix_list::{self, BadLine, Entry, Line};
use jiff::{Timestamp, civil::DateTime, fmt::rfc2822};
use serde::Deserialize;

use crate::{Broken, list::List, plain};

pub(crate) struct Parsed {
    pub(crate) list: List,
    /// The time in its `Expires` comment.
    pub(crate) expires_at: Option<Timestamp>,
    pub(crate) unread: Option<Unread>,
}

/// The lines that have words and no address.
pub(crate) struct Unread {
    count: u64,
    first_line: u32,
    first_text: String,
}

impl fmt::Display for Unread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in all, the first being line {}: {:?}", self.count, self.first_line, self.first_text)
    }
}

#[derive(Default)]
struct Reader {
    lines: prefix_list::Reader,
    list: List,
    expires_at: Option<Timestamp>,
    unread: Option<Unread>,
    /// How many entries the feed says it has.
    announced: Option<u64>,
    /// Whether any entry is more than a placeholder such as 127.0.0.1, which retired lists leave behind.
    has_real_entry: bool,
    is_json: bool,
    is_drop_text: bool,
    /// In Tor's long form: a node has begun, and its address has not come.
    in_tor_node: bool,
}

enum Fault {
    Damaged,
    /// The second address could be a netmask, the end of a range or another entry.
    TwoAddresses,
}

#[derive(Deserialize)]
struct JsonLine {
    cidr: Option<String>,
    sblid: Option<String>,
    records: Option<u64>,
}

pub(crate) fn parse(text: &str) -> Result<Parsed, Broken> {
    let mut reader = Reader::default();
    for (line, number) in text.lines().zip(1..) {
        reader.line(line, number).map_err(|fault| {
            Broken(match fault {
                Fault::Damaged => format!("it is cut off or damaged at line {number}: {:?}", start_of(line)),
                Fault::TwoAddresses => format!(
                    "line {number} has two addresses; write one entry a line, as an address, a prefix or FIRST-LAST"
                ),
            })
        })?;
    }
    let Reader { mut list, expires_at, unread, announced, has_real_entry, is_json, in_tor_node, .. } = reader;
    list.finish();
    let why = match announced {
        _ if list.entries == 0 => "it is empty, or is no list of addresses".to_owned(),
        _ if !has_real_entry => "it is empty but for a placeholder such as 127.0.0.1".to_owned(),
        Some(announced) if list.entries < announced => {
            format!("it is cut off: it has {} of its {announced} entries", list.entries)
        }
        None if is_json || in_tor_node => "it is cut off: its end is missing".to_owned(),
        _ if list.lists_everything() => "it lists everything".to_owned(),
        _ => return Ok(Parsed { list, expires_at, unread }),
    };
    Err(Broken(why))
}

fn start_of(line: &str) -> String {
    plain(line).chars().take(40).collect()
}

impl Reader {
    fn line(&mut self, line: &str, number: u32) -> Result<(), Fault> {
        let line = line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if line.starts_with('{') {
            return self.json(line, number).ok_or(Fault::Damaged);
        }
        match line.split_once(char::is_whitespace).unwrap_or((line, "")) {
            ("ExitNode", _) => self.in_tor_node = true,
            ("ExitAddress", rest) => self.tor_exit(rest.trim(), number).ok_or(Fault::Damaged)?,
            ("Published" | "LastStatus", _) if self.in_tor_node => {}
            _ => self.plain_line(line, number)?,
        }
        Ok(())
    }

    fn plain_line(&mut self, line: &str, number: u32) -> Result<(), Fault> {
        match self.lines.line(line) {
            Ok(Line::Comment(comment)) => self.comment(comment),
            Ok(Line::Header) => {}
            Ok(Line::Words) => {
                let first = || Unread { count: 0, first_line: number, first_text: start_of(line) };
                self.unread.get_or_insert_with(first).count += 1;
            }
            // Every entry of DROP has its reference, so one without it was cut short.
            Ok(Line::Entry(_, note))
                if self.is_drop_text && note.strip_prefix("SBL").is_none_or(str::is_empty) =>
            {
                return Err(Fault::Damaged);
            }
            Ok(Line::Entry(entry, note)) => self.add(entry, note, number),
            Err(BadLine::Damaged(_)) => return Err(Fault::Damaged),
            Ok(Line::Entries(_)) | Err(_) => return Err(Fault::TwoAddresses),
        }
        Ok(())
    }

    fn add(&mut self, Entry { first, last, .. }: Entry, note: &str, number: u32) {
        self.has_real_entry |= !(last.is_unspecified() || (first.is_loopback() && last.is_loopback()));
        self.list.add(first, last, &plain(note), number);
    }

    fn json(&mut self, line: &str, number: u32) -> Option<()> {
        self.is_json = true;
        let JsonLine { cidr, sblid, records } = serde_json::from_str(line).ok()?;
        match cidr {
            Some(cidr) => self.add(Entry::parse(&cidr)?, &sblid.unwrap_or_default(), number),
            None => self.announced = Some(records?),
        }
        Some(())
    }

    /// Reads what follows `ExitAddress`, such as `203.0.113.7 2026-01-02 03:04:05`.
    fn tor_exit(&mut self, rest: &str, number: u32) -> Option<()> {
        let (exit, seen) = rest.split_once(char::is_whitespace)?;
        DateTime::strptime("%F %T", seen.trim()).ok()?;
        self.add(Entry::parse(exit)?, "a Tor exit", number);
        self.in_tor_node = false;
        Some(())
    }

    fn comment(&mut self, comment: &str) {
        self.is_drop_text |= comment.starts_with("Spamhaus") && comment.contains("DROP");
        let Some((key, value)) = comment.split_once(':') else { return };
        match key.trim() {
            "Expires" => self.expires_at = http_date(value.trim()),
            // FireHOL writes `Entries : 4500 subnets, 612345678 unique IPs`.
            "Entries" => {
                self.announced = value.split_whitespace().next().and_then(|count| count.parse().ok())
            }
            _ => {}
        }
    }
}

pub(crate) fn http_date(text: &str) -> Option<Timestamp> {
    rfc2822::DateTimeParser::new().parse_timestamp(text).ok()
}

#[cfg(test)]
mod tests;
