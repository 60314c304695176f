//! Reverse and forward DNS records.

use axum::{Json, http::StatusCode};
use glacis_model::{
    api::{
        Page, Paging,
        record::{ForwardRecord, Ptr, SetPtr, SetRecord},
    },
    names::Label,
    problem::{Code, Problem},
};
use utoipa_axum::routes;

use super::{Routes, done, saved};
use crate::{
    caller::{Caller, Owner},
    failure::Reply,
    request::{At, Body, Ip, Paged},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_ptr, set_ptr, delete_ptr))
        .routes(routes!(list_ptrs))
        .routes(routes!(list_records))
        .routes(routes!(get_record, set_record, delete_record))
}

/// Show what reverse DNS answers for an address
#[utoipa::path(get, path = "/v1/addresses/{ip}/ptr", tag = "dns", responses((status = 200, body = Ptr)))]
async fn get_ptr(caller: Owner, Ip(ip): Ip) -> Reply<Json<Ptr>> {
    let name = caller.address(&mut caller.read().await?, ip).await?.ptr;
    Ok(Json(Ptr { address: ip, name: name.ok_or_else(|| Problem::not_found("PTR for", ip))? }))
}

/// Set the PTR of an address
#[utoipa::path(put, path = "/v1/addresses/{ip}/ptr", tag = "dns", request_body = SetPtr, responses((status = 200, body = Ptr)))]
async fn set_ptr(caller: Owner, Ip(ip): Ip, Body(set): Body<SetPtr>) -> Reply<Json<Ptr>> {
    let mut change = caller.change().await?;
    caller.address(&mut change, ip).await?;
    let ptr = change.set_ptr(ip, &set.name).await?;
    saved(change, ptr).await
}

/// Delete a PTR; an IPv4 address gets its default name back
#[utoipa::path(delete, path = "/v1/addresses/{ip}/ptr", tag = "dns", responses((status = 204)))]
async fn delete_ptr(caller: Owner, Ip(ip): Ip) -> Reply<StatusCode> {
    let mut change = caller.change().await?;
    caller.address(&mut change, ip).await?;
    change.delete_ptr(ip).await?;
    done(change).await
}

/// List the PTRs that are set in an address's /64
#[utoipa::path(get, path = "/v1/addresses/{ip}/ptrs", tag = "dns", params(Paging), responses((status = 200, body = Page<Ptr>)))]
async fn list_ptrs(caller: Owner, Ip(ip): Ip, Paged(paging): Paged) -> Reply<Json<Page<Ptr>>> {
    let mut db = caller.read().await?;
    caller.address(&mut db, ip).await?;
    Ok(Json(db.ptrs(ip, &paging).await?))
}

/// List a customer's forward records
#[utoipa::path(get, path = "/v1/customers/{id}/records", tag = "dns", params(Paging),
    responses((status = 200, body = Page<ForwardRecord>)))]
async fn list_records(caller: Owner, At(id): At, Paged(paging): Paged) -> Reply<Json<Page<ForwardRecord>>> {
    caller.check_customer(&id)?;
    let mut db = caller.read().await?;
    db.customer(&id).await?;
    Ok(Json(db.records(&id, &paging).await?))
}

fn own_label(caller: &Caller, customer: &str, label: &str) -> Reply<Label> {
    caller.check_customer(customer)?;
    Ok(label.parse().map_err(|why| Code::Invalid.because(format!("label: {why}")))?)
}

/// Show a forward record
#[utoipa::path(get, path = "/v1/customers/{id}/records/{label}", tag = "dns", responses((status = 200, body = ForwardRecord)))]
async fn get_record(caller: Owner, At((id, label)): At<(String, String)>) -> Reply<Json<ForwardRecord>> {
    let label = own_label(&caller, &id, &label)?;
    Ok(Json(caller.read().await?.record(&id, &label).await?))
}

/// Point a name at addresses that the customer holds
#[utoipa::path(put, path = "/v1/customers/{id}/records/{label}", tag = "dns", request_body = SetRecord,
    responses((status = 200, body = ForwardRecord)))]
async fn set_record(
    caller: Owner,
    At((id, label)): At<(String, String)>,
    Body(set): Body<SetRecord>,
) -> Reply<Json<ForwardRecord>> {
    let label = own_label(&caller, &id, &label)?;
    let mut change = caller.change().await?;
    let record = change.set_record(&id, &label, &set.addresses).await?;
    saved(change, record).await
}

/// Delete a forward record
#[utoipa::path(delete, path = "/v1/customers/{id}/records/{label}", tag = "dns", responses((status = 204)))]
async fn delete_record(caller: Owner, At((id, label)): At<(String, String)>) -> Reply<StatusCode> {
    let label = own_label(&caller, &id, &label)?;
    let mut change = caller.change().await?;
    change.delete_record(&id, &label).await?;
    done(change).await
}
