//! What nodes follow.

use std::time::Duration;

use axum::{
    body::Body,
    http::{
        HeaderMap,
        header::{CONTENT_TYPE, USER_AGENT},
    },
    response::{IntoResponse, Response},
};
use futures_util::stream;
use glacis_model::{api::token::Role, feed::FeedQuery, names::Id, problem::Code};
use glacis_store::{Contact, Feed};
use tracing::warn;
use utoipa_axum::routes;

use super::Routes;
use crate::{
    caller::{Caller, Node},
    failure::Reply,
    limits::MAX_WAIT,
    request::{At, Params},
};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(dns_feed)).routes(routes!(site_feed))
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
    At(id): At<Id>,
    Params(query): Params<FeedQuery>,
    headers: HeaderMap,
) -> Reply<Response> {
    caller.check_site(&id)?;
    follow(&caller, Feed::Site(&id), query, headers).await
}

async fn follow(caller: &Caller, feed: Feed<'_>, query: FeedQuery, headers: HeaderMap) -> Reply<Response> {
    let app = &caller.app;
    // Only a node's word counts as a node's acknowledgement; an operator is just looking.
    if let Some(name) = query.node.filter(|_| caller.token.role == Role::Node) {
        let name: Id = name.parse().map_err(|why| Code::BadParameter.because(format!("node: {why}")))?;
        let agent = headers.get(USER_AGENT).and_then(|agent| agent.to_str().ok());
        let version = agent.and_then(|agent| agent.strip_prefix("glacis/")?.parse::<Id>().ok());
        let contact = Contact { name: &name, version: version.as_deref(), applied: query.after };
        // A database that takes no writes can still tell a node that port 25 was closed.
        if let Err(error) = app.store.acknowledge(feed, contact).await {
            warn!("could not note how far node {name} has come: {error}");
        }
    }
    let wait = Duration::from_secs(query.wait.into()).min(MAX_WAIT);
    app.store.await_news(feed, query.after, tokio::time::timeout(wait, app.stopping.cancelled())).await?;

    let batch = app.store.batch(feed, query.after).await?;
    let pieces = stream::try_unfold(batch, async |mut batch| {
        let lines =
            batch.next_lines().await.inspect_err(|error| warn!("a feed's batch was cut off: {error}"));
        lines.map(|lines| lines.map(|lines| (lines, batch)))
    });
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(pieces)).into_response())
}
