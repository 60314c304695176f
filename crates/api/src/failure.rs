//! How a handler ends early.

use axum::{
    http::{
        HeaderValue, StatusCode,
        header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE},
    },
    response::{IntoResponse, Response},
};
use glacis_wire::problem::{Code, Problem};
use tracing::{error, warn};

pub(crate) type Reply<T> = Result<T, Failure>;

pub(crate) enum Failure {
    Problem(Problem),
    /// The request was carried out before, under the same `Idempotency-Key`; this is the reply that it got.
    Replay(Box<Response>),
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Problem(problem)
    }
}

impl From<glacis_control::Error> for Failure {
    fn from(error: glacis_control::Error) -> Self {
        Self::Problem(match error {
            glacis_control::Error::Refused(problem) => problem,
            glacis_control::Error::Store(error) if error.is_unavailable() => {
                warn!("{error}");
                Code::Unavailable.because("the database is away or busy; try again")
            }
            error => internal(&error),
        })
    }
}

impl From<glacis_store::Error> for Failure {
    fn from(error: glacis_store::Error) -> Self {
        glacis_control::Error::from(error).into()
    }
}

/// Logs a fault of our own, and keeps its detail from the caller.
pub(crate) fn internal(error: &dyn std::error::Error) -> Problem {
    error!("{error}");
    Code::Internal.because("the server's log has the cause")
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let problem = match self {
            Self::Problem(problem) => problem,
            Self::Replay(response) => return *response,
        };
        let status = StatusCode::from_u16(problem.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, axum::Json(problem)).into_response();
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        if status == StatusCode::UNAUTHORIZED {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        } else if status == StatusCode::SERVICE_UNAVAILABLE {
            headers.insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}
