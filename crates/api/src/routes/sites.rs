//! Sites.

use axum::{Json, http::StatusCode, response::Response};
use glacis_wire::{
    api::{
        Page, Paging,
        site::{NewSite, Site, SitePatch},
    },
    filter_state::{Modes, ModesPatch},
};

use super::{Routes, done};
use crate::{
    caller::{Operator, Staff},
    failure::Reply,
    posted::Posted,
    request::{Body, Paged},
    subject::SiteId,
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(handlers!(list_sites, create_site[AlreadyExists | InUse]))
        .routes(handlers!(get_site, update_site[InUse], delete_site[InUse]))
        .routes(handlers!(confirm_site))
        .routes(handlers!(rotate_site_secret[RotatedLately]))
        .routes(handlers!(set_site_modes, patch_site_modes))
}

/// List the sites
#[utoipa::path(get, path = "/v1/sites", tag = "sites", params(Paging), responses((status = 200, body = Page<Site>)))]
async fn list_sites(caller: Staff, Paged(paging): Paged) -> Reply<Json<Page<Site>>> {
    let mut db = caller.read().await?;
    let sites = db.sites(&paging).await?;
    caller.with_effects(&mut db, sites).await
}

/// Create a site
#[utoipa::path(post, path = "/v1/sites", tag = "sites", request_body = NewSite, responses((status = 201, body = Site)))]
async fn create_site(caller: Operator, Posted(new, once): Posted<NewSite>) -> Reply<Response> {
    let mut change = once.begin(&caller).await?;
    let site = change.create_site(&new).await?;
    once.commit(change, site).await
}

/// Show a site
#[utoipa::path(get, path = "/v1/sites/{id}", tag = "sites", responses((status = 200, body = Site)))]
async fn get_site(caller: Staff, SiteId(id): SiteId) -> Reply<Json<Site>> {
    let mut db = caller.read().await?;
    let site = db.site(&id).await?;
    caller.with_effect(&mut db, site).await
}

/// Change a site
#[utoipa::path(patch, path = "/v1/sites/{id}", tag = "sites", request_body = SitePatch,
    responses((status = 200, body = Site)))]
async fn update_site(
    caller: Operator,
    SiteId(id): SiteId,
    Body(patch): Body<SitePatch>,
) -> Reply<Json<Site>> {
    let mut change = caller.change().await?;
    let site = change.update_site(&id, &patch).await?;
    caller.saved_with_effect(change, site).await
}

/// Delete a site that has no pools and no machines
#[utoipa::path(delete, path = "/v1/sites/{id}", tag = "sites", responses((status = 204)))]
async fn delete_site(caller: Operator, SiteId(id): SiteId) -> Reply<StatusCode> {
    let mut change = caller.change().await?;
    change.delete_site(&id).await?;
    done(change).await
}

/// Confirm a site after a restore
///
/// The site leases addresses again, and port 25 opens where the backup had it open and nothing was decided since.
#[utoipa::path(post, path = "/v1/sites/{id}/confirm", tag = "sites", responses((status = 200, body = Site)))]
async fn confirm_site(caller: Operator, SiteId(id): SiteId) -> Reply<Json<Site>> {
    let mut change = caller.change().await?;
    let site = change.confirm_site(&id).await?;
    caller.saved_with_effect(change, site).await
}

/// Give a site's routers a new secret
///
/// They know flows under the former secret for four hours more, so none is lost.
#[utoipa::path(post, path = "/v1/sites/{id}/secret/rotate", tag = "sites", responses((status = 200, body = Site)))]
async fn rotate_site_secret(caller: Operator, SiteId(id): SiteId) -> Reply<Json<Site>> {
    let mut change = caller.change().await?;
    let site = change.rotate_site_secret(&id).await?;
    caller.saved_with_effect(change, site).await
}

/// Set which of the filter's jobs only monitor at a site; one that is left out enforces
#[utoipa::path(put, path = "/v1/sites/{id}/modes", tag = "sites", request_body = Modes,
    responses((status = 200, body = Site)))]
async fn set_site_modes(caller: Operator, SiteId(id): SiteId, Body(modes): Body<Modes>) -> Reply<Json<Site>> {
    let mut change = caller.change().await?;
    let site = change.set_site_modes(&id, modes).await?;
    caller.saved_with_effect(change, site).await
}

/// Change the modes of the named jobs at a site; null unsets one
#[utoipa::path(patch, path = "/v1/sites/{id}/modes", tag = "sites", request_body = ModesPatch,
    responses((status = 200, body = Site)))]
async fn patch_site_modes(
    caller: Operator,
    SiteId(id): SiteId,
    Body(patch): Body<ModesPatch>,
) -> Reply<Json<Site>> {
    let mut change = caller.change().await?;
    let modes = change.site(&id).await?.modes.patched(patch);
    let site = change.set_site_modes(&id, modes).await?;
    caller.saved_with_effect(change, site).await
}
