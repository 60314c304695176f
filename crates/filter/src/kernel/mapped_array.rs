//! A BPF array in this process's memory.

#![allow(unsafe_code, reason = "the maps' memory is shared with the kernel")]

use std::{num::NonZeroUsize, ops::Deref, os::fd::BorrowedFd, ptr::NonNull};

use glacis_packet::{
    ceiling, cell::Shared32, flow, global, maps, owner, prefix_list, recent, rule, syn_retry,
};
use nix::sys::mman::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};

/// A map's value.
///
/// # Safety
///
/// It must be made of cells alone, so that any bits are valid and others may write them at any time.
pub(crate) unsafe trait Cells: Sync {}

macro_rules! cells {
    ($($value:ty),*) => {$(
        #[allow(unsafe_code, reason = "the maps' memory is shared with the kernel")]
        // SAFETY: every field is a `Shared32`, a `Shared64`, or made of those.
        unsafe impl Cells for $value {}
        const _: () = assert!(size_of::<$value>() % 8 == 0, "the kernel rounds an array's entries up to 8 bytes");
    )*};
}
pub(crate) use cells;
cells!(global::Global, ceiling::Ceiling, flow::OwnBucket, flow::SharedBucket, owner::OwnerBucket);
cells!(prefix_list::ListPlace, recent::RecentBucket, syn_retry::SynHistoryBucket, syn_retry::SynRetryBucket);
cells!(rule::Rule, rule::RuleCounters, rule::RuleList);
cells!(maps::CpuCounters, maps::SlotConfig, maps::SlotRecord, maps::TrafficCounters);

pub(crate) struct MappedArray<T> {
    start: NonNull<T>,
    entries: usize,
}

// SAFETY: a region gives out nothing but shared references to `Sync` values.
unsafe impl<T: Cells> Send for MappedArray<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Cells> Sync for MappedArray<T> {}

impl<T: Cells> MappedArray<T> {
    /// Maps the array behind `map`, or without one, zeroed memory. The kernel refuses an array that is too small.
    pub(crate) fn new(map: Option<BorrowedFd<'_>>, entries: u32) -> nix::Result<Self> {
        let entries = entries as usize;
        let length = NonZeroUsize::new(entries * size_of::<T>()).ok_or(nix::Error::EINVAL)?;
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel chooses the address, so nothing that exists is replaced.
        let start = unsafe {
            match map {
                Some(map) => mmap(None, length, access, MapFlags::MAP_SHARED, map, 0),
                None => mmap_anonymous(None, length, access, MapFlags::MAP_PRIVATE),
            }
        }?;
        Ok(Self { start: start.cast(), entries })
    }
}

impl<T: Cells> Deref for MappedArray<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the mapping is page-aligned, has room for the entries, and lasts as long as `self`.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.entries) }
    }
}

impl<T> Drop for MappedArray<T> {
    fn drop(&mut self) {
        // SAFETY: it is the whole of a mapping of our own, and no reference into it outlives `self`.
        let _ = unsafe { munmap(self.start.cast(), self.entries * size_of::<T>()) };
    }
}

pub(crate) fn words<T: Cells>(values: &[T]) -> &[Shared32] {
    // SAFETY: they are cells throughout, aligned to 8 bytes and a multiple of them long.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values) / size_of::<Shared32>()) }
}

pub(crate) fn wipe<T: Cells>(value: &T) {
    words(std::slice::from_ref(value)).iter().filter(|word| word.get() != 0).for_each(|word| word.set(0));
}
