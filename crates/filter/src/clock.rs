//! The filter's clock, and the calendar.

use jiff::{SignedDuration, Timestamp};
use nix::time::{ClockId, clock_gettime};

/// One moment, on the filter's clock and in calendar time.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// `CLOCK_MONOTONIC`, in milliseconds. The kernel program's clock is set to it.
    pub ms: u64,
    pub wall: Timestamp,
}

impl Now {
    pub fn read() -> Self {
        let since_boot = clock_gettime(ClockId::CLOCK_MONOTONIC).map(std::time::Duration::from);
        Self { ms: since_boot.unwrap_or_default().as_millis() as u64, wall: Timestamp::now() }
    }

    #[must_use]
    pub fn plus(self, milliseconds: u64) -> Self {
        let ms = self.ms + milliseconds;
        Self { ms, wall: self.wall_at(ms) }
    }

    pub(crate) fn wall_at(self, ms: u64) -> Timestamp {
        let ahead = SignedDuration::from_millis(ms.wrapping_sub(self.ms).cast_signed());
        self.wall.saturating_add(ahead).unwrap_or(self.wall)
    }

    pub(crate) fn ms_at(self, wall: Timestamp) -> u64 {
        self.ms.saturating_add_signed(wall.as_millisecond() - self.wall.as_millisecond())
    }
}
