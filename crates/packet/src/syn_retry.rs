//! The SYNs that were turned away during a SYN flood, so that their retransmissions can be let in.
//!
//! There are two tables. The exact one keeps each SYN's time, and no machine may write more than its share there, so a
//! huge flood at one costs the others nothing. What is left goes to the compact one, which keeps 16 bits of each of the
//! last 33 million SYNs: those of a second and a half at 20 million a second.

use crate::{
    ceiling::{Rate, SHIFT},
    cell::Shared64,
    class::Class,
    env::Env,
    hash::stir,
    verifier::settled,
};

pub const SYN_RETRY_BUCKETS: u32 = 1 << 18;
pub const SYN_HISTORY_BUCKETS: u32 = 1 << 20;

/// Every common stack first retransmits after a second, Windows after up to three.
const EARLIEST_RETRY: u32 = 800;
const LATEST_RETRY: u32 = 16_000;
/// How many SYNs a second one machine may put into the exact table.
const SHARE: u64 = 25_000;

/// Whether a SYN is the retransmission of one that was turned away. If not, it is remembered. One retransmission uses
/// it up. `key` is that of its [event](crate::recent::Event).
#[inline(always)]
pub fn is_retry(env: &impl Env, slot: u32, key: u64, now: u64) -> Option<bool> {
    let (exact, compact) = (
        env.syn_retries(key as u32 % SYN_RETRY_BUCKETS)?,
        env.syn_history(key as u32 % SYN_HISTORY_BUCKETS)?,
    );
    let (tag, is_in_compact) = (key >> 48, compact.holds(key >> 48));
    let entry = key >> 32 << 32 | now & 0xffff_ffff;
    let (mut oldest, mut oldest_age) = (&exact.0[0], 0);
    for way in &exact.0 {
        let held = way.get();
        let age = (now as u32).wrapping_sub(held as u32);
        if held >> 32 == entry >> 32 {
            if age >= EARLIEST_RETRY {
                way.set(entry);
            }
            return Some((EARLIEST_RETRY..=LATEST_RETRY).contains(&age));
        }
        if age > oldest_age {
            (oldest, oldest_age) = (way, age);
        }
    }
    if is_in_compact {
        // This table has no times. A second tag, which changes each second, keeps a SYN from getting in over and over.
        let used = stir(key ^ now >> 10) >> 48;
        let is_unused = !compact.holds(used);
        if is_unused {
            compact.push(used);
        }
        return Some(is_unused);
    }
    let budget = &env.ceiling(env.global()?.settings.ceiling_index(slot, Class::Syn))?.openings_until;
    if oldest_age > 4 * EARLIEST_RETRY && Rate::pay(budget, (1000 << SHIFT) / SHARE, now) {
        oldest.set(entry);
    } else {
        compact.push(tag);
    }
    Some(false)
}

/// Of the exact table. Each way has 32 bits of a SYN's key, and the time in milliseconds.
#[repr(C, align(32))]
pub struct SynRetryBucket([Shared64; 4]);

/// Of the compact table: its last 32 tags, the newest in the lowest bits of the first word.
#[repr(C, align(64))]
pub struct SynHistoryBucket([Shared64; 8]);

impl SynHistoryBucket {
    #[inline(always)]
    fn holds(&self, tag: u64) -> bool {
        const ONES: u64 = 0x0001_0001_0001_0001;
        let mut found = 0;
        for word in &self.0 {
            // Only a difference of zero gains its top bit when one is taken from it.
            let differences = word.get() ^ (tag * ONES);
            found = settled(found | differences.wrapping_sub(ONES) & !differences);
        }
        found & ONES << 15 != 0
    }

    #[inline(always)]
    fn push(&self, mut tag: u64) {
        for word in &self.0 {
            let held = word.get();
            word.set(held << 16 | tag);
            tag = held >> 48;
        }
    }
}
