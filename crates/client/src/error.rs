use glacis_wire::problem::Problem;

/// Why a call failed. No variant holds the token.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The URLs or the token cannot be used at all.
    #[error("{0}")]
    Setup(String),
    /// No answer came.
    #[error("could not reach the API at {url}")]
    Unreachable {
        url: String,
        #[source]
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// The API, or a proxy before it, failed or asked for a later try.
    #[error("the API at {url} failed with status {status}: {detail}")]
    Failed { url: String, status: u16, detail: String },
    /// The API understood and said no. The same request will be refused again.
    #[error(transparent)]
    Refused(Box<Problem>),
    /// What answered does not speak this API.
    #[error("{url} did not answer as a Glacis API does: {detail}")]
    Unexpected { url: String, detail: String },
}

impl Error {
    /// Whether the same request may work later.
    pub fn is_retryable(&self) -> bool {
        !matches!(self, Self::Setup(_) | Self::Refused(_))
    }

    /// The API's reason, if it refused.
    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Refused(problem) => Some(problem),
            _ => None,
        }
    }
}
