//! Short-lived memory of what packets have just done, which all machines share. The oldest event gives way.

use crate::{
    cell::Shared64,
    hash::stir,
    verifier::{equal, least},
};

pub const RECENT_BUCKETS: u32 = 1 << 18;

/// How long the last packet of a handshake is waited for.
pub(crate) const HANDSHAKE_SECONDS: u64 = 64;

/// What has happened. With a flow's hash and a number, it makes the event's key.
#[derive(Clone, Copy)]
pub(crate) enum Event {
    /// The machine sent a SYN-ACK; the number is the acknowledgement that completes the handshake.
    Handshake = 1,
    /// A first fragment was let in.
    Datagram,
    /// The machine has a flow of datagrams with this address, or has had a first fragment from it.
    Partner,
    /// An unsolicited datagram was let in, or a segment while a peer was silent.
    Request,
    /// The machine sent a bare ACK on an unknown connection; the number is its sequence number.
    BareAck,
    /// A SYN was turned away; the number is its sequence number.
    RefusedSyn,
}

impl Event {
    #[inline(always)]
    pub(crate) fn key(self, hash: u64, number: u32) -> EventKey {
        EventKey(stir(
            hash.wrapping_add(((self as u64) << 32 | u64::from(number)).wrapping_mul(0x9e37_79b9_7f4a_7c15)),
        ))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct EventKey(pub u64);

impl EventKey {
    #[inline(always)]
    pub fn bucket(self) -> u32 {
        self.0 as u32 % RECENT_BUCKETS
    }
}

/// Each way has 28 bits of an event's key, 20 of its time in units of 256 ms, and 16 of content.
///
/// With a single way, a busy server would lose one handshake in some hundreds to another event.
#[repr(C, align(32))]
pub struct RecentBucket([Shared64; 4]);

const TIME: u64 = 0xf_ffff;

#[inline(always)]
fn age(word: u64, now: u64) -> u64 {
    (now >> 8).wrapping_sub(word >> 16) & TIME
}

impl RecentBucket {
    #[inline(always)]
    pub(crate) fn prefetch(&self) {
        self.0[0].get();
    }

    /// Records an event, in place of an earlier one with the same key or else of the oldest.
    #[inline(always)]
    pub fn write(&self, key: EventKey, now: u64, content: u32) {
        self.write_record(key, now, (now >> 8 & TIME) << 16 | u64::from(content & 0xffff));
    }

    /// As [`Self::write`], for an event's time and content as [`Self::record`] gives them.
    #[inline(always)]
    pub(crate) fn write_record(&self, key: EventKey, now: u64, record: u64) {
        let mut best = u64::MAX;
        for (index, way) in self.0.iter().enumerate() {
            let word = way.get();
            let youth = (TIME + 1 - age(word, now)) & !equal(word >> 36, key.0 >> 36);
            best = least(best, youth << 2 | index as u64);
        }
        self.0[best as usize % 4].set(key.0 >> 36 << 36 | record);
    }

    #[inline(always)]
    fn find(&self, key: EventKey) -> Option<u64> {
        self.0.iter().map(Shared64::get).find(|word| word >> 36 == key.0 >> 36)
    }

    /// The time and the content of the event, however long ago it happened.
    #[inline(always)]
    pub(crate) fn record(&self, key: EventKey) -> Option<u64> {
        self.find(key).map(|word| word & (TIME << 16 | 0xffff))
    }

    /// The content of the event, if it happened within the last `seconds`.
    #[inline(always)]
    pub(crate) fn read(&self, key: EventKey, now: u64, seconds: u64) -> Option<u32> {
        let word = self.find(key)?;
        (age(word, now) <= seconds * 4).then_some(word as u32 & 0xffff)
    }
}
