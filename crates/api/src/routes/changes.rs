//! Whether a change has reached every node.

use std::time::Duration;

use axum::{
    Json,
    body::HttpBody,
    extract::{Request, State},
    http::HeaderValue,
    middleware::Next,
    response::Response,
};
use glacis_wire::{
    api::node::{Spread, SpreadQuery},
    feed::Cursor,
    problem::Code,
};
use tokio::time::{Instant, sleep};

use super::Routes;
use crate::{
    App,
    caller::Staff,
    failure::Reply,
    limits::MAX_WAIT,
    request::{At, Params},
};

/// The header that names the state which holds a request's change.
pub(crate) const STATE_HEADER: &str = "glacis-state";
const LOOK_EVERY: Duration = Duration::from_millis(20);

pub(super) fn routes() -> Routes {
    Routes::new().routes(handlers!(spread))
}

/// Whether a change has reached every node
#[utoipa::path(get, path = "/v1/changes/{state}", tag = "nodes", responses((status = 200, body = Spread)),
    params(("state" = String, Path, description = "The `Glacis-State` header of a write's answer, or `latest`",
        example = "latest"), SpreadQuery))]
async fn spread(caller: Staff, At(state): At, Params(query): Params<SpreadQuery>) -> Reply<Json<Spread>> {
    let state = match state.as_str() {
        "latest" => caller.read().await?.cursor().await?,
        text => text.parse::<Cursor>().map_err(|why| Code::BadParameter.because(why.to_string()))?,
    };
    let deadline = Instant::now() + Duration::from_secs(query.wait.into()).min(MAX_WAIT);
    loop {
        let spread = caller.read().await?.spread(state).await?;
        if spread.reached || Instant::now() >= deadline || caller.app.stopping.is_cancelled() {
            return Ok(Json(spread));
        }
        sleep(LOOK_EVERY).await;
    }
}

/// Adds [`STATE_HEADER`] to the answer of each write that worked. A streamed answer begins before its change is made.
pub(crate) async fn stamp(State(app): State<App>, request: Request, next: Next) -> Response {
    let writes = !request.method().is_safe();
    let mut response = next.run(request).await;
    if writes
        && response.status().is_success()
        && response.body().size_hint().exact().is_some()
        && let Some(state) = app.control.committed()
        && let Ok(value) = HeaderValue::try_from(state.to_string())
    {
        response.headers_mut().insert(STATE_HEADER, value);
    }
    response
}
