//! The parts of a rule, as people type them.

use std::{
    fs::File,
    io::{self, Read},
};

use glacis_model::{
    prefix_list::{Entry, Line, Reader},
    rule::{BadRule, Limit, MAX_PREFIXES, Span, TrafficClass},
};
use glacis_wire::api::rule::{PROTOCOLS, Prefix};

/// Leaves room for a comment on every line of the longest list, in UTF-16.
const MAX_FILE: u64 = 64 << 20;

#[derive(Clone)]
pub(super) struct PrefixList(pub(super) Vec<Prefix>);

pub(super) fn protocol(text: &str) -> Result<u8, String> {
    let named = PROTOCOLS.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|(_, number)| *number);
    let expected = || format!("expected {}, or 0 to 255", PROTOCOLS.map(|(name, _)| name).join(", "));
    named.or_else(|| text.parse().ok()).ok_or_else(expected)
}

pub(super) fn span(text: &str) -> Result<Span, &'static str> {
    let (first, last) = text.split_once(['-', ':', '–']).unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) => Ok(Span { first, last }),
        _ => Err("expected a number up to 65535, or a range such as 1000-2000"),
    }
}

pub(super) fn rate(text: &str) -> Result<Limit, &'static str> {
    const EXPECTED: &str = "expected a rate such as 500pps, 20kpps, 100mbps or 2.5gbps";
    // Bps is bytes, eight times as much.
    if text.ends_with("Bps") || text.ends_with("B/s") {
        return Err("rates are in bits, as in 100mbps");
    }
    let text = text.to_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).ok_or(EXPECTED)?);
    let scaled = [("k", 1e3), ("m", 1e6), ("g", 1e9), ("", 1.0)];
    let (unit, scale) = scaled
        .into_iter()
        .find_map(|(letter, scale)| Some((unit.strip_prefix(letter)?, scale)))
        .ok_or(EXPECTED)?;
    let rate = Some((number.trim().parse::<f64>().map_err(|_| EXPECTED)? * scale).round() as u64);
    match unit {
        "pps" => Ok(Limit { packets_per_second: rate, bits_per_second: None }),
        "bps" | "bit" | "bit/s" => Ok(Limit { packets_per_second: None, bits_per_second: rate }),
        _ => Err(EXPECTED),
    }
}

/// The later one wins where both have a unit.
pub(super) fn both_units(earlier: Limit, later: Limit) -> Limit {
    Limit {
        packets_per_second: later.packets_per_second.or(earlier.packets_per_second),
        bits_per_second: later.bits_per_second.or(earlier.bits_per_second),
    }
}

pub(super) fn ceiling(text: &str) -> Result<(TrafficClass, Limit), String> {
    let (class, rates) = text.split_once('=').ok_or("expected a class and a rate, such as udp=400kpps")?;
    let class = serde_json::from_value(class.to_lowercase().replace('-', "_").into())
        .map_err(|why| why.to_string())?;
    Ok((
        class,
        rates
            .split(',')
            .try_fold(Limit::default(), |limit, text| rate(text).map(|more| both_units(limit, more)))?,
    ))
}

pub(super) fn prefix_file(path: &str) -> Result<PrefixList, String> {
    let read = || {
        let source: Box<dyn Read> =
            if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let mut bytes = Vec::new();
        source.take(MAX_FILE + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    let bytes = read().map_err(|why: io::Error| why.to_string())?;
    if bytes.len() as u64 > MAX_FILE {
        return Err(format!("the file is longer than {} MiB", MAX_FILE >> 20));
    }
    prefixes(&glacis_model::text::decode(&bytes).map_err(|why| why.to_string())?).map(PrefixList)
}

/// Reads the list as a blocklist is read. Since a rule drops traffic, words and host bits are refused as well.
fn prefixes(text: &str) -> Result<Vec<Prefix>, String> {
    let (mut reader, mut found, mut count) = (Reader::default(), Vec::new(), 0);
    for (line, number) in text.lines().zip(1..) {
        let refuse = |why: &dyn std::fmt::Display| format!("line {number}: {why}");
        let entries = match reader.line(line).map_err(|why| refuse(&why))? {
            Line::Comment(_) | Line::Header => continue,
            Line::Words => return Err(refuse(&"it has no address; start a comment with #")),
            Line::Entry(entry, _) => vec![entry],
            Line::Entries(entries) => entries,
        };
        if let Some(net) = entries.iter().filter_map(|entry| entry.prefix).find(|net| *net != net.trunc()) {
            return Err(refuse(&BadRule::HostBits(net)));
        }
        for net in entries.into_iter().flat_map(Entry::prefixes) {
            count += 1;
            found.extend((count <= MAX_PREFIXES).then_some(Prefix(net)));
        }
    }
    match count {
        0 => Err("the file holds no prefix".to_owned()),
        count if count > MAX_PREFIXES => Err(BadRule::TooManyPrefixes(count).to_string()),
        _ => Ok(found),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_have_units() {
        let units = |text| rate(text).map(|limit| (limit.packets_per_second, limit.bits_per_second));
        assert_eq!(units("500pps"), Ok((Some(500), None)));
        assert_eq!(units("1.5 Mpps"), Ok((Some(1_500_000), None)));
        assert_eq!(units("2.5Gbit/s"), Ok((None, Some(2_500_000_000))));
        for text in ["500", "10k", "mbps", "10MBps", "1,5mbps", "1e3pps"] {
            assert!(rate(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_blocklist_is_read_past_its_comments() {
        let list = "; updated today\n192.0.2.0/24 ; SBL1\n\n\"198.51.100.7\",,\n2001:DB8::/32\t# all\n::ffff:10.0.0.1";
        let read: Vec<_> = prefixes(list).unwrap().iter().map(|prefix| prefix.0.to_string()).collect();
        assert_eq!(read, ["192.0.2.0/24", "198.51.100.7/32", "2001:db8::/32", "10.0.0.1/32"]);
    }

    #[test]
    fn padded_octets_ranges_and_a_header_are_read_as_in_a_blocklist() {
        let list = "IP address\n192.000.002.010\n10.0.0.1 - 10.0.0.3\n10.1.0.0/16, 10.2.0.0/16";
        let read: Vec<_> = prefixes(list).unwrap().iter().map(|prefix| prefix.0.to_string()).collect();
        assert_eq!(read, ["192.0.2.10/32", "10.0.0.1/32", "10.0.0.2/31", "10.1.0.0/16", "10.2.0.0/16"]);
    }

    #[test]
    fn what_could_be_misread_is_refused_with_its_line() {
        for (list, complaint) in [
            ("# nothing\n", "holds no prefix"),
            ("10.0.0.0/8\n192.0.2.1/24", "line 2: 192.0.2.1/24 has host bits set"),
            ("10.0.0.0/8\n\n310.0.0.0/8", "line 3: \"310.0.0.0/8\" is not"),
            ("10.0.0.9 - 10.0.0.1", "line 1: \"10.0.0.9 - 10.0.0.1\" is not"),
            ("10.0.0.1\nbad.example", "line 2: it has no address"),
            ("10.0.0.1;10.0.0.9", "line 1: ; starts a comment"),
            ("10.0.0.0 255.0.0.0", "line 1: 255.0.0.0 looks like a netmask"),
        ] {
            let said = prefixes(list).unwrap_err();
            assert!(said.contains(complaint), "{said}");
        }
    }
}
