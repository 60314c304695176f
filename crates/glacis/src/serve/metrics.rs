//! The `[metrics]` listener, for a process that has no API to report through.

use std::sync::Arc;

use anyhow::Result;
use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::get,
};
use glacis_api::Problems;
use glacis_node::Status;
use prometheus_client::registry::Registry;
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub(super) async fn serve(
    listener: TcpListener,
    registry: Arc<Registry>,
    feeds: Vec<(&'static str, Status)>,
    problems: Problems,
    shutdown: CancellationToken,
) -> Result<()> {
    let routes = Router::new()
        .route("/healthz", get(async || Json(json!({"status": "ok"}))))
        .route("/readyz", get(move || async move { readiness(&feeds, &problems()) }))
        .route(
            "/metrics",
            get(move |headers: HeaderMap| async move { glacis_api::scrape(&registry, &headers) }),
        );
    // A scrape is not worth waiting for.
    let served = shutdown.run_until_cancelled(axum::serve(listener, routes).into_future()).await;
    Ok(served.unwrap_or(Ok(()))?)
}

/// A node that serves from its saved state is ready, whether or not it can reach the API.
fn readiness(feeds: &[(&str, Status)], problems: &[String]) -> Response {
    if !problems.is_empty() {
        let body = json!({"status": "not_filtering", "problems": problems});
        return (StatusCode::SERVICE_UNAVAILABLE, Json(body)).into_response();
    }
    let waiting: Vec<_> = feeds.iter().filter(|(_, feed)| !feed.has_state()).map(|(role, _)| role).collect();
    if waiting.is_empty() {
        return Json(json!({"status": "ok"})).into_response();
    }
    (StatusCode::SERVICE_UNAVAILABLE, Json(json!({"status": "no_state", "roles": waiting}))).into_response()
}
