//! Pools.
//!
//! An IPv6 pool is far too large for a row per /64, so a pool is *stocked* with rows from its start as it is
//! used. A unit that has no row has never been touched.

use std::net::IpAddr;

use glacis_model::net::{Family, PoolPrefix};
use glacis_wire::api::{
    Page, Paging,
    address::AddressState,
    pool::{Pool, PoolFilter, Usage},
};
use ipnet::IpNet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Change, Db, Error, Named, Result, Subject,
    sql::{Row, page},
};

/// A pool, without the cost of counting its addresses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PoolRow {
    pub site: String,
    pub prefix: PoolPrefix,
    pub draining: bool,
    /// The name of its own zone (RFC 2317), if it is not in its /24's.
    pub reverse_zone: Option<String>,
    /// This many units from its start have rows.
    pub stocked: u64,
    pub created_at: Timestamp,
}

pub(crate) fn read_pool_row(row: &Row) -> Result<PoolRow> {
    Ok(read!(row => PoolRow { site, prefix, draining, reverse_zone, stocked, created_at }))
}

/// A pool's id, from any spelling of it or of its prefix.
pub(crate) fn pool_id(text: &str) -> String {
    text.replace('_', "/").parse().map_or_else(|_| text.to_owned(), PoolPrefix::id)
}

impl Db {
    pub async fn pool(&mut self, id: &str) -> Result<Pool> {
        let row = self.row(sql!("SELECT * FROM pools WHERE id = $1", pool_id(id))).await?;
        self.read_pool(row.ok_or_else(|| Error::missing("pool", id))?).await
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

    pub async fn pool_row(&mut self, id: &str) -> Result<PoolRow> {
        let found = self.first(sql!("SELECT * FROM pools WHERE id = $1", pool_id(id)), read_pool_row).await?;
        found.ok_or_else(|| Error::missing("pool", id))
    }

    /// Every pool, in the order of addresses.
    pub async fn pool_rows(&mut self) -> Result<Vec<PoolRow>> {
        self.all(sql!("SELECT * FROM pools ORDER BY low"), read_pool_row).await
    }

    pub async fn pool_around(&mut self, address: IpAddr) -> Result<Option<PoolRow>> {
        self.pool_overlapping(address.into()).await
    }

    /// One of the pools that share an address with `prefix`.
    pub async fn pool_overlapping(&mut self, prefix: IpNet) -> Result<Option<PoolRow>> {
        // Pools do not overlap each other, so only the last one that starts in time can reach the prefix.
        let last = "SELECT * FROM (SELECT * FROM pools WHERE low <= $2 ORDER BY low DESC LIMIT 1) last WHERE high >= $1";
        self.first(sql!(last, prefix.network(), prefix.broadcast()), read_pool_row).await
    }

    /// Whether some pool that has no zone of its own shares an address with `prefix`.
    pub async fn needs_zone(&mut self, prefix: IpNet) -> Result<bool> {
        let pools = "SELECT 1 FROM pools WHERE low <= $2 AND high >= $1 AND reverse_zone IS NULL";
        self.exists(sql!(pools, prefix.network(), prefix.broadcast())).await
    }

    /// Whether the site has a pool of this family that is not draining.
    pub async fn has_open_pool(&mut self, site: &str, family: Family) -> Result<bool> {
        self.exists(sql!(
            "SELECT 1 FROM pools WHERE site = $1 AND family = $2 AND draining = 0",
            site,
            family
        ))
        .await
    }

    async fn read_pool(&mut self, row: Row) -> Result<Pool> {
        let usage = self.usage(row.get("prefix")?).await?;
        Ok(read!(row => Pool { id, site, prefix, draining, reverse_zone, created_at; usage }))
    }

    pub async fn usage(&mut self, prefix: PoolPrefix) -> Result<Usage> {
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
    /// The pool has no stock yet.
    pub async fn insert_pool(&mut self, pool: &PoolRow) -> Result<()> {
        let PoolRow { site, prefix, draining, reverse_zone, created_at, .. } = pool;
        self.touch([Subject::pools()]);
        let (low, high) = (prefix.net().network(), prefix.net().broadcast());
        let row = values![
            prefix.id(),
            site,
            prefix,
            prefix.family(),
            low,
            high,
            prefix.size(),
            draining,
            reverse_zone,
            created_at
        ];
        let insert = "INSERT INTO pools (id, site, prefix, family, low, high, size, draining, reverse_zone, created_at) VALUES";
        self.run(sql!(insert).tuple(row)).await.map(drop)
    }

    pub async fn save_draining(&mut self, pool: PoolPrefix, draining: bool) -> Result<()> {
        self.touch([Subject::pool(&pool.id())]);
        self.run(sql!("UPDATE pools SET draining = $2 WHERE id = $1", pool.id(), draining)).await?;
        let units = "UPDATE addresses SET draining = $3 WHERE unit >= $1 AND unit <= $2";
        self.run(sql!(units, pool.net().network(), pool.net().broadcast(), draining)).await.map(drop)
    }

    pub async fn save_reverse_zone(&mut self, pool: PoolPrefix, name: Option<&str>) -> Result<()> {
        self.touch([Subject::pools()]);
        self.run(sql!("UPDATE pools SET reverse_zone = $2 WHERE id = $1", pool.id(), name)).await.map(drop)
    }

    /// Its units go with it. None may be leased or have a PTR.
    pub async fn remove_pool(&mut self, pool: PoolPrefix) -> Result<()> {
        self.touch([Subject::pool(&pool.id())]);
        let units = sql!(
            "DELETE FROM addresses WHERE unit >= $1 AND unit <= $2",
            pool.net().network(),
            pool.net().broadcast()
        );
        self.run(units).await?;
        self.run(sql!("DELETE FROM pools WHERE id = $1", pool.id())).await.map(drop)
    }

    /// Gives rows to the pool's next `count` units.
    pub async fn stock(&mut self, pool: &PoolRow, count: u64) -> Result<()> {
        let end = pool.prefix.size().min(pool.stocked + count);
        self.track(Vec::from_iter((pool.stocked..end).map(|index| pool.prefix.unit(index)))).await?;
        self.run(sql!("UPDATE pools SET stocked = $2 WHERE id = $1", pool.prefix.id(), end)).await.map(drop)
    }
}
