//! A reverse zone file, as BIND reads it.

mod entries;
mod generate;

use std::net::{Ipv4Addr, Ipv6Addr};

use entries::{Word, entries};
use glacis_wire::api::import::{MAX_ROWS, Row, Serial};
use ipnet::IpNet;

use crate::{Hints, Message, Parsed, quote};

const IPV4: &str = "in-addr.arpa";
const IPV6: &str = "ip6.arpa";
const CLASSES: [&str; 4] = ["IN", "CH", "HS", "CS"];
/// Types that say nothing of an address's name. Any other is taken for a mistyped line.
const OTHER_TYPES: [&str; 22] = [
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
    "ZONEMD",
];

pub(crate) fn recognises(text: &str) -> bool {
    let marks = ["$ORIGIN", "$TTL", "$GENERATE", "SOA", "PTR"];
    let mut words =
        text.lines().flat_map(|line| line.split(';').next().unwrap_or_default().split_whitespace());
    words.any(|word| marks.iter().any(|mark| word.eq_ignore_ascii_case(mark)))
}

pub(crate) fn read(text: &str, file_name: &str, hints: &Hints, parsed: &mut Parsed) {
    let origin = hints.origin.as_deref().or_else(|| origin_in(file_name));
    let mut zone = Zone { origin: origin.map(bare), owner: None, apex: None, generated: 0, parsed };
    for entry in entries(text) {
        if let Err(fault) = entry.and_then(|words| zone.entry(&words)) {
            zone.parsed.faults.push(fault);
        }
        // With no origin, every line that follows would have the same fault.
        if zone.parsed.is_full() || (zone.origin.is_none() && !zone.parsed.faults.is_empty()) {
            break;
        }
    }
}

/// `db.113.0.203.in-addr.arpa.zone` is for `113.0.203.in-addr.arpa`.
fn origin_in(path: &str) -> Option<&str> {
    let name = path.rsplit('/').next()?;
    let end = [IPV4, IPV6].iter().find_map(|suffix| Some(name.find(suffix)? + suffix.len()))?;
    Some(name[..end].trim_start_matches("db.")).filter(|origin| prefix_of(origin).is_some())
}

/// In lower case, with no final dot.
fn bare(name: &str) -> String {
    name.trim_end_matches('.').to_lowercase()
}

/// The addresses that a reverse name stands for.
fn prefix_of(name: &str) -> Option<IpNet> {
    let labels = |front: &'_ str| front.rsplit('.').skip(1).map(str::to_owned).collect::<Vec<_>>();
    if let Some(front) = name.strip_suffix(IPV4) {
        let mut labels = labels(front);
        // RFC 2317 puts a label of the delegator's choosing, such as `0/25` or `192-223`, above the last octet.
        if labels.len() == 5 || labels.get(3).is_some_and(|label| label.contains(['/', '-'])) {
            labels.remove(3);
        }
        let mut octets = [0; 4];
        for (at, label) in labels.iter().enumerate() {
            *octets.get_mut(at)? = label.parse().ok().filter(|octet: &u8| octet.to_string() == *label)?;
        }
        return IpNet::new(Ipv4Addr::from(octets).into(), labels.len() as u8 * 8).ok();
    }
    let nibbles = labels(name.strip_suffix(IPV6)?);
    let plain = nibbles.len() <= 32 && nibbles.iter().all(|nibble| nibble.len() == 1 && nibble != "+");
    let bits = u128::from_str_radix(&format!("{:0<32}", nibbles.concat()), 16).ok().filter(|_| plain)?;
    IpNet::new(Ipv6Addr::from_bits(bits).into(), nibbles.len() as u8 * 4).ok()
}

struct Zone<'a> {
    origin: Option<String>,
    /// That of the last record, for one that leaves it out.
    owner: Option<String>,
    apex: Option<String>,
    generated: usize,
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
        for value in generate::range(range.text).map_err(|why| range.say(why))? {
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

        let skipped = words.iter().take(2).take_while(|word| is_ttl(word) || is_class(word)).count();
        let [kind, data @ ..] = &words[skipped..] else { return Err(start.say("the record has no type")) };
        match (kind.text.to_uppercase().as_str(), data) {
            ("PTR", [target]) => self.ptr(owner, start, target),
            ("SOA", [_, _, serial, _, _, _, _]) => self.soa(owner, start, serial),
            ("PTR" | "SOA", _) => Err(kind.say(format!("this {} has too few or too many values", kind.text))),
            ("NS", _) if self.apex.as_deref().is_none_or(|apex| apex == owner) => Ok(()),
            ("NS" | "CNAME" | "DNAME", _) => {
                let note = start.say("a delegation is left out; Glacis answers for all of a pool itself");
                if self.parsed.notes.last() != Some(&note) {
                    self.parsed.notes.push(note);
                }
                Ok(())
            }
            (other, _) if OTHER_TYPES.contains(&other) || other.starts_with("TYPE") => Ok(()),
            _ => Err(kind.say(format!("{} is not a record type", quote(kind.text)))),
        }
    }

    fn soa(&mut self, owner: &str, start: &Word, serial: &Word) -> Result<(), Message> {
        let prefix =
            prefix_of(owner).ok_or_else(|| start.say(format!("{} is not a reverse zone", quote(owner))))?;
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
            // A wildcard, a network's name (RFC 1101), or service discovery (RFC 6763).
            _ => {
                self.parsed
                    .notes
                    .push(start.say(format!("{} names no one address, and is left out", quote(owner))));
                return Ok(());
            }
        };
        if !target.text.ends_with('.') {
            return Err(target.say(format!(
                "{} lacks its final dot, so it names a host in the reverse zone",
                quote(target.text)
            )));
        }
        let ptr = Some(target.text.parse().map_err(|why| target.say(format!("{why}")))?);
        self.parsed.rows.push(Row { address: Some(address), ptr, foreign: true, ..Row::default() });
        self.parsed.places.push((start.line, Some(target.column)));
        Ok(())
    }
}
