//! The SYNs that were turned away during a SYN flood, so that their retransmissions can be let in.

use crate::{cell::Shared64, recent::EventKey};

pub const SYN_RETRY_BUCKETS: u32 = 1 << 19;

/// Each way has 32 bits of a SYN's key, and the time in milliseconds.
#[repr(C, align(32))]
pub struct SynRetryBucket([Shared64; 4]);

/// Every common stack first retransmits after a second, Windows after up to three.
const EARLIEST_RETRY: u32 = 800;
const LATEST_RETRY: u32 = 16_000;

impl SynRetryBucket {
    /// Whether this SYN is the retransmission of one that was turned away. One retransmission uses it up.
    #[inline(always)]
    pub(crate) fn is_retry(&self, key: EventKey, now: u64) -> bool {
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
