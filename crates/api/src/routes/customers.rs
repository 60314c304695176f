//! Customers.

use axum::{Json, http::StatusCode, response::Response};
use glacis_wire::api::{
    Page, Paging,
    customer::{Customer, CustomerFilter, CustomerPatch, NewCustomer},
};

use super::{Routes, done, saved};
use crate::{
    caller::{Staff, StaffOrOwner},
    failure::Reply,
    posted::Posted,
    request::{Body, Listing},
    subject::CustomerId,
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(handlers!(list_customers, create_customer[AlreadyExists | ForeignName]))
        .routes(handlers!(get_customer, update_customer, delete_customer[InUse]))
}

/// List the customers
#[utoipa::path(get, path = "/v1/customers", tag = "customers", params(CustomerFilter, Paging),
    responses((status = 200, body = Page<Customer>)))]
async fn list_customers(
    caller: Staff,
    Listing(filter, paging): Listing<CustomerFilter>,
) -> Reply<Json<Page<Customer>>> {
    Ok(Json(caller.read().await?.customers(&filter, &paging).await?))
}

/// Create a customer
#[utoipa::path(post, path = "/v1/customers", tag = "customers", request_body = NewCustomer,
    responses((status = 201, body = Customer)))]
async fn create_customer(caller: Staff, Posted(new, once): Posted<NewCustomer>) -> Reply<Response> {
    let mut change = once.begin(&caller).await?;
    let customer = change.create_customer(&new).await?;
    once.commit(change, customer).await
}

/// Show a customer
#[utoipa::path(get, path = "/v1/customers/{id}", tag = "customers", responses((status = 200, body = Customer)))]
async fn get_customer(caller: StaffOrOwner, CustomerId(id): CustomerId) -> Reply<Json<Customer>> {
    Ok(Json(caller.read().await?.customer(&id).await?))
}

/// Change a customer
#[utoipa::path(patch, path = "/v1/customers/{id}", tag = "customers", request_body = CustomerPatch,
    responses((status = 200, body = Customer)))]
async fn update_customer(
    caller: Staff,
    CustomerId(id): CustomerId,
    Body(patch): Body<CustomerPatch>,
) -> Reply<Json<Customer>> {
    let mut change = caller.change().await?;
    let customer = change.update_customer(&id, &patch).await?;
    saved(change, customer).await
}

/// Delete a customer that has no running lease, and revoke its tokens
#[utoipa::path(delete, path = "/v1/customers/{id}", tag = "customers", responses((status = 204)))]
async fn delete_customer(caller: Staff, CustomerId(id): CustomerId) -> Reply<StatusCode> {
    let mut change = caller.change().await?;
    change.delete_customer(&id).await?;
    done(change).await
}
