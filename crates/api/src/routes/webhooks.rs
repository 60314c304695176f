//! The endpoints that are told of events.

use axum::{Json, http::StatusCode};
use glacis_store::Db;
use glacis_wire::api::{
    Page, Paging,
    token::Role,
    webhook::{IssuedWebhook, NewWebhook, Webhook, WebhookFilter},
};

use super::{Routes, done, saved};
use crate::{
    caller::{Caller, StaffOrOwner, found},
    failure::Reply,
    request::{At, Body, Listing},
    webhook::check_url,
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(handlers!(list_webhooks, create_webhook[WebhookLimit]))
        .routes(handlers!(get_webhook, delete_webhook))
}

/// A URL can hold a token, so the billing system does not see the operator's own endpoints.
async fn visible(caller: &Caller, db: &mut Db, id: &str) -> Reply<Webhook> {
    let webhook = db.endpoint(id).await?.webhook;
    let is_operators = webhook.customer.is_none() && webhook.role == Role::Operator;
    let sees =
        caller.sees(webhook.customer.as_deref()) && (!is_operators || caller.token.role == Role::Operator);
    found(sees, "webhook", id).map(|()| webhook)
}

/// List the webhooks
///
/// A customer sees its own. A provisioner sees all but those that an operator registered for the staff.
#[utoipa::path(get, path = "/v1/webhooks", tag = "webhooks", params(WebhookFilter, Paging),
    responses((status = 200, body = Page<Webhook>)))]
async fn list_webhooks(
    caller: StaffOrOwner,
    Listing(mut filter, paging): Listing<WebhookFilter>,
) -> Reply<Json<Page<Webhook>>> {
    caller.narrow(&mut filter.customer)?;
    Ok(Json(caller.read().await?.webhooks(&filter, caller.token.role == Role::Operator, &paging).await?))
}

/// Register an endpoint for events
///
/// The answer has the key of its signatures, which is not shown again.
#[utoipa::path(post, path = "/v1/webhooks", tag = "webhooks", request_body = NewWebhook,
    responses((status = 201, body = IssuedWebhook)))]
async fn create_webhook(
    caller: StaffOrOwner,
    Body(new): Body<NewWebhook>,
) -> Reply<(StatusCode, Json<IssuedWebhook>)> {
    let mut customer = new.customer.as_deref().map(str::to_owned);
    caller.narrow(&mut customer)?;
    check_url(&caller.app, &new.url, customer.as_deref()).await?;
    let mut change = caller.change().await?;
    let issued = change.create_webhook(&new.url, new.events, customer).await?;
    Ok((StatusCode::CREATED, saved(change, issued).await?))
}

/// Show a webhook, with its last problem and how many events wait for it
#[utoipa::path(get, path = "/v1/webhooks/{id}", tag = "webhooks", responses((status = 200, body = Webhook)))]
async fn get_webhook(caller: StaffOrOwner, At(id): At) -> Reply<Json<Webhook>> {
    Ok(Json(visible(&caller, &mut caller.read().await?, &id).await?))
}

/// Delete a webhook, and the events that wait for it
#[utoipa::path(delete, path = "/v1/webhooks/{id}", tag = "webhooks", responses((status = 204)))]
async fn delete_webhook(caller: StaffOrOwner, At(id): At) -> Reply<StatusCode> {
    let mut change = caller.change().await?;
    visible(&caller, &mut change, &id).await?;
    change.delete_webhook(&id).await?;
    done(change).await
}
