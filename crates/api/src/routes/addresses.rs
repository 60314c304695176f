//! Addresses, reservations and port 25.

use axum::{Json, http::StatusCode};
use glacis_wire::api::{
    Page, Paging,
    address::{Address, AddressFilter, Reason, SmtpDecision},
};

use super::{Routes, done};
use crate::{
    caller::{Operator, StaffOrOwner},
    failure::Reply,
    request::{Body, Ip, Listing},
    subject::OwnIp,
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(handlers!(list_addresses))
        .routes(handlers!(get_address, return_address[PrimaryAddress]))
        .routes(handlers!(make_primary[NotLeased]))
        .routes(handlers!(reserve_address[InUse], unreserve_address[InUse]))
        .routes(handlers!(request_smtp[NotLeased]))
        .routes(handlers!(decide_smtp[NotLeased]))
}

/// List IPv4 addresses and /64s
#[utoipa::path(get, path = "/v1/addresses", tag = "addresses", params(AddressFilter, Paging),
    responses((status = 200, body = Page<Address>)))]
async fn list_addresses(
    caller: StaffOrOwner,
    Listing(mut filter, paging): Listing<AddressFilter>,
) -> Reply<Json<Page<Address>>> {
    caller.narrow(&mut filter.customer)?;
    caller.resolve_lease(&mut filter.lease).await?;
    let mut db = caller.read().await?;
    let addresses = db.addresses(&filter, &paging).await?;
    caller.with_effects(&mut db, addresses).await
}

/// Show an address
#[utoipa::path(get, path = "/v1/addresses/{ip}", tag = "addresses", responses((status = 200, body = Address)))]
async fn get_address(caller: StaffOrOwner, Ip(ip): Ip) -> Reply<Json<Address>> {
    let mut db = caller.read().await?;
    let address = caller.address(&mut db, ip).await?;
    caller.with_effect(&mut db, address).await
}

/// Give back an extra address
#[utoipa::path(delete, path = "/v1/addresses/{ip}", tag = "addresses", responses((status = 204)))]
async fn return_address(caller: StaffOrOwner, Ip(ip): Ip) -> Reply<StatusCode> {
    let mut change = caller.change().await?;
    caller.address(&mut change, ip).await?;
    change.return_address(ip).await?;
    done(change).await
}

/// Make an IPv4 address the first of its lease
///
/// The one that was the first becomes an extra address, which can be given back.
#[utoipa::path(put, path = "/v1/addresses/{ip}/primary", tag = "addresses", responses((status = 200, body = Address)))]
async fn make_primary(caller: StaffOrOwner, Ip(ip): Ip) -> Reply<Json<Address>> {
    let mut change = caller.change().await?;
    caller.check_holder(&mut change, ip).await?;
    let address = change.make_primary(ip).await?;
    caller.saved_with_effect(change, address).await
}

/// Reserve an address or /64 as the operator's own
#[utoipa::path(put, path = "/v1/addresses/{ip}/reservation", tag = "addresses", request_body = Reason,
    responses((status = 200, body = Address)))]
async fn reserve_address(caller: Operator, Ip(ip): Ip, Body(why): Body<Reason>) -> Reply<Json<Address>> {
    let mut change = caller.change().await?;
    let address = change.reserve(ip, &why.reason).await?;
    caller.saved_with_effect(change, address).await
}

/// Give a reserved address back to its pool
#[utoipa::path(delete, path = "/v1/addresses/{ip}/reservation", tag = "addresses", responses((status = 204)))]
async fn unreserve_address(caller: Operator, Ip(ip): Ip) -> Reply<StatusCode> {
    let mut change = caller.change().await?;
    change.unreserve(ip).await?;
    done(change).await
}

/// Ask for outbound port 25
#[utoipa::path(post, path = "/v1/addresses/{ip}/smtp/request", tag = "smtp", request_body = Reason,
    responses((status = 200, body = Address)))]
async fn request_smtp(
    caller: StaffOrOwner,
    OwnIp(ip): OwnIp,
    Body(why): Body<Reason>,
) -> Reply<Json<Address>> {
    let mut change = caller.change().await?;
    caller.address(&mut change, ip).await?;
    let address = change.request_smtp(ip, &why.reason).await?;
    caller.saved_with_effect(change, address).await
}

/// Open, refuse or close outbound port 25
#[utoipa::path(put, path = "/v1/addresses/{ip}/smtp", tag = "smtp", request_body = SmtpDecision,
    responses((status = 200, body = Address)))]
async fn decide_smtp(
    caller: Operator,
    Ip(ip): Ip,
    Body(decision): Body<SmtpDecision>,
) -> Reply<Json<Address>> {
    let mut change = caller.change().await?;
    let address = change.decide_smtp(ip, &decision).await?;
    caller.saved_with_effect(change, address).await
}
