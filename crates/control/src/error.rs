use glacis_wire::problem::{Code, Problem};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request breaks a rule, and changed nothing.
    #[error(transparent)]
    Refused(#[from] Problem),
    #[error(transparent)]
    Store(glacis_store::Error),
    /// A step of an accepted import did not fit the database, which the import's claims are meant to rule out.
    #[error("a part of the import could not be written, and its addresses are held instead: {0}")]
    Misfit(String),
}

impl From<glacis_store::Error> for Error {
    fn from(error: glacis_store::Error) -> Self {
        use glacis_store::Error::{BadCursor, Claimed, FeedMoved, ImportTakenOver, Missing};
        let code = match error {
            Missing { .. } => Code::NotFound,
            BadCursor => Code::BadParameter,
            FeedMoved | Claimed | ImportTakenOver => Code::Unavailable,
            error => return Self::Store(error),
        };
        Self::Refused(code.because(error.to_string()))
    }
}

/// Ends a use case with a problem.
pub(crate) fn refuse<T>(code: Code, detail: impl Into<String>) -> Result<T> {
    Err(code.because(detail).into())
}
