//! The errors that the NVIDIA driver gives, and what each one says about the GPU.
//!
//! NVML returns an error as a number, and nvidia-smi prints its text where the value would be. One table
//! serves both, so a live reading and saved output are judged alike.

use serde::{Deserialize, Serialize};

/// An error that the driver gave, or an answer that this release does not understand.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DriverError {
    /// What the driver was asked: an NVML function, or a field of nvidia-smi's output.
    pub query: String,
    pub message: String,
}

/// What an error says about the GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The card does not have the feature, which is no fault.
    NotSupported,
    /// This driver does not know the question, which says nothing about the card.
    NotOffered,
    /// The user or container is not allowed to ask.
    Refused,
    /// The query failed, and the driver does not say that the GPU is the cause.
    Unexplained,
    /// The driver says that the GPU cannot be used as it is.
    Unfit,
    /// The driver can no longer reach the GPU.
    Lost,
}

/// The `nvmlReturn_t` of nvml.h, the words that identify its text, and its kind. The first match counts.
const ERRORS: [(u32, &str, ErrorKind); 23] = [
    (15, "GPU is lost", ErrorKind::Lost),
    (28, "GPU not found", ErrorKind::Lost),
    (8, "Insufficient External Power", ErrorKind::Unfit),
    (11, "Interrupt Request Issue", ErrorKind::Unfit),
    (14, "Corrupted infoROM", ErrorKind::Unfit),
    (16, "GPU requires reset", ErrorKind::Unfit),
    (16, "GPU requires restart", ErrorKind::Unfit),
    (3, "Not Supported", ErrorKind::NotSupported),
    (3, "N/A", ErrorKind::NotSupported),
    (2, "Invalid Argument", ErrorKind::NotOffered),
    (13, "Function Not Found", ErrorKind::NotOffered),
    (25, "Argument version mismatch", ErrorKind::NotOffered),
    (26, "deprecated", ErrorKind::NotOffered),
    (4, "Insufficient Permissions", ErrorKind::Refused),
    (17, "blocked by the operating system", ErrorKind::Refused),
    (17, "operating system has blocked", ErrorKind::Refused),
    (6, "Not Found", ErrorKind::Unexplained),
    (7, "Insufficient Size", ErrorKind::Unexplained),
    (10, "Timeout", ErrorKind::Unexplained),
    (21, "No data", ErrorKind::Unexplained),
    (27, "not in ready state", ErrorKind::Unexplained),
    (999, "Unknown Error", ErrorKind::Unexplained),
    (999, "ERR!", ErrorKind::Unexplained),
];

impl DriverError {
    /// Both texts are cut short, because they can come from a file of any length.
    pub fn new(query: &str, message: &str) -> Self {
        Self { query: crate::words::clip(query), message: crate::words::clip(message) }
    }

    /// The text that nvidia-smi prints for an NVML return code.
    pub fn text_of(code: u32) -> String {
        let known = ERRORS.iter().find(|(known, ..)| *known == code);
        known.map_or_else(|| format!("NVML error {code}"), |(_, text, _)| (*text).to_owned())
    }

    /// The error in a field that has no reader of its own. Such a field can hold any words, so an error that does not
    /// call the GPU unfit counts only if it is all of the text.
    pub(crate) fn in_any_field(query: &str, text: &str) -> Option<Self> {
        let is_whole = ERRORS
            .iter()
            .any(|(code, words, _)| matches!(code, 10 | 999) && text.eq_ignore_ascii_case(words));
        (is_whole || ErrorKind::of(text).is_fault()).then(|| Self::new(query, text))
    }

    pub fn kind(&self) -> ErrorKind {
        ErrorKind::of(&self.message)
    }
}

impl ErrorKind {
    /// The kind of a message that is known to be an error.
    pub fn of(message: &str) -> Self {
        Self::recognise(message).unwrap_or(Self::Unexplained)
    }

    /// The kind of error that nvidia-smi printed in place of a value, or `None` if the text is a value.
    pub(crate) fn recognise(text: &str) -> Option<Self> {
        let holds = |words: &str| {
            text.as_bytes().windows(words.len()).any(|part| part.eq_ignore_ascii_case(words.as_bytes()))
        };
        let known = ERRORS.iter().find(|(_, words, _)| holds(words)).map(|(.., kind)| *kind);
        // The CSV form puts every error in brackets, including those that are not in the table.
        known.or((text.starts_with('[') || text.eq_ignore_ascii_case("unknown")).then_some(Self::Unexplained))
    }

    /// Whether the driver only lacks an answer, so that there is no error to report.
    pub fn is_harmless(self) -> bool {
        matches!(self, Self::NotSupported | Self::NotOffered)
    }

    /// Whether the error fails the machine, whichever query gave it.
    pub fn is_fault(self) -> bool {
        matches!(self, Self::Unfit | Self::Lost)
    }
}
