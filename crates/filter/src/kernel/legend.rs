//! Carries counts and flows over from maps of another format, earlier or later.
//!
//! Each folder of maps has a legend, which says where in an entry each thing worth keeping lies. A name in it
//! stands for a meaning: a format that changes the meaning takes a new name, and one that moves the field does not.

use std::{collections::BTreeMap, mem::offset_of, os::fd::AsFd, path::Path};

use aya::maps::{Array, Map, MapData};
use glacis_packet::{
    cell::{Shared32, Shared64},
    flow::FlowBucket,
    maps::{CpuCounters, Settings, SlotRecord, Volume},
    reason::Reason,
};
use tracing::warn;

use crate::{
    Error, MapSizes, Tables,
    error::{Doing, chain},
    kernel::{
        mapped_array::{Cells, MappedArray, words},
        tables::pinned_map,
    },
};

/// An array of [`Piece`]s, which hold a [`Legend`] as JSON, padded with spaces.
const MAP: &str = "LEGEND";
type Piece = [u8; 256];

/// Without these, counts would go to the wrong lease or be reported twice, and state could go backwards.
const ESSENTIAL: [&str; 5] =
    ["SETTINGS.instance", "SETTINGS.has_site", "SETTINGS.cursor", "LEDGERS.tenure", "LEDGERS.name"];

/// Each field's offset and size, in bytes.
type Fields = BTreeMap<String, (usize, usize)>;
/// By the name of the map.
type Legend = BTreeMap<String, Fields>;

fn legend() -> Legend {
    const WORD: usize = size_of::<Shared32>();
    const WIDE: usize = size_of::<Shared64>();
    const VOLUME: usize = size_of::<Volume>();
    let fields = |fields: &[(&str, usize, usize)], drops: Option<(usize, usize)>| -> Fields {
        let drops = drops.into_iter().flat_map(|(start, size)| {
            Reason::ALL
                .map(|reason| (format!("dropped.{}", reason.name()), (start + reason as usize * size, size)))
        });
        fields.iter().map(|&(name, offset, size)| (name.to_owned(), (offset, size))).chain(drops).collect()
    };
    let settings = [
        ("instance", offset_of!(Settings, instance), WIDE),
        ("has_site", offset_of!(Settings, has_site), WORD),
        ("cursor", offset_of!(Settings, cursor), 2 * WIDE),
    ];
    let record =
        [("tenure", offset_of!(SlotRecord, state), WORD), ("name", offset_of!(SlotRecord, name), 6 * WIDE)];
    let counters = [
        ("inbound", offset_of!(CpuCounters, inbound), 2 * VOLUME),
        ("outbound", offset_of!(CpuCounters, outbound), 2 * VOLUME),
        ("filtered", offset_of!(CpuCounters, filtered), VOLUME),
    ];
    Legend::from([
        ("SETTINGS".to_owned(), fields(&settings, None)),
        ("LEDGERS".to_owned(), fields(&record, Some((offset_of!(SlotRecord, dropped), WIDE)))),
        ("TALLIES".to_owned(), fields(&counters, Some((offset_of!(CpuCounters, dropped), WORD)))),
        ("FLOWS".to_owned(), fields(&[("ways", 0, size_of::<FlowBucket>())], None)),
    ])
}

/// Gives a folder of this version's maps its legend, if it has none.
pub(crate) fn pin(folder: &Path) -> Result<(), Error> {
    let path = folder.join(MAP);
    if path.exists() {
        return Ok(());
    }
    let action = || format!("create {}", path.display());
    let mut text = serde_json::to_vec(&legend()).doing(action)?;
    text.resize(text.len().next_multiple_of(size_of::<Piece>()), b' ');
    let (pieces, _) = text.as_chunks();
    let mut map = Array::<MapData, Piece>::create(pieces.len() as u32, 0).doing(action)?;
    for (index, piece) in (0..).zip(pieces) {
        map.set(index, piece, 0).doing(action)?;
    }
    map.pin(&path).doing(action)
}

fn read(folder: &Path) -> Result<Legend, Error> {
    let action = || format!("read the legend of {}", folder.display());
    let map = Array::<_, Piece>::try_from(Map::Array(pinned_map(folder, MAP)?)).doing(action)?;
    let pieces = map.iter().collect::<Result<Vec<_>, _>>().doing(action)?;
    serde_json::from_slice(pieces.as_flattened()).doing(action)
}

/// A field that both formats have: its offset in theirs and in ours, and its size.
type Move = (usize, usize, usize);

/// What to copy of each map, and the names of what cannot be.
fn plan(theirs: &Legend) -> (BTreeMap<String, Vec<Move>>, Vec<String>) {
    let ours = legend();
    let find = |map: &str, name: &str| {
        let (&(to, size), &(from, their_size)) = (ours[map].get(name)?, theirs.get(map)?.get(name)?);
        (size == their_size).then_some((from, to, size))
    };
    let (mut moves, mut lacking) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for (map, name) in ours.iter().flat_map(|(map, fields)| fields.keys().map(move |name| (map, name))) {
        // A record's count means nothing without the counters that it widens.
        let is_whole = !name.starts_with("dropped.") || find("TALLIES", name).is_some();
        match find(map, name).filter(|_| is_whole) {
            Some(found) => moves.entry(map.clone()).or_default().push(found),
            None => lacking.push(format!("{map}.{name}")),
        }
    }
    (moves, lacking)
}

/// A copy, in this version's format, of what both legends name.
pub(crate) fn translate(folder: &Path, sizes: MapSizes) -> Result<Tables, Error> {
    let (moves, lacking) = plan(&read(folder)?);
    if let Some(name) = lacking.iter().find(|name| ESSENTIAL.contains(&name.as_str())) {
        return Err(format!("its legend has no {name}")).doing(|| format!("read {}", folder.display()));
    }
    if !lacking.is_empty() {
        warn!("these do not carry over from {}: {}", folder.display(), lacking.join(", "));
    }
    let (tables, translation) = (Tables::in_memory(sizes)?, Translation { folder, moves });
    translation.fill("SETTINGS", std::slice::from_ref(tables.settings()))?;
    translation.fill("LEDGERS", &tables.records)?;
    translation.fill("TALLIES", &tables.counters)?;
    if let Err(error) = translation.fill("FLOWS", &tables.flows) {
        warn!("the flows of {} must be learnt again: {}", folder.display(), chain(&error));
    }
    Ok(tables)
}

struct Translation<'a> {
    folder: &'a Path,
    moves: BTreeMap<String, Vec<Move>>,
}

impl Translation<'_> {
    fn fill<T: Cells>(&self, name: &str, entries: &[T]) -> Result<(), Error> {
        let Some(moves) = self.moves.get(name) else { return Ok(()) };
        let action = || format!("read the map {name} of {}", self.folder.display());
        let map = pinned_map(self.folder, name)?;
        let info = map.info().doing(action)?;
        if info.max_entries() as usize != entries.len() {
            return Err(Error::Layout(name.to_owned()));
        }
        let length =
            info.max_entries().saturating_mul(info.value_size().div_ceil(size_of::<Shared64>() as u32));
        let old = MappedArray::<Shared64>::new(Some(map.fd().as_fd()), length).doing(action)?;
        copy(words(&old), entries, moves);
        Ok(())
    }
}

/// `old` has as many entries as `new`. Zeros are left unwritten, so that they take no memory.
fn copy<T: Cells>(old: &[Shared32], new: &[T], moves: &[Move]) {
    let in_words = |bytes: usize| bytes / size_of::<Shared32>();
    for (old, new) in old.chunks(old.len() / new.len()).zip(words(new).chunks(in_words(size_of::<T>()))) {
        for &(from, to, size) in moves {
            let pairs = old.iter().skip(in_words(from)).zip(&new[in_words(to)..][..in_words(size)]);
            for (value, word) in pairs.map(|(old, new)| (old.get(), new)).filter(|(value, _)| *value != 0) {
                word.set(value);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_found_by_name_wherever_another_format_has_it() {
        let theirs = [
            ("dropped.smtp", (0, 4)),
            ("dropped.unheard_of", (4, 4)),
            ("filtered", (8, 16)),
            ("inbound", (24, 8)),
        ];
        let theirs = theirs.map(|(name, place)| (name.to_owned(), place)).into();
        let old = [3, 4, 5, 0, 600, 1, 7, 7, 30, 40, 50, 0, 6000, 0, 70, 70].map(|value| {
            let word = Shared32::default();
            word.set(value);
            word
        });
        let new = MappedArray::<CpuCounters>::new(None, 2).unwrap();
        copy(&old, &new, &plan(&[("TALLIES".to_owned(), theirs)].into()).0["TALLIES"]);

        let found = new.iter().map(|counters| {
            (
                counters.dropped[Reason::Smtp as usize].get(),
                counters.filtered.packets.get(),
                counters.filtered.bytes.get(),
            )
        });
        assert_eq!(found.collect::<Vec<_>>(), [(3, 5, 600 + (1 << 32)), (30, 50, 6000)]);
        // Neither the reason that we lack nor the field of another size went anywhere.
        assert_eq!(words(&new).iter().filter(|word| word.get() != 0).count(), 7);
    }

    #[test]
    fn a_ledger_carries_over_only_with_its_tally() {
        let mut theirs = legend();
        assert!(plan(&theirs).1.is_empty());
        assert!(ESSENTIAL.iter().all(|name| plan(&Legend::new()).1.iter().any(|known| known == name)));
        theirs.get_mut("TALLIES").unwrap().get_mut("dropped.smtp").unwrap().1 = 8;
        assert_eq!(plan(&theirs).1, ["LEDGERS.dropped.smtp", "TALLIES.dropped.smtp"]);
    }
}
