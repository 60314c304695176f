//! Reverse and forward DNS records.

use std::{net::IpAddr, slice};

use axum::{Json, http::StatusCode};
use glacis_model::names::RecordLabel;
use glacis_wire::{
    api::{
        Page, Paging,
        record::{ForwardRecord, Ptr, SetPtr, SetRecord},
    },
    dns_state::OPERATOR,
    problem::{Code, Problem},
};

use super::{Routes, done, saved};
use crate::{
    caller::{Caller, Operator, Owner, StaffOrOwner},
    confirm,
    failure::Reply,
    request::{At, Body, Ip, Paged},
    subject::{CustomerId, OwnIp},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(handlers!(
            get_ptr,
            set_ptr[NotLeased | ForeignName | Delegated | RecordLimit | Unconfirmed],
            delete_ptr
        ))
        .routes(handlers!(list_ptrs))
        .routes(handlers!(list_records))
        .routes(handlers!(
            get_record[Invalid],
            set_record[ForeignAddress | NotLeased | RecordLimit | Delegated],
            delete_record[Invalid]
        ))
        .routes(handlers!(list_domain_records))
        .routes(handlers!(
            get_domain_record[Invalid],
            set_domain_record[ForeignName | NotLeased | RecordLimit | Delegated],
            delete_domain_record[Invalid]
        ))
}

/// Show what reverse DNS answers for an address
#[utoipa::path(get, path = "/v1/addresses/{ip}/ptr", tag = "dns", responses((status = 200, body = Ptr)))]
async fn get_ptr(caller: StaffOrOwner, Ip(ip): Ip) -> Reply<Json<Ptr>> {
    Ok(Json(confirmed_ptr(&caller, ip, None).await?))
}

/// The PTR that the address has, or would have with `proposed`. No transaction waits for the look-up.
async fn confirmed_ptr(caller: &Caller, ip: IpAddr, proposed: Option<String>) -> Reply<Ptr> {
    let mut db = caller.read().await?;
    let current = caller.address(&mut db, ip).await?.ptr;
    let name = proposed.or(current).ok_or_else(|| Problem::not_found("PTR for", ip))?;
    let mut ptr = caller.app.control.judged_ptr(&mut db, ip, name).await?;
    drop(db);
    caller.app.confirmer.settle(slice::from_mut(&mut ptr)).await;
    Ok(ptr)
}

/// Set the PTR of an address
#[utoipa::path(put, path = "/v1/addresses/{ip}/ptr", tag = "dns", request_body = SetPtr, responses((status = 200, body = Ptr)))]
async fn set_ptr(caller: StaffOrOwner, OwnIp(ip): OwnIp, Body(set): Body<SetPtr>) -> Reply<Json<Ptr>> {
    let strict = caller.app.config.require_confirmed_ptr;
    let checked =
        if strict { Some(confirmed_ptr(&caller, ip, Some(set.name.to_string())).await?) } else { None };
    let mut change = caller.change().await?;
    let mut ptr = change.set_ptr(ip, &set.name).await?;
    if let Some(checked) = checked {
        confirm::require(&checked)?;
        return saved(change, checked).await;
    }
    change.commit().await?;
    caller.app.confirmer.settle(slice::from_mut(&mut ptr)).await;
    Ok(Json(ptr))
}

/// Delete a PTR; an IPv4 address gets its default name back
#[utoipa::path(delete, path = "/v1/addresses/{ip}/ptr", tag = "dns", responses((status = 204)))]
async fn delete_ptr(caller: StaffOrOwner, Ip(ip): Ip) -> Reply<StatusCode> {
    let mut change = caller.change().await?;
    caller.check_holder(&mut change, ip).await?;
    change.delete_ptr(ip).await?;
    done(change).await
}

/// List the PTRs that are set in an address's /64
#[utoipa::path(get, path = "/v1/addresses/{ip}/ptrs", tag = "dns", params(Paging), responses((status = 200, body = Page<Ptr>)))]
async fn list_ptrs(caller: StaffOrOwner, Ip(ip): Ip, Paged(paging): Paged) -> Reply<Json<Page<Ptr>>> {
    let mut db = caller.read().await?;
    caller.address(&mut db, ip).await?;
    let mut page = caller.app.control.ptrs(&mut db, ip, &paging).await?;
    drop(db);
    caller.app.confirmer.settle(&mut page.items).await;
    Ok(Json(page))
}

/// List a customer's forward records
#[utoipa::path(get, path = "/v1/customers/{id}/records", tag = "dns", params(Paging),
    responses((status = 200, body = Page<ForwardRecord>)))]
async fn list_records(
    caller: Owner,
    CustomerId(id): CustomerId,
    Paged(paging): Paged,
) -> Reply<Json<Page<ForwardRecord>>> {
    let mut db = caller.read().await?;
    db.customer(&id).await?;
    Ok(Json(db.records(&id, &paging).await?))
}

fn record_label(label: &str) -> Reply<RecordLabel> {
    Ok(label.parse().map_err(|why| Code::Invalid.because(format!("label: {why}")))?)
}

/// Show a forward record
#[utoipa::path(get, path = "/v1/customers/{id}/records/{label}", tag = "dns", responses((status = 200, body = ForwardRecord)))]
async fn get_record(
    caller: Owner,
    CustomerId(id): CustomerId,
    At((_id, label)): At<(String, String)>,
) -> Reply<Json<ForwardRecord>> {
    let label = record_label(&label)?;
    Ok(Json(caller.read().await?.record(&id, &label).await?))
}

/// Replace all the records of a name, and optionally set the PTRs of its addresses
#[utoipa::path(put, path = "/v1/customers/{id}/records/{label}", tag = "dns", request_body = SetRecord,
    responses((status = 200, body = ForwardRecord)))]
async fn set_record(
    caller: Owner,
    CustomerId(id): CustomerId,
    At((_id, label)): At<(String, String)>,
    Body(set): Body<SetRecord>,
) -> Reply<Json<ForwardRecord>> {
    let label = record_label(&label)?;
    let mut change = caller.change().await?;
    let record = change.set_record(&id, &label, &set).await?;
    saved(change, record).await
}

/// Delete a forward record
#[utoipa::path(delete, path = "/v1/customers/{id}/records/{label}", tag = "dns", responses((status = 204)))]
async fn delete_record(
    caller: Owner,
    CustomerId(id): CustomerId,
    At((_id, label)): At<(String, String)>,
) -> Reply<StatusCode> {
    let label = record_label(&label)?;
    let mut change = caller.change().await?;
    change.delete_record(&id, &label).await?;
    done(change).await
}

/// List the operator's own forward records
#[utoipa::path(get, path = "/v1/records", tag = "dns", params(Paging), responses((status = 200, body = Page<ForwardRecord>)))]
async fn list_domain_records(caller: Operator, Paged(paging): Paged) -> Reply<Json<Page<ForwardRecord>>> {
    Ok(Json(caller.read().await?.records(OPERATOR, &paging).await?))
}

/// Show one of the operator's forward records
#[utoipa::path(get, path = "/v1/records/{label}", tag = "dns", responses((status = 200, body = ForwardRecord)))]
async fn get_domain_record(caller: Operator, At(label): At) -> Reply<Json<ForwardRecord>> {
    Ok(Json(caller.read().await?.record(OPERATOR, &record_label(&label)?).await?))
}

/// Replace all the records of a name that is in no customer's part of the domain
#[utoipa::path(put, path = "/v1/records/{label}", tag = "dns", request_body = SetRecord,
    responses((status = 200, body = ForwardRecord)))]
async fn set_domain_record(
    caller: Operator,
    At(label): At,
    Body(set): Body<SetRecord>,
) -> Reply<Json<ForwardRecord>> {
    let label = record_label(&label)?;
    let mut change = caller.change().await?;
    let record = change.set_record(OPERATOR, &label, &set).await?;
    saved(change, record).await
}

/// Delete one of the operator's forward records
#[utoipa::path(delete, path = "/v1/records/{label}", tag = "dns", responses((status = 204)))]
async fn delete_domain_record(caller: Operator, At(label): At) -> Reply<StatusCode> {
    let label = record_label(&label)?;
    let mut change = caller.change().await?;
    change.delete_record(OPERATOR, &label).await?;
    done(change).await
}
