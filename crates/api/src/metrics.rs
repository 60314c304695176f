//! The API's own metrics.

use std::time::Instant;

use axum::{
    extract::{MatchedPath, Request, State},
    http::{
        HeaderMap, HeaderValue, header,
        header::{ACCEPT, CONTENT_TYPE},
    },
    middleware::Next,
    response::{IntoResponse, Response},
};
use prometheus_client::{
    encoding::{prometheus_text, text},
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::{
    App,
    failure::{Failure, internal},
};

/// Label values are written as they are, so they must be checked names and never free text.
pub(crate) type Labels = Vec<(&'static str, String)>;

pub(crate) struct Metrics {
    requests: Family<Labels, Counter>,
    durations: Family<Labels, Histogram>,
    pub(crate) connections_evicted: Counter,
    pub(crate) state_number: Gauge,
    pub(crate) site_unconfirmed: Family<Labels, Gauge>,
    pub(crate) pool_addresses: Family<Labels, Gauge>,
    pub(crate) leased_listed: Gauge,
    pub(crate) blocklist_broken: Family<Labels, Gauge>,
    pub(crate) blocklist_suspended: Family<Labels, Gauge>,
    pub(crate) node_behind: Family<Labels, Gauge>,
    pub(crate) node_lag: Family<Labels, Gauge>,
    pub(crate) node_seen: Family<Labels, Gauge>,
    pub(crate) router_silent: Family<Labels, Gauge>,
}

impl Metrics {
    pub(crate) fn new(registry: &mut Registry) -> Self {
        fn add<M: prometheus_client::registry::Metric + Clone>(
            to: &mut Registry,
            name: &str,
            help: &str,
            metric: M,
        ) -> M {
            to.register(name, help, metric.clone());
            metric
        }
        let durations: Family<Labels, Histogram> =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 8)));
        Self {
            requests: add(registry, "requests", "Requests by route, method and status", Family::default()),
            durations: add(registry, "request_duration_seconds", "Time until the answer begins", durations),
            connections_evicted: add(
                registry,
                "connections_evicted",
                "Connections closed to make room for a new one",
                Counter::default(),
            ),
            site_unconfirmed: add(
                registry,
                "site_unconfirmed",
                "1 while a site waits to be confirmed after a restore",
                Family::default(),
            ),
            state_number: add(
                registry,
                "state_number",
                "The number of the latest desired state",
                Gauge::default(),
            ),
            pool_addresses: add(
                registry,
                "pool_addresses",
                "IPv4 addresses or /64s by pool and state",
                Family::default(),
            ),
            leased_listed: add(
                registry,
                "leased_listed",
                "Leased addresses that some blocklist has",
                Gauge::default(),
            ),
            blocklist_broken: add(
                registry,
                "blocklist_broken",
                "1 while a blocklist is broken",
                Family::default(),
            ),
            blocklist_suspended: add(
                registry,
                "blocklist_suspended",
                "1 while a blocklist is suspended",
                Family::default(),
            ),
            node_behind: add(
                registry,
                "node_behind",
                "Changed entries that a node has not acknowledged",
                Family::default(),
            ),
            node_lag: add(
                registry,
                "node_lag_seconds",
                "The age of the oldest change that a node lacks",
                Family::default(),
            ),
            node_seen: add(
                registry,
                "node_seen_timestamp_seconds",
                "When a node was last heard",
                Family::default(),
            ),
            router_silent: add(
                registry,
                "router_silent",
                "1 while a router has stopped reporting",
                Family::default(),
            ),
        }
    }
}

/// Counts each request, and keeps its answer out of caches.
pub(crate) async fn observe(State(app): State<App>, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    let usual =
        ["GET", "POST", "PUT", "PATCH", "DELETE"].into_iter().find(|method| request.method() == method);
    let started = Instant::now();
    let mut response = next.run(request).await;

    let mut labels = vec![("route", route)];
    app.metrics.durations.get_or_create(&labels).observe(started.elapsed().as_secs_f64());
    labels.push(("method", usual.unwrap_or("other").to_owned()));
    labels.push(("status", response.status().as_u16().to_string()));
    app.metrics.requests.get_or_create(&labels).inc();

    let headers = response.headers_mut();
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

/// The answer to a scrape: OpenMetrics if `Accept` prefers that, and else Prometheus's text format, which every tool reads.
pub fn scrape(registry: &Registry, headers: &HeaderMap) -> Response {
    let lists = headers.get_all(ACCEPT).into_iter().filter_map(|value| value.to_str().ok());
    let offers = Vec::from_iter(lists.flat_map(|list| list.split(',')));
    let weight = |media_type: &str| {
        let named = offers.iter().filter(|offer| offer.trim_start().starts_with(media_type));
        let quality =
            |offer: &str| offer.split(';').find_map(|part| part.trim().strip_prefix("q=")?.parse().ok());
        named.map(|offer| quality(offer).unwrap_or(1.0)).fold(0.0, f32::max)
    };
    let mut body = String::new();
    let (content_type, encoded) = if weight("application/openmetrics-text") > weight("text/plain") {
        ("application/openmetrics-text; version=1.0.0; charset=utf-8", text::encode(&mut body, registry))
    } else {
        ("text/plain; version=0.0.4; charset=utf-8", prometheus_text::encode(&mut body, registry))
    };
    match encoded {
        Ok(()) => ([(CONTENT_TYPE, content_type)], body).into_response(),
        Err(error) => Failure::from(internal(&error)).into_response(),
    }
}
