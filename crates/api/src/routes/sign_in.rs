//! One-time links, with which the billing system signs its customers in to the console.

use std::sync::Arc;

use axum::{
    Extension, Json,
    extract::{FromRequestParts, Request, State},
    http::{StatusCode, header::HOST, request::Parts, uri::Authority},
};
use glacis_control::spent_link;
use glacis_store::{Actor, Lane};
use glacis_wire::{
    api::token::{IssuedToken, NewSignInLink, SignIn, SignInLink},
    problem::Code,
};
use utoipa_axum::routes;

use super::{Routes, saved};
use crate::{
    App,
    caller::Staff,
    connection_table::Connection,
    connections::OverTls,
    failure::{Failure, Reply},
    limits,
    request::{Body, read_object, typed},
    subject::CustomerId,
};

const MAX_SIGN_IN_BODY: usize = 1 << 10;

pub(super) fn routes() -> Routes {
    Routes::new().routes(handlers!(create_sign_in_link)).routes(routes!(sign_in))
}

/// Where browsers reach the API: `public_url`, or else where this request was sent.
struct PublicUrl(String);

impl FromRequestParts<App> for PublicUrl {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Reply<Self> {
        if let Some(url) = &app.config.public_url {
            return Ok(Self(url.trim_end_matches('/').to_owned()));
        }
        let host = parts.headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let host = host
            .ok_or_else(|| Code::BadParameter.because("Host: it is missing, and [api] has no public_url"))?;
        let is_secure = parts.extensions.get::<OverTls>().is_some()
            || parts.headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
        Ok(Self(format!("{}://{host}", if is_secure { "https" } else { "http" })))
    }
}

/// Make a link that signs a customer in to the console
///
/// It works once, within five minutes, so ask for it when the customer clicks. The session lasts twelve hours.
#[utoipa::path(post, path = "/v1/customers/{id}/sign-in-links", tag = "tokens", request_body = NewSignInLink,
    responses((status = 201, body = SignInLink)))]
async fn create_sign_in_link(
    caller: Staff,
    CustomerId(id): CustomerId,
    PublicUrl(base): PublicUrl,
    Body(new): Body<NewSignInLink>,
) -> Reply<(StatusCode, Json<SignInLink>)> {
    let mut change = caller.change().await?;
    let (code, expires_at) = change.create_sign_in_link(&id, &new).await?;
    // A browser sends no fragment, so the code reaches no proxy's log.
    let link = SignInLink { url: format!("{base}/console/#/sign-in/{code}"), expires_at };
    Ok((StatusCode::CREATED, saved(change, link).await?))
}

/// Trade a sign-in link's code for a session; it needs no token
#[utoipa::path(post, path = "/v1/sign-in", tag = "tokens", request_body = SignIn, responses((status = 201, body = IssuedToken)))]
async fn sign_in(
    State(app): State<App>,
    Extension(connection): Extension<Arc<Connection>>,
    request: Request,
) -> Reply<(StatusCode, Json<IssuedToken>)> {
    limits::charge_address(request.extensions(), &app, &connection)?;
    let SignIn { code } = typed(&read_object(request, MAX_SIGN_IN_BODY).await?)?;
    let _turn = app.admission.address_turn(&connection).await;
    // A wrong code must not get as far as the lock that all changes share.
    if !app.control.in_lane(Lane::Public).glance().await?.has_sign_in_link(&code).await? {
        return Err(spent_link().into());
    }
    let mut change = app.control.in_lane(Lane::Customers).change(Actor::system()).await?;
    let session = change.sign_in(&code).await?;
    Ok((StatusCode::CREATED, saved(change, session).await?))
}
