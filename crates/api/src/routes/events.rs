//! The audit log.

use axum::Json;
use glacis_wire::api::{
    Page, Paging,
    audit::{AuditEntry, AuditFilter},
};
use utoipa_axum::routes;

use super::Routes;
use crate::{caller::Owner, failure::Reply, request::Listing};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_events))
}

/// Read the audit log, oldest first
///
/// To follow it, give the last id seen as `cursor`. A customer gets the starts and ends of the floods at and from its
/// own leases.
#[utoipa::path(get, path = "/v1/events", tag = "events", params(AuditFilter, Paging),
    responses((status = 200, body = Page<AuditEntry>)))]
async fn list_events(
    caller: Owner,
    Listing(filter, paging): Listing<AuditFilter>,
) -> Reply<Json<Page<AuditEntry>>> {
    let mut db = caller.read().await?;
    let Some(customer) = &caller.token.customer else {
        return Ok(Json(db.audit_log(&filter, &paging).await?));
    };
    let mut events = db.attack_events(customer, &filter, &paging).await?;
    // As in the attack itself, a customer does not get the routers' names.
    for routers in events.items.iter_mut().filter_map(|event| event.detail.get_mut("routers")) {
        *routers = serde_json::json!([]);
    }
    Ok(Json(events))
}
