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
    api::traffic::{LeaseTraffic, MonthQuery, MonthTraffic, SiteTraffic, TrafficFormat, TrafficQuery},
    counters::CounterReport,
    samples::{csv, site_csv},
};
use jiff::Timestamp;

use super::Routes;
use crate::{
    caller::{Node, Operator, Staff, StaffOrOwner},
    failure::{Reply, internal},
    request::{Body, Params},
    subject::{LeaseId, SiteId},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(handlers!(report_counters[NodeLimit]))
        .routes(handlers!(lease_traffic))
        .routes(handlers!(site_traffic))
        .routes(handlers!(month_traffic))
}

/// Report a router's cumulative counters
#[utoipa::path(post, path = "/v1/sites/{id}/counters", tag = "nodes", request_body = CounterReport, responses((status = 204)))]
async fn report_counters(
    caller: Node,
    SiteId(id): SiteId,
    Body(report): Body<CounterReport>,
) -> Reply<StatusCode> {
    caller.checked_control().await?.record_counters(&id, &report, Timestamp::now()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Report a lease's traffic; it is never billed or throttled
#[utoipa::path(get, path = "/v1/leases/{id}/traffic", tag = "traffic", params(TrafficQuery),
    responses((status = 200, content((LeaseTraffic = "application/json"), (String = "text/csv")))))]
async fn lease_traffic(
    caller: StaffOrOwner,
    LeaseId(id): LeaseId,
    Params(query): Params<TrafficQuery>,
    headers: HeaderMap,
) -> Reply<Response> {
    let mut db = caller.read().await?;
    let lease = db.lease(&id).await?;
    let traffic = glacis_control::lease_traffic(&mut db, &lease, &query).await?;
    Ok(if wants_csv(query.format, &headers) {
        as_csv(csv(&traffic.series))
    } else {
        Json(traffic).into_response()
    })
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
    let traffic = glacis_control::site_traffic(&mut caller.read().await?, &id, &query).await?;
    Ok(if wants_csv(query.format, &headers) {
        as_csv(site_csv(&traffic))
    } else {
        Json(traffic).into_response()
    })
}

/// Report a month's traffic, with a row for each lease that ran in it
#[utoipa::path(get, path = "/v1/traffic", tag = "traffic", params(MonthQuery),
    responses((status = 200, content((MonthTraffic = "application/json"), (String = "text/csv")))))]
async fn month_traffic(
    caller: Staff,
    Params(mut query): Params<MonthQuery>,
    headers: HeaderMap,
) -> Reply<Response> {
    caller.narrow(&mut query.customer)?;
    let traffic = caller.control().month_traffic(&query).await?;
    if !wants_csv(query.format, &headers) {
        return Ok(Json(traffic).into_response());
    }
    Ok(as_csv(traffic.csv().map_err(|error| internal(&error))?))
}

fn wants_csv(format: Option<TrafficFormat>, headers: &HeaderMap) -> bool {
    let accepted = headers.get(ACCEPT).is_some_and(|types| types.as_bytes().starts_with(b"text/csv"));
    format.map_or(accepted, |format| format == TrafficFormat::Csv)
}

fn as_csv(text: impl IntoResponse) -> Response {
    ([(CONTENT_TYPE, "text/csv; charset=utf-8")], text).into_response()
}
