//! The name servers and routers, and what routers report of themselves.

use axum::{Json, http::StatusCode};
use glacis_wire::{
    api::{Page, Paging, node},
    router_status::RouterStatus,
};
use jiff::Timestamp;

use super::{Routes, done};
use crate::{
    caller::{Node, Operator},
    failure::Reply,
    request::{At, Body, Paged},
    subject::NodeSite,
};

/// Room for the longest list of failed routes, each with a long reason.
const MAX_STATUS_BODY: usize = 4 << 20;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(handlers!(list_nodes))
        .routes(handlers!(get_node, forget_node))
        .routes(handlers!(report_status[NodeLimit]))
}

/// List the name servers and routers, how far behind each is, and what each router does
#[utoipa::path(get, path = "/v1/nodes", tag = "nodes", params(Paging), responses((status = 200, body = Page<node::Node>)))]
async fn list_nodes(caller: Operator, Paged(paging): Paged) -> Reply<Json<Page<node::Node>>> {
    Ok(Json(glacis_control::nodes(&mut caller.read().await?, &paging).await?))
}

/// Show a name server or a router
#[utoipa::path(get, path = "/v1/nodes/{id}", tag = "nodes", responses((status = 200, body = node::Node)))]
async fn get_node(caller: Operator, At(id): At) -> Reply<Json<node::Node>> {
    Ok(Json(glacis_control::node(&mut caller.read().await?, &id).await?))
}

/// Forget a node that is gone for good, so that no address waits for it
#[utoipa::path(delete, path = "/v1/nodes/{id}", tag = "nodes", responses((status = 204)))]
async fn forget_node(caller: Operator, At(id): At) -> Reply<StatusCode> {
    let mut change = caller.change().await?;
    change.forget_node(&id).await?;
    done(change).await
}

/// Report what is in effect in a router's kernel
#[utoipa::path(post, path = "/v1/sites/{id}/status", tag = "nodes", request_body = RouterStatus, responses((status = 204)))]
async fn report_status(
    caller: Node,
    NodeSite(id): NodeSite,
    Body(status): Body<RouterStatus, MAX_STATUS_BODY>,
) -> Reply<StatusCode> {
    caller.checked_control().await?.record_status(&id, status, Timestamp::now()).await?;
    Ok(StatusCode::NO_CONTENT)
}
