//! Lengths of time in configs and queries.

use std::{fmt, str::FromStr, time::Duration};

use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde::{Deserialize, Deserializer, de};

const LONGEST: SignedDuration = SignedDuration::from_hours(3660 * 24);

/// From zero to ten years, written as `90s`, `1h 30m`, `7d` or a number of seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(SignedDuration);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a length of time such as \"90s\", \"1h 30m\" or \"7d\", of at most ten years")]
pub struct BadPeriod(String);

impl Period {
    pub const fn seconds(seconds: u16) -> Self {
        Self(SignedDuration::from_secs(seconds as i64))
    }

    pub const fn hours(hours: u16) -> Self {
        Self(SignedDuration::from_hours(hours as i64))
    }

    pub fn signed(self) -> SignedDuration {
        self.0
    }

    pub fn duration(self) -> Duration {
        self.0.unsigned_abs()
    }
}

impl FromStr for Period {
    type Err = BadPeriod;

    fn from_str(text: &str) -> Result<Self, BadPeriod> {
        let span = || text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok();
        let length = text.parse().ok().map(SignedDuration::from_secs).or_else(span);
        length
            .filter(|length| (SignedDuration::ZERO..=LONGEST).contains(length))
            .map(Self)
            .ok_or_else(|| BadPeriod(text.to_owned()))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.0)
    }
}

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl de::Visitor<'_> for Visitor {
            type Value = Period;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a length of time such as \"90s\" or \"7d\"")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Period, E> {
                text.parse().map_err(E::custom)
            }

            fn visit_i64<E: de::Error>(self, seconds: i64) -> Result<Period, E> {
                self.visit_str(&seconds.to_string())
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_spellings_are_read() {
        for text in ["2d", "48h", "1d 24h", "172800", "P2D"] {
            assert_eq!(text.parse(), Ok(Period::hours(48)), "{text}");
        }
        for text in ["", "-1h", "-5", "1 month", "soon", "99999d"] {
            assert!(text.parse::<Period>().is_err(), "{text}");
        }
    }
}
