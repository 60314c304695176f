//! A feed's entries, ready for look-ups.

use std::net::IpAddr;

use glacis_model::net::Unit;

/// IPv4 addresses, or the upper halves of IPv6 ones, from `first` to `last`.
#[derive(Clone, Copy, Debug)]
struct Range {
    first: u64,
    last: u64,
    /// Its place in [`List::notes`].
    note: u32,
    line: u32,
}

fn position(address: IpAddr) -> (usize, u64) {
    match address {
        IpAddr::V4(address) => (0, address.to_bits().into()),
        IpAddr::V6(address) => (1, (address.to_bits() >> 64) as u64),
    }
}

#[derive(Debug, Default)]
pub(crate) struct List {
    /// For each family. After [`Self::finish`], both ends of the ranges rise.
    ranges: [Vec<Range>; 2],
    /// The notes, each ending in a newline.
    notes: String,
    pub(crate) entries: u64,
}

impl List {
    /// `first` and `last` are of one family, and `note` is one line.
    pub(crate) fn add(&mut self, first: IpAddr, last: IpAddr, note: &str, line: u32) {
        let ((family, first), (_, last)) = (position(first), position(last));
        self.ranges[family].push(Range { first, last, note: self.notes.len() as u32, line });
        self.notes.extend([note, "\n"]);
        self.entries += 1;
    }

    /// Sorts the ranges, and drops those that lie inside another.
    pub(crate) fn finish(&mut self) {
        for ranges in &mut self.ranges {
            ranges.sort_unstable_by_key(|range| (range.first, !range.last, range.line));
            ranges.dedup_by(|range, kept| range.last <= kept.last);
            ranges.shrink_to_fit();
        }
        self.notes.shrink_to_fit();
    }

    /// Why `unit` is listed, if it is. One listed address lists its whole /64.
    pub(crate) fn reason(&self, unit: Unit) -> Option<String> {
        let (family, position) = position(unit.address());
        let ranges = &self.ranges[family];
        let range = ranges[..ranges.partition_point(|range| range.first <= position)].last()?;
        (position <= range.last).then(|| match self.notes[range.note as usize..].lines().next() {
            Some("") | None => format!("line {} of the list", range.line),
            Some(note) => note.to_owned(),
        })
    }

    /// Whether it has most of IPv4, or all of global IPv6. Bogon lists have a seventh of one and most of the other.
    pub(crate) fn lists_everything(&self) -> bool {
        let covered = |family: usize, from: u64, to: u64| {
            let add = |(sum, next): (u64, u64), range: &Range| {
                let end = range.last.saturating_add(1).min(to);
                (sum + end.saturating_sub(range.first.max(next)), end.max(next))
            };
            self.ranges[family].iter().fold((0, from), add).0
        };
        covered(0, 0, 1 << 32) > 1 << 31 || covered(1, 1 << 61, 1 << 62) == 1 << 61
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(5782), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_look_up_agrees_with_a_scan(ranges in prop::collection::vec((0..200_u32, 0..40_u32), 0..12)) {
            let address = |bits| IpAddr::V4(Ipv4Addr::from_bits(bits));
            let mut list = List::default();
            for (index, (first, more)) in ranges.iter().enumerate() {
                list.add(address(*first), address(first + more), &index.to_string(), 0);
            }
            list.finish();
            for bits in 0..256 {
                let covers = |(first, more): &(u32, u32)| (*first..=first + more).contains(&bits);
                let found = list.reason(Unit::of(address(bits))).map(|note| ranges[note.parse::<usize>().unwrap()]);
                prop_assert_eq!(found.as_ref().map(covers), ranges.iter().any(covers).then_some(true));
            }
        }
    }
}
