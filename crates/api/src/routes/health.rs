//! Routes for load balancers and Prometheus.

use std::{sync::Arc, time::Instant};

use axum::{
    Extension,
    extract::{FromRequestParts, State},
    http::{HeaderMap, request::Parts},
    response::Response,
};
use glacis_store::Store;
use glacis_wire::problem::Code;
use prometheus_client::registry::Registry;
use utoipa_axum::routes;

use super::Routes;
use crate::{
    App, Problems,
    caller::Operator,
    connection_table::Connection,
    failure::{Failure, Reply},
};

const PROXY_HEADERS: [&str; 4] = ["forwarded", "via", "x-forwarded-for", "x-real-ip"];

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(healthz)).routes(routes!(readyz)).routes(routes!(metrics))
}

/// Whether the process is alive
#[utoipa::path(get, path = "/healthz", tag = "health", responses((status = 200, body = String)))]
async fn healthz() -> &'static str {
    "ok\n"
}

/// Whether the database answers and takes writes, and a filter in the same process is filtering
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
    if !app.control.takes_writes() {
        return Err(Code::Unavailable.because("the database takes no writes; is its disk full?").into());
    }
    app.readiness_probe.passes(&app.control).await?;
    Ok("ok\n")
}

/// Reads from the database for `/readyz`. Requests that arrive during a read share the next one, so however many
/// there are, they use one connection.
#[derive(Default)]
pub(crate) struct ReadinessProbe(tokio::sync::Mutex<Option<Instant>>);

impl ReadinessProbe {
    async fn passes(&self, store: &Store) -> Reply<()> {
        let asked_at = Instant::now();
        let mut last_passed = self.0.lock().await;
        if last_passed.is_none_or(|began| began < asked_at) {
            let began = Instant::now();
            store.read().await?.cursor().await?;
            *last_passed = Some(began);
        }
        Ok(())
    }
}

/// The operator, or a program on this host that is not passing on someone else's request.
struct Scraper;

impl FromRequestParts<App> for Scraper {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Reply<Self> {
        let is_local = parts.extensions.get::<Arc<Connection>>().is_some_and(|from| from.peer.is_loopback());
        if is_local && !PROXY_HEADERS.iter().any(|name| parts.headers.contains_key(*name)) {
            return Ok(Self);
        }
        Operator::from_request_parts(parts, app).await.map(|_| Self)
    }
}

/// Prometheus metrics of the whole process
///
/// They name pools and nodes, so from another host or through a proxy they need an operator's token. They come in
/// Prometheus's text format, or as OpenMetrics if `Accept` prefers that.
#[utoipa::path(get, path = "/metrics", tag = "health", responses((status = 200, body = String)))]
async fn metrics(_: Scraper, Extension(registry): Extension<Arc<Registry>>, headers: HeaderMap) -> Response {
    crate::scrape(&registry, &headers)
}
