//! The units that a site can hand out.

use glacis_model::net::{Family, Unit};
use glacis_wire::api::address::AddressState;

use crate::{Db, PoolRow, Result, pools::read_pool_row, sql::Sql};

/// The condition of the index `addresses_on_offer`, and then that no import is about to take the unit.
const ON_OFFER: &str =
    "AND lease IS NULL AND reserved IS NULL AND hold IS NULL AND listed = 0 AND edge = 0 AND draining = 0
    AND (SELECT step FROM import_claims WHERE subject = addresses.unit) IS NULL";

/// Which of a site's units are wanted.
#[derive(Clone, Copy, Debug)]
pub struct Offer<'a> {
    pub site: &'a str,
    pub family: Family,
    /// Only those that every holding blocklist has lately found clean.
    pub fresh: bool,
    /// Only those that no blocklist has, not even one that merely advises.
    pub unlisted: bool,
    /// If set, only these.
    pub among: Option<&'a [Unit]>,
}

fn on_offer(select: &'static str, site: &str, family: Family) -> Sql {
    sql!(select).bind("FROM addresses WHERE site =", site).bind("AND family =", family).push(ON_OFFER)
}

impl Db {
    /// The units that have rested, and whose port 25 all routers have closed. The longest-rested come first.
    pub async fn offered(&mut self, offer: Offer<'_>, skip: u32, limit: u32) -> Result<Vec<Unit>> {
        let acknowledged = self.acknowledged(offer.site).await?;
        let mut select = on_offer("SELECT unit", offer.site, offer.family)
            .bind("AND released_at <=", self.now - self.policy().rest)
            .bind("AND fence <=", acknowledged)
            .and("clean_until >", offer.fresh.then_some(self.now));
        if offer.unlisted {
            select = select.push("AND NOT EXISTS (SELECT 1 FROM checks c WHERE c.unit = addresses.unit AND c.outcome = 'listed')");
        }
        let select = match offer.among {
            None => select,
            Some([]) => return Ok(Vec::new()),
            Some(units) => select.push("AND unit IN").list(units),
        };
        let select = select.push("ORDER BY released_at, unit").bind("LIMIT", limit).bind("OFFSET", skip);
        self.all(select, |row| row.get("unit")).await
    }

    /// The units that only a blocklist keeps back, those asked about longest ago first.
    pub async fn listed_candidates(&mut self, site: &str, family: Family, limit: u32) -> Result<Vec<Unit>> {
        let listed = sql!(
            "SELECT unit FROM addresses WHERE site = $1 AND family = $2 AND listed = 1 AND lease IS NULL
             AND reserved IS NULL AND hold IS NULL AND edge = 0 AND draining = 0 AND released_at <= $3
             ORDER BY (SELECT MIN(at) FROM checks WHERE checks.unit = addresses.unit) LIMIT $4",
            site,
            family,
            self.now - self.policy().rest,
            limit
        );
        self.all(listed, |row| row.get("unit")).await
    }

    /// The pool whose next units are to get rows, if the site has none on offer that was never used.
    pub async fn pool_to_stock(&mut self, site: &str, family: Family) -> Result<Option<PoolRow>> {
        if self.exists(on_offer("SELECT 1", site, family).push("AND released_at = 0")).await? {
            return Ok(None);
        }
        // Pools take turns, so that one that is wholly listed does not keep the others from being used.
        let next = "SELECT * FROM pools WHERE site = $1 AND family = $2 AND draining = 0 AND stocked < size
                    ORDER BY stocked, low LIMIT 1";
        self.first(sql!(next, site, family), read_pool_row).await
    }

    /// How many units are in each state, in the site's pools that are not draining.
    pub async fn states_at(&mut self, site: &str, family: Family) -> Result<Vec<(AddressState, u64)>> {
        let states = self.with_states(sql!("SELECT state, COUNT(*) AS n FROM")).bind("WHERE site =", site);
        let states =
            states.bind("AND draining = 0 AND family =", family).push("GROUP BY state ORDER BY state");
        self.all(states, |row| Ok((row.get("state")?, row.get("n")?))).await
    }
}
