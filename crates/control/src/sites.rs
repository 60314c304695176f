//! Sites, and their secrets.

use glacis_store::{Actor, Feed, Named, RulesOf, TokensOf};
use glacis_wire::{
    api::{
        rule::OutboundLimit,
        site::{NewSite, Site, SitePatch},
    },
    filter_state::{FORMER_SALT_LASTS, FilterEntry, FilterKey, FormerSalt, Modes},
    problem::Code,
};
use jiff::Timestamp;
use serde_json::json;

use crate::{Change, Control, Result, error::refuse};

pub(crate) fn check_site(site: &Site) -> Result<()> {
    if let Some(region) = site.region.as_ref().filter(|region| !region.starts_with(&site.country)) {
        return refuse(Code::Invalid, format!("region: {region} is not in {}", site.country));
    }
    if site.uplink_gbps == Some(0) {
        return refuse(Code::Invalid, "uplink_gbps: expected at least 1");
    }
    Ok(())
}

pub(crate) fn new_site(new: &NewSite, now: Timestamp) -> Site {
    Site {
        id: new.id.to_string(),
        country: new.country.to_string(),
        region: new.region.as_ref().map(ToString::to_string),
        city: new.city.to_string(),
        uplink_gbps: new.uplink_gbps,
        gateway4: new.gateway4,
        gateway6: new.gateway6,
        private_vlans: new.private_vlans,
        modes: Modes::default(),
        outbound_openings_per_second: None,
        effective: None,
        created_at: now,
    }
}

pub(crate) fn patched_site(site: Site, patch: &SitePatch) -> Site {
    Site {
        country: patch.country.as_ref().map_or(site.country, ToString::to_string),
        city: patch.city.as_ref().map_or(site.city, ToString::to_string),
        region: patch.region.as_ref().map_or(site.region, |region| region.as_ref().map(ToString::to_string)),
        uplink_gbps: patch.uplink_gbps.unwrap_or(site.uplink_gbps),
        gateway4: patch.gateway4.unwrap_or(site.gateway4),
        gateway6: patch.gateway6.unwrap_or(site.gateway6),
        private_vlans: patch.private_vlans.unwrap_or(site.private_vlans),
        ..site
    }
}

/// Why a gateway's address is reserved.
pub(crate) fn gateway_note(site: &str) -> String {
    format!("the gateway of {site}")
}

impl Change {
    pub async fn create_site(&mut self, new: &NewSite) -> Result<Site> {
        self.refuse_taken_id(Named::Site, &new.id).await?;
        let site = new_site(new, self.now);
        self.put_site("site.create", site).await
    }

    pub async fn update_site(&mut self, id: &str, patch: &SitePatch) -> Result<Site> {
        let old = self.site(id).await?;
        let site = patched_site(old.clone(), patch);
        self.refuse_next_hops_as_gateways(&old, &site).await?;
        self.put_site("site.update", site).await
    }

    async fn put_site(&mut self, action: &str, site: Site) -> Result<Site> {
        check_site(&site)?;
        self.check_private_vlans(&site).await?;
        self.save_site(&site).await?;
        let site = self.site_changed(action, &site.id).await?;
        self.reserve_gateways(&site).await.map(|()| site)
    }

    pub(crate) async fn refuse_taken_id(&mut self, kind: Named, id: &str) -> Result<()> {
        match self.spellings_of(kind, id).await?.first() {
            Some(taken) => refuse(Code::AlreadyExists, format!("{} {taken} exists already", kind.noun())),
            None => Ok(()),
        }
    }

    pub async fn set_site_modes(&mut self, id: &str, modes: Modes) -> Result<Site> {
        self.save_site_modes(id, modes).await?;
        self.site_changed("site.modes", id).await
    }

    pub async fn set_site_outbound_limit(&mut self, id: &str, limit: Option<OutboundLimit>) -> Result<Site> {
        self.save_site_outbound_limit(id, limit.map(OutboundLimit::checked).transpose()?).await?;
        self.site_changed("site.outbound_limit", id).await
    }

    /// Gives the site a new secret. Its routers go on recognising flows by the old one for as long as any can be idle.
    pub async fn rotate_site_secret(&mut self, id: &str) -> Result<Site> {
        let state = self.site_state(id).await?;
        let needed_until = state.former_salt.map(|former| former.rotated_at + FORMER_SALT_LASTS);
        if let Some(until) = needed_until.filter(|until| *until > self.now) {
            let detail = format!(
                "another rotation before {until:.0} would make the routers of {id} forget idle connections"
            );
            return refuse(Code::RotatedLately, detail);
        }
        let former = FormerSalt { salt: state.flow_salt, rotated_at: self.now };
        self.save_salts(id, rand::random(), Some(former)).await?;
        self.site_changed("site.rotate_secret", id).await
    }

    pub async fn delete_site(&mut self, id: &str) -> Result<()> {
        self.site(id).await?;
        if self.has_pools_or_machines(id).await? {
            return refuse(Code::InUse, format!("site {id} still has pools or machines"));
        }
        self.delete_networks(None, Some(id)).await?;
        self.remove_site(id).await?;
        self.revoke_tokens(TokensOf::Site(id)).await?;
        self.withdraw_rules(RulesOf::Site(id)).await?;
        self.retract(Feed::Site(id), FilterKey::Site).await?;
        self.audit("site.delete", id, &json!({}));
        Ok(())
    }

    pub(crate) async fn site_changed(&mut self, action: &str, id: &str) -> Result<Site> {
        self.publish_site(id).await?;
        let site = self.site(id).await?;
        self.audit(action, id, &site);
        Ok(site)
    }

    pub(crate) async fn publish_site(&mut self, id: &str) -> Result<()> {
        let state = self.site_state(id).await?;
        self.publish(Feed::Site(id), FilterEntry::Site(state)).await?;
        Ok(())
    }

    /// Keeps the site's gateways from being handed out.
    pub(crate) async fn reserve_gateways(&mut self, site: &Site) -> Result<()> {
        for gateway in site.gateways() {
            if self.pool_around(gateway).await?.is_some() && !self.is_reserved(gateway).await? {
                self.reserve(gateway, &gateway_note(&site.id)).await?;
            }
        }
        Ok(())
    }
}

impl Control {
    /// Takes each site's former secret from its routers, once no flow can be known by it any more.
    pub async fn retire_former_secrets(&self, now: Timestamp) -> Result<()> {
        let is_over = |former: &FormerSalt| former.rotated_at + FORMER_SALT_LASTS <= now;
        let sites = self.glance().await?.former_salts().await?;
        for (id, _) in sites.iter().filter(|(_, former)| is_over(former)) {
            let mut change = self.change(Actor::system()).await?;
            let state = change.site_state(id).await?;
            change
                .save_salts(id, state.flow_salt, state.former_salt.filter(|former| !is_over(former)))
                .await?;
            change.publish_site(id).await?;
            change.commit().await?;
        }
        Ok(())
    }
}
