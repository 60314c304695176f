//! The routes, one file to a subject.

/// The handlers of one path. Each may be followed by the problems that are particular to it, as in
/// `delete_site[InUse]`. The OpenAPI document gets those, and the roles of each handler's first argument.
macro_rules! handlers {
    ($($handler:ident $([$($code:ident)|+])?),+) => {{
        let mut route = utoipa_axum::routes!($($handler),+);
        $(
            let codes = [$($(glacis_wire::problem::Code::$code),+)?];
            crate::openapi::declare(&mut route.1, stringify!($handler), $handler, &codes);
        )+
        route
    }};
}

mod addresses;
mod attacks;
mod attestations;
mod blocklists;
pub(crate) mod changes;
mod customers;
mod dns_keys;
mod events;
mod feeds;
mod geofeed;
pub(crate) mod health;
mod holds;
mod import;
pub(crate) mod latency;
mod leases;
mod machines;
mod networks;
mod nodes;
mod overrides;
mod pools;
mod records;
mod rules;
mod search;
mod sign_in;
mod sites;
mod skus;
mod tokens;
mod traffic;
mod webhooks;
mod zones;

use axum::{
    Json, Router,
    body::Bytes,
    http::{Method, StatusCode, Uri, header::CONTENT_TYPE},
    routing::get,
};
use glacis_control::Change;
use glacis_wire::problem::Code;
use utoipa_axum::router::OpenApiRouter;

use crate::{
    App, console,
    failure::{Failure, Reply},
    openapi,
};

type Routes = OpenApiRouter<App>;

pub(crate) fn router() -> Router<App> {
    let subjects = [
        addresses::routes(),
        attacks::routes(),
        attestations::routes(),
        blocklists::routes(),
        changes::routes(),
        customers::routes(),
        dns_keys::routes(),
        events::routes(),
        feeds::routes(),
        geofeed::routes(),
        health::routes(),
        holds::routes(),
        import::routes(),
        latency::routes(),
        leases::routes(),
        machines::routes(),
        networks::routes(),
        nodes::routes(),
        overrides::routes(),
        pools::routes(),
        records::routes(),
        rules::routes(),
        search::routes(),
        sign_in::routes(),
        sites::routes(),
        skus::routes(),
        tokens::routes(),
        traffic::routes(),
        webhooks::routes(),
        zones::routes(),
    ];
    let (router, document) =
        subjects.into_iter().fold(Routes::with_openapi(openapi::base()), Routes::merge).split_for_parts();
    let document = Bytes::from(openapi::finish(&document).to_string());
    router
        .route("/openapi.json", get(async move || ([(CONTENT_TYPE, "application/json")], document)))
        .merge(console::router())
        .fallback(no_route)
        .method_not_allowed_fallback(wrong_method)
}

async fn no_route(uri: Uri) -> Failure {
    Code::NoRoute.because(format!("there is no route {}; /openapi.json lists them all", uri.path())).into()
}

async fn wrong_method(method: Method, uri: Uri) -> Failure {
    Code::MethodNotAllowed.because(format!("{} does not take {method}", uri.path())).into()
}

/// Commits a change and answers with `value`.
async fn saved<T>(change: Change, value: T) -> Reply<Json<T>> {
    change.commit().await?;
    Ok(Json(value))
}

/// Commits a change and answers with no body.
async fn done(change: Change) -> Reply<StatusCode> {
    change.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}
