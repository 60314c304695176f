//! The audit log.

use axum::Json;
use glacis_control::{ATTACK_EVENTS, for_customer};
use glacis_wire::api::{
    Page, Paging,
    audit::{AuditEntry, AuditFilter},
};

use super::Routes;
use crate::{caller::StaffOrOwner, failure::Reply, request::Listing};

pub(super) fn routes() -> Routes {
    Routes::new().routes(handlers!(list_events))
}

/// Read the audit log, oldest first
///
/// To follow it, give the last id seen as `cursor`. A customer gets the starts and ends of the floods at and from its
/// own leases.
#[utoipa::path(get, path = "/v1/events", tag = "events", params(AuditFilter, Paging),
    responses((status = 200, body = Page<AuditEntry>)))]
async fn list_events(
    caller: StaffOrOwner,
    Listing(filter, paging): Listing<AuditFilter>,
) -> Reply<Json<Page<AuditEntry>>> {
    let mut db = caller.read().await?;
    let Some(customer) = &caller.token.customer else {
        return Ok(Json(db.audit_log(&filter, &paging).await?));
    };
    if filter.q.is_some() {
        return Err(glacis_wire::problem::Code::Forbidden
            .because("q: only the staff can search the log")
            .into());
    }
    let Page { items, next_cursor } =
        db.attack_events(customer, ATTACK_EVENTS.as_flattened(), &filter, &paging).await?;
    Ok(Json(Page { items: items.into_iter().map(for_customer).collect(), next_cursor }))
}
