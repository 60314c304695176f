//! Blocklists.

use axum::Json;
use glacis_wire::api::{
    Page, Paging,
    address::Address,
    blocklist::{Blocklist, BlocklistPatch},
};

use super::{Routes, saved};
use crate::{
    caller::Operator,
    failure::Reply,
    request::{At, Body, Ip, Paged},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(handlers!(list_blocklists))
        .routes(handlers!(get_blocklist, update_blocklist))
        .routes(handlers!(sweep_blocklist))
        .routes(handlers!(check_address))
}

/// List the blocklists, with their health
#[utoipa::path(get, path = "/v1/blocklists", tag = "blocklists", params(Paging),
    responses((status = 200, body = Page<Blocklist>)))]
async fn list_blocklists(caller: Operator, Paged(paging): Paged) -> Reply<Json<Page<Blocklist>>> {
    Ok(Json(caller.read().await?.blocklists(&paging).await?))
}

/// Show a blocklist
#[utoipa::path(get, path = "/v1/blocklists/{name}", tag = "blocklists", responses((status = 200, body = Blocklist)))]
async fn get_blocklist(caller: Operator, At(name): At) -> Reply<Json<Blocklist>> {
    Ok(Json(caller.read().await?.blocklist(&name).await?))
}

/// Suspend or resume a blocklist
#[utoipa::path(patch, path = "/v1/blocklists/{name}", tag = "blocklists", request_body = BlocklistPatch,
    responses((status = 200, body = Blocklist)))]
async fn update_blocklist(
    caller: Operator,
    At(name): At,
    Body(patch): Body<BlocklistPatch>,
) -> Reply<Json<Blocklist>> {
    let mut change = caller.change().await?;
    let blocklist = change.suspend_blocklist(&name, patch.suspended).await?;
    saved(change, blocklist).await
}

/// Start a sweep of all addresses now; it is done when `due` is 0
#[utoipa::path(post, path = "/v1/blocklists/{name}/sweep", tag = "blocklists", responses((status = 200, body = Blocklist)))]
async fn sweep_blocklist(caller: Operator, At(name): At) -> Reply<Json<Blocklist>> {
    let mut change = caller.change().await?;
    let blocklist = change.start_sweep(&name).await?;
    saved(change, blocklist).await
}

/// Ask every blocklist about one address now
#[utoipa::path(post, path = "/v1/addresses/{ip}/check", tag = "blocklists", responses((status = 200, body = Address)))]
async fn check_address(caller: Operator, Ip(ip): Ip) -> Reply<Json<Address>> {
    caller.app.blocklists.check_now(ip).await?;
    let mut db = caller.read().await?;
    let address = db.address(ip).await?;
    caller.with_effect(&mut db, address).await
}
