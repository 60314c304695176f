//! Sites.

use glacis_model::net::PoolPrefix;
use glacis_wire::{
    api::{
        Page, Paging,
        rule::OutboundLimit,
        site::{NewSite, Site, SitePatch},
    },
    filter_state::{FilterEntry, FilterKey, Modes, SiteState},
    problem::{Code, Problem},
};
use serde_json::json;

use crate::{
    Change, Db, Feed, Named, Result,
    sql::{Row, page},
};

pub(crate) fn read_site(row: &Row) -> Result<Site> {
    Ok(read!(row => Site {
        id, country, region, city, uplink_gbps, gateway4, gateway6, modes, outbound_openings_per_second, created_at;
        effective: None
    }))
}

impl Db {
    pub async fn site(&mut self, id: &str) -> Result<Site> {
        let row = self.row(sql!("SELECT * FROM sites WHERE id = $1", id)).await?;
        read_site(&row.ok_or_else(|| Problem::not_found("site", id))?)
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
}

impl Change {
    pub async fn create_site(&mut self, new: &NewSite) -> Result<Site> {
        let NewSite { id, country, region, city, uplink_gbps, gateway4, gateway6 } = new;
        self.refuse_taken_id(Named::Site, id).await?;
        let salt = rand::random::<[u32; 4]>();
        let row = values![
            id,
            country,
            region,
            city,
            uplink_gbps,
            gateway4,
            gateway6,
            Modes::default(),
            salt,
            self.now
        ];
        let insert = sql!(
            "INSERT INTO sites (id, country, region, city, uplink_gbps, gateway4, gateway6, modes, flow_salt, created_at)"
        );
        self.run(insert.push("VALUES").tuple(row)).await?;
        self.site_changed("site.create", id).await
    }

    pub async fn update_site(&mut self, id: &str, patch: &SitePatch) -> Result<Site> {
        let site = self.site(id).await?;
        let update = sql!(
            "UPDATE sites SET country = COALESCE($2, country), city = COALESCE($3, city), gateway4 = $4,
             gateway6 = $5, region = $6, uplink_gbps = $7 WHERE id = $1",
            id,
            patch.country,
            patch.city,
            patch.gateway4.unwrap_or(site.gateway4),
            patch.gateway6.unwrap_or(site.gateway6),
            patch.region.as_ref().map_or(site.region.as_deref(), Option::as_deref),
            patch.uplink_gbps.unwrap_or(site.uplink_gbps)
        );
        self.run(update).await?;
        let updated = self.site(id).await?;
        self.refuse_next_hops_as_gateways(&site, &updated).await?;
        self.site_changed("site.update", id).await
    }

    pub async fn set_site_modes(&mut self, id: &str, modes: Modes) -> Result<Site> {
        self.run(sql!("UPDATE sites SET modes = $2 WHERE id = $1", id, modes)).await?;
        self.site_changed("site.modes", id).await
    }

    pub async fn set_site_outbound_limit(&mut self, id: &str, limit: Option<OutboundLimit>) -> Result<Site> {
        let openings = limit.map(OutboundLimit::checked).transpose()?;
        self.run(sql!("UPDATE sites SET outbound_openings_per_second = $2 WHERE id = $1", id, openings))
            .await?;
        self.site_changed("site.outbound_limit", id).await
    }

    pub async fn delete_site(&mut self, id: &str) -> Result<()> {
        self.site(id).await?;
        let used = sql!(
            "SELECT id FROM pools WHERE site = $1 UNION ALL SELECT id FROM machines WHERE site = $1",
            id
        );
        if self.exists(used).await? {
            return Err(Code::InUse.because(format!("site {id} still has pools or machines")).into());
        }
        self.run(sql!("DELETE FROM sites WHERE id = $1", id)).await?;
        self.run(sql!("DELETE FROM recoveries WHERE site = $1", id)).await?;
        self.revoke_tokens("site =", id).await?;
        self.withdraw_rules("site =", id).await?;
        self.retract(Feed::Site(id), FilterKey::Site).await?;
        self.audit("site.delete", id, &json!({})).await
    }

    async fn site_changed(&mut self, action: &str, id: &str) -> Result<Site> {
        let row = self.row(sql!("SELECT * FROM sites WHERE id = $1", id)).await?;
        let row = row.ok_or_else(|| Problem::not_found("site", id))?;
        let (site, state) = (
            read_site(&row)?,
            read!(row => SiteState { modes, flow_salt, gateway4, gateway6, outbound_openings_per_second; former_salt: None }),
        );
        if let Some(region) = site.region.as_ref().filter(|region| !region.starts_with(&site.country)) {
            return Err(Code::Invalid.because(format!("region: {region} is not in {}", site.country)).into());
        }
        if site.uplink_gbps == Some(0) {
            return Err(Code::Invalid.because("uplink_gbps: expected at least 1").into());
        }
        self.publish(Feed::Site(id), FilterEntry::Site(state)).await?;
        self.audit(action, id, &site).await?;
        self.reserve_gateways(&site).await?;
        Ok(site)
    }

    /// Keeps the site's gateways from being handed out.
    pub(crate) async fn reserve_gateways(&mut self, site: &Site) -> Result<()> {
        for gateway in site.gateways() {
            if self.pool_around(gateway).await?.is_some() && !self.is_reserved(gateway).await? {
                self.reserve(gateway, &format!("the gateway of {}", site.id)).await?;
            }
        }
        Ok(())
    }
}
