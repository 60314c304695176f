//! A reverse zone file, as BIND reads it.

mod entries;
mod generate;
mod names;

use std::{collections::BTreeMap, net::IpAddr};

use entries::{Word, entries};
use glacis_wire::api::import::{MAX_ROWS, Row, Serial};
use names::{bare, delegated, origin_in, prefix_of, zone_prefix};

use crate::{Hints, Message, Parsed, cells, quote};

const CLASSES: [&str; 4] = ["IN", "CH", "HS", "CS"];
/// Types that say nothing of an address's name. Any other is taken for a mistyped line.
const OTHER_TYPES: [&str; 23] = [
    "A",
    "AAAA",
    "CAA",
    "CDNSKEY",
    "CDS",
    "CERT",
    "DHCID",
    "DNSKEY",
    "DS",
    "HINFO",
    "IPSECKEY",
    "KEY",
    "LOC",
    "MX",
    "NSEC",
    "NSEC3",
    "NSEC3PARAM",
    "RP",
    "RRSIG",
    "SRV",
    "TXT",
    "WINSR",
    "ZONEMD",
];

pub(crate) fn recognises(text: &str) -> bool {
    let marks = ["$ORIGIN", "$TTL", "$GENERATE", "SOA", "PTR"];
    let mut words =
        text.lines().flat_map(|line| line.split(';').next().unwrap_or_default().split_whitespace());
    words.any(|word| marks.iter().any(|mark| word.eq_ignore_ascii_case(mark)))
}

pub(crate) fn read(text: &str, file_name: &str, hints: &Hints, parsed: &mut Parsed) {
    let origin = hints.origin.clone().or_else(|| origin_in(file_name, &hints.pools));
    let mut zone = Zone {
        origin: origin.as_deref().map(bare),
        owner: None,
        apex: None,
        generated: 0,
        free_generated: hints.free_generated,
        other_types: BTreeMap::new(),
        parsed,
    };
    for entry in entries(text) {
        if let Err(fault) = entry.and_then(|words| zone.entry(&words)) {
            zone.parsed.faults.push(fault);
        }
        // With no origin, every line that follows would have the same fault.
        if zone.parsed.is_full() || (zone.origin.is_none() && !zone.parsed.faults.is_empty()) {
            break;
        }
    }
    for (kind, (count, first)) in zone.other_types {
        let detail = format!("{kind} records are left out; the file has {count}");
        zone.parsed.notes.push(Message { detail, ..first });
    }
}

struct Zone<'a> {
    origin: Option<String>,
    /// The owner of the last record, which is also that of a record that names none.
    owner: Option<String>,
    apex: Option<String>,
    /// How many records `$GENERATE` has made so far.
    generated: usize,
    free_generated: bool,
    /// For each type of record that is left out, how many there are and where the first one is.
    other_types: BTreeMap<String, (usize, Message)>,
    parsed: &'a mut Parsed,
}

impl Zone<'_> {
    fn entry(&mut self, words: &[Word]) -> Result<(), Message> {
        let [first, rest @ ..] = words else { return Ok(()) };
        match (first.text.to_uppercase().as_str(), rest) {
            ("$TTL", [_]) => Ok(()),
            ("$ORIGIN", [name]) => self.absolute(name).map(|origin| self.origin = Some(origin)),
            ("$INCLUDE", _) => {
                Err(first.say("$INCLUDE is not followed; flatten the zone with named-compilezone"))
            }
            ("$GENERATE", [range, owner, record @ ..]) => self.generate(range, owner, record),
            (word, _) if word.starts_with('$') => {
                Err(first.say(format!("{} is unknown or lacks its value", quote(word))))
            }
            _ if first.column == 1 => {
                let owner = self.absolute(first)?;
                self.owner = Some(owner.clone());
                self.record(&owner, first, rest)
            }
            // To BIND, an indented `10 IN PTR` is a record of the name above, with a TTL of 10.
            _ if first.text.parse::<u8>().is_ok()
                && self.owner == self.apex
                && rest.iter().any(|word| word.text == "PTR") =>
            {
                Err(first.say("an indented record belongs to the name above it; remove the indent"))
            }
            _ => {
                let owner =
                    self.owner.clone().ok_or_else(|| first.say("the first record must start in column 1"))?;
                self.record(&owner, first, words)
            }
        }
    }

    fn generate(&mut self, range: &Word, owner: &Word, record: &[Word]) -> Result<(), Message> {
        let [between @ .., target] = record else {
            return Err(owner.say("$GENERATE lacks a type and a name"));
        };
        let values = generate::range(range.text).map_err(|why| range.say(why))?;
        if between.last().is_some_and(|kind| kind.text.eq_ignore_ascii_case("PTR")) {
            let names = format!("$GENERATE gives {} addresses a filler name", values.clone().count());
            if self.free_generated {
                self.note(range.say(format!("{names}; the names are left out, and the addresses stay free")));
                return Ok(());
            }
            self.note(range.say(format!(
                "{names}, which reserves those that have no lease; if they are unused, --free-generated leaves them free"
            )));
        }
        for value in values {
            self.generated += 1;
            if self.generated > MAX_ROWS {
                return Err(range.say(format!("$GENERATE makes over {MAX_ROWS} records, which is the limit")));
            }
            let expand = |word: &Word| generate::expand(word.text, value).map_err(|why| word.say(why));
            let (name, data) = (expand(owner)?, expand(target)?);
            let record = [between, &[Word { text: &data, ..*target }]].concat();
            self.record(&self.absolute(&Word { text: &name, ..*owner })?, owner, &record)?;
        }
        Ok(())
    }

    fn absolute(&self, name: &Word) -> Result<String, Message> {
        if name.text.ends_with('.') {
            return Ok(bare(name.text));
        }
        let missing = "the zone has no $ORIGIN; give it with --origin, as in 113.0.203.in-addr.arpa";
        let origin = self.origin.as_ref().ok_or_else(|| name.say(missing))?;
        match format!("{}.{origin}", name.text) {
            _ if name.text == "@" => Ok(origin.clone()),
            full if full.len() > 255 => Err(name.say("the name is longer than 255 characters")),
            full => Ok(bare(&full)),
        }
    }

    /// `words` are what follows the owner: a TTL and a class in either order, the type, and the data.
    fn record(&mut self, owner: &str, start: &Word, words: &[Word]) -> Result<(), Message> {
        let is_ttl = |word: &Word| word.text.starts_with(|c: char| c.is_ascii_digit());
        let is_class = |word: &Word| CLASSES.contains(&word.text.to_uppercase().as_str());
        // Windows puts the age of a dynamic record, such as `[AGE:3634093]`, before its TTL.
        let is_age = |word: &Word| word.text.to_uppercase().starts_with("[AG") && word.text.ends_with(']');
        let words = &words[usize::from(words.first().is_some_and(is_age))..];

        let skipped = words.iter().take(2).take_while(|word| is_ttl(word) || is_class(word)).count();
        let [kind, data @ ..] = &words[skipped..] else { return Err(start.say("the record has no type")) };
        match (kind.text.to_uppercase().as_str(), data) {
            ("PTR", [target]) => self.ptr(owner, start, target),
            ("SOA", [_, _, serial, _, _, _, _]) => self.soa(owner, start, serial),
            ("PTR" | "SOA", _) => Err(kind.say(format!("this {} has too few or too many values", kind.text))),
            ("NS", _) if self.apex.as_ref().or(self.origin.as_ref()).is_none_or(|apex| apex == owner) => {
                Ok(())
            }
            ("NS" | "CNAME" | "DNAME", _) => {
                self.delegation(owner, start);
                Ok(())
            }
            (other, _) if OTHER_TYPES.contains(&other) || other.starts_with("TYPE") => {
                self.other_types.entry(other.to_owned()).or_insert_with(|| (0, kind.say(""))).0 += 1;
                Ok(())
            }
            _ => Err(kind.say(format!("{} is not a record type", quote(kind.text)))),
        }
    }

    fn soa(&mut self, owner: &str, start: &Word, serial: &Word) -> Result<(), Message> {
        let prefix =
            zone_prefix(owner).ok_or_else(|| start.say(format!("{} is not a reverse zone", quote(owner))))?;
        let number =
            serial.text.parse().map_err(|_| serial.say(format!("{} is not a serial", quote(serial.text))))?;
        // The output of a zone transfer has its SOA twice.
        if self.apex.replace(owner.to_owned()).as_deref() != Some(owner) {
            self.parsed.serials.push(Serial { prefix, serial: number });
        }
        self.origin.get_or_insert_with(|| owner.to_owned());
        Ok(())
    }

    fn ptr(&mut self, owner: &str, start: &Word, target: &Word) -> Result<(), Message> {
        let address = match prefix_of(owner) {
            Some(net) if net.prefix_len() == net.max_prefix_len() => net.addr(),
            None if !owner.starts_with("*.") && !owner.contains("._") => {
                return Err(start.say(format!("{} is not the reverse name of an address", quote(owner))));
            }
            // This is a wildcard, a network's name (RFC 1101), or service discovery (RFC 6763).
            _ => {
                let named = owner.strip_prefix("*.").and_then(prefix_of);
                let mut detail = format!("{} names no one address, and is left out", quote(owner));
                if let Some(net) = named.filter(|net| net.prefix_len() >= 64) {
                    detail += "; its /64 is taken to be in use";
                    self.reserve((net.network(), net.broadcast()), "a wildcard PTR", start);
                }
                self.note(start.say(detail));
                return Ok(());
            }
        };
        if !target.text.ends_with('.') {
            return Err(target.say(format!(
                "{} lacks its final dot, so it names a host in the reverse zone",
                quote(target.text)
            )));
        }
        let ptr = cells::ptr(target.text);
        let ptr = ptr.map_err(|why| self.note(target.say(format!("{address} gets no PTR: {why}")))).ok();
        self.parsed.rows.push(Row { address: Some(address), ptr, foreign: true, ..Row::default() });
        self.parsed.places.push((start.line, Some(target.column)));
        Ok(())
    }

    /// Someone else names these addresses, so someone else is using them.
    fn delegation(&mut self, owner: &str, start: &Word) {
        let range = delegated(owner);
        if let Some(range) = range {
            self.reserve(range, "its reverse DNS was delegated", start);
        }
        self.note(start.say(match range {
            Some(_) => "a delegation is left out, and its addresses are taken to be in use",
            None => "a delegation is left out; its name does not tell which addresses it is for",
        }));
    }

    fn reserve(&mut self, (first, last): (IpAddr, IpAddr), why: &str, start: &Word) {
        let (address, last_address) = (Some(first), Some(last));
        let row = Row { address, last_address, note: why.parse().ok(), foreign: true, ..Row::default() };
        // A delegation has one record for each of its name servers.
        if self.parsed.rows.last() != Some(&row) {
            self.parsed.rows.push(row);
            self.parsed.places.push((start.line, Some(start.column)));
        }
    }

    /// Adds a note, but only once for all the records of a `$GENERATE`.
    fn note(&mut self, note: Message) {
        if self.parsed.notes.last() != Some(&note) {
            self.parsed.notes.push(note);
        }
    }
}
