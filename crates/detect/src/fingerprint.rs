//! The search for the narrowest pattern that covers a flood.

use glacis_packet::{
    class::Class,
    packet::{ICMP, ICMPV6, TCP, UDP},
    rule::{Features, Field},
};

use crate::{pattern::Pattern, realism};

/// With this many samples, a field that varies will not look constant.
pub(crate) const FEWEST_SAMPLES: usize = 16;

/// Finds the largest group of like packets among `samples`, if it has at least `fewest`.
///
/// Every field that is constant in the group narrows the pattern. While that leaves it one that real clients
/// could match, the group is cut down to the commonest value of a field that tells one flood from another.
pub(crate) fn find(class: Class, samples: &[Features], fewest: usize) -> Option<Pattern> {
    let mut search = Search { pattern: Pattern::ANY, group: samples.to_vec() };
    for field in [Field::V6, Field::PROTOCOL, Field::LATER_FRAGMENT] {
        search.keep(field, search.commonest(field)?.1);
    }
    let (distinguishing, narrowing) = fields(&search.pattern);
    loop {
        for &field in distinguishing.iter().chain(&narrowing) {
            search.keep_if_constant(field);
        }
        if realism::is_distinctive(&search.pattern, class) {
            break;
        }
        let open = distinguishing.iter().filter(|field| search.is_open(**field));
        match open
            .filter_map(|&field| Some((search.commonest(field)?, field)))
            .max_by_key(|(count, _)| *count)
        {
            Some(((count, value), field)) if count >= fewest.max(search.group.len() / 5) => {
                search.keep(field, value)
            }
            _ => break,
        }
    }
    (search.group.len() >= fewest).then_some(search.pattern)
}

/// The fields that can tell floods apart, and those that only narrow a pattern.
fn fields(pattern: &Pattern) -> (Vec<Field>, Vec<Field>) {
    let v6 = pattern.fixed(Field::V6) == Some(1);
    // A /48 or a /24, then the whole address.
    let network = Field::REMOTE[0].leading(if v6 { 48 } else { 56 });
    let mut narrowing =
        vec![Field::TTL, Field::LENGTH, Field::LOCAL, network, Field::REMOTE[0], Field::REMOTE[1]];
    let ports = [Field::SOURCE_PORT, Field::DESTINATION_PORT];
    let mut distinguishing = match pattern.fixed(Field::PROTOCOL).unwrap_or_default() as u32 {
        _ if pattern.fixed(Field::LATER_FRAGMENT) == Some(1) => Vec::new(),
        TCP => {
            narrowing.extend(ports);
            vec![Field::FLAGS, Field::TCP_OPTIONS, Field::WINDOW, Field::SEQUENCE]
        }
        UDP => ports.to_vec(),
        ICMP | ICMPV6 => vec![Field::FLAGS],
        _ => Vec::new(),
    };
    distinguishing.push(Field::HAS_PAYLOAD);
    distinguishing.extend(Field::PAYLOAD);
    (distinguishing, narrowing)
}

struct Search {
    pattern: Pattern,
    group: Vec<Features>,
}

impl Search {
    /// Whether the field may be fixed next: it is not yet, and any field that gives it its meaning is.
    fn is_open(&self, field: Field) -> bool {
        let meaningful = if Field::PAYLOAD.contains(&field) {
            self.pattern.fixed(Field::HAS_PAYLOAD) == Some(1)
        } else {
            field != Field::REMOTE[1] || self.pattern.fixed(Field::REMOTE[0]).is_some()
        };
        meaningful && self.pattern.fixed(field).is_none()
    }

    /// How often the commonest value occurs, and that value.
    fn commonest(&self, field: Field) -> Option<(usize, u64)> {
        let mut values: Vec<u64> = self.group.iter().map(|features| features.get(field)).collect();
        values.sort_unstable();
        values.chunk_by(|a, b| a == b).map(|run| (run.len(), run[0])).max()
    }

    fn keep(&mut self, field: Field, value: u64) {
        self.pattern.fix(field, value);
        self.group.retain(|features| features.get(field) == value);
    }

    /// One sample in a hundred may differ, since real traffic is mixed in.
    fn keep_if_constant(&mut self, field: Field) {
        if self.is_open(field)
            && let Some((count, value)) = self.commonest(field)
            && count * 100 >= self.group.len() * 99
        {
            self.keep(field, value);
        }
    }
}
