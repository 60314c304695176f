//! The zones that are served, and the /64s that are delegated.

use axum::{Json, http::StatusCode};
use glacis_wire::api::{
    Page, Paging,
    record::{Delegation, SetDelegation},
    zone::{Domain, Zone},
};

use super::{Routes, done, saved};
use crate::{
    caller::{Operator, Owner, StaffOrOwner},
    failure::Reply,
    request::{Body, Ip, Paged},
    subject::OwnIp,
};

pub(super) fn routes() -> Routes {
    Routes::new().routes(handlers!(get_domain)).routes(handlers!(list_zones)).routes(handlers!(
        get_delegation,
        set_delegation[NotLeased | ForeignName],
        delete_delegation
    ))
}

/// List the zones, each with the records to ask of its parent
#[utoipa::path(get, path = "/v1/zones", tag = "dns", params(Paging), responses((status = 200, body = Page<Zone>)))]
async fn list_zones(caller: Operator, Paged(paging): Paged) -> Reply<Json<Page<Zone>>> {
    Ok(Json(caller.control().zones(&paging).await?))
}

/// Show the name servers that a /64's reverse zone is delegated to
#[utoipa::path(get, path = "/v1/addresses/{ip}/delegation", tag = "dns", responses((status = 200, body = Delegation)))]
async fn get_delegation(caller: Owner, Ip(ip): Ip) -> Reply<Json<Delegation>> {
    let mut db = caller.read().await?;
    caller.address(&mut db, ip).await?;
    Ok(Json(db.delegation(ip).await?))
}

/// Delegate a /64's reverse zone; its PTRs are kept, but not served
#[utoipa::path(put, path = "/v1/addresses/{ip}/delegation", tag = "dns", request_body = SetDelegation,
    responses((status = 200, body = Delegation)))]
async fn set_delegation(
    caller: Owner,
    OwnIp(ip): OwnIp,
    Body(set): Body<SetDelegation>,
) -> Reply<Json<Delegation>> {
    let mut change = caller.change().await?;
    caller.address(&mut change, ip).await?;
    let delegation = change.set_delegation(ip, &set.nameservers).await?;
    saved(change, delegation).await
}

/// End a delegation; the /64's PTRs are served again
#[utoipa::path(delete, path = "/v1/addresses/{ip}/delegation", tag = "dns", responses((status = 204)))]
async fn delete_delegation(caller: Owner, Ip(ip): Ip) -> Reply<StatusCode> {
    let mut change = caller.change().await?;
    caller.address(&mut change, ip).await?;
    change.delete_delegation(ip).await?;
    done(change).await
}

/// Show the domain of the forward names, and its name servers
#[utoipa::path(get, path = "/v1/domain", tag = "zones", responses((status = 200, body = Domain)))]
async fn get_domain(caller: StaffOrOwner) -> Json<Domain> {
    let dns = &caller.app.control.policy().dns;
    Json(Domain { domain: dns.domain.clone(), nameservers: dns.nameservers.clone() })
}
