//! One search over leases, machines and customers.

use axum::Json;
use glacis_wire::api::search::{Found, SearchQuery};

use super::Routes;
use crate::{caller::StaffOrOwner, failure::Reply, request::Params};

pub(super) fn routes() -> Routes {
    Routes::new().routes(handlers!(search))
}

/// Find leases, machines and customers by a part of an id, a name, a reference or an address
#[utoipa::path(get, path = "/v1/search", tag = "search", params(SearchQuery), responses((status = 200, body = Found)))]
async fn search(caller: StaffOrOwner, Params(query): Params<SearchQuery>) -> Reply<Json<Found>> {
    Ok(Json(
        glacis_control::search(&mut caller.read().await?, &query.q, caller.token.customer.as_deref()).await?,
    ))
}
