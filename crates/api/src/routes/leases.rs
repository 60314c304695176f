//! Leases.

use axum::{Json, http::StatusCode, response::Response};
use glacis_model::net::Family;
use glacis_store::Named;
use glacis_wire::{
    api::{
        Empty, Page, Paging,
        address::Address,
        lease::{Lease, LeaseFilter, LeaseMove, LeasePatch, MAX_EXTRA_ADDRESSES, NewLease},
        network::NetworkQuery,
        token::Role,
    },
    filter_state::{Modes, ModesPatch},
    network_config,
    problem::Code,
};
use utoipa_axum::routes;

use super::{Routes, done};
use crate::{
    blocklists::deliver,
    caller::{Operator, Staff, StaffOrOwner},
    failure::Reply,
    posted::Posted,
    request::{At, Body, Listing, Params},
    subject::OwnLease,
};

/// Each address given back rests, so without a limit one customer could leave a site with none.
const MAX_RETURNS_A_DAY: u64 = 2 * MAX_EXTRA_ADDRESSES as u64;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_leases, start_lease))
        .routes(routes!(get_lease, update_lease, end_lease))
        .routes(routes!(lease_network))
        .routes(routes!(move_lease))
        .routes(routes!(set_lease_modes, patch_lease_modes))
        .routes(routes!(add_address))
}

/// List leases
#[utoipa::path(get, path = "/v1/leases", tag = "leases", params(LeaseFilter, Paging),
    responses((status = 200, body = Page<Lease>)))]
async fn list_leases(
    caller: StaffOrOwner,
    Listing(mut filter, paging): Listing<LeaseFilter>,
) -> Reply<Json<Page<Lease>>> {
    caller.narrow(&mut filter.customer)?;
    let mut db = caller.read().await?;
    let leases = db.leases(&filter, &paging).await?;
    caller.with_effects(&mut db, leases).await
}

/// Lease a machine to a customer, with an IPv4 address and a /64
#[utoipa::path(post, path = "/v1/leases", tag = "leases", request_body = NewLease, responses((status = 201, body = Lease)))]
async fn start_lease(caller: Staff, Posted(new, once): Posted<NewLease>) -> Reply<Response> {
    let mut db = caller.read().await?;
    let machine = db.stored_id(Named::Machine, &new.machine).await?;
    let site = db.machine(&machine).await?.site;
    drop(db);
    let wanted = (&*site, &[Family::V4, Family::V6][..]);
    deliver(&caller, &once, wanted, &new, |change, new| Box::pin(change.start_lease(new))).await
}

/// Show a lease
#[utoipa::path(get, path = "/v1/leases/{id}", tag = "leases", responses((status = 200, body = Lease)))]
async fn get_lease(caller: StaffOrOwner, At(id): At) -> Reply<Json<Lease>> {
    let mut db = caller.read().await?;
    let lease = caller.lease(&mut db, &id).await?;
    caller.with_effect(&mut db, lease).await
}

/// The network configuration of a lease's machine, as a file to install
///
/// Each file begins with the line `# File: PATH`. There is one, except for networkd with a VLAN, which has three.
#[utoipa::path(get, path = "/v1/leases/{id}/network", tag = "leases", params(NetworkQuery),
    responses((status = 200, body = String, content_type = "text/plain")))]
async fn lease_network(
    caller: StaffOrOwner,
    At(id): At,
    Params(query): Params<NetworkQuery>,
) -> Reply<String> {
    let lease = caller.lease(&mut caller.read().await?, &id).await?;
    let ended = || Code::LeaseEnded.because(format!("lease {id} has ended, and has no addresses"));
    Ok(network_config::render(&lease.network.ok_or_else(ended)?, &lease.site, &query)?)
}

/// Upgrade a lease's port, or change its reference
#[utoipa::path(patch, path = "/v1/leases/{id}", tag = "leases", request_body = LeasePatch,
    responses((status = 200, body = Lease)))]
async fn update_lease(caller: Staff, At(id): At, Body(patch): Body<LeasePatch>) -> Reply<Json<Lease>> {
    let mut change = caller.change().await?;
    let lease = change.update_lease(&id, &patch).await?;
    caller.saved_with_effect(change, lease).await
}

/// End a lease, and withdraw its addresses, records and grants
#[utoipa::path(delete, path = "/v1/leases/{id}", tag = "leases", responses((status = 204)))]
async fn end_lease(caller: Staff, At(id): At) -> Reply<StatusCode> {
    let mut change = caller.change().await?;
    change.end_lease(&id).await?;
    done(change).await
}

/// Move a lease, with all that it has, to a replacement machine
#[utoipa::path(post, path = "/v1/leases/{id}/move", tag = "leases", request_body = LeaseMove,
    responses((status = 200, body = Lease)))]
async fn move_lease(caller: Staff, At(id): At, Body(to): Body<LeaseMove>) -> Reply<Json<Lease>> {
    let mut change = caller.change().await?;
    let lease = change.move_lease(&id, &to.machine).await?;
    caller.saved_with_effect(change, lease).await
}

/// Set the modes of the filter's jobs for one lease; one that is left out follows the site
#[utoipa::path(put, path = "/v1/leases/{id}/modes", tag = "leases", request_body = Modes,
    responses((status = 200, body = Lease)))]
async fn set_lease_modes(caller: Operator, At(id): At, Body(modes): Body<Modes>) -> Reply<Json<Lease>> {
    let mut change = caller.change().await?;
    let lease = change.set_lease_modes(&id, modes).await?;
    caller.saved_with_effect(change, lease).await
}

/// Change the modes of the named jobs for one lease; null makes one follow the site
#[utoipa::path(patch, path = "/v1/leases/{id}/modes", tag = "leases", request_body = ModesPatch,
    responses((status = 200, body = Lease)))]
async fn patch_lease_modes(
    caller: Operator,
    At(id): At,
    Body(patch): Body<ModesPatch>,
) -> Reply<Json<Lease>> {
    let mut change = caller.change().await?;
    let modes = change.running_lease(&id).await?.modes.patched(patch);
    let lease = change.set_lease_modes(&id, modes).await?;
    caller.saved_with_effect(change, lease).await
}

/// Add an IPv4 address to a lease
#[utoipa::path(post, path = "/v1/leases/{id}/addresses", tag = "leases", request_body = Empty,
    responses((status = 201, body = Address)))]
async fn add_address(
    caller: StaffOrOwner,
    OwnLease(id): OwnLease,
    Posted(_empty, once): Posted<Empty>,
) -> Reply<Response> {
    let mut db = caller.read().await?;
    let site = caller.lease(&mut db, &id).await?.site;
    if caller.token.role == Role::Customer {
        if !caller.app.config.self_service_addresses {
            return Err(Code::Forbidden.because("extra addresses are ordered from the operator").into());
        }
        if db.returned_lately(&id).await? >= MAX_RETURNS_A_DAY {
            let detail =
                format!("lease {id} gave back {MAX_RETURNS_A_DAY} addresses within a day; try tomorrow");
            return Err(Code::AddressLimit.because(detail).into());
        }
    }
    drop(db);
    deliver(&caller, &once, (&site, &[Family::V4]), &id, |change, id| Box::pin(change.add_address(id))).await
}
