//! Short-lived memory that all machines share. A newer note overwrites an older one in its place.

use crate::{cell::Shared64, flow::stir, maps::Env};

pub const NOTES: u32 = 1 << 20;
pub const SYN_RETRY_BUCKETS: u32 = 1 << 19;

/// What a note is about. With a flow's hash and a number, it makes the note's key.
#[derive(Clone, Copy)]
pub(crate) enum Event {
    /// The machine sent a SYN-ACK; the number is the acknowledgement that completes the handshake.
    Handshake = 1,
    /// A first fragment was let in.
    Datagram,
    /// The machine has a flow of datagrams with this address.
    Partner,
    /// An unsolicited datagram was let in.
    Request,
    /// The machine sent a bare ACK on an unknown connection; the number is its sequence number.
    BareAck,
    /// A SYN was turned away; the number is its sequence number.
    RefusedSyn,
}

impl Event {
    #[inline(always)]
    pub(crate) fn key(self, hash: u64, number: u32) -> Key {
        Key(stir(
            hash.wrapping_add(((self as u64) << 32 | u64::from(number)).wrapping_mul(0x9e37_79b9_7f4a_7c15)),
        ))
    }
}

/// A note is 28 bits of its key, the time in units of 256 ms, and 16 bits of content.
#[derive(Clone, Copy, Debug)]
pub struct Key(pub u64);

impl Key {
    #[inline(always)]
    pub fn write(self, env: &impl Env, now: u64, content: u32) {
        if let Some(place) = env.note(self.0 as u32 % NOTES) {
            place.set(self.0 >> 36 << 36 | (now >> 8 & 0xf_ffff) << 16 | u64::from(content & 0xffff));
        }
    }

    #[inline(always)]
    pub(crate) fn read(self, env: &impl Env, now: u64, seconds: u64) -> Option<u32> {
        let note = env.note(self.0 as u32 % NOTES)?.get();
        let age = (now >> 8).wrapping_sub(note >> 16) & 0xf_ffff;
        (note >> 36 == self.0 >> 36 && age <= seconds * 4).then_some(note as u32 & 0xffff)
    }
}

/// SYNs that were turned away: 32 bits of the key, and the time in milliseconds.
#[repr(C, align(32))]
pub struct SynRetryBucket([Shared64; 4]);

/// Every common stack first retransmits after a second, Windows after up to three.
const EARLIEST_RETRY: u32 = 800;
const LATEST_RETRY: u32 = 16_000;

impl SynRetryBucket {
    /// Whether this SYN is the retransmission of one that was turned away. One retransmission uses it up.
    #[inline(always)]
    pub(crate) fn is_retry(&self, key: Key, now: u64) -> bool {
        let entry = key.0 >> 32 << 32 | now & 0xffff_ffff;
        let (mut oldest, mut oldest_age) = (&self.0[0], 0);
        for way in &self.0 {
            let held = way.get();
            let age = (now as u32).wrapping_sub(held as u32);
            if held >> 32 == entry >> 32 {
                if age >= EARLIEST_RETRY {
                    way.set(entry);
                }
                return (EARLIEST_RETRY..=LATEST_RETRY).contains(&age);
            }
            if age > oldest_age {
                (oldest, oldest_age) = (way, age);
            }
        }
        // In a flood too large for the table, keeping some entries long enough beats keeping none.
        if oldest_age > 2 * EARLIEST_RETRY {
            oldest.set(entry);
        }
        false
    }
}
