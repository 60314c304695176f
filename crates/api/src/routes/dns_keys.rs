//! Customers' keys for dynamic DNS updates, and the messages that are signed with them.

use axum::{Json, http::StatusCode};
use glacis_wire::api::{
    Page, Paging,
    dns_key::{DnsKey, IssuedDnsKey, NewDnsKey, SignedRequest, SignedResponse},
};

use super::{Routes, done, saved};
use crate::{
    caller::{Node, StaffOrOwner},
    failure::Reply,
    request::{At, Body, Paged},
    signed_dns,
    subject::CustomerId,
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(handlers!(list_dns_keys, create_dns_key[KeyLimit]))
        .routes(handlers!(revoke_dns_key))
        .routes(handlers!(answer_signed_dns))
}

/// List a customer's working DNS keys, without their secrets
#[utoipa::path(get, path = "/v1/customers/{id}/dns-keys", tag = "dns", params(Paging),
    responses((status = 200, body = Page<DnsKey>)))]
async fn list_dns_keys(
    caller: StaffOrOwner,
    CustomerId(id): CustomerId,
    Paged(paging): Paged,
) -> Reply<Json<Page<DnsKey>>> {
    let mut db = caller.read().await?;
    db.customer(&id).await?;
    Ok(Json(db.dns_keys(&id, &paging).await?))
}

/// Make a TSIG key for dynamic updates (RFC 2136)
///
/// It can set the customer's forward records and PTRs. Its secret is shown this once.
#[utoipa::path(post, path = "/v1/customers/{id}/dns-keys", tag = "dns", request_body = NewDnsKey,
    responses((status = 201, body = IssuedDnsKey)))]
async fn create_dns_key(
    caller: StaffOrOwner,
    CustomerId(id): CustomerId,
    Body(new): Body<NewDnsKey>,
) -> Reply<(StatusCode, Json<IssuedDnsKey>)> {
    let mut change = caller.change().await?;
    let issued = change.create_dns_key(&id, &new, caller.latest_expiry()).await?;
    Ok((StatusCode::CREATED, saved(change, issued).await?))
}

/// Revoke a DNS key
#[utoipa::path(delete, path = "/v1/customers/{id}/dns-keys/{key}", tag = "dns", responses((status = 204)))]
async fn revoke_dns_key(
    caller: StaffOrOwner,
    CustomerId(id): CustomerId,
    At((_id, key)): At<(String, String)>,
) -> Reply<StatusCode> {
    let mut change = caller.change().await?;
    change.revoke_dns_key(&id, &key).await?;
    done(change).await
}

/// Answer a DNS message that is signed with a customer's key
///
/// Name servers have no customer's key, so they hand such messages on. What is refused gets a DNS response too.
#[utoipa::path(post, path = "/v1/dns-messages", tag = "nodes", request_body = SignedRequest,
    responses((status = 200, body = SignedResponse)))]
async fn answer_signed_dns(caller: Node, Body(signed): Body<SignedRequest>) -> Reply<Json<SignedResponse>> {
    signed_dns::answer(&caller.app, signed).await.map(Json)
}
