//! `ETag` and `If-Match`, with which two people do not overwrite each other.
//!
//! A route's object is the one that its path begins with. So the tag of a lease is also the condition for a change of
//! its modes, and that of an address for its PTR or its port 25.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use axum::{
    extract::{FromRequestParts, MatchedPath, Request},
    http::{
        HeaderValue,
        header::{ETAG, IF_MATCH, IF_NONE_MATCH},
        request::Parts,
    },
    middleware::Next,
    response::Response,
};
use glacis_control::{Condition, Control, Expected, Resource};
use glacis_model::net::parse_address;
use glacis_wire::problem::Code;

use crate::{App, failure::Reply, request::At};

/// The routes whose GET gives a tag.
const TAGGED: [&str; 11] = [
    "/v1/addresses/{ip}",
    "/v1/addresses/{ip}/delegation",
    "/v1/addresses/{ip}/ptr",
    "/v1/blocklists/{name}",
    "/v1/customers/{id}",
    "/v1/customers/{id}/records/{label}",
    "/v1/leases/{id}",
    "/v1/machines/{id}",
    "/v1/pools/{id}",
    "/v1/records/{label}",
    "/v1/sites/{id}",
];
/// What is posted to these is a report or a look-up, and changes no setting.
const REPORTS: &[&str] = &["/applied", "/attacks", "/check", "/counters", "/nonce", "/probes", "/status"];

pub(crate) fn gives_tag(route: &str) -> bool {
    TAGGED.contains(&route)
}

/// Whether a write to this route can have `If-Match`.
pub(crate) fn takes_condition(route: &str) -> bool {
    TAGGED.iter().any(|object| route.starts_with(object)) && !REPORTS.iter().any(|last| route.ends_with(last))
}

/// Carries the object's version out to [`tag`].
#[derive(Clone, Default)]
struct Version(Arc<OnceLock<String>>);

async fn resource(route: &str, parts: &mut Parts, app: &App) -> Reply<Resource> {
    let At::<HashMap<String, String>>(mut path) = At::from_request_parts(parts, app).await?;
    let name = ["id", "ip", "name"].iter().find_map(|name| path.remove(*name)).unwrap_or_default();
    Ok(match (route.split('/').nth(2), path.remove("label")) {
        (_, Some(label)) => Resource::Record { owner: name, label },
        (Some("addresses"), _) => Resource::Address(
            parse_address(&name).map_err(|why| Code::BadParameter.because(why.to_string()))?,
        ),
        (Some("blocklists"), _) => Resource::Blocklist(name),
        (Some("customers"), _) => Resource::Customer(name),
        (Some("leases"), _) => Resource::Lease(name),
        (Some("machines"), _) => Resource::Machine(name),
        (Some("pools"), _) => Resource::Pool(name),
        _ => Resource::Site(name),
    })
}

/// Gives a write's condition, or notes the version for a read.
pub(crate) async fn prepare(parts: &mut Parts, control: &Control, app: &App) -> Reply<Option<Condition>> {
    let (Some(route), Some(Version(outcome))) =
        (parts.extensions.get::<MatchedPath>().cloned(), parts.extensions.get().cloned())
    else {
        return Ok(None);
    };
    let route = route.as_str();
    if parts.method.is_safe() {
        // The version is read before the answer is. If a change comes between, the tag fails a later write, which is safe.
        if gives_tag(route)
            && let Some(version) =
                resource(route, parts, app).await?.version(&mut control.glance().await?).await?
        {
            outcome.get_or_init(|| version);
        }
        return Ok(None);
    }
    let headers =
        parts.headers.get_all(IF_MATCH).iter().map(|header| String::from_utf8_lossy(header.as_bytes()));
    let headers = Vec::from_iter(headers);
    let must_be_new = parts.headers.get(IF_NONE_MATCH).is_some_and(|value| value == "*");
    if headers.is_empty() && !must_be_new {
        return Ok(None);
    }
    if !takes_condition(route) {
        return Err(Code::BadParameter.because("If-Match: this route has no object with an ETag").into());
    }
    // A proxy that compresses answers marks their tags as weak, and shells take the quotes off.
    let tags = headers.iter().flat_map(|header| header.split(','));
    let versions =
        Vec::from_iter(tags.map(|tag| tag.trim().trim_start_matches("W/").trim_matches('"').to_owned()));
    let expected = match &versions[..] {
        [] => Expected::Absent,
        [only] if only == "*" => Expected::Present,
        _ => Expected::Versions(versions),
    };
    Ok(Some(Condition { resource: resource(route, parts, app).await?, expected, outcome }))
}

/// Adds the `ETag` to the answer of a read, or of a conditional write, that worked.
pub(crate) async fn tag(mut request: Request, next: Next) -> Response {
    let version = Version::default();
    request.extensions_mut().insert(version.clone());
    let mut response = next.run(request).await;
    if let Some(version) = version.0.get().filter(|_| response.status().is_success())
        && let Ok(value) = HeaderValue::try_from(format!("\"{version}\""))
    {
        response.headers_mut().insert(ETAG, value);
    }
    response
}
