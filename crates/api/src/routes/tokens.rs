//! Tokens.

use axum::{Json, http::StatusCode};
use glacis_store::Db;
use glacis_wire::{
    api::{
        Page, Paging,
        token::{IssuedToken, NewCustomerToken, NewToken, Role, Token, TokenFilter},
    },
    problem::Problem,
};

use super::{Routes, done, saved};
use crate::{
    caller::{Anyone, Caller, Operator, StaffOrOwner, found},
    failure::Reply,
    request::{At, Body, Listing},
    subject::CustomerId,
};

type Issued = Reply<(StatusCode, Json<IssuedToken>)>;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(handlers!(whoami))
        .routes(handlers!(list_tokens, create_token[TokenLimit]))
        .routes(handlers!(get_token, revoke_token[LastOperatorToken]))
        .routes(handlers!(create_customer_token[TokenLimit]))
}

/// Show the token that made this request
#[utoipa::path(get, path = "/v1/whoami", tag = "tokens", responses((status = 200, body = Token)))]
async fn whoami(caller: Anyone) -> Json<Token> {
    Json(caller.token.clone())
}

/// List the tokens that are not revoked
///
/// A provisioner sees those of customers, and a customer its own.
#[utoipa::path(get, path = "/v1/tokens", tag = "tokens", params(TokenFilter, Paging),
    responses((status = 200, body = Page<Token>)))]
async fn list_tokens(
    caller: StaffOrOwner,
    Listing(mut filter, paging): Listing<TokenFilter>,
) -> Reply<Json<Page<Token>>> {
    caller.narrow(&mut filter.customer)?;
    if caller.token.role != Role::Operator && *filter.role.get_or_insert(Role::Customer) != Role::Customer {
        return Ok(Json(Page { items: Vec::new(), next_cursor: None }));
    }
    Ok(Json(caller.read().await?.tokens(&filter, &paging).await?))
}

/// Make a token of any role
#[utoipa::path(post, path = "/v1/tokens", tag = "tokens", request_body = NewToken,
    responses((status = 201, body = IssuedToken)))]
async fn create_token(caller: Operator, Body(new): Body<NewToken>) -> Issued {
    issue(&caller, new).await
}

/// Make a token for a customer
#[utoipa::path(post, path = "/v1/customers/{id}/tokens", tag = "tokens", request_body = NewCustomerToken,
    responses((status = 201, body = IssuedToken)))]
async fn create_customer_token(
    caller: StaffOrOwner,
    CustomerId(id): CustomerId,
    Body(new): Body<NewCustomerToken>,
) -> Issued {
    let customer = Some(id.parse().map_err(|_| Problem::not_found("customer", &id))?);
    let expires_at = new.expires_at.into_iter().chain(caller.latest_expiry()).min();
    let NewCustomerToken { name, read_only, .. } = new;
    issue(&caller, NewToken { customer, name, read_only, expires_at, ..NewToken::of(Role::Customer) }).await
}

async fn issue(caller: &Caller, new: NewToken) -> Issued {
    let mut change = caller.change().await?;
    let issued = change.create_token(&new).await?;
    Ok((StatusCode::CREATED, saved(change, issued).await?))
}

/// Show a token, without its secret
#[utoipa::path(get, path = "/v1/tokens/{id}", tag = "tokens", responses((status = 200, body = Token)))]
async fn get_token(caller: StaffOrOwner, At(id): At) -> Reply<Json<Token>> {
    Ok(Json(visible_token(&caller, &mut caller.read().await?, &id).await?))
}

/// Revoke a token
#[utoipa::path(delete, path = "/v1/tokens/{id}", tag = "tokens", responses((status = 204)))]
async fn revoke_token(caller: StaffOrOwner, At(id): At) -> Reply<StatusCode> {
    let mut change = caller.change().await?;
    visible_token(&caller, &mut change, &id).await?;
    change.revoke_token(&id).await?;
    done(change).await
}

async fn visible_token(caller: &Caller, db: &mut Db, id: &str) -> Reply<Token> {
    let token = db.token(id).await?;
    let of_customer = token.role == Role::Customer && caller.sees(token.customer.as_deref());
    found(caller.token.role == Role::Operator || of_customer, "token", id).map(|()| token)
}
