//! Latency from each site.

use std::{sync::Arc, time::Instant};

use axum::{
    Json,
    extract::{FromRequestParts, State},
    http::{
        StatusCode,
        header::{ACCESS_CONTROL_ALLOW_ORIGIN, AUTHORIZATION},
        request::Parts,
    },
    response::{AppendHeaders, IntoResponse},
};
use glacis_control::{Control, latency_matrix};
use glacis_model::names::Label;
use glacis_store::Lane;
use glacis_wire::api::{
    Page, Paging,
    latency::{LatencyMatrix, LatencyTarget, ProbePlan, ProbeReport, SetLatencyTarget},
    token::Role,
};
use tokio::sync::Mutex;

use super::{Routes, done, saved};
use crate::{
    App,
    caller::{Node, Operator, StaffOrOwner},
    connection_table::Connection,
    failure::{Failure, Reply},
    limits,
    openapi::Arguments,
    request::{At, Body, Paged},
    subject::SiteId,
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(handlers!(get_latency))
        .routes(handlers!(list_latency_targets))
        .routes(handlers!(set_latency_target[TargetLimit], delete_latency_target))
        .routes(handlers!(report_probes[NodeLimit]))
}

/// The matrix takes a month of rows to work out, so it is kept for one interval between probes.
#[derive(Default)]
pub(crate) struct LatencyCache(Mutex<Option<(Instant, LatencyMatrix)>>);

/// A caller of the staff or a customer or, if the matrix is public, anyone. It has that caller's share of the database.
struct Reader(Control);

impl FromRequestParts<App> for Reader {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Reply<Self> {
        if parts.headers.contains_key(AUTHORIZATION) || !app.config.latency.public {
            return Ok(Self(StaffOrOwner::from_request_parts(parts, app).await?.control()));
        }
        let connection =
            parts.extensions.get::<Arc<Connection>>().expect("the listener adds it to each request");
        limits::charge_address(&parts.extensions, app, connection)?;
        Ok(Self(app.control.in_lane(Lane::Public)))
    }
}

impl<Marker> Arguments for (Marker, Reader, State<App>) {
    fn roles() -> Vec<Role> {
        StaffOrOwner::roles()
    }
}

/// The median round trip over 30 days, and the loss, from each site to the other sites and to cities
///
/// With `public = true` under `[api.latency]` it needs no token, and any web page may fetch it.
#[utoipa::path(get, path = "/v1/latency", tag = "latency", responses((status = 200, body = LatencyMatrix)))]
async fn get_latency(Reader(control): Reader, State(app): State<App>) -> Reply<impl IntoResponse> {
    let (config, mut cache) = (&app.config.latency, app.latency_cache.0.lock().await);
    let matrix = match cache.as_ref().filter(|(made, _)| made.elapsed() < config.interval.duration()) {
        Some((_, matrix)) => matrix.clone(),
        None => {
            let matrix = latency_matrix(&mut control.read().await?, config.interval.signed()).await?;
            cache.insert((Instant::now(), matrix)).1.clone()
        }
    };
    Ok((AppendHeaders(config.public.then_some((ACCESS_CONTROL_ALLOW_ORIGIN, "*"))), Json(matrix)))
}

/// List the hosts that stand for cities
#[utoipa::path(get, path = "/v1/latency/targets", tag = "latency", params(Paging),
    responses((status = 200, body = Page<LatencyTarget>)))]
async fn list_latency_targets(caller: Operator, Paged(paging): Paged) -> Reply<Json<Page<LatencyTarget>>> {
    Ok(Json(caller.glance().await?.latency_targets_page(&paging).await?))
}

/// Have every site probe a host that stands for a city
#[utoipa::path(put, path = "/v1/latency/targets/{id}", tag = "latency", request_body = SetLatencyTarget,
    responses((status = 200, body = LatencyTarget)))]
async fn set_latency_target(
    caller: Operator,
    At(id): At<Label>,
    Body(set): Body<SetLatencyTarget>,
) -> Reply<Json<LatencyTarget>> {
    let mut change = caller.change().await?;
    let target = change.set_latency_target(&id, &set).await?;
    let reply = saved(change, target).await;
    caller.app.latency_cache.0.lock().await.take();
    reply
}

/// Stop probing a city, and forget its figures
#[utoipa::path(delete, path = "/v1/latency/targets/{id}", tag = "latency", responses((status = 204)))]
async fn delete_latency_target(caller: Operator, At(id): At) -> Reply<StatusCode> {
    let mut change = caller.change().await?;
    change.delete_latency_target(&id.to_ascii_lowercase()).await?;
    let reply = done(change).await;
    caller.app.latency_cache.0.lock().await.take();
    reply
}

/// Report a router's probes, and get what it is to probe next
#[utoipa::path(post, path = "/v1/sites/{id}/probes", tag = "nodes", request_body = ProbeReport,
    responses((status = 200, body = ProbePlan)))]
async fn report_probes(
    caller: Node,
    SiteId(id): SiteId,
    Body(report): Body<ProbeReport>,
) -> Reply<Json<ProbePlan>> {
    let interval = caller.app.config.latency.interval.signed();
    Ok(Json(caller.checked_control().await?.record_probes(&id, &report, interval).await?))
}
