//! Leases.

use axum::{Json, http::StatusCode, response::Response};
use glacis_control::Wanted;
use glacis_model::net::Family;
use glacis_store::Named;
use glacis_wire::{
    api::{
        Page, Paging,
        address::{Address, Holding, NewAddress},
        lease::{Lease, LeaseFilter, LeaseMove, LeasePatch, NewLease},
        network::NetworkQuery,
        token::Role,
    },
    filter_state::{Modes, ModesPatch},
    network_config,
    problem::Code,
};

use super::{Routes, done};
use crate::{
    caller::{Operator, Staff, StaffOrOwner},
    failure::Reply,
    posted::Posted,
    request::{Body, Listing, Paged, Params},
    subject::LeaseId,
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(handlers!(
            list_leases,
            start_lease[PoolExhausted
                | BlocklistBroken
                | MachineLeased
                | SwitchPending
                | NotUpgradable
                | NotAttested
                | AttestationFailed]
        ))
        .routes(handlers!(get_lease, update_lease[LeaseEnded | NotUpgradable], end_lease))
        .routes(handlers!(lease_network[LeaseEnded | NoGateway]))
        .routes(handlers!(
            move_lease[LeaseEnded
                | MachineLeased
                | OtherSite
                | SwitchPending
                | OtherHardware
                | NotAttested
                | AttestationFailed
                | InUse]
        ))
        .routes(handlers!(set_lease_modes[LeaseEnded], patch_lease_modes[LeaseEnded]))
        .routes(handlers!(
            list_holdings,
            add_address[LeaseEnded | AddressLimit | PoolExhausted | BlocklistBroken | NotFree | OtherSite]
        ))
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
    let mut db = caller.glance().await?;
    let machine = db.stored_id(Named::Machine, &new.machine).await?;
    let site = db.machine(&machine).await?.site;
    drop(db);
    let wanted = Wanted { site: &site, families: &[Family::V4, Family::V6], prefers_unlisted: false };
    once.deliver(&caller, wanted, &new, |change, new| Box::pin(change.start_lease(new))).await
}

/// Show a lease
#[utoipa::path(get, path = "/v1/leases/{id}", tag = "leases", responses((status = 200, body = Lease)))]
async fn get_lease(caller: StaffOrOwner, LeaseId(id): LeaseId) -> Reply<Json<Lease>> {
    let mut db = caller.read().await?;
    let lease = db.lease(&id).await?;
    caller.with_effect(&mut db, lease).await
}

/// The network configuration of a lease's machine, as a file to install
///
/// Each file begins with the line `# File: PATH`. There is one, except that networkd has two more for each VLAN.
#[utoipa::path(get, path = "/v1/leases/{id}/network", tag = "leases", params(NetworkQuery),
    responses((status = 200, body = String, content_type = "text/plain")))]
async fn lease_network(
    caller: StaffOrOwner,
    LeaseId(id): LeaseId,
    Params(query): Params<NetworkQuery>,
) -> Reply<String> {
    let lease = caller.read().await?.lease(&id).await?;
    let ended = || Code::LeaseEnded.because(format!("lease {id} has ended, and has no addresses"));
    Ok(network_config::render(&lease.network.ok_or_else(ended)?, &lease.site, &query)?)
}

/// Upgrade a lease's port, or change its reference
#[utoipa::path(patch, path = "/v1/leases/{id}", tag = "leases", request_body = LeasePatch,
    responses((status = 200, body = Lease)))]
async fn update_lease(
    caller: Staff,
    LeaseId(id): LeaseId,
    Body(patch): Body<LeasePatch>,
) -> Reply<Json<Lease>> {
    let mut change = caller.change().await?;
    let lease = change.update_lease(&id, &patch).await?;
    caller.saved_with_effect(change, lease).await
}

/// End a lease, and withdraw its addresses, records and grants
#[utoipa::path(delete, path = "/v1/leases/{id}", tag = "leases", responses((status = 204)))]
async fn end_lease(caller: Staff, LeaseId(id): LeaseId) -> Reply<StatusCode> {
    let mut change = caller.change().await?;
    change.end_lease(&id).await?;
    done(change).await
}

/// Move a lease, with all that it has, to a replacement machine
#[utoipa::path(post, path = "/v1/leases/{id}/move", tag = "leases", request_body = LeaseMove,
    responses((status = 200, body = Lease)))]
async fn move_lease(caller: Staff, LeaseId(id): LeaseId, Body(to): Body<LeaseMove>) -> Reply<Json<Lease>> {
    let mut change = caller.change().await?;
    let lease = change.move_lease(&id, &to).await?;
    caller.saved_with_effect(change, lease).await
}

/// Set the modes of the filter's jobs for one lease; one that is left out follows the site
#[utoipa::path(put, path = "/v1/leases/{id}/modes", tag = "leases", request_body = Modes,
    responses((status = 200, body = Lease)))]
async fn set_lease_modes(
    caller: Operator,
    LeaseId(id): LeaseId,
    Body(modes): Body<Modes>,
) -> Reply<Json<Lease>> {
    let mut change = caller.change().await?;
    let lease = change.set_lease_modes(&id, modes).await?;
    caller.saved_with_effect(change, lease).await
}

/// Change the modes of the named jobs for one lease; null makes one follow the site
#[utoipa::path(patch, path = "/v1/leases/{id}/modes", tag = "leases", request_body = ModesPatch,
    responses((status = 200, body = Lease)))]
async fn patch_lease_modes(
    caller: Operator,
    LeaseId(id): LeaseId,
    Body(patch): Body<ModesPatch>,
) -> Reply<Json<Lease>> {
    let mut change = caller.change().await?;
    let modes = change.running_lease(&id).await?.modes.patched(patch);
    let lease = change.set_lease_modes(&id, modes).await?;
    caller.saved_with_effect(change, lease).await
}

/// List the addresses that a lease has or had, oldest first
#[utoipa::path(get, path = "/v1/leases/{id}/addresses", tag = "leases", params(Paging),
    responses((status = 200, body = Page<Holding>)))]
async fn list_holdings(
    caller: StaffOrOwner,
    LeaseId(id): LeaseId,
    Paged(paging): Paged,
) -> Reply<Json<Page<Holding>>> {
    Ok(Json(caller.glance().await?.holdings(&id, &paging).await?))
}

/// Add an IPv4 address to a lease
///
/// To renumber with an overlap: add the chosen address, make it the first, and later give the old one back.
#[utoipa::path(post, path = "/v1/leases/{id}/addresses", tag = "leases", request_body = NewAddress,
    responses((status = 201, body = Address)))]
async fn add_address(
    caller: StaffOrOwner,
    LeaseId(id): LeaseId,
    Posted(new, once): Posted<NewAddress>,
) -> Reply<Response> {
    if caller.token.role == Role::Customer {
        if !caller.app.config.self_service_addresses {
            return Err(Code::Forbidden.because("extra addresses are ordered from the operator").into());
        }
        if new.address.is_some() {
            return Err(Code::Forbidden
                .because("only the operator can choose which address is added")
                .into());
        }
    }
    if let Some(chosen) = new.address {
        caller.app.blocklists.check_now(chosen.into()).await?;
        let mut change = once.begin(&caller).await?;
        let address = change.add_address(&id, Some(chosen)).await?;
        return once.commit(change, address).await;
    }
    let site = caller.glance().await?.lease_row(&id).await?.site;
    let wanted = Wanted { site: &site, families: &[Family::V4], prefers_unlisted: false };
    once.deliver(&caller, wanted, &id, |change, id| Box::pin(change.add_address(id, None))).await
}
