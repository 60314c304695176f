//! A sorted map from numbers to short byte strings, for millions of entries.
//!
//! Entries are packed into pages, so each costs 20 bytes and its value. Copies share pages until one of them
//! changes, so queries and zone transfers read a frozen copy without a lock and without doubling the memory.

use std::{
    ops::{Range, RangeInclusive},
    sync::Arc,
};

use immutable_chunkmap::map::MapS;

const PAGE_ENTRIES: usize = 128;
/// A page grows by this many entries. Doubling would leave a third of the memory unused.
const GROWTH: usize = 8;

#[derive(Clone, Default)]
pub(crate) struct PagedMap {
    /// By their last key. None is empty.
    pages: MapS<u128, Arc<Page>>,
    len: usize,
}

#[derive(Clone, Default)]
struct Page {
    keys: Vec<u128>,
    /// Where each value ends in `bytes`.
    ends: Vec<u32>,
    bytes: Vec<u8>,
}

impl PagedMap {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Sets the value of `key`, or removes it.
    pub(crate) fn set(&mut self, key: u128, value: Option<&[u8]>) {
        let next = self.pages.range(key..).next().map(|(last, page)| (*last, page.keys.len()));
        // Most changes leave the page under the same last key, and not full.
        if let Some((last, _)) = next.filter(|(_, entries)| value.is_some() && entries + 1 < PAGE_ENTRIES)
            && let Some(page) = self.pages.get_mut_cow(&last)
        {
            self.len = self.len.wrapping_add_signed(Arc::make_mut(page).set(key, value));
            return;
        }
        let home =
            next.map(|(last, _)| last).or_else(|| self.pages.into_iter().next_back().map(|(last, _)| *last));
        let mut shared = home.and_then(|last| self.pages.remove_cow(&last)).unwrap_or_default();
        let page = Arc::make_mut(&mut shared);
        self.len = self.len.wrapping_add_signed(page.set(key, value));
        let upper = (page.keys.len() == PAGE_ENTRIES).then(|| Arc::new(page.split()));
        for page in [shared].into_iter().chain(upper) {
            if let Some(&last) = page.keys.last() {
                self.pages.insert_cow(last, page);
            }
        }
    }

    /// The value of the lowest key in `range`.
    pub(crate) fn first_in(&self, range: RangeInclusive<u128>) -> Option<&[u8]> {
        let (_, page) = self.pages.range(*range.start()..).next()?;
        let index = page.keys.partition_point(|key| key < range.start());
        (page.keys[index] <= *range.end()).then(|| page.value(index))
    }

    pub(crate) fn range(&self, range: RangeInclusive<u128>) -> impl Iterator<Item = (u128, &[u8])> {
        let end = *range.end();
        let pages = self
            .pages
            .range(*range.start()..)
            .map(|(_, page)| page)
            .take_while(move |page| page.keys[0] <= end);
        pages
            .flat_map(|page| page.keys.iter().enumerate().map(|(index, key)| (*key, page.value(index))))
            .filter(move |(key, _)| range.contains(key))
    }
}

impl Page {
    fn start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.ends[before] as usize)
    }

    fn value(&self, index: usize) -> &[u8] {
        &self.bytes[self.start(index)..self.start(index + 1)]
    }

    /// Tells by how much the number of entries changed.
    fn set(&mut self, key: u128, value: Option<&[u8]>) -> isize {
        let old: Range<usize> = self.keys.binary_search(&key).map_or_else(|at| at..at, |at| at..at + 1);
        let (start, old_end) = (self.start(old.start), self.start(old.end));
        let new_end = start + value.map_or(0, <[u8]>::len);
        for end in &mut self.ends[old.end..] {
            *end = *end - old_end as u32 + new_end as u32;
        }
        replace(&mut self.bytes, start..old_end, value.unwrap_or_default());
        replace(&mut self.ends, old.clone(), value.map(|_| new_end as u32).as_slice());
        replace(&mut self.keys, old.clone(), value.map(|_| key).as_slice());
        isize::from(value.is_some()) - old.len().cast_signed()
    }

    /// Moves the upper half to a new page. Both get allocations that just fit.
    fn split(&mut self) -> Self {
        let part = |entries: Range<usize>| {
            let (start, end) = (self.start(entries.start), self.start(entries.end));
            Self {
                keys: self.keys[entries.clone()].to_vec(),
                ends: self.ends[entries].iter().map(|end| end - start as u32).collect(),
                bytes: self.bytes[start..end].to_vec(),
            }
        };
        let upper;
        (*self, upper) = (part(0..PAGE_ENTRIES / 2), part(PAGE_ENTRIES / 2..PAGE_ENTRIES));
        upper
    }
}

fn replace<T: Copy>(items: &mut Vec<T>, old: Range<usize>, new: &[T]) {
    if items.capacity() < items.len() - old.len() + new.len() {
        items.reserve_exact(new.len() * GROWTH);
    }
    items.splice(old, new.iter().copied());
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn it_agrees_with_a_plain_map_and_copies_stay_as_they_were() {
        let mut random = StdRng::seed_from_u64(53);
        let (mut paged, mut plain) = (PagedMap::default(), BTreeMap::<u128, Vec<u8>>::new());
        // It fills, empties and fills again.
        for share_of_puts in [0.9, 0.5, 0.0, 0.0, 0.7] {
            let (frozen, expected) = (paged.clone(), plain.clone());
            for step in 0..5000 {
                let key = random.random_range(0..1500);
                let value = random.random_bool(share_of_puts).then(|| vec![step as u8; step % 9]);
                paged.set(key, value.as_deref());
                match value {
                    Some(value) => plain.insert(key, value),
                    None => plain.remove(&key),
                };
                let first = random.random_range(0..1510);
                let range = first..=first + random.random_range(0..4);
                assert_eq!(
                    paged.first_in(range.clone()),
                    plain.range(range).next().map(|(_, value)| &value[..])
                );
                assert_eq!(paged.len(), plain.len());
            }
            assert!(
                frozen.range(300..=900).eq(expected.range(300..=900).map(|(key, value)| (*key, &value[..])))
            );
        }
    }
}
