//! Times, as arguments of several nouns.

use jiff::{Span, Timestamp, civil::DateTime, tz::TimeZone};

/// A time, or a span such as `7d` before now.
pub(super) fn past(text: &str) -> Result<Timestamp, String> {
    time(text, Span::negate)
}

/// A time, or a span such as `30d` from now.
pub(super) fn future(text: &str) -> Result<Timestamp, String> {
    time(text, std::convert::identity)
}

fn time(text: &str, direction: fn(Span) -> Span) -> Result<Timestamp, String> {
    let in_utc = |_| TimeZone::UTC.to_timestamp(text.parse::<DateTime>()?);
    let relative = |_| {
        let then =
            Timestamp::now().to_zoned_datetime(TimeZone::UTC).checked_add(direction(text.parse::<Span>()?));
        then.map(|then| then.timestamp())
    };
    let expected = "expected a time such as 2026-03-01T12:00:00Z, a date (UTC), or a span such as 90m or 7d";
    text.parse::<Timestamp>().or_else(in_utc).or_else(relative).map_err(|_| expected.to_owned())
}
