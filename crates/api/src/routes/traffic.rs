//! Routers' counters, and the traffic reports made from them.

use axum::{
    Json,
    http::{
        HeaderMap, StatusCode,
        header::{ACCEPT, CONTENT_TYPE},
    },
    response::{IntoResponse, Response},
};
use glacis_wire::{
    api::traffic::{LeaseTraffic, SiteTraffic, TrafficFormat, TrafficQuery},
    counters::CounterReport,
    samples::{csv, site_csv},
};
use jiff::Timestamp;
use utoipa_axum::routes;

use super::Routes;
use crate::{
    caller::{Node, Operator, StaffOrOwner},
    failure::Reply,
    request::{At, Body, Params},
    subject::SiteId,
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(report_counters))
        .routes(routes!(lease_traffic))
        .routes(routes!(site_traffic))
}

/// Report a router's cumulative counters
#[utoipa::path(post, path = "/v1/sites/{id}/counters", tag = "nodes", request_body = CounterReport, responses((status = 204)))]
async fn report_counters(
    caller: Node,
    SiteId(id): SiteId,
    Body(report): Body<CounterReport>,
) -> Reply<StatusCode> {
    caller.checked_store().await?.record_counters(&id, &report, Timestamp::now()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Report a lease's traffic; it is never billed or throttled
#[utoipa::path(get, path = "/v1/leases/{id}/traffic", tag = "traffic", params(TrafficQuery),
    responses((status = 200, content((LeaseTraffic = "application/json"), (String = "text/csv")))))]
async fn lease_traffic(
    caller: StaffOrOwner,
    At(id): At,
    Params(query): Params<TrafficQuery>,
    headers: HeaderMap,
) -> Reply<Response> {
    let mut db = caller.read().await?;
    let lease = caller.lease(&mut db, &id).await?;
    let traffic = db.lease_traffic(&lease, &query).await?;
    Ok(as_csv(&query, &headers, || csv(&traffic.series)).unwrap_or_else(|| Json(traffic).into_response()))
}

/// Report the use of a site's uplinks, the sum of its ports, and the busiest of them
#[utoipa::path(get, path = "/v1/sites/{id}/traffic", tag = "traffic", params(TrafficQuery),
    responses((status = 200, content((SiteTraffic = "application/json"), (String = "text/csv")))))]
async fn site_traffic(
    caller: Operator,
    SiteId(id): SiteId,
    Params(query): Params<TrafficQuery>,
    headers: HeaderMap,
) -> Reply<Response> {
    let traffic = caller.read().await?.site_traffic(&id, &query).await?;
    Ok(as_csv(&query, &headers, || site_csv(&traffic)).unwrap_or_else(|| Json(traffic).into_response()))
}

/// The report's series as CSV, if the request wants that.
fn as_csv(query: &TrafficQuery, headers: &HeaderMap, csv: impl FnOnce() -> String) -> Option<Response> {
    let accepted = headers.get(ACCEPT).is_some_and(|types| types.as_bytes().starts_with(b"text/csv"));
    let wanted = query.format.map_or(accepted, |format| format == TrafficFormat::Csv);
    wanted.then(|| ([(CONTENT_TYPE, "text/csv; charset=utf-8")], csv()).into_response())
}
