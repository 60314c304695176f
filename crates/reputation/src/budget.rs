//! Keeps the queries to a DNS list within its daily limit.

use jiff::Timestamp;
use tokio::sync::Mutex;

use crate::{
    Broken, SharedState,
    shared::{DAY_SECONDS, day_of},
};

/// Sweeps may use this share of a day's queries. The rest is kept for deliveries.
const SWEEP_PERCENT: u128 = 80;
/// Sweeps may run this far ahead of an even pace, so that they have something to spend just after midnight.
const HEAD_START_SECONDS: i64 = 60 * 60;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Someone is waiting for the answer.
    Delivery,
    Sweep,
}

pub(crate) struct Budget {
    list: String,
    per_day: Option<u64>,
    /// A day, and the queries that this process was granted on it and has not sent.
    unused: Mutex<(i64, u64)>,
}

impl Budget {
    pub(crate) fn new(list: &str, per_day: Option<u64>) -> Self {
        Self { list: list.to_owned(), per_day, unused: Mutex::default() }
    }

    /// Takes all of `count` queries or none. A grant that is too small is saved for the next time.
    pub(crate) async fn take(
        &self,
        shared: &dyn SharedState,
        count: u64,
        purpose: Purpose,
    ) -> Result<(), Broken> {
        let Some(per_day) = self.per_day else { return Ok(()) };
        let (mut unused, now) = (self.unused.lock().await, Timestamp::now());
        if unused.0 != day_of(now) {
            *unused = (day_of(now), 0);
        }
        if unused.1 < count {
            let granted =
                shared.spend_queries(&self.list, count - unused.1, ceiling(per_day, purpose, now)).await;
            unused.1 += granted.map_err(|why| Broken(format!("its queries cannot be counted: {why}")))?;
        }
        unused.1 = unused.1.checked_sub(count).ok_or_else(|| {
            Broken(match purpose {
                Purpose::Delivery => format!("its {per_day} queries_per_day are used up until midnight UTC"),
                Purpose::Sweep => {
                    format!("sweeps have used their share of its {per_day} queries_per_day for now")
                }
            })
        })?;
        Ok(())
    }

    /// Returns queries that were taken and not sent.
    pub(crate) async fn give_back(&self, count: u64) {
        self.unused.lock().await.1 += count;
    }
}

/// How high the day's count may rise for this purpose. The share of sweeps is spread over the day.
fn ceiling(per_day: u64, purpose: Purpose, now: Timestamp) -> u64 {
    let seconds = (now.as_second().rem_euclid(DAY_SECONDS) + HEAD_START_SECONDS).min(DAY_SECONDS);
    match purpose {
        Purpose::Delivery => per_day,
        Purpose::Sweep => {
            (u128::from(per_day) * SWEEP_PERCENT * seconds as u128 / (100 * DAY_SECONDS as u128)) as u64
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_share_of_sweeps_grows_through_the_day_and_leaves_a_fifth() {
        let at =
            |time: &str, purpose| ceiling(300_000, purpose, format!("2026-01-02T{time}Z").parse().unwrap());
        assert_eq!(
            ["00:00", "11:00", "23:59"].map(|time| at(time, Purpose::Sweep)),
            [10_000, 120_000, 240_000]
        );
        assert_eq!(at("00:00", Purpose::Delivery), 300_000);
    }
}
