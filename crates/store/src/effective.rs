//! What is known of the routers of sites, and how far the feeds have come for sites, leases and units.

use std::collections::{BTreeSet, HashMap};

use glacis_model::net::Unit;
use glacis_wire::effective::{LeaseFacts, SiteFacts};

use crate::{Db, Result, checks::among, nodes::read_router, sites::read_site, value::ToSql};

// These spell out a feed's name, and the JSON of a `FilterKey`, so that the database can join them.
const SITES: &str = r#"SELECT s.*, COALESCE(f.number, 0) AS number FROM sites s
    LEFT JOIN feed f ON f.feed = 'filter:' || s.id AND f.key = '"site"' WHERE s.id IN"#;
const LEASES: &str = r#"SELECT l.id, l.modes, COALESCE(f.number, 0) AS number, COALESCE(p.number, 0) AS policy_number
    FROM leases l LEFT JOIN feed f ON f.feed = 'filter:' || l.site AND f.key = '{"lease":"' || l.id || '"}'
    LEFT JOIN feed p ON p.feed = 'filter:' || l.site AND p.key = '{"policy":"' || l.id || '"}' WHERE l.id IN"#;

impl Db {
    /// Has an entry for each of `ids`, also for a site that does not exist.
    pub async fn site_facts(&mut self, ids: BTreeSet<&str>) -> Result<HashMap<String, SiteFacts>> {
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

    pub async fn lease_facts(&mut self, ids: BTreeSet<&str>) -> Result<HashMap<String, LeaseFacts>> {
        if ids.is_empty() {
            return Ok(HashMap::new());
        }
        let facts = self.all(sql!(LEASES).tuple(ids.iter().map(ToSql::to_sql).collect()), |row| {
            Ok((row.get("id")?, read!(row => LeaseFacts { modes, number, policy_number })))
        });
        Ok(facts.await?.into_iter().collect())
    }

    /// The state number that last closed port 25, for those of `units` that ever had it open.
    pub async fn fences(&mut self, units: Vec<Unit>) -> Result<HashMap<Unit, u64>> {
        if units.is_empty() {
            return Ok(HashMap::new());
        }
        let fences = among(sql!("SELECT unit, fence FROM addresses WHERE fence > 0 AND"), units);
        Ok(self.all(fences, |row| Ok((row.get("unit")?, row.get("fence")?))).await?.into_iter().collect())
    }
}
