//! Pools.

use glacis_model::net::{Family, PoolPrefix};
use glacis_store::{Feed, Named, PoolRow};
use glacis_wire::{
    api::pool::{NewPool, Pool, PoolPatch},
    dns_state::{DnsEntry, DnsKey},
    filter_state::{FilterEntry, FilterKey},
    problem::Code,
};
use serde_json::json;

use crate::{Change, Result, error::refuse, zones::classless_zone};

/// How many of a new IPv4 pool's addresses get rows at once, which puts them into lists and into the blocklists' sweeps.
const FIRST_STOCK_IPV4: u64 = 1 << 16;

/// How many more units get rows when a pool has run out of them.
pub(crate) fn stock_step(family: Family) -> u64 {
    if family == Family::V4 { 1024 } else { 64 }
}

pub(crate) fn first_stock(pool: PoolPrefix) -> u64 {
    pool.size().min(if pool.family() == Family::V4 { FIRST_STOCK_IPV4 } else { stock_step(Family::V6) })
}

pub(crate) fn refuse_overlap(prefix: PoolPrefix, other: Option<&PoolRow>) -> Result<()> {
    other.map_or(Ok(()), |other| {
        refuse(Code::PoolOverlap, format!("{prefix} overlaps the pool {} at {}", other.prefix, other.site))
    })
}

impl Change {
    pub async fn create_pool(&mut self, new: &NewPool) -> Result<Pool> {
        let site = self.stored_id(Named::Site, &new.site).await?;
        let (site, prefix) = (self.site(&site).await?, new.prefix);
        refuse_overlap(prefix, self.pool_overlapping(prefix.net()).await?.as_ref())?;
        let reverse_zone =
            classless_zone(prefix.net(), new.reverse_zone.as_ref(), &self.served_zones().await?)?;
        let pool = PoolRow {
            site: site.id.clone(),
            prefix,
            draining: false,
            reverse_zone,
            stocked: 0,
            created_at: self.now,
        };
        self.add_pool(&pool).await?;
        self.stock(&pool, first_stock(prefix)).await?;
        self.announce_pool(&pool).await?;
        self.reserve_gateways(&site).await?;
        self.reserve_next_hops_in(prefix.net()).await?;
        self.reserve_named_in(prefix.net()).await?;
        Ok(self.pool(&prefix.id()).await?)
    }

    /// Stores a new pool, whose addresses go on from any history that they have. No node hears of it yet.
    pub(crate) async fn add_pool(&mut self, pool: &PoolRow) -> Result<()> {
        let PoolRow { site, prefix, reverse_zone, .. } = pool;
        self.insert_pool(pool).await?;
        self.resume_rests(prefix.net()).await?;
        self.audit(
            "pool.create",
            &prefix.id(),
            &json!({"site": site, "prefix": prefix, "reverse_zone": reverse_zone}),
        );
        let lost = self.take_lost_units(site, prefix.net()).await?;
        self.put_holds(&lost).await
    }

    pub(crate) async fn announce_pool(&mut self, pool: &PoolRow) -> Result<()> {
        let prefix = pool.prefix.net();
        self.announce(Feed::Site(&pool.site), FilterEntry::Pool { prefix });
        self.announce(Feed::Dns, DnsEntry::Pool { prefix });
        self.pool_zones_changed(prefix, pool.reverse_zone.clone()).await
    }

    pub async fn update_pool(&mut self, id: &str, patch: &PoolPatch) -> Result<Pool> {
        let mut pool = self.pool_row(id).await?;
        pool.draining = patch.draining.unwrap_or(pool.draining);
        if let Some(name) = &patch.reverse_zone {
            pool.reverse_zone =
                classless_zone(pool.prefix.net(), name.as_ref(), &self.served_zones().await?)?;
        }
        self.put_pool(&pool).await?;
        Ok(self.pool(id).await?)
    }

    /// Saves whether a pool that exists is draining, and the name of its zone.
    pub(crate) async fn put_pool(&mut self, pool: &PoolRow) -> Result<()> {
        let (id, old) = (pool.prefix.id(), self.pool_row(&pool.prefix.id()).await?);
        if pool.draining != old.draining {
            self.save_draining(pool.prefix, pool.draining).await?;
            self.audit("pool.update", &id, &json!({"draining": pool.draining}));
        }
        if pool.reverse_zone != old.reverse_zone {
            self.save_reverse_zone(pool.prefix, pool.reverse_zone.as_deref()).await?;
            self.pool_zones_changed(pool.prefix.net(), pool.reverse_zone.clone()).await?;
            self.audit("pool.update", &id, &json!({"reverse_zone": pool.reverse_zone}));
        }
        Ok(())
    }

    /// Deletes a pool with no leased address, and with it its holds, and its reservations and their PTRs. The operator's
    /// names keep its addresses, as they may any outside the pools.
    pub async fn delete_pool(&mut self, id: &str) -> Result<()> {
        let Pool { id, site, prefix, usage, .. } = self.pool(id).await?;
        if usage.leased > 0 {
            return refuse(
                Code::InUse,
                format!(
                    "pool {prefix} has {} leased; drain it, and delete it when it is empty",
                    usage.leased
                ),
            );
        }
        for unit in self.reserved_in_pool(prefix.net()).await? {
            self.drop_reservation(unit, &site).await?;
        }
        self.remove_pool(prefix).await?;
        self.retract(Feed::Site(&site), FilterKey::Pool(prefix.net())).await?;
        self.retract(Feed::Dns, DnsKey::Pool(prefix.net())).await?;
        self.pool_zones_changed(prefix.net(), None).await?;
        self.audit("pool.delete", &id, &json!({"site": site, "prefix": prefix}));
        Ok(())
    }
}
