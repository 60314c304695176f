//! The integers that maps are made of.
//!
//! The kernel and the daemon share map memory with no lock, so every field is one aligned word that is read
//! or written whole. Any bits are a valid value.

#[cfg(not(target_arch = "bpf"))]
mod imp {
    use core::sync::atomic::{
        AtomicU32, AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
    };

    macro_rules! cell {
        ($name:ident, $int:ty, $atomic:ty) => {
            #[derive(Debug, Default)]
            #[repr(transparent)]
            pub struct $name($atomic);

            impl $name {
                #[inline(always)]
                pub fn get(&self) -> $int {
                    self.0.load(Acquire)
                }

                /// Whoever sees this value also sees the writes before it.
                #[inline(always)]
                pub fn set(&self, value: $int) {
                    self.0.store(value, Release);
                }
            }
        };
    }
    cell!(Shared32, u32, AtomicU32);
    cell!(Shared64, u64, AtomicU64);

    impl Shared64 {
        pub(crate) fn add_shared(&self, amount: u64) {
            self.0.fetch_add(amount, Relaxed);
        }

        /// Sets the word to zero, unless the kernel has written something else since it held `value`.
        pub fn clear_if(&self, value: u64) {
            let _ = self.0.compare_exchange(value, 0, Relaxed, Relaxed);
        }
    }
}

#[cfg(target_arch = "bpf")]
#[allow(unsafe_code, reason = "the BPF target has no atomic types")]
mod imp {
    use core::{
        cell::UnsafeCell,
        intrinsics::{AtomicOrdering, atomic_xadd},
    };

    macro_rules! cell {
        ($name:ident, $int:ty) => {
            #[repr(transparent)]
            pub struct $name(UnsafeCell<$int>);

            impl $name {
                #[inline(always)]
                pub fn get(&self) -> $int {
                    // SAFETY: the pointer is to a live, aligned word, which one instruction reads.
                    unsafe { self.0.get().read_volatile() }
                }

                #[inline(always)]
                pub fn set(&self, value: $int) {
                    // SAFETY: the pointer is to a live, aligned word, which one instruction writes.
                    unsafe { self.0.get().write_volatile(value) }
                }
            }
        };
    }
    cell!(Shared32, u32);
    cell!(Shared64, u64);

    impl Shared64 {
        #[inline(always)]
        pub(crate) fn add_shared(&self, amount: u64) {
            // SAFETY: the pointer is to a live, aligned word.
            unsafe { atomic_xadd::<u64, u64, { AtomicOrdering::Relaxed }>(self.0.get(), amount) };
        }
    }
}

pub use imp::{Shared32, Shared64};

impl Shared32 {
    /// For a word that only this CPU writes.
    #[inline(always)]
    pub(crate) fn add(&self, amount: u32) {
        self.set(self.get().wrapping_add(amount));
    }
}

impl Shared64 {
    /// For a word that only this CPU writes.
    #[inline(always)]
    pub(crate) fn add(&self, amount: u64) {
        self.set(self.get().wrapping_add(amount));
    }
}

/// Packets and their bytes, as one CPU counts them.
#[repr(C)]
pub struct Volume {
    pub packets: Shared64,
    pub bytes: Shared64,
}

impl Volume {
    #[inline(always)]
    pub(crate) fn count(&self, bytes: u32) {
        self.packets.add(1);
        self.bytes.add(bytes.into());
    }
}
