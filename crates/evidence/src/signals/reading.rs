//! The driver's answer for one health signal.

use serde::{Deserialize, Serialize};

use crate::{driver_error::ErrorKind, words};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reading {
    /// The card does not have this feature.
    NotSupported,
    /// A count, degrees Celsius, watts, or 1 and 0 for yes and no.
    Number(i64),
    /// A state, in nvidia-smi's words and in lower case.
    Word(String),
    /// The error that the driver gave in place of a value.
    Error(String),
}

impl Reading {
    /// The reading that an error stands for, or `None` if the driver does not know the question.
    pub fn from_error(message: &str) -> Option<Self> {
        match ErrorKind::of(message) {
            ErrorKind::NotSupported => Some(Self::NotSupported),
            ErrorKind::NotOffered => None,
            _ => Some(Self::Error(words::clip(message.trim_matches(['[', ']'])))),
        }
    }

    /// A value as nvidia-smi prints it, or `None` if the text is empty.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        if ErrorKind::recognise(text).is_some() {
            return Self::from_error(text);
        }
        let word = words::clip(&text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase());
        // A spreadsheet may have saved the decimal point as a comma.
        let number = word.trim_end_matches(['c', 'w', ' ']).replace(',', ".").parse::<f64>();
        Some(match (word.as_str(), number) {
            ("", _) => return None,
            ("yes" | "true" | "active", _) => Self::Number(1),
            ("no" | "false" | "not active", _) => Self::Number(0),
            (_, Ok(number)) if number.is_finite() => Self::Number(number.round() as i64),
            _ => Self::Word(word),
        })
    }

    /// The total of the parts of one count. A part that is not a number spoils the total and replaces it.
    pub fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => Self::Number(a.saturating_add(b)),
            (only, Self::NotSupported) | (Self::NotSupported | Self::Number(_), only) | (only, _) => only,
        }
    }
}
