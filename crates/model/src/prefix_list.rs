//! Reads the lines of a list of addresses, prefixes and ranges. Blocklists and filter rules both come in this form.
//!
//! A line with an address anywhere outside a comment either gives entries or is refused. It is never taken for words.

use std::net::IpAddr;

use ipnet::{IpNet, Ipv4Subnets, Ipv6Subnets};

/// Column names, in lower case and with letters only, that make a line a header.
const ADDRESS_COLUMNS: [&str; 8] =
    ["ip", "ipaddress", "address", "prefix", "cidr", "network", "subnet", "range"];
/// The names of a column that holds the length of the prefix whose address is in another.
const LENGTH_COLUMNS: [&str; 7] = ["mask", "netmask", "cidr", "prefix", "bits", "prefixlength", "prefixlen"];
/// What can stand between the two ends of a range. The first that fits counts.
const RANGE_MARKS: [&str; 9] = ["->", "-", "–", "—", "→", "~", "..", "to ", "through "];
const CELL_DELIMITERS: [char; 4] = [',', ';', '|', '\t'];

/// The addresses from `first` to `last`, which are of one family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub first: IpAddr,
    pub last: IpAddr,
    /// The prefix as it was written, with any host bits, if the entry was written as one.
    pub prefix: Option<IpNet>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Line<'a> {
    /// The text of a comment. A blank line is an empty comment.
    Comment(&'a str),
    /// The names of a table's columns.
    Header,
    /// Words with no address among them, such as a title or a host name.
    Words,
    /// One entry, and the name or the remark that the line gives it.
    Entry(Entry, &'a str),
    /// Several entries, and nothing else but a comment. Two addresses may also have been meant as a range.
    Entries(Vec<Entry>),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BadLine {
    #[error("{0:?} is not an address, a prefix or a range")]
    Damaged(String),
    #[error("{0} looks like a netmask; write a length, as in /24")]
    Netmask(IpAddr),
    #[error("; starts a comment, so put each prefix on a line of its own")]
    EntryInComment,
    #[error(
        "it has several addresses among other values; write one entry a line, or a header with start and end"
    )]
    Ambiguous,
}

/// Reads one line after another.
#[derive(Default)]
pub struct Reader {
    /// The order of the start and the end column, if a header has named them.
    range_columns: Option<RangeColumns>,
    /// The place of the column with prefix lengths, if a header has named one.
    length_column: Option<usize>,
    /// Whether an entry has been read. Before the first one, a line that starts with a number can be a title.
    has_entries: bool,
}

#[derive(Clone, Copy)]
enum RangeColumns {
    StartFirst,
    EndFirst,
}

impl Reader {
    pub fn line<'a>(&mut self, line: &'a str) -> Result<Line<'a>, BadLine> {
        let length = self.length_column.and_then(|place| length_in(cells(line).nth(place)?));
        let line = line.trim_start_matches(|c| c != ';' && is_separator(c));
        if let Some(comment) = line.strip_prefix(['#', ';']).or(line.strip_prefix("//")) {
            if !self.has_entries && comment.contains(CELL_DELIMITERS) {
                self.range_columns = range_columns(comment).or(self.range_columns);
            }
            return Ok(Line::Comment(comment.trim()));
        }
        let read = match (named_range(line), from_first_entry(line), self.range_columns) {
            (Some((entry, name)), ..) => Line::Entry(entry, name),
            (None, Some(text), Some(columns)) => {
                Line::Entry(columns.range(text).ok_or_else(|| damaged(line))?, "")
            }
            (None, Some(text), None) => match (entries(text)?, length) {
                (Line::Entry(Entry { first, last, prefix: None }, remark), Some(length)) if first == last => {
                    Line::Entry(
                        Entry::parse(&format!("{first}/{length}")).ok_or_else(|| damaged(line))?,
                        remark,
                    )
                }
                (read, _) => read,
            },
            (None, None, _) => return self.words(line),
        };
        self.has_entries = true;
        Ok(read)
    }

    fn words(&mut self, line: &str) -> Result<Line<'static>, BadLine> {
        let word = first_word(line);
        let starts_as_address = word.starts_with(|c: char| c.is_ascii_digit())
            || (word.matches(':').count() > 1
                && word.chars().all(|c| c.is_ascii_hexdigit() || ":./".contains(c)));
        let can_be_title = !self.has_entries && word.matches(['.', ':']).count() < 3;
        if (starts_as_address && !can_be_title) || mentions_address(line.split(" #").next().unwrap_or(line)) {
            return Err(damaged(line));
        }
        if line.is_empty() {
            return Ok(Line::Comment(""));
        }
        let columns = range_columns(line);
        self.range_columns = columns.or(self.range_columns);
        if names_address_column(line) {
            let places =
                column_names(line).enumerate().filter(|(_, name)| LENGTH_COLUMNS.contains(&name.as_str()));
            self.length_column = places.last().map(|(place, _)| place);
        }
        Ok(if columns.is_some() || names_address_column(line) { Line::Header } else { Line::Words })
    }
}

impl RangeColumns {
    /// The range of a row, which has no addresses but its two ends.
    fn range(self, row: &str) -> Option<Entry> {
        let ends: Vec<IpAddr> = row.split(is_separator).filter_map(address).take(3).collect();
        match (self, &ends[..]) {
            (Self::StartFirst, &[start, end]) | (Self::EndFirst, &[end, start]) => span(start, end),
            _ => None,
        }
    }
}

/// Reads a line from its first entry on.
fn entries(text: &str) -> Result<Line<'_>, BadLine> {
    let (mut entries, mut rest, mut after_semicolon) = (Vec::new(), text, false);
    while let Some((entry, after)) = take_entry(rest) {
        entries.push(entry);
        rest = after.trim_start_matches(is_separator);
        after_semicolon |= after[..after.len() - rest.len()].contains(';') && take_entry(rest).is_some();
    }
    let next = first_word(rest);
    // A second address that is damaged must not pass for a remark.
    if mentions_address(next) || (next.starts_with(['-', '–']) && is_cut_range(rest)) {
        return Err(damaged(text));
    }
    // With no header, two addresses are a range if the length of that very prefix follows them.
    if let [start, end] = entries[..]
        && let Some(net) = next.parse().ok().and_then(|length| IpNet::new(start.first, length).ok())
        && (net.network(), net.broadcast()) == (start.first, end.last)
    {
        return Ok(Line::Entry(Entry { first: start.first, last: end.last, prefix: Some(net) }, ""));
    }
    let ends_in_comment = rest.starts_with('#') || text[..text.len() - rest.len()].contains(';');
    match entries[..] {
        [entry] => Ok(Line::Entry(entry, rest.trim_matches(|c| c == '#' || is_separator(c)))),
        [_, Entry { first: IpAddr::V4(mask), .. }, ..] if mask.octets()[0] == 255 => {
            Err(BadLine::Netmask(mask.into()))
        }
        _ if after_semicolon => Err(BadLine::EntryInComment),
        _ if rest.is_empty() || ends_in_comment => Ok(Line::Entries(entries)),
        _ => Err(BadLine::Ambiguous),
    }
}

impl Entry {
    /// Reads an address, a prefix, or two addresses with a hyphen between them.
    pub fn parse(text: &str) -> Option<Self> {
        if let Some((start, length)) = text.split_once('/') {
            let net =
                IpNet::new(start.parse().ok().or_else(|| address(start))?, length.parse().ok()?).ok()?;
            // `::ffff:203.0.113.0/120` is an IPv4 prefix, but the `::ffff:0:0/96` of bogon lists is not all of IPv4.
            let net = match net.addr().to_canonical() {
                IpAddr::V4(mapped) if net.prefix_len() > 96 => {
                    IpNet::new(mapped.into(), net.prefix_len() - 96).ok()?
                }
                _ => net,
            };
            return Some(Self { first: net.network(), last: net.broadcast(), prefix: Some(net) });
        }
        let (first, last) = text.split_once(['-', '–']).unwrap_or((text, text));
        span(address(first.trim())?, address(last.trim())?)
    }

    /// The fewest prefixes that cover the entry exactly.
    pub fn prefixes(self) -> Vec<IpNet> {
        match (self.first, self.last) {
            (IpAddr::V4(first), IpAddr::V4(last)) => {
                Ipv4Subnets::new(first, last, 0).map(IpNet::V4).collect()
            }
            (IpAddr::V6(first), IpAddr::V6(last)) => {
                Ipv6Subnets::new(first, last, 0).map(IpNet::V6).collect()
            }
            _ => Vec::new(),
        }
    }
}

fn damaged(text: &str) -> BadLine {
    BadLine::Damaged(text.trim().chars().take(80).collect())
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || ",;|\"'\u{feff}\u{200b}\u{1a}".contains(c)
}

fn first_word(text: &str) -> &str {
    &text[..text.find(|c| c == '#' || is_separator(c)).unwrap_or(text.len())]
}

fn address(text: &str) -> Option<IpAddr> {
    let padded = || {
        // Some lists pad octets with zeros, and mean them as decimal.
        let octets: Vec<u8> = text.split('.').map(|octet| octet.parse().ok()).collect::<Option<_>>()?;
        Some(IpAddr::from(<[u8; 4]>::try_from(octets).ok()?))
    };
    text.parse::<IpAddr>().ok().map(|address| address.to_canonical()).or_else(padded)
}

fn span(first: IpAddr, last: IpAddr) -> Option<Entry> {
    (first.is_ipv4() == last.is_ipv4() && first <= last).then_some(Entry { first, last, prefix: None })
}

fn length_in(word: &str) -> Option<u8> {
    word.trim_matches(is_separator).trim_start_matches('/').parse().ok()
}

/// The entry that `text` starts with, and what follows it. There can be spaces before a length, and within a range.
fn take_entry(text: &str) -> Option<(Entry, &str)> {
    let word = first_word(text);
    let (entry, rest) = (Entry::parse(word)?, &text[word.len()..]);
    if let Some(after) = rest.trim_start_matches(is_separator).strip_prefix('/').map(str::trim_start)
        && let Some(length) = length_in(first_word(after)).filter(|_| !after.starts_with('/'))
    {
        return Some((Entry::parse(&format!("{word}/{length}"))?, &after[first_word(after).len()..]));
    }
    let end = RANGE_MARKS.iter().find_map(|mark| rest.trim_start().strip_prefix(mark)).map(str::trim_start);
    match end.and_then(|end| Some((address(first_word(end))?, &end[first_word(end).len()..]))) {
        Some((last, rest)) => Some((span(entry.first, last)?, rest)),
        None => Some((entry, rest)),
    }
}

/// Whether a hyphen is followed by a damaged address, rather than by a remark.
fn is_cut_range(text: &str) -> bool {
    let text = text.trim_start_matches(['-', '–', ' ']);
    let end = first_word(text);
    // `- 15` may be the last octet of the range's end, and `- 15 attacks` is a remark.
    let is_last = text[end.len()..].trim_start().chars().next().is_none_or(|next| "#;,".contains(next));
    end.chars().all(|c| c.is_ascii_digit() || c == '.') && (end.is_empty() || end.contains('.') || is_last)
}

/// The line from its first entry on. In a table, that need not be in the first column.
fn from_first_entry(line: &str) -> Option<&str> {
    if take_entry(line).is_some() {
        return Some(line);
    }
    // A damaged first column must not be passed over for a sound second one.
    if mentions_address(first_word(line)) {
        return None;
    }
    let cell_starts = line.match_indices(CELL_DELIMITERS).map(|(at, _)| &line[at + 1..]);
    let cells =
        cell_starts.map(|cell| cell.trim_start_matches(|c| is_separator(c) && !CELL_DELIMITERS.contains(&c)));
    cells.into_iter().find(|cell| take_entry(cell).is_some())
}

/// A line of the P2P format: a name, which can hold anything, then a colon and an IPv4 range.
fn named_range(line: &str) -> Option<(Entry, &str)> {
    let (name, range) = line.rsplit_once(':').filter(|_| take_entry(line).is_none())?;
    let range = range.trim_matches(is_separator);
    Entry::parse(range).filter(|_| range.contains('-')).map(|entry| (entry, name.trim_matches(is_separator)))
}

/// Whether the text has an IPv6 address, or four numbers with dots between them.
fn mentions_address(text: &str) -> bool {
    let mut dotted = text.split(|c: char| !c.is_ascii_digit() && c != '.');
    let mut with_colons = text.split(|c: char| !c.is_ascii_hexdigit() && c != ':');
    dotted.any(|run| run.split('.').filter(|number| !number.is_empty()).count() >= 4)
        || with_colons.any(|run| run.contains(|c: char| c.is_ascii_digit()) && address(run).is_some())
}

fn cells(line: &str) -> impl Iterator<Item = &str> {
    line.split(if line.contains(CELL_DELIMITERS) { &CELL_DELIMITERS[..] } else { &[' '] })
}

fn column_names(line: &str) -> impl Iterator<Item = String> {
    cells(line).map(|name| name.to_lowercase().replace(|c: char| !c.is_alphabetic(), ""))
}

fn names_address_column(line: &str) -> bool {
    column_names(line).any(|name| ADDRESS_COLUMNS.contains(&name.as_str()))
}

/// The order of a header's start and end columns, such as `Start` or `ip_to`. Beside an address column they are dates.
fn range_columns(line: &str) -> Option<RangeColumns> {
    let bare = |name: String| name.replace("address", "").replace("range", "").replace("ip", "");
    let place =
        |wanted: &[&str]| column_names(line).map(bare).position(|name| wanted.contains(&name.as_str()));
    // Without delimiters, only a line of two words can be told from a title such as "Listed from May to June".
    if names_address_column(line) || (!line.contains(CELL_DELIMITERS) && line.split_whitespace().count() > 2)
    {
        return None;
    }
    let (start, end) = (place(&["start", "begin", "first", "from"])?, place(&["end", "last", "to"])?);
    Some(if start < end { RangeColumns::StartFirst } else { RangeColumns::EndFirst })
}

#[cfg(test)]
mod tests;
