//! Waiting for a condition rather than for a time.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

/// How long anything may take. Generous, because the times that Glacis promises are for benchmarks to hold.
pub const DEADLINE: Duration = Duration::from_secs(45);

/// Polls until `probe` has a value. An error from it ends the wait.
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    wait_within(DEADLINE, what, probe)
}

/// As [`wait_for`], with another deadline.
pub fn wait_within<T>(
    deadline: Duration,
    what: &str,
    mut probe: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let start = Instant::now();
    loop {
        if let Some(value) = probe()? {
            return Ok(value);
        }
        let waited = start.elapsed();
        ensure!(waited < deadline, "waited {deadline:?} for {what}");
        // The pause grows with the wait, so that a timed wait is at most a tenth too long.
        thread::sleep((waited / 10).clamp(Duration::from_micros(200), Duration::from_millis(200)));
    }
}

/// Polls until `probe` is true.
pub fn wait_until(what: &str, mut probe: impl FnMut() -> Result<bool>) -> Result<()> {
    wait_for(what, || Ok(probe()?.then_some(())))
}
