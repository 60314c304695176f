//! What a rule matches, and that in plain words.

use std::fmt;

use glacis_packet::{
    addr::Addr,
    packet::{ICMP, ICMPV6, TCP, UDP},
    rule::{Features, Field, RANGED, Rule},
};

use crate::site::Pool;

/// A conjunction of values and ranges.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pattern {
    mask: Features,
    value: Features,
    ranges: [(u16, u16); 3],
}

const FULL_RANGE: (u16, u16) = (0, u16::MAX);

impl Pattern {
    /// Matches every packet, until it is narrowed.
    pub const ANY: Self = Self { mask: Features([0; 6]), value: Features([0; 6]), ranges: [FULL_RANGE; 3] };

    pub fn fix(&mut self, field: Field, value: u64) {
        self.mask.0[field.word] |= field.mask();
        self.value.0[field.word] = self.value.0[field.word] & !field.mask() | field.place(value);
    }

    /// Narrows the pattern to a pool's addresses, since a machine can have addresses in other pools too.
    pub(crate) fn confine_to(&mut self, pool: Pool) {
        self.fix(Field::LOCAL.leading(pool.bits), pool.network.hi >> (64 - pool.bits));
    }

    /// Whether it names nothing but a protocol and the machines' addresses.
    pub(crate) fn is_whole_protocol(&self) -> bool {
        let mut rest = self.mask;
        for field in [Field::V6, Field::PROTOCOL, Field::LOCAL] {
            rest.0[field.word] &= !field.mask();
        }
        rest == Self::ANY.mask && self.ranges == Self::ANY.ranges
    }

    /// Narrows a port or the length to a range. Other fields take no range.
    pub fn bound(&mut self, field: Field, first: u16, last: u16) {
        if let Some(index) = RANGED.iter().position(|ranged| *ranged == field) {
            self.ranges[index] = (first, last);
        }
    }

    pub fn fixed(&self, field: Field) -> Option<u64> {
        (self.mask.0[field.word] & field.mask() == field.mask()).then(|| self.value.get(field))
    }

    /// The least and the greatest value that a field of up to 16 bits can have.
    pub fn range(&self, field: Field) -> (u16, u16) {
        match (self.fixed(field), RANGED.iter().position(|ranged| *ranged == field)) {
            (Some(value), _) => (value as u16, value as u16),
            (None, Some(index)) => self.ranges[index],
            (None, None) => FULL_RANGE,
        }
    }

    /// The mask and value of the first eight bytes of payload.
    pub(crate) fn payload(&self) -> (u64, u64) {
        let word = Field::PAYLOAD[0].word;
        (self.mask.0[word], self.value.0[word])
    }

    pub(crate) fn matches(&self, features: &Features) -> bool {
        let mut words = features.0.iter().zip(self.mask.0).zip(self.value.0);
        words.all(|((word, mask), value)| word & mask == value)
            && RANGED
                .iter()
                .zip(self.ranges)
                .all(|(field, (first, last))| (first..=last).contains(&(features.get(*field) as u16)))
    }

    pub fn write(&self, rule: &Rule) {
        rule.set_pattern(self.mask, self.value, self.ranges);
    }

    pub fn read(rule: &Rule) -> Self {
        Self {
            mask: Features(rule.mask.each_ref().map(|word| word.get())),
            value: Features(rule.value.each_ref().map(|word| word.get())),
            ranges: rule.ranges.each_ref().map(|word| (word.get() as u16, (word.get() >> 16) as u16)),
        }
    }

    fn prefix(&self, hi: Field, lo: Option<Field>) -> Option<String> {
        let v6 = self.fixed(Field::V6)? != 0;
        let bits = self.mask.get(hi).count_ones() + lo.map_or(0, |lo| self.mask.get(lo).count_ones());
        let address = Addr { hi: self.value.get(hi), lo: lo.map_or(0, |lo| self.value.get(lo)) }.to_ip(v6);
        match (v6, bits) {
            (_, 0) => None,
            (true, 128) | (false, 64..) => Some(address.to_string()),
            (true, _) => Some(format!("{address}/{bits}")),
            (false, _) => Some(format!("{address}/{}", bits.saturating_sub(32))),
        }
    }

    fn subject(&self) -> String {
        let protocol = self.fixed(Field::PROTOCOL).map(|protocol| protocol as u32);
        let flags = self.fixed(Field::FLAGS);
        let name = match (protocol, flags) {
            (None, _) => "packets".to_owned(),
            (Some(TCP), Some(flags)) => {
                let names = ["FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE", "CWR"].into_iter().enumerate();
                let set: Vec<_> =
                    names.filter(|(bit, _)| flags >> bit & 1 == 1).map(|(_, name)| name).collect();
                format!("TCP {}", set.join("-"))
            }
            (Some(TCP), None) => "TCP".to_owned(),
            (Some(UDP), _) => "UDP".to_owned(),
            (Some(ICMP), Some(8)) | (Some(ICMPV6), Some(128)) => "ICMP echo requests".to_owned(),
            (Some(ICMP | ICMPV6), Some(kind)) => format!("ICMP of type {kind}"),
            (Some(ICMP | ICMPV6), None) => "ICMP".to_owned(),
            (Some(47), _) => "GRE".to_owned(),
            (Some(other), _) => format!("IP protocol {other}"),
        };
        if self.fixed(Field::LATER_FRAGMENT) == Some(1) { format!("later fragments of {name}") } else { name }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let span = |field| match self.range(field) {
            FULL_RANGE => None,
            (first, last) if first == last => Some(first.to_string()),
            (first, last) => Some(format!("{first}-{last}")),
        };
        f.write_str(&self.subject())?;
        for (word, address, port) in [
            ("from", self.prefix(Field::REMOTE[0], Some(Field::REMOTE[1])), span(Field::SOURCE_PORT)),
            ("to", self.prefix(Field::LOCAL, None), span(Field::DESTINATION_PORT)),
        ] {
            let parts: Vec<_> =
                [address, port.map(|port| format!("port {port}"))].into_iter().flatten().collect();
            if !parts.is_empty() {
                write!(f, " {word} {}", parts.join(" "))?;
            }
        }
        let pairs =
            Field::PAYLOAD.map(|field| self.fixed(field).map_or("....".into(), |pair| format!("{pair:04x}")));
        let details = [
            span(Field::LENGTH).map(|length| format!("{length} bytes long")),
            self.fixed(Field::TTL).map(|ttl| format!("TTL {ttl}")),
            self.fixed(Field::WINDOW).map(|window| format!("window {window}")),
            self.fixed(Field::SEQUENCE).map(|number| format!("sequence number {number}")),
            (self.fixed(Field::TCP_OPTIONS) == Some(0)).then(|| "no TCP options".to_owned()),
            (self.payload().0 != 0).then(|| format!("payload starting {}", pairs.join(" "))),
        ];
        details.into_iter().flatten().try_for_each(|detail| write!(f, ", {detail}"))
    }
}
