//! Limits UDP responses by client network, so that forged queries cannot aim our answers at someone.

use std::{
    hash::{BuildHasher, RandomState},
    net::IpAddr,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

const BUCKETS: usize = 1 << 16;
const SECOND: u64 = 1_000_000_000;

/// A fixed table. Networks that share a bucket share its budget; the hash's key is random, so nobody can
/// choose whom to share with.
pub(crate) struct RateLimiter {
    /// When each bucket will have paid off the responses so far, in nanoseconds.
    paid_at: Box<[AtomicU64]>,
    cost: u64,
    hasher: RandomState,
}

impl RateLimiter {
    /// `None` for a rate of 0, which is no limit.
    pub(crate) fn new(per_second: u32) -> Option<Self> {
        let cost = SECOND.checked_div(per_second.into())?;
        Some(Self {
            paid_at: (0..BUCKETS).map(|_| AtomicU64::new(0)).collect(),
            cost,
            hasher: RandomState::new(),
        })
    }

    /// Takes one response from the budget of `client`'s /24 or /56, which holds a second's worth.
    pub(crate) fn admit(&self, client: IpAddr, now: Duration) -> bool {
        let now = now.as_nanos() as u64;
        let spend = |paid_at: u64| Some(paid_at.max(now) + self.cost).filter(|next| *next <= now + SECOND);
        self.paid_at[self.bucket(client)].fetch_update(Ordering::Relaxed, Ordering::Relaxed, spend).is_ok()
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
    fn a_network_gets_its_rate_and_saves_up_one_second() {
        let limiter = RateLimiter::new(10).unwrap();
        let admitted = |millis| {
            (0..100)
                .filter(|&host| limiter.admit([192, 0, 2, host].into(), Duration::from_millis(millis)))
                .count()
        };
        assert_eq!([admitted(0), admitted(50), admitted(500), admitted(60_000)], [10, 0, 5, 10]);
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
