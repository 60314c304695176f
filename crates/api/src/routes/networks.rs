//! Private networks, and the switch ports that carry them.

use axum::{Json, http::StatusCode, response::Response};
use glacis_control::{find_lease, switch_inventory};
use glacis_store::Db;
use glacis_wire::{
    api::{
        Page, Paging,
        private_network::{
            AppliedPorts, Join, Member, NewPrivateNetwork, PendingPorts, PrivateNetwork,
            PrivateNetworkFilter, SwitchInventory,
        },
    },
    problem::Code,
};

use super::{Routes, done, saved};
use crate::{
    caller::{Caller, Node, StaffOrOwner, found},
    failure::Reply,
    posted::Posted,
    request::{At, Body, Listing},
    subject::SiteId,
};

/// Room for the versions of a full site's ports.
const MAX_APPLIED_BODY: usize = 8 << 20;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(handlers!(list_networks, create_network[NetworkLimit | NoVlan | SwitchPending]))
        .routes(handlers!(get_network, delete_network[InUse]))
        .routes(handlers!(join_network[LeaseEnded | OtherSite | InUse | SubnetFull], leave_network))
        .routes(handlers!(switch_ports[SwitchPending]))
        .routes(handlers!(acknowledge_switch_ports[SwitchPending]))
}

/// List private networks, with their members
#[utoipa::path(get, path = "/v1/networks", tag = "networks", params(PrivateNetworkFilter, Paging),
    responses((status = 200, body = Page<PrivateNetwork>)))]
async fn list_networks(
    caller: StaffOrOwner,
    Listing(mut filter, paging): Listing<PrivateNetworkFilter>,
) -> Reply<Json<Page<PrivateNetwork>>> {
    caller.narrow(&mut filter.customer)?;
    Ok(Json(caller.read().await?.networks(&filter, &paging).await?))
}

/// Make a private network at a site
#[utoipa::path(post, path = "/v1/networks", tag = "networks", request_body = NewPrivateNetwork,
    responses((status = 201, body = PrivateNetwork)))]
async fn create_network(
    caller: StaffOrOwner,
    Posted(new, once): Posted<NewPrivateNetwork>,
) -> Reply<Response> {
    let mut customer = new.customer.as_ref().map(ToString::to_string);
    caller.narrow(&mut customer)?;
    let customer = customer.ok_or_else(|| Code::Invalid.because("customer: say whose network it is"))?;
    let mut change = once.begin(&caller).await?;
    let network = change.create_network(&customer, &new).await?;
    once.commit(change, network).await
}

async fn visible_network(caller: &Caller, db: &mut Db, id: &str) -> Reply<PrivateNetwork> {
    let network = db.network(id).await?;
    found(caller.sees(Some(&network.customer)), "network", id).map(|()| network)
}

/// The id of the lease that `name` stands for, if the caller may see both that and the network.
async fn visible_lease(caller: &Caller, db: &mut Db, network: &str, name: &str) -> Reply<String> {
    visible_network(caller, db, network).await?;
    let id = find_lease(db, name).await?;
    let lease = db.lease_rows(&[&id]).await?.pop();
    found(lease.is_some_and(|lease| caller.sees(Some(&lease.customer))), "lease", name).map(|()| id)
}

/// Show a private network
#[utoipa::path(get, path = "/v1/networks/{id}", tag = "networks", responses((status = 200, body = PrivateNetwork)))]
async fn get_network(caller: StaffOrOwner, At(id): At) -> Reply<Json<PrivateNetwork>> {
    Ok(Json(visible_network(&caller, &mut caller.read().await?, &id).await?))
}

/// Delete a private network that has no members
#[utoipa::path(delete, path = "/v1/networks/{id}", tag = "networks", responses((status = 204)))]
async fn delete_network(caller: StaffOrOwner, At(id): At) -> Reply<StatusCode> {
    let mut change = caller.change().await?;
    visible_network(&caller, &mut change, &id).await?;
    change.delete_network(&id).await?;
    done(change).await
}

/// Join a lease to a private network, or change its address there
///
/// The lease must be the same customer's, at the same site. It is pending until the switch automation acknowledges its port.
#[utoipa::path(put, path = "/v1/networks/{id}/members/{lease}", tag = "networks", request_body = Join,
    responses((status = 200, body = Member)))]
async fn join_network(
    caller: StaffOrOwner,
    At((id, lease)): At<(String, String)>,
    Body(join): Body<Join>,
) -> Reply<Json<Member>> {
    let mut change = caller.change().await?;
    let lease = visible_lease(&caller, &mut change, &id, &lease).await?;
    let member = change.join_network(&id, &lease, &join).await?;
    saved(change, member).await
}

/// Take a lease out of a private network
#[utoipa::path(delete, path = "/v1/networks/{id}/members/{lease}", tag = "networks", responses((status = 204)))]
async fn leave_network(caller: StaffOrOwner, At((id, lease)): At<(String, String)>) -> Reply<StatusCode> {
    let mut change = caller.change().await?;
    let lease = visible_lease(&caller, &mut change, &id, &lease).await?;
    change.leave_network(&id, &lease).await?;
    done(change).await
}

/// The VLANs that each machine's switch port should have, as an Ansible inventory
#[utoipa::path(get, path = "/v1/sites/{id}/switch-ports", tag = "networks", responses((status = 200, body = SwitchInventory)))]
async fn switch_ports(caller: Node, SiteId(id): SiteId) -> Reply<Json<SwitchInventory>> {
    Ok(Json(switch_inventory(&mut caller.read().await?, &id).await?))
}

/// Acknowledge the switch ports that have been applied
///
/// Memberships then read as active, and the machines and VLAN ids that waited are free again.
#[utoipa::path(post, path = "/v1/sites/{id}/switch-ports/applied", tag = "networks", request_body = AppliedPorts,
    responses((status = 200, body = PendingPorts)))]
async fn acknowledge_switch_ports(
    caller: Node,
    SiteId(id): SiteId,
    Body(applied): Body<AppliedPorts, MAX_APPLIED_BODY>,
) -> Reply<Json<PendingPorts>> {
    let mut change = caller.change().await?;
    let pending = change.acknowledge_ports(&id, &applied).await?;
    saved(change, pending).await
}
