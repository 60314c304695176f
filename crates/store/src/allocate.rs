//! Handing addresses out and taking them back.

use std::net::IpAddr;

use glacis_model::net::{Family, Unit};
use glacis_wire::{
    api::{address::Address, lease::MAX_EXTRA_ADDRESSES},
    problem::{Code, Problem},
};
use jiff::SignedDuration;
use serde_json::json;

use crate::{
    Actor, Change, Db, Result, Store,
    checks::among,
    pools::{PoolRow, read_pool_row},
    sql::Sql,
};

/// The condition of the index `addresses_on_offer`.
const ON_OFFER: &str =
    "AND lease IS NULL AND reserved IS NULL AND hold IS NULL AND listed = 0 AND edge = 0 AND draining = 0";

const LONGEST_FIRST: &str = "ORDER BY released_at, unit";

fn on_offer(select: &'static str, site: &str, family: Family) -> Sql {
    sql!(select).bind("FROM addresses WHERE site =", site).bind("AND family =", family).push(ON_OFFER)
}

impl Store {
    /// The units that would be handed out next if they are clean, after the first `skip`.
    /// With `fresh`, only those that have fresh clean results already.
    pub async fn candidates(
        &self,
        site: &str,
        family: Family,
        fresh: bool,
        skip: u32,
        limit: u32,
    ) -> Result<Vec<Unit>> {
        let mut db = self.read().await?;
        if db.pool_to_stock(site, family).await?.is_some() {
            drop(db);
            let mut change = self.change(Actor::system()).await?;
            change.restock(site, family).await?;
            change.commit().await?;
            db = self.read().await?;
        }
        let next = db
            .rested(site, family)
            .await?
            .and("clean_until >", fresh.then_some(db.now))
            .push(LONGEST_FIRST)
            .bind("LIMIT", limit)
            .bind("OFFSET", skip);
        db.all(next, |row| row.get("unit")).await
    }
}

impl Db {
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

    /// The query for the units on offer that have rested, and whose port 25 all routers have closed.
    async fn rested(&mut self, site: &str, family: Family) -> Result<Sql> {
        let acknowledged = self.acknowledged(site).await?;
        Ok(on_offer("SELECT unit", site, family)
            .bind("AND released_at <=", self.now - self.policy().rest)
            .bind("AND fence <=", acknowledged))
    }

    async fn pool_to_stock(&mut self, site: &str, family: Family) -> Result<Option<PoolRow>> {
        if self.exists(on_offer("SELECT 1", site, family).push("AND released_at = 0")).await? {
            return Ok(None);
        }
        // Pools take turns, so that one that is wholly listed does not keep the others from being used.
        let next = "SELECT * FROM pools WHERE site = $1 AND family = $2 AND draining = 0 AND stocked < size
                    ORDER BY stocked, low LIMIT 1";
        Ok(self.all(sql!(next, site, family), read_pool_row).await?.pop())
    }

    /// How many addresses the lease gave back in the last day.
    pub async fn returned_lately(&mut self, lease: &str) -> Result<u64> {
        let since = self.now - SignedDuration::from_hours(24);
        self.count(sql!("SELECT COUNT(*) AS n FROM holdings WHERE lease = $1 AND until > $2", lease, since))
            .await
    }

    /// Says why the site has nothing to hand out.
    async fn exhausted(&mut self, site: &str, family: Family) -> Result<Problem> {
        let what = if family == Family::V4 { "IPv4 address" } else { "IPv6 /64" };
        let pools =
            sql!("SELECT 1 FROM pools WHERE site = $1 AND family = $2 AND draining = 0", site, family);
        if !self.exists(pools).await? {
            let detail = format!(
                "site {site} has no {what} to hand out: it has no {family} pool, or only draining ones"
            );
            return Ok(Code::PoolExhausted.because(detail));
        }
        let states = self.with_states(sql!("SELECT state, COUNT(*) AS n FROM")).bind("WHERE site =", site);
        let states =
            states.bind("AND draining = 0 AND family =", family).push("GROUP BY state ORDER BY state");
        let counts = self.all(states, |row| {
            let state = match row.get::<String>("state")? {
                free if free == "free" => {
                    "waiting for a last check, or for a router to confirm that port 25 is closed".to_owned()
                }
                state => state,
            };
            Ok(format!("{} {state}", row.get::<u64>("n")?))
        });
        let counts = counts.await?.join(", ");
        Ok(Code::PoolExhausted.because(format!("site {site} has no free {what}: {counts}")))
    }
}

impl Change {
    /// Lets this change hand out only these units, which the blocklists were asked about a moment ago.
    pub fn choose_among(&mut self, vetted: Vec<Unit>) {
        self.vetted = Some(vetted);
    }

    /// The longest-rested unit that can be handed out: one that every holding blocklist has lately found clean.
    pub(crate) async fn choose(&mut self, site: &str, family: Family) -> Result<Unit> {
        self.refuse_unconfirmed(site).await?;
        self.restock(site, family).await?;
        let clean = self.rested(site, family).await?.bind("AND clean_until >", self.now);
        let first = match &self.vetted {
            None => clean,
            Some(units) if units.is_empty() => clean.push("AND FALSE"),
            Some(units) => among(clean.push("AND"), units.iter().copied()),
        };
        match self.all(first.push(LONGEST_FIRST).push("LIMIT 1"), |row| row.get("unit")).await?.pop() {
            Some(unit) => Ok(unit),
            None => Err(self.exhausted(site, family).await?.into()),
        }
    }

    /// Sees that a unit that was never used is on offer, if the site has one.
    async fn restock(&mut self, site: &str, family: Family) -> Result<()> {
        while let Some(pool) = self.pool_to_stock(site, family).await? {
            self.stock(&pool).await?;
        }
        Ok(())
    }

    /// Gives a unit to a lease. The caller publishes the lease.
    pub(crate) async fn assign(&mut self, unit: Unit, lease: &str, place: u64) -> Result<()> {
        // The index `one_holder_an_address` refuses a second holder, whatever led here.
        self.run(sql!(
            "INSERT INTO holdings (unit, lease, since) VALUES ($1, $2, $3)",
            unit,
            lease,
            self.now
        ))
        .await?;
        self.run(sql!("UPDATE addresses SET lease = $2, place = $3 WHERE unit = $1", unit, lease, place))
            .await
            .map(drop)
    }

    /// Takes a unit from its lease, with its records and its port 25. The caller publishes the lease.
    pub(crate) async fn release(&mut self, unit: Unit) -> Result<()> {
        self.withdraw_ptrs(unit).await?;
        self.withdraw_from_records(unit).await?;
        self.fence_if_open(unit).await?;
        self.expire_checks(unit).await?;
        self.run(sql!("UPDATE holdings SET until = $2 WHERE unit = $1 AND until IS NULL", unit, self.now))
            .await?;
        let rest = sql!(
            "UPDATE addresses SET lease = NULL, place = NULL, released_at = $2, smtp = 'closed', smtp_reason = NULL,
             smtp_at = NULL, smtp_withheld = 0 WHERE unit = $1",
            unit,
            self.now
        );
        self.run(rest).await?;
        self.reserve_next_hops_in(unit.prefix()).await
    }

    /// Gives a lease one more IPv4 address.
    pub async fn add_address(&mut self, id: &str) -> Result<Address> {
        let lease = self.running_lease(id).await?;
        if lease.ipv4.len() > MAX_EXTRA_ADDRESSES {
            let detail =
                format!("lease {id} has {MAX_EXTRA_ADDRESSES} extra IPv4 addresses, which is the limit");
            return Err(Code::AddressLimit.because(detail).into());
        }
        let unit = self.choose(&lease.site, Family::V4).await?;
        let last = self.count(sql!("SELECT MAX(place) AS n FROM addresses WHERE lease = $1", id)).await?;
        self.assign(unit, id, last + 1).await?;
        self.publish_lease(id).await?;
        self.audit("address.add", &unit.to_string(), &json!({"lease": id, "customer": lease.customer}))
            .await?;
        self.address(unit.address()).await
    }

    /// Takes back an extra address. For one that is not leased it does nothing.
    pub async fn return_address(&mut self, ip: IpAddr) -> Result<()> {
        let (address, unit) = (self.address(ip).await?, Unit::of(ip));
        let Some(lease) = &address.lease else { return Ok(()) };
        if address.primary {
            let detail = format!("{unit} stays with lease {lease} until that ends");
            return Err(Code::PrimaryAddress.because(detail).into());
        }
        self.release(unit).await?;
        self.publish_lease(lease).await?;
        self.audit(
            "address.return",
            &unit.to_string(),
            &json!({"lease": lease, "customer": address.customer}),
        )
        .await
    }
}
