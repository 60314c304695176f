//! Routers' reports of attacks, and what people see of them.

use axum::{
    Json,
    http::{
        StatusCode,
        header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    },
    response::{IntoResponse, Response},
};
use glacis_store::Db;
use glacis_wire::{
    api::{
        Page, Paging,
        attack::{Attack, AttackFilter},
    },
    attack::AttackReport,
    problem::Problem,
};

use super::Routes;
use crate::{
    caller::{Caller, Node, Owner, StaffOrOwner},
    failure::Reply,
    floods::labels,
    request::{At, Body, Listing},
    subject::{LeaseId, NodeSite},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(handlers!(report_attack))
        .routes(handlers!(list_attacks))
        .routes(handlers!(lease_attacks))
        .routes(handlers!(get_attack))
        .routes(handlers!(attack_sample))
}

/// The attack as the caller may see it. A customer knows only of floods at and from its own leases.
fn shown(caller: &Caller, attack: Attack) -> Option<Attack> {
    if caller.token.customer.is_none() {
        return Some(attack);
    }
    caller.sees(attack.customer.as_deref()).then(|| Attack { routers: Vec::new(), ..attack })
}

async fn visible(caller: &Caller, db: &mut Db, id: &str) -> Reply<Attack> {
    Ok(shown(caller, db.attack(id).await?).ok_or_else(|| Problem::not_found("attack", id))?)
}

/// Report an attack that a router sees
#[utoipa::path(post, path = "/v1/sites/{id}/attacks", tag = "nodes", request_body = AttackReport, responses((status = 204)))]
async fn report_attack(
    caller: Node,
    NodeSite(id): NodeSite,
    Body(report): Body<AttackReport>,
) -> Reply<StatusCode> {
    if caller.checked_control().await?.record_attack(&id, &report).await? {
        caller.app.flood_metrics.begun.get_or_create(&labels(&id, report.direction)).inc();
    }
    Ok(StatusCode::NO_CONTENT)
}

async fn listed(
    caller: &Caller,
    db: &mut Db,
    mut filter: AttackFilter,
    paging: &Paging,
) -> Reply<Json<Page<Attack>>> {
    caller.narrow(&mut filter.customer)?;
    let Page { items, next_cursor } = db.attacks(&filter, paging).await?;
    Ok(Json(Page {
        items: items.into_iter().filter_map(|attack| shown(caller, attack)).collect(),
        next_cursor,
    }))
}

/// List the attacks and outbound floods, newest first
///
/// A customer gets those of its own leases.
#[utoipa::path(get, path = "/v1/attacks", tag = "attacks", params(AttackFilter, Paging),
    responses((status = 200, body = Page<Attack>)))]
async fn list_attacks(
    caller: StaffOrOwner,
    Listing(mut filter, paging): Listing<AttackFilter>,
) -> Reply<Json<Page<Attack>>> {
    caller.resolve_lease(&mut filter.lease).await?;
    listed(&caller, &mut caller.read().await?, filter, &paging).await
}

/// List the attacks on a lease and the floods from it, newest first
#[utoipa::path(get, path = "/v1/leases/{id}/attacks", tag = "attacks", params(AttackFilter, Paging),
    responses((status = 200, body = Page<Attack>)))]
async fn lease_attacks(
    caller: StaffOrOwner,
    LeaseId(id): LeaseId,
    Listing(filter, paging): Listing<AttackFilter>,
) -> Reply<Json<Page<Attack>>> {
    let mut db = caller.read().await?;
    listed(&caller, &mut db, AttackFilter { lease: Some(id), ..filter }, &paging).await
}

/// Show an attack
#[utoipa::path(get, path = "/v1/attacks/{id}", tag = "attacks", responses((status = 200, body = Attack)))]
async fn get_attack(caller: StaffOrOwner, At(id): At) -> Reply<Json<Attack>> {
    Ok(Json(visible(&caller, &mut caller.read().await?, &id).await?))
}

/// The starts of a few frames of each of an attack's vectors, as a pcap file
#[utoipa::path(get, path = "/v1/attacks/{id}/sample", tag = "attacks",
    responses((status = 200, body = [u8], content_type = "application/vnd.tcpdump.pcap")))]
async fn attack_sample(caller: Owner, At(id): At) -> Reply<Response> {
    let mut db = caller.read().await?;
    let attack = visible(&caller, &mut db, &id).await?;
    let name = format!("attachment; filename=\"{}.pcap\"", attack.id);
    let headers = [(CONTENT_TYPE, "application/vnd.tcpdump.pcap"), (CONTENT_DISPOSITION, &name)];
    Ok((headers, glacis_control::attack_sample(&mut db, &attack).await?).into_response())
}
