//! Arguments that several nouns take.

use std::net::IpAddr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use glacis_model::{moment::Moment, net::parse_address};
use jiff::{Span, Timestamp, civil::DateTime, tz::TimeZone};
use serde::de::DeserializeOwned;

/// The help for an argument that names a lease.
pub(super) const LEASE: &str = "A lease's id, or its machine, or one of its addresses";

/// One of `words`, as the value that the API spells so.
pub(super) fn one_of<T: DeserializeOwned + Clone + Send + Sync + 'static>(
    words: &'static [&'static str],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(words).try_map(|word| serde_json::from_value(word.into()))
}

/// An address in any of the spellings that the API takes in a path.
pub(super) fn address(text: &str) -> Result<IpAddr, String> {
    parse_address(text).map_err(|why| why.to_string())
}

/// A date, which stands for its whole day, or whatever [`past`] takes. It is given back as the API reads it.
pub(super) fn moment(text: &str) -> Result<String, String> {
    text.parse::<Moment>().map(|_| text.to_owned()).or_else(|_| past(text).map(|time| time.to_string()))
}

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
