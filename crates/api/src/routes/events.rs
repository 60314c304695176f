//! The audit log.

use axum::Json;
use glacis_model::api::{
    Page, Paging,
    audit::{AuditEntry, AuditFilter},
};
use utoipa_axum::routes;

use super::Routes;
use crate::{caller::Operator, failure::Reply, request::Listing};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_events))
}

/// Read the audit log, oldest first
///
/// To follow it, give the last id seen as `cursor`.
#[utoipa::path(get, path = "/v1/events", tag = "events", params(AuditFilter, Paging),
    responses((status = 200, body = Page<AuditEntry>)))]
async fn list_events(
    caller: Operator,
    Listing(filter, paging): Listing<AuditFilter>,
) -> Reply<Json<Page<AuditEntry>>> {
    Ok(Json(caller.read().await?.audit_log(&filter, &paging).await?))
}
