//! Puts what is in effect on the routers beside what was asked for, in a fixed number of queries for a whole page.
//!
//! Nothing else fills in `effective`, so the audit log and the kept replies hold only what was asked for.

use glacis_model::net::Unit;
use glacis_store::Db;
use glacis_wire::{
    api::{Page, Paging, address::Address, lease::Lease, node::Node, site::Site},
    effective::{Audience, LeaseFacts, SiteFacts, SiteView},
};

use crate::Result;

pub async fn add_site_effects(db: &mut Db, sites: &mut [Site], audience: Audience) -> Result<()> {
    let facts = db.site_facts(sites.iter().map(|site| site.id.as_str()).collect()).await?;
    for site in sites {
        site.effective = Some(SiteView { site: &facts[&site.id], now: db.now, audience }.jobs());
    }
    Ok(())
}

/// Leaves out the leases that have ended.
pub async fn add_lease_effects(db: &mut Db, leases: &mut [Lease], audience: Audience) -> Result<()> {
    let running = Vec::from_iter(leases.iter_mut().filter(|lease| lease.ended_at.is_none()));
    let sites = db.site_facts(running.iter().map(|lease| lease.site.as_str()).collect()).await?;
    let facts = db.lease_facts(running.iter().map(|lease| lease.id.as_str()).collect()).await?;
    for lease in running {
        let view = SiteView { site: &sites[&lease.site], now: db.now, audience };
        lease.effective = facts.get(&lease.id).map(|facts| view.lease(lease, *facts));
    }
    Ok(())
}

pub async fn add_address_effects(db: &mut Db, addresses: &mut [Address], audience: Audience) -> Result<()> {
    let sites = db.site_facts(addresses.iter().map(|address| address.site.as_str()).collect()).await?;
    let leases = addresses.iter().filter_map(|address| address.lease.as_deref());
    let leases = db.lease_facts(leases.collect()).await?;
    let unleased = addresses.iter().filter(|address| address.lease.is_none());
    let fences = db.fences(unleased.map(|address| Unit::of(address.address)).collect()).await?;
    for address in addresses {
        let facts = address.lease.as_ref().and_then(|lease| leases.get(lease)).copied();
        let number = fences.get(&Unit::of(address.address)).copied().unwrap_or(0);
        let facts = facts.unwrap_or(LeaseFacts { number, ..LeaseFacts::default() });
        let view = SiteView { site: &sites[&address.site], now: db.now, audience };
        address.smtp.effective = Some(view.port_25(address, facts));
    }
    Ok(())
}

pub async fn nodes(db: &mut Db, paging: &Paging) -> Result<Page<Node>> {
    let mut page = db.bare_nodes(paging).await?;
    add_statuses(db, &mut page.items).await.map(|()| page)
}

pub async fn node(db: &mut Db, id: &str) -> Result<Node> {
    let mut node = db.bare_node(id).await?;
    add_statuses(db, std::slice::from_mut(&mut node)).await.map(|()| node)
}

async fn add_statuses(db: &mut Db, nodes: &mut [Node]) -> Result<()> {
    let now = db.now;
    let sites = db.site_facts(nodes.iter().filter_map(|node| node.site.as_deref()).collect()).await?;
    for node in nodes {
        let Some(site) = node.site.as_ref().map(|id| &sites[id]) else { continue };
        let Some(router) = site.routers.iter().find(|router| router.name == node.name) else { continue };
        let alone = SiteFacts {
            modes: site.modes,
            gateways: site.gateways.clone(),
            number: site.number,
            routers: vec![router.clone()],
        };
        node.effective = Some(SiteView { site: &alone, now, audience: Audience::Operator }.jobs());
        node.health = Some(router.health(now));
        node.reported_at = router.report.as_ref().map(|(at, _)| *at);
        node.status = router.status(now).cloned();
        node.problems = router.problems(now);
    }
    Ok(())
}
