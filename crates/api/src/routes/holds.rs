//! Holds by hand, swaps, and who held an address.

use axum::{Json, http::StatusCode, response::Response};
use glacis_control::Wanted;
use glacis_model::net::Family;
use glacis_wire::api::{
    Paging,
    address::{Address, HolderFilter, Holders, Reason, Swap},
};

use super::{Routes, done};
use crate::{
    caller::{Operator, Staff},
    failure::Reply,
    posted::Posted,
    request::{Body, Ip, Listing},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(handlers!(hold_address[InUse], lift_hold))
        .routes(handlers!(swap_address[NotLeased | PoolExhausted | BlocklistBroken]))
        .routes(handlers!(list_holders))
}

/// Keep an address that is not leased out of the pool
#[utoipa::path(put, path = "/v1/addresses/{ip}/hold", tag = "addresses", request_body = Reason,
    responses((status = 200, body = Address)))]
async fn hold_address(caller: Operator, Ip(ip): Ip, Body(why): Body<Reason>) -> Reply<Json<Address>> {
    let mut change = caller.change().await?;
    let address = change.hold(ip, &why.reason).await?;
    caller.saved_with_effect(change, address).await
}

/// Lift a hold that was made by hand
#[utoipa::path(delete, path = "/v1/addresses/{ip}/hold", tag = "addresses", responses((status = 204)))]
async fn lift_hold(caller: Operator, Ip(ip): Ip) -> Reply<StatusCode> {
    let mut change = caller.change().await?;
    change.lift_hold(ip).await?;
    done(change).await
}

/// Replace a leased address or /64 with a clean one
///
/// The answer is the new one. It is one that no blocklist has, not even an advising one, if the site has such an
/// address. Its PTRs and forward records follow. Port 25 starts closed.
#[utoipa::path(post, path = "/v1/addresses/{ip}/swap", tag = "addresses", request_body = Swap,
    responses((status = 201, body = Address)))]
async fn swap_address(caller: Staff, Ip(ip): Ip, Posted(swap, once): Posted<Swap>) -> Reply<Response> {
    let site = caller.read().await?.address(ip).await?.site;
    let wanted = Wanted { site: &site, families: &[Family::of(ip)], prefers_unlisted: true };
    once.deliver(&caller, wanted, &(ip, swap), |change, (ip, swap)| {
        Box::pin(change.swap_address(*ip, swap.hold.as_deref()))
    })
    .await
}

/// List who has held an address, oldest first
#[utoipa::path(get, path = "/v1/addresses/{ip}/holders", tag = "addresses", params(HolderFilter, Paging),
    responses((status = 200, body = Holders)))]
async fn list_holders(
    caller: Operator,
    Ip(ip): Ip,
    Listing(filter, paging): Listing<HolderFilter>,
) -> Reply<Json<Holders>> {
    Ok(Json(glacis_control::holders(&mut caller.read().await?, ip, &filter, &paging).await?))
}
