//! What nodes follow.

use std::time::Duration;

use axum::{
    http::{
        HeaderMap, StatusCode,
        header::{CONTENT_TYPE, USER_AGENT},
    },
    response::{IntoResponse, Response},
};
use futures_util::stream;
use glacis_model::names::Id;
use glacis_store::{Contact, Feed};
use glacis_wire::{api::token::Role, feed::FeedQuery, held_state::HeldState, problem::Code};
use tracing::warn;

use super::{Routes, done};
use crate::{
    caller::{Caller, Node},
    failure::Reply,
    limits::MAX_WAIT,
    request::{Body, Params},
    subject::NodeSite,
};

/// Room for the leases of the largest site.
const MAX_HELD_STATE: usize = 64 << 20;

pub(super) fn routes() -> Routes {
    Routes::new().routes(handlers!(dns_feed)).routes(handlers!(site_feed, hand_back_state))
}

/// One batch of the name servers' state
#[utoipa::path(get, path = "/v1/feeds/dns", tag = "nodes", params(FeedQuery),
    responses((status = 200, body = String, content_type = "application/x-ndjson")))]
async fn dns_feed(caller: Node, Params(query): Params<FeedQuery>, headers: HeaderMap) -> Reply<Response> {
    follow(&caller, Feed::Dns, query, headers).await
}

/// One batch of the state of a site's routers
#[utoipa::path(get, path = "/v1/feeds/sites/{id}", tag = "nodes", params(FeedQuery),
    responses((status = 200, body = String, content_type = "application/x-ndjson")))]
async fn site_feed(
    caller: Node,
    NodeSite(id): NodeSite,
    Params(query): Params<FeedQuery>,
    headers: HeaderMap,
) -> Reply<Response> {
    follow(&caller, Feed::Site(&id), query, headers).await
}

/// Hand back a router's leases to a database that has lost changes
///
/// After a restore or a failover, whatever is stricter in them is kept. At any other time they are ignored.
#[utoipa::path(post, path = "/v1/feeds/sites/{id}", tag = "nodes", request_body = HeldState, responses((status = 204)))]
async fn hand_back_state(
    caller: Node,
    NodeSite(id): NodeSite,
    Body(state): Body<HeldState, MAX_HELD_STATE>,
) -> Reply<StatusCode> {
    let (mut change, router) = (caller.change().await?, state.router.clone());
    let differences = change.take_back_state(&id, state).await?;
    let answer = done(change).await?;
    differences.iter().for_each(|difference| warn!("from the state of router {router}: {difference}"));
    Ok(answer)
}

async fn follow(caller: &Caller, feed: Feed<'_>, query: FeedQuery, headers: HeaderMap) -> Reply<Response> {
    let app = &caller.app;
    // Only a node's word counts as a node's acknowledgement; an operator, or a read-only token, is just looking.
    if let Some(name) = query.node.filter(|_| caller.token.role == Role::Node && !caller.token.read_only) {
        let name: Id = name.parse().map_err(|why| Code::BadParameter.because(format!("node: {why}")))?;
        let agent = headers.get(USER_AGENT).and_then(|agent| agent.to_str().ok());
        let version = agent.and_then(|agent| agent.strip_prefix("glacis/")?.parse::<Id>().ok());
        let token_site = caller.token.site.as_deref();
        let contact = Contact { name: &name, token_site, version: version.as_deref(), applied: query.after };
        // A database that takes no writes can still tell a node that port 25 was closed.
        if let Err(error) = app.control.acknowledge(feed, contact).await {
            warn!("could not note how far node {name} has come: {error}");
        }
    }
    let wait = Duration::from_secs(query.wait.into()).min(MAX_WAIT);
    app.control.await_news(feed, query.after, tokio::time::timeout(wait, app.stopping.cancelled())).await?;

    let batch = app.control.batch(feed, query.after).await?;
    if !caller.authority.is_current(Some(batch.revision)) {
        caller.checked_control().await?;
    }
    let pieces = stream::try_unfold(batch, async |mut batch| {
        let lines =
            batch.next_lines().await.inspect_err(|error| warn!("a feed's batch was cut off: {error}"));
        lines.map(|lines| lines.map(|lines| (lines, batch)))
    });
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], axum::body::Body::from_stream(pieces)).into_response())
}
