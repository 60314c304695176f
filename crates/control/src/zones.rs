//! Which zones are served.

use glacis_model::net::reverse_zones;
use glacis_store::Feed;
use glacis_wire::{
    api::{
        Page, Paging,
        zone::{ClasslessName, Zone, ZoneKind, parent_zone},
    },
    dns_state::{self, CATALOG_ZONE, DnsEntry, DnsKey, OPERATOR},
    problem::Code,
};
use ipnet::IpNet;

use crate::{Change, Control, Result, error::refuse};

impl Control {
    pub async fn zones(&self, paging: &Paging) -> Result<Page<Zone>> {
        let mut db = self.read().await?;
        let (Page { items: served, next_cursor }, mut items) = (db.zone_page(paging).await?, Vec::new());
        for dns_state::Zone { name, prefix, serial } in served {
            let kind = match prefix {
                Some(IpNet::V4(net)) if net.prefix_len() > 24 => ZoneKind::Classless,
                Some(_) => ZoneKind::Reverse,
                None if name == CATALOG_ZONE => ZoneKind::Catalog,
                None => ZoneKind::Forward,
            };
            let mut zone = Zone { name, kind, prefix, serial, delegation: Vec::new() };
            // When the /24's zone is ours too, it answers for the pool and there is nobody to ask.
            let parent = prefix.filter(|_| kind == ZoneKind::Classless).map(parent_zone);
            if parent.is_none() || db.served_zone(&parent.unwrap_or_default()).await?.is_none() {
                zone.delegation = zone.records_for_parent(&self.policy.dns);
            }
            items.push(zone);
        }
        Ok(Page { items, next_cursor })
    }
}

/// The full name for the own zone of `pool`, if none of the `served` zones is in its way.
pub(crate) fn classless_zone(
    pool: IpNet,
    name: Option<&ClasslessName>,
    served: &[dns_state::Zone],
) -> Result<Option<String>> {
    let Some(name) = name else { return Ok(None) };
    let name = name.for_pool(pool).map_err(|why| Code::Invalid.because(format!("reverse_zone: {why}")))?;
    let nested = |inner: &str, outer: &str| format!(".{inner}").ends_with(&format!(".{outer}"));
    for dns_state::Zone { name: other, .. } in served.iter().filter(|zone| zone.prefix != Some(pool)) {
        if nested(other, &name) || nested(&name, other) && !name.ends_with(".arpa") {
            return refuse(Code::AlreadyExists, format!("reverse_zone: {name} overlaps the zone {other}"));
        }
    }
    Ok(Some(name))
}

impl Change {
    /// Publishes the configured settings, and all that depends on them, if they have changed.
    pub(crate) async fn apply_dns_settings(&mut self) -> Result<()> {
        let settings = self.policy.dns.clone();
        if !self.publish(Feed::Dns, DnsEntry::Settings(settings.clone())).await? {
            return Ok(());
        }
        for server in &settings.nameservers {
            let part = server
                .strip_suffix(&format!(".{}", settings.domain))
                .and_then(|front| front.rsplit('.').next());
            if self.customer_rows(part.as_slice()).await?.iter().any(|row| !row.is_deleted) {
                return refuse(
                    Code::ForeignName,
                    format!("the name server {server} is in a customer's part of the domain"),
                );
            }
            if let Some(label) = settings.label_of(OPERATOR, server)
                && !self.contents(OPERATOR, label).await?.is_empty()
            {
                let detail =
                    format!("the name server {server} has records; delete them before you name it in [api]");
                return refuse(Code::ForeignName, detail);
            }
        }
        let is_former = |zone: &dns_state::Zone| {
            zone.prefix.is_none() && ![&*settings.domain, CATALOG_ZONE].contains(&&*zone.name)
        };
        for former in self.served_zones().await?.into_iter().filter(is_former) {
            let names = self.all_forward_names().await?;
            let before = dns_state::Settings { domain: former.name.clone(), ..settings.clone() };
            for (owner, label) in &names {
                self.retract(Feed::Dns, DnsKey::Record(before.record_name(owner, label))).await?;
            }
            self.stop_serving(former.name).await?;
            self.publish_records(names).await?;
        }
        self.serve(settings.domain.clone(), None).await?;
        self.serve(CATALOG_ZONE.to_owned(), None).await?;
        self.touch_all_zones().await?;
        self.audit("dns.configure", &settings.domain, &settings);
        Ok(())
    }

    /// Starts or stops serving the zones of a pool that was created, deleted or given another `own_zone`.
    pub(crate) async fn pool_zones_changed(&mut self, pool: IpNet, own_zone: Option<String>) -> Result<()> {
        for (name, prefix) in reverse_zones(pool) {
            if self.needs_zone(prefix).await? {
                self.serve(name, Some(prefix)).await?;
            } else {
                self.stop_serving(name).await?;
            }
        }
        if pool.addr().is_ipv6() {
            return Ok(());
        }
        if pool.prefix_len() > 24 {
            for name in self.zones_for(pool).await? {
                self.stop_serving(name).await?;
            }
            if let Some(name) = own_zone {
                self.serve(name, Some(pool)).await?;
            }
        }
        // Its default names may have come or gone.
        self.touch_forward_zone();
        Ok(())
    }
}
