//! Where the operator overrules the filter: ceilings, outbound limits, suspensions, and lifts of automatic rules.

use axum::{Json, http::StatusCode};
use glacis_model::names::Id;
use glacis_wire::api::{
    Page, Paging,
    lease::Lease,
    rule::{Ceilings, LiftedRule, NewLift, NewSuspension, OutboundLimit},
    site::Site,
};

use super::{Routes, done, saved};
use crate::{
    caller::{Operator, Staff},
    failure::Reply,
    request::{At, Body, Paged},
    subject::{LeaseId, SiteId},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(handlers!(set_ceilings[LeaseEnded]))
        .routes(handlers!(set_lease_outbound_limit[LeaseEnded], unset_lease_outbound_limit[LeaseEnded]))
        .routes(handlers!(set_site_outbound_limit, unset_site_outbound_limit))
        .routes(handlers!(suspend_lease[LeaseEnded], resume_lease[LeaseEnded]))
        .routes(handlers!(list_lifts))
        .routes(handlers!(lift_rule[LeaseEnded], restore_rule))
}

/// Set a lease's own ceilings; a class that is left out has its default
#[utoipa::path(put, path = "/v1/leases/{id}/ceilings", tag = "rules", request_body = Ceilings, responses((status = 200, body = Lease)))]
async fn set_ceilings(
    caller: Operator,
    LeaseId(id): LeaseId,
    Body(ceilings): Body<Ceilings>,
) -> Reply<Json<Lease>> {
    let mut change = caller.change().await?;
    let lease = change.set_ceilings(&id, ceilings).await?;
    caller.saved_with_effect(change, lease).await
}

/// Set what a lease's machine is held to if it floods or scans
#[utoipa::path(put, path = "/v1/leases/{id}/outbound-limit", tag = "rules", request_body = OutboundLimit,
    responses((status = 200, body = Lease)))]
async fn set_lease_outbound_limit(
    caller: Operator,
    LeaseId(id): LeaseId,
    Body(limit): Body<OutboundLimit>,
) -> Reply<Json<Lease>> {
    let mut change = caller.change().await?;
    let lease = change.set_lease_outbound_limit(&id, Some(limit)).await?;
    caller.saved_with_effect(change, lease).await
}

/// Let a lease have its site's outbound limit
#[utoipa::path(delete, path = "/v1/leases/{id}/outbound-limit", tag = "rules", responses((status = 204)))]
async fn unset_lease_outbound_limit(caller: Operator, LeaseId(id): LeaseId) -> Reply<StatusCode> {
    let mut change = caller.change().await?;
    change.set_lease_outbound_limit(&id, None).await?;
    done(change).await
}

/// Set what a site's machines are held to if they flood or scan
#[utoipa::path(put, path = "/v1/sites/{id}/outbound-limit", tag = "rules", request_body = OutboundLimit,
    responses((status = 200, body = Site)))]
async fn set_site_outbound_limit(
    caller: Operator,
    SiteId(id): SiteId,
    Body(limit): Body<OutboundLimit>,
) -> Reply<Json<Site>> {
    let mut change = caller.change().await?;
    let site = change.set_site_outbound_limit(&id, Some(limit)).await?;
    caller.saved_with_effect(change, site).await
}

/// Let a site have the default outbound limit
#[utoipa::path(delete, path = "/v1/sites/{id}/outbound-limit", tag = "rules", responses((status = 204)))]
async fn unset_site_outbound_limit(caller: Operator, SiteId(id): SiteId) -> Reply<StatusCode> {
    let mut change = caller.change().await?;
    change.set_site_outbound_limit(&id, None).await?;
    done(change).await
}

/// Suspend a lease: drop all that its machine sends, and keep all else
#[utoipa::path(put, path = "/v1/leases/{id}/suspension", tag = "rules", request_body = NewSuspension, responses((status = 200, body = Lease)))]
async fn suspend_lease(
    caller: Staff,
    LeaseId(id): LeaseId,
    Body(new): Body<NewSuspension>,
) -> Reply<Json<Lease>> {
    let mut change = caller.change().await?;
    let lease = change.set_suspension(&id, Some(&new.reason)).await?;
    caller.saved_with_effect(change, lease).await
}

/// End a lease's suspension
///
/// A provisioner can end only one that a provisioner made.
#[utoipa::path(delete, path = "/v1/leases/{id}/suspension", tag = "rules", responses((status = 204)))]
async fn resume_lease(caller: Staff, LeaseId(id): LeaseId) -> Reply<StatusCode> {
    let mut change = caller.change().await?;
    change.set_suspension(&id, None).await?;
    done(change).await
}

/// List the automatic rules that are lifted
#[utoipa::path(get, path = "/v1/lifts", tag = "rules", params(Paging), responses((status = 200, body = Page<LiftedRule>)))]
async fn list_lifts(caller: Operator, Paged(paging): Paged) -> Reply<Json<Page<LiftedRule>>> {
    Ok(Json(caller.read().await?.lifts(&paging).await?))
}

/// Lift an automatic rule for a time, on all the routers of its site
#[utoipa::path(put, path = "/v1/lifts/{rule}", tag = "rules", request_body = NewLift, responses((status = 200, body = LiftedRule)))]
async fn lift_rule(caller: Operator, At(rule): At<Id>, Body(new): Body<NewLift>) -> Reply<Json<LiftedRule>> {
    let mut change = caller.change().await?;
    let lift = change.lift_rule(&rule, new.until).await?;
    saved(change, lift).await
}

/// End a lift early
#[utoipa::path(delete, path = "/v1/lifts/{rule}", tag = "rules", responses((status = 204)))]
async fn restore_rule(caller: Operator, At(rule): At) -> Reply<StatusCode> {
    let mut change = caller.change().await?;
    change.restore_rule(&rule).await?;
    done(change).await
}
