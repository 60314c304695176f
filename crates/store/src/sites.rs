//! Sites.

use glacis_model::net::PoolPrefix;
use glacis_wire::{
    api::{Page, Paging, site::Site},
    filter_state::{FormerSalt, Modes, SiteState},
};

use crate::{
    Change, Db, Error, Result, Subject,
    sql::{Row, page},
};

pub(crate) fn read_site(row: &Row) -> Result<Site> {
    Ok(read!(row => Site {
        id, country, region, city, uplink_gbps, gateway4, gateway6, private_vlans, modes, outbound_openings_per_second, created_at;
        effective: None
    }))
}

impl Db {
    pub async fn site(&mut self, id: &str) -> Result<Site> {
        let row = self.row(sql!("SELECT * FROM sites WHERE id = $1", id)).await?;
        read_site(&row.ok_or_else(|| Error::missing("site", id))?)
    }

    pub async fn all_sites(&mut self) -> Result<Vec<Site>> {
        self.all(sql!("SELECT * FROM sites ORDER BY id"), read_site).await
    }

    /// Every pool, in the order of addresses, with its site.
    pub async fn pool_sites(&mut self) -> Result<Vec<(PoolPrefix, Site)>> {
        let pools = sql!("SELECT p.prefix, s.* FROM pools p JOIN sites s ON s.id = p.site ORDER BY p.low");
        self.all(pools, |row| Ok((row.get("prefix")?, read_site(row)?))).await
    }

    pub async fn sites(&mut self, paging: &Paging) -> Result<Page<Site>> {
        let sites =
            self.all(sql!("SELECT * FROM sites WHERE TRUE").paged::<String>("id", paging)?, read_site);
        Ok(page(sites.await?, paging, |site| site.id.clone()))
    }

    /// What the site's routers are told of it.
    pub async fn site_state(&mut self, id: &str) -> Result<SiteState> {
        let state = self.first(sql!("SELECT * FROM sites WHERE id = $1", id), |row| {
            Ok(read!(row => SiteState { modes, flow_salt, former_salt, gateway4, gateway6, outbound_openings_per_second }))
        });
        state.await?.ok_or_else(|| Error::missing("site", id))
    }

    /// The sites that still have the secret from before their last rotation.
    pub async fn former_salts(&mut self) -> Result<Vec<(String, FormerSalt)>> {
        let sites = sql!("SELECT id, former_salt FROM sites WHERE former_salt IS NOT NULL");
        self.all(sites, |row| Ok((row.get("id")?, row.get("former_salt")?))).await
    }

    pub async fn has_pools_or_machines(&mut self, site: &str) -> Result<bool> {
        self.exists(sql!(
            "SELECT id FROM pools WHERE site = $1 UNION ALL SELECT id FROM machines WHERE site = $1",
            site
        ))
        .await
    }
}

impl Change {
    /// Inserts the site with a new secret or, if it exists, saves its place, uplink, gateways and private VLANs.
    pub async fn save_site(&mut self, site: &Site) -> Result<()> {
        let Site { id, country, region, city, uplink_gbps, gateway4, gateway6, modes, created_at, .. } = site;
        self.touch([Subject::site(id)]);
        let salt = rand::random::<[u32; 4]>();
        let row = values![
            id,
            country,
            region,
            city,
            uplink_gbps,
            gateway4,
            gateway6,
            modes,
            salt,
            created_at,
            site.private_vlans
        ];
        let insert = sql!(
            "INSERT INTO sites (id, country, region, city, uplink_gbps, gateway4, gateway6, modes, flow_salt, created_at, private_vlans) VALUES"
        );
        let update = "ON CONFLICT (id) DO UPDATE SET country = $2, region = $3, city = $4, uplink_gbps = $5, gateway4 = $6, gateway6 = $7, private_vlans = $11";
        self.run(insert.tuple(row).push(update)).await.map(drop)
    }

    pub async fn save_site_modes(&mut self, id: &str, modes: Modes) -> Result<()> {
        self.run(sql!("UPDATE sites SET modes = $2 WHERE id = $1", id, modes)).await.map(drop)
    }

    pub async fn save_site_outbound_limit(&mut self, id: &str, openings: Option<u64>) -> Result<()> {
        self.run(sql!("UPDATE sites SET outbound_openings_per_second = $2 WHERE id = $1", id, openings))
            .await
            .map(drop)
    }

    pub async fn save_salts(&mut self, id: &str, salt: [u32; 4], former: Option<FormerSalt>) -> Result<()> {
        self.run(sql!("UPDATE sites SET flow_salt = $2, former_salt = $3 WHERE id = $1", id, salt, former))
            .await
            .map(drop)
    }

    pub async fn remove_site(&mut self, id: &str) -> Result<()> {
        self.touch([Subject::site(id)]);
        self.run(sql!("DELETE FROM sites WHERE id = $1", id)).await?;
        self.forget_latency_of(id).await?;
        self.run(sql!("DELETE FROM recoveries WHERE site = $1", id)).await.map(drop)
    }
}
