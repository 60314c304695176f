//! A time, or a whole day.

use std::str::FromStr;

use jiff::{
    SignedDuration, Timestamp,
    civil::{Date, DateTime},
    tz::TimeZone,
};
use serde::Deserialize;

/// What someone means by `2026-03-14`, or by `2026-03-14T09:30:00+01:00`. With no offset, it is in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Moment {
    pub first: Timestamp,
    /// The last millisecond of a day, and the same as `first` for a time.
    pub last: Timestamp,
}

impl FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let in_utc = |time: DateTime| TimeZone::UTC.to_timestamp(time).ok();
        let day = || {
            let first = in_utc(Date::strptime("%F", text).ok()?.into())?;
            Some(Self { first, last: first.checked_add(SignedDuration::from_millis(86_399_999)).ok()? })
        };
        // In a URL, an offset's `+` that was not escaped arrives as a space.
        let with_offset = || text.parse().or_else(|_| text.replace(' ', "+").parse()).ok();
        let time = || {
            with_offset().or_else(|| in_utc(text.parse().ok()?)).map(|time| Self { first: time, last: time })
        };
        day().or_else(time).ok_or_else(|| {
            format!("{text:?} is not a date such as 2026-03-14, or a time such as 2026-03-14T09:30:00Z")
        })
    }
}

impl TryFrom<String> for Moment {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_is_its_whole_day_and_a_time_is_itself() {
        let ends = |text: &str| {
            text.parse::<Moment>().map(|moment| [moment.first, moment.last].map(|end| end.to_string()))
        };
        assert_eq!(ends("2026-03-14").unwrap(), ["2026-03-14T00:00:00Z", "2026-03-14T23:59:59.999Z"]);
        for text in [
            "2026-03-14T09:30:00+01:00",
            "2026-03-14T09:30:00 01:00",
            "2026-03-14 08:30",
            "2026-03-14T08:30Z",
        ] {
            assert_eq!(ends(text).unwrap(), ["2026-03-14T08:30:00Z"; 2], "{text}");
        }
        assert!(ends("14/03/2026").is_err());
    }
}
