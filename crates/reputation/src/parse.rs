//! Reads a feed: a plain list, a FireHOL set, Spamhaus DROP as text or JSON, or Tor's exit list.
//!
//! Each line is recognised by itself. A line of words is a title or a header, and is passed over. A line that
//! starts as an address and is none is damage, and no part of a damaged feed is used.

use std::net::IpAddr;

use ipnet::IpNet;
use jiff::{Timestamp, civil::DateTime, fmt::rfc2822, tz::TimeZone};
use serde::Deserialize;

use crate::{Broken, list::List, plain};

pub(crate) struct Parsed {
    pub(crate) list: List,
    /// When it was made, if it says.
    pub(crate) date: Option<Timestamp>,
}

#[derive(Default)]
struct Reader {
    list: List,
    date: Option<Timestamp>,
    /// How many entries the feed says it has.
    announced: Option<u64>,
    is_json: bool,
    is_drop_text: bool,
    /// In Tor's long form: a node has begun, and its address has not come.
    in_tor_node: bool,
    /// The first line with an address right after its entry, which could be a netmask, an end or another entry.
    ambiguous: Option<u32>,
}

#[derive(Deserialize)]
struct JsonLine {
    cidr: Option<String>,
    sblid: Option<String>,
    records: Option<u64>,
    timestamp: Option<i64>,
}

pub(crate) fn parse(text: &str) -> Result<Parsed, Broken> {
    let mut reader = Reader::default();
    for (line, number) in text.lines().zip(1..) {
        if reader.line(line, number).is_none() {
            let start: String = plain(line).chars().take(40).collect();
            return Err(Broken(format!("it is cut off or damaged at line {number}: {start:?}")));
        }
    }
    let Reader { mut list, date, announced, is_json, in_tor_node, ambiguous, .. } = reader;
    if let Some(number) = ambiguous {
        return Err(Broken(format!(
            "line {number} has two addresses; write one entry a line, as an address, a prefix or FIRST-LAST"
        )));
    }
    list.finish();
    let why = match announced {
        _ if list.entries == 0 => "it is empty, or is no list of addresses".to_owned(),
        Some(announced) if list.entries < announced => {
            format!("it is cut off: it has {} of its {announced} entries", list.entries)
        }
        None if is_json || in_tor_node => "it is cut off: its end is missing".to_owned(),
        _ if list.lists_everything() => "it lists everything".to_owned(),
        _ => return Ok(Parsed { list, date }),
    };
    Err(Broken(why))
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || ",;|\"'\u{feff}\u{200b}\u{1a}".contains(c)
}

impl Reader {
    /// `None` for damage.
    fn line(&mut self, line: &str, number: u32) -> Option<()> {
        let line = line.trim_start_matches(|c| c != ';' && is_separator(c));
        if line.starts_with('{') {
            return self.json(line, number);
        }
        if let Some(comment) = line.strip_prefix(['#', ';']).or(line.strip_prefix("//")) {
            self.comment(comment.trim());
            return Some(());
        }
        let (word, rest) = line.split_once(|c| c == '#' || is_separator(c)).unwrap_or((line, ""));
        match word {
            "ExitNode" => self.in_tor_node = true,
            "ExitAddress" => return self.tor_exit(rest.trim(), number),
            _ => return self.entry(line, word, rest, number),
        }
        Some(())
    }

    fn entry(&mut self, line: &str, word: &str, rest: &str, number: u32) -> Option<()> {
        let Some((first, mut last)) = range(word) else {
            // In a table, the address need not be in the first column.
            let mut cells = line.split([',', ';', '|', '\t']).map(|cell| cell.trim_matches(is_separator));
            if let Some((first, last)) = cells.find_map(range) {
                self.list.add(first, last, "", number);
                return Some(());
            }
            let address_like = word.starts_with(|c: char| c.is_ascii_digit())
                || word.matches(':').count() > 1
                    && word.chars().all(|c| c.is_ascii_hexdigit() || ":./".contains(c));
            return (self.list.entries == 0 && word.matches(['.', ':']).count() < 3 || !address_like)
                .then_some(());
        };
        let after = line[word.len()..].trim_start_matches(is_separator);
        if after.split(|c: char| c == '#' || is_separator(c)).next().and_then(range).is_some() {
            self.ambiguous = self.ambiguous.or(Some(number));
        }
        let mut note = rest.trim_matches(|c| c == '#' || is_separator(c));
        if let Some(end) =
            note.strip_prefix('-').and_then(|rest| address(rest.trim_start().split(is_separator).next()?))
        {
            (last, note) = (span(first, end)?.1, "");
        }
        if self.is_drop_text && note.strip_prefix("SBL").is_none_or(str::is_empty) {
            return None;
        }
        self.list.add(first, last, &plain(note), number);
        Some(())
    }

    fn json(&mut self, line: &str, number: u32) -> Option<()> {
        self.is_json = true;
        let JsonLine { cidr, sblid, records, timestamp } = serde_json::from_str(line).ok()?;
        if let Some(cidr) = cidr {
            let (first, last) = range(&cidr)?;
            self.list.add(first, last, &plain(&sblid.unwrap_or_default()), number);
        }
        self.announced = records.or(self.announced);
        self.date = timestamp.and_then(|seconds| Timestamp::from_second(seconds).ok()).or(self.date);
        Some(())
    }

    /// `203.0.113.7 2026-01-02 03:04:05`.
    fn tor_exit(&mut self, rest: &str, number: u32) -> Option<()> {
        let (exit, seen) = rest.split_once(char::is_whitespace)?;
        let (exit, seen) = (address(exit)?, DateTime::strptime("%F %T", seen.trim()).ok()?);
        self.list.add(exit, exit, "a Tor exit", number);
        self.date = self.date.max(TimeZone::UTC.to_timestamp(seen).ok());
        self.in_tor_node = false;
        Some(())
    }

    fn comment(&mut self, comment: &str) {
        self.is_drop_text |= comment.starts_with("Spamhaus") && comment.contains("DROP");
        let Some((key, value)) = comment.split_once(':') else { return };
        let value = value.split_whitespace().collect::<Vec<_>>().join(" ");
        match key.trim() {
            "Last-Modified" => self.date = http_date(&value),
            // FireHOL's: `Fri Jan 2 03:04:05 UTC 2026`, and `4500 subnets, 612345678 unique IPs`.
            "Source File Date" => {
                let date = DateTime::strptime("%a %b %d %T UTC %Y", value);
                self.date = date.and_then(|date| TimeZone::UTC.to_timestamp(date)).ok();
            }
            "Entries" => self.announced = value.split(' ').next().and_then(|count| count.parse().ok()),
            _ => {}
        }
    }
}

pub(crate) fn http_date(text: &str) -> Option<Timestamp> {
    rfc2822::DateTimeParser::new().parse_timestamp(text).ok()
}

fn address(text: &str) -> Option<IpAddr> {
    let padded = || {
        // Some lists pad octets with zeros, and mean them as decimal.
        let octets: Vec<u8> = text.split('.').map(|octet| octet.parse().ok()).collect::<Option<_>>()?;
        Some(IpAddr::from(<[u8; 4]>::try_from(octets).ok()?))
    };
    text.parse::<IpAddr>().ok().map(|address| address.to_canonical()).or_else(padded)
}

fn span(first: IpAddr, last: IpAddr) -> Option<(IpAddr, IpAddr)> {
    (first.is_ipv4() == last.is_ipv4() && first <= last).then_some((first, last))
}

/// An address, a prefix, or two addresses with a hyphen between them.
fn range(text: &str) -> Option<(IpAddr, IpAddr)> {
    if let Some((first, length)) = text.split_once('/') {
        let net = IpNet::new(first.parse().ok().or_else(|| address(first))?, length.parse().ok()?).ok()?;
        let (first, last) = (net.network(), net.broadcast());
        // `::ffff:203.0.113.0/120` is an IPv4 prefix, but the `::ffff:0:0/96` of bogon lists is not all of IPv4.
        return Some(if net.prefix_len() > 96 {
            (first.to_canonical(), last.to_canonical())
        } else {
            (first, last)
        });
    }
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    span(address(first)?, address(last)?)
}

#[cfg(test)]
mod tests;
