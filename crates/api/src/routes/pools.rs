//! Pools.

use axum::{Json, http::StatusCode, response::Response};
use glacis_wire::api::{
    Page, Paging,
    pool::{NewPool, Pool, PoolFilter, PoolPatch},
};

use super::{Routes, done, saved};
use crate::{
    caller::{Operator, Staff},
    failure::Reply,
    posted::Posted,
    request::{At, Body, Listing},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(handlers!(list_pools, create_pool[PoolOverlap | AlreadyExists | InUse]))
        .routes(handlers!(get_pool, update_pool[AlreadyExists], delete_pool[InUse]))
}

/// List the pools, with their use
#[utoipa::path(get, path = "/v1/pools", tag = "pools", params(PoolFilter, Paging),
    responses((status = 200, body = Page<Pool>)))]
async fn list_pools(caller: Staff, Listing(filter, paging): Listing<PoolFilter>) -> Reply<Json<Page<Pool>>> {
    Ok(Json(caller.read().await?.pools(&filter, &paging).await?))
}

/// Add a pool to a site
#[utoipa::path(post, path = "/v1/pools", tag = "pools", request_body = NewPool, responses((status = 201, body = Pool)))]
async fn create_pool(caller: Operator, Posted(new, once): Posted<NewPool>) -> Reply<Response> {
    let mut change = once.begin(&caller).await?;
    let pool = change.create_pool(&new).await?;
    once.commit(change, pool).await
}

/// Show a pool
#[utoipa::path(get, path = "/v1/pools/{id}", tag = "pools", responses((status = 200, body = Pool)))]
async fn get_pool(caller: Staff, At(id): At) -> Reply<Json<Pool>> {
    Ok(Json(caller.read().await?.pool(&id).await?))
}

/// Start or stop draining a pool
#[utoipa::path(patch, path = "/v1/pools/{id}", tag = "pools", request_body = PoolPatch,
    responses((status = 200, body = Pool)))]
async fn update_pool(caller: Operator, At(id): At, Body(patch): Body<PoolPatch>) -> Reply<Json<Pool>> {
    let mut change = caller.change().await?;
    let pool = change.update_pool(&id, &patch).await?;
    saved(change, pool).await
}

/// Delete a pool that has no leased address
#[utoipa::path(delete, path = "/v1/pools/{id}", tag = "pools", responses((status = 204)))]
async fn delete_pool(caller: Operator, At(id): At) -> Reply<StatusCode> {
    let mut change = caller.change().await?;
    change.delete_pool(&id).await?;
    done(change).await
}
