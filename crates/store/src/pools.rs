//! Pools.
//!
//! An IPv6 pool is far too large for a row per /64, so a pool is *stocked* with rows from its start as it is
//! used. A unit that has no row has never been touched.

use std::net::IpAddr;

use glacis_model::net::{Family, PoolPrefix, Unit};
use glacis_wire::{
    api::{
        Page, Paging,
        address::AddressState,
        pool::{NewPool, Pool, PoolFilter, PoolPatch, Usage},
    },
    dns_state::{DnsEntry, DnsKey},
    filter_state::{FilterEntry, FilterKey},
    problem::{Code, Problem},
};
use serde_json::json;

use crate::{
    Change, Db, Feed, Named, Result,
    sql::{Row, page},
};

const STOCK_IPV4: u64 = 1 << 16;
const STOCK_IPV6: u64 = 64;

/// A pool, without the cost of counting its addresses.
pub(crate) struct PoolRow {
    pub(crate) id: String,
    pub(crate) site: String,
    prefix: PoolPrefix,
    draining: bool,
    stocked: u64,
}

pub(crate) fn read_pool_row(row: &Row) -> Result<PoolRow> {
    Ok(read!(row => PoolRow { id, site, prefix, draining, stocked }))
}

/// A pool's id, from any spelling of it or of its prefix.
pub(crate) fn pool_id(text: &str) -> String {
    text.replace('_', "/").parse().map_or_else(|_| text.to_owned(), PoolPrefix::id)
}

impl Db {
    pub async fn pool(&mut self, id: &str) -> Result<Pool> {
        let row = self.row(sql!("SELECT * FROM pools WHERE id = $1", pool_id(id))).await?;
        self.read_pool(row.ok_or_else(|| Problem::not_found("pool", id))?).await
    }

    pub async fn pools(&mut self, filter: &PoolFilter, paging: &Paging) -> Result<Page<Pool>> {
        let site = self.stored_id_if(Named::Site, filter.site.as_deref()).await?;
        let sql = sql!("SELECT * FROM pools WHERE TRUE").and("site =", site);
        let mut pools = Vec::new();
        for row in self.rows(sql.paged::<IpAddr>("low", paging)?).await? {
            pools.push(self.read_pool(row).await?);
        }
        Ok(page(pools, paging, |pool| pool.prefix.net().addr().to_string()))
    }

    pub(crate) async fn pool_around(&mut self, address: IpAddr) -> Result<Option<PoolRow>> {
        let sql = sql!("SELECT * FROM pools WHERE low <= $1 AND high >= $1", address);
        Ok(self.all(sql, read_pool_row).await?.pop())
    }

    async fn read_pool(&mut self, row: Row) -> Result<Pool> {
        let usage = self.usage(row.get("prefix")?).await?;
        Ok(read!(row => Pool { id, site, prefix, draining, reverse_zone, created_at; usage }))
    }

    async fn usage(&mut self, prefix: PoolPrefix) -> Result<Usage> {
        let states = self.with_states(sql!("SELECT state, COUNT(*) AS n FROM"));
        let range = states
            .bind("WHERE unit >=", prefix.net().network())
            .bind("AND unit <=", prefix.net().broadcast());
        let mut counts: Vec<(AddressState, u64)> =
            self.all(range.push("GROUP BY state"), |row| Ok((row.get("state")?, row.get("n")?))).await?;
        counts.push((
            self.untouched_state().await?,
            prefix.size() - counts.iter().map(|(_, count)| count).sum::<u64>(),
        ));
        let mut usage = Usage { size: prefix.size(), ..Usage::default() };
        for (state, count) in counts {
            *match state {
                AddressState::Free => &mut usage.free,
                AddressState::Leased => &mut usage.leased,
                AddressState::Resting => &mut usage.resting,
                AddressState::Held => &mut usage.held,
                AddressState::Unchecked => &mut usage.unchecked,
                AddressState::Reserved => &mut usage.reserved,
            } += count;
        }
        Ok(usage)
    }
}

impl Change {
    pub async fn create_pool(&mut self, new: &NewPool) -> Result<Pool> {
        let site = self.stored_id(Named::Site, &new.site).await?;
        let (site, prefix) = (self.site(&site).await?, new.prefix);
        let (id, net) = (prefix.id(), prefix.net());
        let (low, high) = (net.network(), net.broadcast());
        let overlapping = sql!("SELECT * FROM pools WHERE low <= $2 AND high >= $1 LIMIT 1", low, high);
        if let Some(other) = self.all(overlapping, read_pool_row).await?.pop() {
            let detail = format!("{prefix} overlaps the pool {} at {}", other.prefix, other.site);
            return Err(Code::PoolOverlap.because(detail).into());
        }
        let zone = self.classless_zone(net, new.reverse_zone.as_ref()).await?;
        let row = values![id, site.id, prefix, prefix.family(), low, high, prefix.size(), zone, self.now];
        self.run(
            sql!("INSERT INTO pools (id, site, prefix, family, low, high, size, reverse_zone, created_at) VALUES")
                .tuple(row),
        )
        .await?;
        let pool = PoolRow { id: id.clone(), site: site.id.clone(), prefix, draining: false, stocked: 0 };
        self.stock(&pool).await?;
        self.resume_rests(&pool).await?;
        self.publish(Feed::Site(&site.id), FilterEntry::Pool { prefix: net }).await?;
        self.publish(Feed::Dns, DnsEntry::Pool { prefix: net }).await?;
        self.pool_zones_changed(net).await?;
        self.audit("pool.create", &id, &json!({"site": site.id, "prefix": prefix, "reverse_zone": zone}))
            .await?;
        self.hold_lost_addresses(&site.id, net).await?;
        self.reserve_gateways(&site).await?;
        self.reserve_next_hops_in(net).await?;
        self.pool(&id).await
    }

    /// Makes the pool's free addresses follow the record of who held them, which outlives both a pool and a restore.
    /// Each rests and waits for the routers, and one that a restore took from its holder is held.
    pub(crate) async fn resume_rests(&mut self, pool: &PoolRow) -> Result<()> {
        let (low, high) = (pool.prefix.net().network(), pool.prefix.net().broadcast());
        let used = sql!(
            "SELECT DISTINCT unit FROM holdings WHERE unit >= $1 AND unit <= $2 ORDER BY unit",
            low,
            high
        );
        let used = self.all(used, |row| row.get("unit")).await?;
        self.add_units(pool, used).await?;
        let resume = "UPDATE addresses SET fence = $3,
            released_at = (SELECT MAX(until) FROM holdings WHERE holdings.unit = addresses.unit)
            WHERE lease IS NULL AND unit IN (SELECT unit FROM holdings WHERE unit >= $1 AND unit <= $2)";
        self.run(sql!(resume, low, high, self.number)).await?;
        let hold = "UPDATE addresses SET hold = 'it was leased when the database was restored'
            WHERE unit >= $1 AND unit <= $2 AND lease IS NULL AND hold IS NULL
            AND released_at IN (SELECT at FROM audit WHERE subject = 'database' AND action = 'database.restore')";
        self.run(sql!(hold, low, high)).await.map(drop)
    }

    pub async fn update_pool(&mut self, id: &str, patch: &PoolPatch) -> Result<Pool> {
        let mut pool = self.pool(id).await?;
        if let Some(draining) = patch.draining.filter(|draining| *draining != pool.draining) {
            pool.draining = draining;
            self.run(sql!("UPDATE pools SET draining = $2 WHERE id = $1", pool.id, draining)).await?;
            self.run(sql!("UPDATE addresses SET draining = $2 WHERE pool = $1", pool.id, draining)).await?;
            self.audit("pool.update", &pool.id, &json!({"draining": draining})).await?;
        }
        if let Some(name) = &patch.reverse_zone {
            let zone = self.classless_zone(pool.prefix.net(), name.as_ref()).await?;
            if zone != pool.reverse_zone {
                self.run(sql!("UPDATE pools SET reverse_zone = $2 WHERE id = $1", pool.id, zone)).await?;
                self.pool_zones_changed(pool.prefix.net()).await?;
                self.audit("pool.update", &pool.id, &json!({"reverse_zone": zone})).await?;
                pool.reverse_zone = zone;
            }
        }
        Ok(pool)
    }

    /// Deletes a pool with no leased address, and with it its holds, and its reservations and their PTRs.
    pub async fn delete_pool(&mut self, id: &str) -> Result<()> {
        let Pool { id, site, prefix, usage, .. } = self.pool(id).await?;
        if usage.leased > 0 {
            let detail = format!(
                "pool {prefix} has {} leased; drain it, and delete it when it is empty",
                usage.leased
            );
            return Err(Code::InUse.because(detail).into());
        }
        let reserved = sql!("SELECT unit FROM addresses WHERE pool = $1 AND reserved IS NOT NULL", id);
        for unit in self.all::<Unit>(reserved, |row| row.get("unit")).await? {
            self.drop_reservation(unit, &site).await?;
        }
        self.run(sql!("DELETE FROM addresses WHERE pool = $1", id)).await?;
        self.run(sql!("DELETE FROM pools WHERE id = $1", id)).await?;
        self.retract(Feed::Site(&site), FilterKey::Pool(prefix.net())).await?;
        self.retract(Feed::Dns, DnsKey::Pool(prefix.net())).await?;
        self.pool_zones_changed(prefix.net()).await?;
        self.audit("pool.delete", &id, &json!({"site": site, "prefix": prefix})).await
    }

    /// Gives rows to the pool's next units.
    pub(crate) async fn stock(&mut self, pool: &PoolRow) -> Result<()> {
        let step = if pool.prefix.family() == Family::V4 { STOCK_IPV4 } else { STOCK_IPV6 };
        let end = pool.prefix.size().min(pool.stocked + step);
        self.add_units(pool, (pool.stocked..end).map(|index| pool.prefix.unit(index)).collect()).await?;
        self.run(sql!("UPDATE pools SET stocked = $2 WHERE id = $1", pool.id, end)).await.map(drop)
    }

    /// Gives rows to those of `units`, which are in order, that have none.
    pub(crate) async fn add_units(&mut self, pool: &PoolRow, units: Vec<Unit>) -> Result<()> {
        let row =
            |unit: Unit| values![unit, pool.id, pool.site, unit.family(), pool.draining, unit.is_edge()];
        let head = "INSERT INTO addresses (unit, pool, site, family, draining, edge) VALUES";
        let range = units.first().copied().zip(units.last().copied());
        self.insert(head, units.into_iter().map(row).collect(), "ON CONFLICT DO NOTHING").await?;
        if range.is_some() && self.open_checks(range).await? {
            self.sum_up_checks(range).await?;
        }
        Ok(())
    }
}
