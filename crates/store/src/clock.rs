//! The time by which old data is deleted.
//!
//! A host can boot with its clock days ahead, and from inside that looks just like days of downtime. So deletions
//! follow a clock of their own, which resumes where it last stood and catches up with the host's only slowly.

use std::{
    sync::PoisonError,
    time::{Duration, Instant},
};

use jiff::Timestamp;

use crate::{Result, Store, sql::now};

/// How much faster than real time the clock runs while it is behind the host's.
const CATCH_UP: f64 = 1.25;
/// A host's clock that has stayed ahead for this long is taken to be right.
const BELIEVED_AFTER: Duration = Duration::from_hours(24);

pub(crate) struct TrustedClock {
    time: Timestamp,
    read_at: Instant,
    /// When the host's clock was last not ahead of this one.
    level_at: Instant,
}

impl TrustedClock {
    pub(crate) fn resuming_at(time: Timestamp) -> Self {
        let started = Instant::now();
        Self { time, read_at: started, level_at: started }
    }

    /// The time at `instant`, when the host's clock shows `host`. It is never later than that.
    fn read(&mut self, host: Timestamp, instant: Instant) -> Timestamp {
        let furthest = self.time + instant.duration_since(self.read_at).mul_f64(CATCH_UP);
        let is_believed = host <= furthest || instant.duration_since(self.level_at) >= BELIEVED_AFTER;
        if is_believed {
            self.level_at = instant;
        }
        // It stands still while the host's is behind, so that a boot in 1970 does not set it back.
        self.time = self.time.max(if is_believed { host } else { furthest });
        self.read_at = instant;
        self.time.min(host)
    }
}

impl Store {
    /// The time, unless the host's clock has lately leapt ahead. Then it is earlier.
    pub fn trusted_now(&self) -> Timestamp {
        self.0.clock.lock().unwrap_or_else(PoisonError::into_inner).read(now(), Instant::now())
    }

    pub(crate) async fn resume_clock(&self) -> Result<()> {
        // Before the first heartbeat, the last change or contact has to do.
        let last = sql!(
            "SELECT COALESCE(trusted_at, (SELECT MAX(at) FROM (SELECT seen_at AS at FROM nodes
             UNION ALL SELECT at FROM audit WHERE id = (SELECT MAX(id) FROM audit)) times)) AS at FROM head"
        );
        let last = self.read().await?.all::<Option<Timestamp>>(last, |row| row.get("at")).await?.pop();
        let clock = TrustedClock::resuming_at(last.flatten().unwrap_or_else(now));
        *self.0.clock.lock().unwrap_or_else(PoisonError::into_inner) = clock;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;

    const HOUR: i64 = 3600;

    /// Reads a new clock at each pair of seconds since its start and seconds on the host's clock.
    fn readings<const N: usize>(times: [(i64, i64); N]) -> [i64; N] {
        let start = Timestamp::from_second(1_800_000_000).unwrap();
        let mut clock = TrustedClock::resuming_at(start);
        let began = clock.read_at;
        times.map(|(elapsed, host)| {
            let instant = began + Duration::from_secs(elapsed as u64);
            clock.read(start + SignedDuration::from_secs(host), instant).duration_since(start).as_secs()
        })
    }

    #[test]
    fn a_short_downtime_is_soon_made_up() {
        assert_eq!(readings([(0, 10), (20, 30), (40, 50), (60, 70)]), [0, 25, 50, 70]);
    }

    #[test]
    fn a_leap_of_days_counts_only_once_it_has_lasted_for_a_day() {
        let leap = 30 * 24 * HOUR;
        assert_eq!(readings([(0, leap), (400, leap + 400), (600, 600)]), [0, 500, 600]);
        assert_eq!(readings([(0, leap), (24 * HOUR, leap + 24 * HOUR)]), [0, leap + 24 * HOUR]);
    }

    #[test]
    fn a_boot_in_the_past_leaves_no_trace() {
        assert_eq!(readings([(0, -1_000_000), (40, 40)]), [-1_000_000, 40]);
    }
}
