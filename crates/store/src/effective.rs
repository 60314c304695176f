//! Loads what [`glacis_wire::effective`] decides from, in a fixed number of queries for a whole page.
//!
//! Nothing else fills in `effective`, so the audit log and the kept replies hold only what was asked for.

use std::collections::{BTreeSet, HashMap};

use glacis_model::net::Unit;
use glacis_wire::{
    api::{address::Address, lease::Lease, site::Site},
    effective::{Audience, LeaseFacts, SiteFacts, SiteView},
};

use crate::{Db, Result, checks::among, nodes::read_router, sites::read_site, value::ToSql};

// These spell out a feed's name, and the JSON of a `FilterKey`, so that the database can join them.
const SITES: &str = r#"SELECT s.*, COALESCE(f.number, 0) AS number FROM sites s
    LEFT JOIN feed f ON f.feed = 'filter:' || s.id AND f.key = '"site"' WHERE s.id IN"#;
const LEASES: &str = r#"SELECT l.id, l.modes, COALESCE(f.number, 0) AS number, COALESCE(p.number, 0) AS policy_number
    FROM leases l LEFT JOIN feed f ON f.feed = 'filter:' || l.site AND f.key = '{"lease":"' || l.id || '"}'
    LEFT JOIN feed p ON p.feed = 'filter:' || l.site AND p.key = '{"policy":"' || l.id || '"}' WHERE l.id IN"#;

impl Db {
    pub async fn add_site_effects(&mut self, sites: &mut [Site], audience: Audience) -> Result<()> {
        let facts = self.site_facts(sites.iter().map(|site| site.id.as_str()).collect()).await?;
        for site in sites {
            site.effective = Some(SiteView { site: &facts[&site.id], now: self.now, audience }.jobs());
        }
        Ok(())
    }

    /// Leaves out the leases that have ended.
    pub async fn add_lease_effects(&mut self, leases: &mut [Lease], audience: Audience) -> Result<()> {
        let running = Vec::from_iter(leases.iter_mut().filter(|lease| lease.ended_at.is_none()));
        let sites = self.site_facts(running.iter().map(|lease| lease.site.as_str()).collect()).await?;
        let facts = self.lease_facts(running.iter().map(|lease| lease.id.as_str()).collect()).await?;
        for lease in running {
            let view = SiteView { site: &sites[&lease.site], now: self.now, audience };
            lease.effective = facts.get(&lease.id).map(|facts| view.lease(lease, *facts));
        }
        Ok(())
    }

    pub async fn add_address_effects(&mut self, addresses: &mut [Address], audience: Audience) -> Result<()> {
        let sites = self.site_facts(addresses.iter().map(|address| address.site.as_str()).collect()).await?;
        let leases = addresses.iter().filter_map(|address| address.lease.as_deref());
        let leases = self.lease_facts(leases.collect()).await?;
        let unleased = addresses.iter().filter(|address| address.lease.is_none());
        let fences = self.fences(unleased.map(|address| Unit::of(address.address)).collect()).await?;
        for address in addresses {
            let facts = address.lease.as_ref().and_then(|lease| leases.get(lease)).copied();
            let number = fences.get(&Unit::of(address.address)).copied().unwrap_or(0);
            let facts = facts.unwrap_or(LeaseFacts { number, ..LeaseFacts::default() });
            let view = SiteView { site: &sites[&address.site], now: self.now, audience };
            address.smtp.effective = Some(view.port_25(address, facts));
        }
        Ok(())
    }

    /// Has an entry for each of `ids`, also for a site that does not exist.
    pub(crate) async fn site_facts(&mut self, ids: BTreeSet<&str>) -> Result<HashMap<String, SiteFacts>> {
        let mut facts: HashMap<_, _> =
            ids.iter().map(|id| ((*id).to_owned(), SiteFacts::default())).collect();
        if ids.is_empty() {
            return Ok(facts);
        }
        let ids = Vec::from_iter(ids.iter().map(ToSql::to_sql));
        for row in self.rows(sql!(SITES).tuple(ids.clone())).await? {
            let site = read_site(&row)?;
            let (gateways, number) = (site.gateways().collect(), row.get("number")?);
            facts.insert(site.id, SiteFacts { modes: site.modes, gateways, number, routers: Vec::new() });
        }
        for row in self.rows(sql!("SELECT * FROM nodes WHERE site IN").tuple(ids).push("ORDER BY id")).await?
        {
            facts.entry(row.get("site")?).or_default().routers.push(read_router(&row)?);
        }
        Ok(facts)
    }

    async fn lease_facts(&mut self, ids: BTreeSet<&str>) -> Result<HashMap<String, LeaseFacts>> {
        if ids.is_empty() {
            return Ok(HashMap::new());
        }
        let facts = self.all(sql!(LEASES).tuple(ids.iter().map(ToSql::to_sql).collect()), |row| {
            Ok((row.get("id")?, read!(row => LeaseFacts { modes, number, policy_number })))
        });
        Ok(facts.await?.into_iter().collect())
    }

    /// The state number that last closed port 25, for those of `units` that ever had it open.
    async fn fences(&mut self, units: Vec<Unit>) -> Result<HashMap<Unit, u64>> {
        if units.is_empty() {
            return Ok(HashMap::new());
        }
        let fences = among(sql!("SELECT unit, fence FROM addresses WHERE fence > 0 AND"), units);
        Ok(self.all(fences, |row| Ok((row.get("unit")?, row.get("fence")?))).await?.into_iter().collect())
    }
}
