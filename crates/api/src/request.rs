//! Reading a request's path, query and body, with a problem document for whatever is wrong.

use std::{net::IpAddr, time::Duration};

use axum::{
    extract::{FromRequest, FromRequestParts, Path, Request},
    http::request::Parts,
};
use futures_util::StreamExt;
use glacis_model::net::parse_address;
use glacis_wire::{
    api::{Empty, Paging},
    problem::{Code, Problem},
};
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::{
    App,
    caller::Caller,
    failure::{Failure, Reply, internal},
};

/// The largest body, unless a route gives staff another limit.
pub(crate) const MAX_BODY: usize = 1 << 20;
/// This much more is read and thrown away, so that a client that is still sending gets to see the refusal.
const MAX_DISCARD: usize = 32 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

fn bad_parameter(why: impl ToString) -> Failure {
    Code::BadParameter.because(why.to_string()).into()
}

/// No name has a NUL, and PostgreSQL takes none.
fn refuse_nul(text: &str) -> Reply<()> {
    if text.contains("%00") { Err(bad_parameter("the URL holds a NUL character")) } else { Ok(()) }
}

/// The path's parameters: one value, or a tuple.
pub(crate) struct At<T = String>(pub(crate) T);

impl<T: DeserializeOwned + Send> FromRequestParts<App> for At<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Reply<Self> {
        refuse_nul(parts.uri.path())?;
        Path::from_request_parts(parts, app).await.map(|Path(value)| Self(value)).map_err(bad_parameter)
    }
}

/// The path's one parameter, an address in any spelling.
pub(crate) struct Ip(pub(crate) IpAddr);

impl FromRequestParts<App> for Ip {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Reply<Self> {
        let At::<String>(text) = At::from_request_parts(parts, app).await?;
        parse_address(&text).map(Self).map_err(bad_parameter)
    }
}

fn parse_query<T: DeserializeOwned>(query: &str) -> Reply<T> {
    refuse_nul(query)?;
    serde_urlencoded::from_str(query).map_err(|why| bad_parameter(format!("the query is not valid: {why}")))
}

/// The query string.
pub(crate) struct Params<T>(pub(crate) T);

impl<T: DeserializeOwned> FromRequestParts<App> for Params<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Reply<Self> {
        parse_query(parts.uri.query().unwrap_or_default()).map(Self)
    }
}

/// The query string of a list: its filter and the page.
pub(crate) struct Listing<F>(pub(crate) F, pub(crate) Paging);

impl<F: DeserializeOwned> FromRequestParts<App> for Listing<F> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Reply<Self> {
        let (filter, paging) = split_paging(parts.uri.query().unwrap_or_default())?;
        Ok(Self(parse_query(&filter)?, paging))
    }
}

/// The query string of a list that has no filter.
pub(crate) struct Paged(pub(crate) Paging);

impl FromRequestParts<App> for Paged {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Reply<Self> {
        Listing::<Empty>::from_request_parts(parts, app).await.map(|Listing(_, paging)| Self(paging))
    }
}

fn split_paging(query: &str) -> Reply<(String, Paging)> {
    let paging: Paging = parse_query(query)?;
    if !(1..=Paging::MAX_LIMIT).contains(&paging.size()) {
        return Err(bad_parameter(format!("limit is from 1 to {}", Paging::MAX_LIMIT)));
    }
    let rest = query.split('&').filter(|pair| !pair.starts_with("cursor=") && !pair.starts_with("limit="));
    Ok((rest.collect::<Vec<_>>().join("&"), paging))
}

/// A JSON object, whatever the `Content-Type` says. No body at all is an empty object.
pub(crate) struct Body<T, const LIMIT: usize = MAX_BODY>(pub(crate) T);

impl<T: DeserializeOwned + Send + 'static, const LIMIT: usize> FromRequest<App> for Body<T, LIMIT> {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &App) -> Reply<Self> {
        let text = read_json(request, LIMIT).await?;
        if text.len() <= MAX_BODY {
            return Ok(Self(typed(&text)?));
        }
        // Parsing an import would hold up the other requests of this thread.
        Ok(Self(tokio::task::spawn_blocking(move || typed(&text)).await.map_err(|error| internal(&error))??))
    }
}

/// The text of a JSON object. It is never made into a tree, which can take a hundred times its size.
pub(crate) async fn read_json(request: Request, limit: usize) -> Result<Vec<u8>, Problem> {
    let limit = if Caller::of(request.extensions()).is_tenant() { limit.min(MAX_BODY) } else { limit };
    read_object(request, limit).await
}

/// The same for a request that needs no token.
pub(crate) async fn read_object(request: Request, limit: usize) -> Result<Vec<u8>, Problem> {
    let slow = |_| Code::Timeout.because(format!("the body took more than {} s", BODY_TIMEOUT.as_secs()));
    let mut text = tokio::time::timeout(BODY_TIMEOUT, read_body(request, limit)).await.map_err(slow)??;
    text.drain(..if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 });
    if text.is_empty() {
        text.extend(b"{}");
    }
    match serde_json::from_slice::<IgnoredAny>(&text) {
        Ok(_) if text.trim_ascii_start().starts_with(b"{") => Ok(text),
        Ok(_) => Err(Code::Invalid.because("the body must be a JSON object")),
        Err(why) => Err(Code::BadJson.because(format!("the body is not JSON: {why}"))),
    }
}

async fn read_body(request: Request, limit: usize) -> Result<Vec<u8>, Problem> {
    let too_large =
        || Code::BodyTooLarge.because(format!("the body is over the limit of {} KiB", limit >> 10));
    let announced = axum::body::HttpBody::size_hint(request.body()).lower();
    let waits = request.headers().contains_key("expect");
    if announced > (limit + if waits { 0 } else { MAX_DISCARD }) as u64 {
        return Err(too_large());
    }
    let (mut chunks, mut bytes, mut length) = (request.into_body().into_data_stream(), Vec::new(), 0);
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|why| Code::BadJson.because(format!("the body was cut off: {why}")))?;
        length += chunk.len();
        if length <= limit {
            bytes.extend_from_slice(&chunk);
        } else if length > limit + MAX_DISCARD {
            break;
        }
    }
    if length > limit { Err(too_large()) } else { Ok(bytes) }
}

pub(crate) fn typed<T: DeserializeOwned>(object: &[u8]) -> Result<T, Problem> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(object)).map_err(|why| {
        let (text, cause) = (why.to_string(), why.inner());
        // The field's path says where. The message can quote a value of any length.
        let place = format!(" at line {} column {}", cause.line(), cause.column());
        Code::Invalid.because(text.trim_end_matches(&place).chars().take(600).collect::<String>())
    })
}
