//! Routes for load balancers and Prometheus. They need no token.

use std::sync::Arc;

use axum::{Extension, extract::State, http::header::CONTENT_TYPE, response::IntoResponse};
use glacis_model::problem::Code;
use prometheus_client::{encoding::text::encode, registry::Registry};
use utoipa_axum::routes;

use super::Routes;
use crate::{
    App, Problems,
    failure::{Reply, internal},
};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(healthz)).routes(routes!(readyz)).routes(routes!(metrics))
}

/// Whether the process is alive
#[utoipa::path(get, path = "/healthz", tag = "health", responses((status = 200, body = String)))]
async fn healthz() -> &'static str {
    "ok\n"
}

/// Whether the database answers, and a filter in the same process is filtering
#[utoipa::path(get, path = "/readyz", tag = "health", responses((status = 200, body = String)))]
async fn readyz(State(app): State<App>, Extension(problems): Extension<Problems>) -> Reply<&'static str> {
    if app.stopping.is_cancelled() {
        return Err(Code::Unavailable.because("the API is stopping").into());
    }
    // This listener may be public, so the problems themselves are only in the log and the node's status.
    if !problems().is_empty() {
        return Err(Code::Unavailable
            .because("this router is not filtering; glacis node list says why")
            .into());
    }
    app.store.read().await?.cursor().await?;
    Ok("ok\n")
}

/// Prometheus metrics of the whole process
#[utoipa::path(get, path = "/metrics", tag = "health",
    responses((status = 200, body = String, content_type = "application/openmetrics-text")))]
async fn metrics(Extension(registry): Extension<Arc<Registry>>) -> Reply<impl IntoResponse> {
    let mut text = String::new();
    encode(&mut text, &registry).map_err(|error| internal(&error))?;
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], text))
}
