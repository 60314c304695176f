//! Limits UDP responses by client network, so that forged queries cannot aim our answers at someone.

use std::{
    hash::{BuildHasher, RandomState},
    net::IpAddr,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use thread_local::ThreadLocal;

const BUCKETS: usize = 1 << 16;

/// Each thread counts its responses in a table of its own, and reads those of the others. So a network has one budget
/// however its queries are spread, and no two threads write the same memory. Threads that look at the same moment can each
/// take the last response of a budget.
///
/// Networks that share a bucket share its budget. The hash's key is random, so nobody can choose whom to share with.
pub(crate) struct RateLimiter {
    /// The upper half of a bucket is a second, and the lower half the responses in that second.
    tables: ThreadLocal<Box<[AtomicU64]>>,
    per_second: u64,
    hasher: RandomState,
}

impl RateLimiter {
    /// `None` for a rate of 0, which is no limit.
    pub(crate) fn new(per_second: u32) -> Option<Self> {
        (per_second > 0).then(|| Self {
            tables: ThreadLocal::new(),
            per_second: per_second.into(),
            hasher: RandomState::new(),
        })
    }

    /// Takes one response from this second's budget of `client`'s /24 or /56.
    pub(crate) fn admit(&self, client: IpAddr, now: Duration) -> bool {
        let (bucket, second) = (self.bucket(client), now.as_secs() << 32);
        let count = |table: &[AtomicU64]| {
            let responses = table[bucket].load(Ordering::Relaxed).wrapping_sub(second);
            if responses >> 32 == 0 { responses } else { 0 }
        };
        if self.tables.iter().map(|table| count(table)).sum::<u64>() >= self.per_second {
            return false;
        }
        let own = self.tables.get_or(|| (0..BUCKETS).map(|_| AtomicU64::new(0)).collect());
        own[bucket].store(second + count(own) + 1, Ordering::Relaxed);
        true
    }

    fn bucket(&self, client: IpAddr) -> usize {
        self.hasher.hash_one(network_of(client)) as usize % BUCKETS
    }
}

/// A number for the client's /24 or /56.
pub(crate) fn network_of(client: IpAddr) -> u64 {
    match client.to_canonical() {
        IpAddr::V4(address) => 1 << 63 | u64::from(address.to_bits() >> 8),
        IpAddr::V6(address) => (address.to_bits() >> 72) as u64,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ip(text: &str) -> IpAddr {
        text.parse().unwrap()
    }

    #[test]
    fn a_network_gets_its_rate_in_each_second() {
        let limiter = RateLimiter::new(10).unwrap();
        let admitted = |millis| {
            (0..100)
                .filter(|&host| limiter.admit([192, 0, 2, host].into(), Duration::from_millis(millis)))
                .count()
        };
        assert_eq!([admitted(0), admitted(999), admitted(1000), admitted(60_000)], [10, 0, 10, 10]);
    }

    #[test]
    fn threads_share_one_budget() {
        let limiter = RateLimiter::new(10).unwrap();
        let admitted = |tries| (0..tries).filter(|_| limiter.admit(ip("192.0.2.1"), Duration::ZERO)).count();
        assert_eq!(admitted(4), 4);
        assert_eq!(std::thread::scope(|scope| scope.spawn(|| admitted(100)).join().unwrap()), 6);
        assert_eq!((admitted(100), limiter.tables.iter().count()), (0, 2));
    }

    #[test]
    fn a_network_is_a_24_or_a_56() {
        // Two networks share a bucket under one key in 65,536, but not under all of several.
        let limiters = [(); 4].map(|()| RateLimiter::new(1).unwrap());
        let share = |a, b| limiters.iter().all(|limiter| limiter.bucket(ip(a)) == limiter.bucket(ip(b)));
        assert!(share("192.0.2.0", "192.0.2.255") && !share("192.0.2.255", "192.0.3.0"));
        assert!(share("2001:db8::", "2001:db8:0:ff::1") && !share("2001:db8:0:ff::", "2001:db8:0:100::"));
    }

    #[test]
    fn zero_is_no_limit() {
        assert!(RateLimiter::new(0).is_none());
    }
}
