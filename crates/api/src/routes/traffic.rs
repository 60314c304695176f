//! Routers' counters, and the traffic reports made from them.

use axum::{Json, http::StatusCode};
use glacis_model::{
    api::traffic::{TrafficQuery, TrafficReport},
    counters::CounterReport,
    samples::{Counts, sample_start},
};
use jiff::{Timestamp, tz::TimeZone};
use utoipa_axum::routes;

use super::Routes;
use crate::{
    caller::{Node, StaffOrOwner},
    failure::{Reply, internal},
    request::{At, Body, Params},
};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(report_counters)).routes(routes!(lease_traffic))
}

/// Report a router's cumulative counters
#[utoipa::path(post, path = "/v1/sites/{id}/counters", tag = "nodes", request_body = CounterReport, responses((status = 204)))]
async fn report_counters(caller: Node, At(id): At, Body(report): Body<CounterReport>) -> Reply<StatusCode> {
    caller.check_site(&id)?;
    caller.app.store.record_counters(&id, &report, Timestamp::now()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Report a lease's traffic
#[utoipa::path(get, path = "/v1/leases/{id}/traffic", tag = "traffic", params(TrafficQuery),
    responses((status = 200, body = TrafficReport)))]
async fn lease_traffic(
    caller: StaffOrOwner,
    At(id): At,
    Params(query): Params<TrafficQuery>,
) -> Reply<Json<TrafficReport>> {
    let mut db = caller.read().await?;
    caller.lease(&mut db, &id).await?;
    let now = Timestamp::now();
    let month = TimeZone::UTC.to_timestamp(TimeZone::UTC.to_datetime(now).date().first_of_month().into());
    let (from, to) =
        (query.from.unwrap_or(month.map_err(|error| internal(&error))?), query.to.unwrap_or(now));
    let mut counts = Counts::default();
    for (_, sample) in db.samples(&id, sample_start(from), sample_start(to)).await? {
        counts += sample;
    }
    Ok(Json(TrafficReport { from, to, totals: counts.totals() }))
}
