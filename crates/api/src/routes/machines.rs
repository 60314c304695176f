//! Machines.

use axum::{Json, http::StatusCode, response::Response};
use glacis_model::catalogue::Sku;
use glacis_wire::{
    api::{
        Page, Paging,
        machine::{Machine, MachineFilter, MachinePatch, NewMachine},
    },
    problem::Code,
};

use super::{Routes, done, saved};
use crate::{
    App,
    caller::{Operator, Staff, StaffOrAttester},
    failure::Reply,
    posted::Posted,
    request::{Body, Listing},
    subject::MachineId,
};

pub(super) fn routes() -> Routes {
    Routes::new().routes(handlers!(list_machines, create_machine[AlreadyExists | InUse])).routes(handlers!(
        get_machine,
        update_machine[InUse | MachineLeased],
        delete_machine[SwitchPending | MachineLeased]
    ))
}

fn sku<'a>(app: &'a App, name: &str) -> Reply<&'a Sku> {
    Ok(app.catalogue.sku(name).map_err(|why| Code::Invalid.because(format!("sku: {why}")))?)
}

/// List the machines
#[utoipa::path(get, path = "/v1/machines", tag = "machines", params(MachineFilter, Paging),
    responses((status = 200, body = Page<Machine>)))]
async fn list_machines(
    caller: Staff,
    Listing(filter, paging): Listing<MachineFilter>,
) -> Reply<Json<Page<Machine>>> {
    Ok(Json(caller.read().await?.machines(&filter, &paging).await?))
}

/// Register a machine
#[utoipa::path(post, path = "/v1/machines", tag = "machines", request_body = NewMachine,
    responses((status = 201, body = Machine)))]
async fn create_machine(caller: Operator, Posted(new, once): Posted<NewMachine>) -> Reply<Response> {
    let sku = sku(&caller.app, &new.sku)?;
    let mut change = once.begin(&caller).await?;
    let machine = change.create_machine(&new, sku).await?;
    once.commit(change, machine).await
}

/// Show a machine
#[utoipa::path(get, path = "/v1/machines/{id}", tag = "machines", responses((status = 200, body = Machine)))]
async fn get_machine(caller: StaffOrAttester, MachineId(id): MachineId) -> Reply<Json<Machine>> {
    Ok(Json(caller.read().await?.machine(&id).await?))
}

/// Change a machine; null clears a field
#[utoipa::path(patch, path = "/v1/machines/{id}", tag = "machines", request_body = MachinePatch,
    responses((status = 200, body = Machine)))]
async fn update_machine(
    caller: Operator,
    MachineId(id): MachineId,
    Body(patch): Body<MachinePatch>,
) -> Reply<Json<Machine>> {
    let sku = patch.sku.as_ref().map(|name| sku(&caller.app, name)).transpose()?;
    let mut change = caller.change().await?;
    let machine = change.update_machine(&id, &patch, sku).await?;
    saved(change, machine).await
}

/// Delete a machine that is not leased
#[utoipa::path(delete, path = "/v1/machines/{id}", tag = "machines", responses((status = 204)))]
async fn delete_machine(caller: Operator, MachineId(id): MachineId) -> Reply<StatusCode> {
    let mut change = caller.change().await?;
    change.delete_machine(&id).await?;
    done(change).await
}
