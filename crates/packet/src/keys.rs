//! The secret keys of the flows' hash, which are the same on all routers of the site, and how they are replaced.
//!
//! A key is five words, so it cannot be written in one step. The general path therefore reads it from one of two banks,
//! and the daemon fills the other bank before it switches. The fast path reads a copy at a fixed place, which costs it
//! nothing. That copy is rewritten only during a [rotation](crate::rotation), when a hash that finds no flow sends the
//! packet on to the general path. A daemon can stop after any of these writes, and the filter is still right.

use crate::{
    cell::Shared64,
    flow::{lifetime, state},
    maps::Settings,
    verifier::opaque,
};

pub type KeyWords = [u64; 5];

#[repr(C)]
pub struct FlowKey(pub [Shared64; 5]);

impl FlowKey {
    pub fn get(&self) -> KeyWords {
        self.0.each_ref().map(Shared64::get)
    }

    fn set(&self, words: KeyWords) {
        self.0.iter().zip(words).for_each(|(cell, word)| cell.set(word));
    }
}

#[repr(C, align(64))]
pub struct KeyBank {
    key: FlowKey,
    /// In the former key's bank: the time by which all that this router has learnt under that key has expired.
    needed_until: Shared64,
}

/// The bit of [`Settings::key_state`] that is the index of the current key's bank.
const CURRENT: u32 = 1;
/// The bit of [`Settings::key_state`] that says that the other bank holds a former key.
const ROTATING: u32 = 2;

impl Settings {
    #[inline(always)]
    fn bank(&self, is_former: bool) -> &KeyBank {
        let index = opaque((self.key_state.get() ^ u32::from(is_former)).into()) & u64::from(CURRENT);
        &self.key_banks[index as usize]
    }

    /// The key under which flows are learnt. It is all zeros until the router has had the site's state.
    #[inline(always)]
    pub fn key(&self) -> &FlowKey {
        &self.bank(false).key
    }

    /// This has a meaning only while the router [is rotating](Self::is_rotating).
    #[inline(always)]
    pub fn former_key(&self) -> &FlowKey {
        &self.bank(true).key
    }

    /// Whether flows are also recognised under a former key.
    #[inline(always)]
    pub fn is_rotating(&self) -> bool {
        self.key_state.get() & ROTATING != 0
    }

    /// The time by which the last flow that this router has learnt under the former key has expired.
    pub fn former_key_needed_until(&self) -> u64 {
        if self.is_rotating() { self.bank(true).needed_until.get() } else { 0 }
    }

    /// The time by which every flow that is known at `now` has expired, unless it is renewed.
    pub fn last_expiry(now: u64) -> u64 {
        now + (u64::from(lifetime(state::CONNECTED) + 1) << 8)
    }

    /// Makes `key` the current key. If it was not, the one that it replaces becomes the former key.
    pub fn set_key(&self, key: KeyWords, now: u64) {
        let current = self.bank(false);
        if current.key.get() != key {
            self.fill_other_bank(key);
            let has_been_used = current.key.get() != KeyWords::default();
            current.needed_until.set(if has_been_used { Self::last_expiry(now) } else { 0 });
            self.key_state.set(self.key_state.get() ^ CURRENT | ROTATING);
        }
        self.fast_key.set(key);
    }

    /// Has flows recognised under `key` too, in place of any other former key.
    pub fn set_former_key(&self, key: KeyWords, needed_until: u64) {
        self.fill_other_bank(key);
        self.bank(true).needed_until.set(needed_until);
        self.key_state.set(self.key_state.get() | ROTATING);
    }

    /// Has flows recognised under the current key alone.
    pub fn end_rotation(&self) {
        self.fast_key.set(self.key().get());
        self.key_state.set(self.key_state.get() & !ROTATING);
    }

    fn fill_other_bank(&self, key: KeyWords) {
        if self.former_key().get() != key {
            self.end_rotation();
            self.former_key().set(key);
        }
    }
}
