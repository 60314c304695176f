//! Zones and their serials.

use std::net::IpAddr;

use glacis_model::net::reverse_zones;
use glacis_wire::{
    api::{
        Page, Paging,
        zone::{ClasslessName, Zone, ZoneKind, parent_zone},
    },
    dns_state::{self, CATALOG_ZONE, DnsEntry, DnsKey},
    problem::Code,
};
use ipnet::IpNet;

use crate::{
    Change, Db, Feed, Result,
    sql::{Row, page},
};

impl Db {
    pub async fn zones(&mut self, paging: &Paging) -> Result<Page<Zone>> {
        let served = sql!("SELECT * FROM zones WHERE served = 1").paged::<String>("name", paging)?;
        let mut zones = Vec::new();
        for dns_state::Zone { name, prefix, serial } in self.all(served, read_zone).await? {
            let kind = match prefix {
                Some(IpNet::V4(net)) if net.prefix_len() > 24 => ZoneKind::Classless,
                Some(_) => ZoneKind::Reverse,
                None if name == CATALOG_ZONE => ZoneKind::Catalog,
                None => ZoneKind::Forward,
            };
            let mut zone = Zone { name, kind, prefix, serial, delegation: Vec::new() };
            // When the /24's zone is ours too, it answers for the pool and there is nobody to ask.
            let parent = prefix.filter(|_| kind == ZoneKind::Classless).map(parent_zone);
            if !self.exists(sql!("SELECT 1 FROM zones WHERE served = 1 AND name = $1", parent)).await? {
                zone.delegation = zone.records_for_parent(&self.policy().dns);
            }
            zones.push(zone);
        }
        Ok(page(zones, paging, |zone| zone.name.clone()))
    }

    /// The full name for the own zone of `pool`, if no other zone is in its way.
    pub(crate) async fn classless_zone(
        &mut self,
        pool: IpNet,
        name: Option<&ClasslessName>,
    ) -> Result<Option<String>> {
        let Some(name) = name else { return Ok(None) };
        let name =
            name.for_pool(pool).map_err(|why| Code::Invalid.because(format!("reverse_zone: {why}")))?;
        let others =
            sql!("SELECT name FROM zones WHERE served = 1 AND (prefix IS NULL OR prefix <> $1)", pool);
        let nested = |inner: &str, outer: &str| format!(".{inner}").ends_with(&format!(".{outer}"));
        for other in self.all::<String>(others, |row| row.get("name")).await? {
            if nested(&other, &name) || nested(&name, &other) && !name.ends_with(".arpa") {
                return Err(Code::AlreadyExists
                    .because(format!("reverse_zone: {name} overlaps the zone {other}"))
                    .into());
            }
        }
        Ok(Some(name))
    }
}

fn read_zone(row: &Row) -> Result<dns_state::Zone> {
    // Serials wrap (RFC 1982).
    Ok(dns_state::Zone {
        name: row.get("name")?,
        prefix: row.get("prefix")?,
        serial: row.get::<u64>("serial")? as u32,
    })
}

impl Change {
    /// Publishes the configured settings, and all that depends on them, if they have changed.
    pub(crate) async fn apply_dns_settings(&mut self) -> Result<()> {
        let settings = self.policy().dns.clone();
        if !self.publish(Feed::Dns, DnsEntry::Settings(settings.clone())).await? {
            return Ok(());
        }
        for server in &settings.nameservers {
            let part = server
                .strip_suffix(&format!(".{}", settings.domain))
                .and_then(|front| front.rsplit('.').next());
            if self.exists(sql!("SELECT 1 FROM customers WHERE id = $1 AND deleted_at IS NULL", part)).await?
            {
                let detail = format!("the name server {server} is in a customer's part of the domain");
                return Err(Code::ForeignName.because(detail).into());
            }
        }
        let former = "SELECT name FROM zones WHERE prefix IS NULL AND served = 1 AND name NOT IN ($1, $2)";
        for domain in
            self.all::<String>(sql!(former, settings.domain, CATALOG_ZONE), |row| row.get("name")).await?
        {
            let names =
                sql!("SELECT label || '.' || customer || '.' || $1 AS name FROM forward_names", domain);
            for name in self.all(names, |row| row.get("name")).await? {
                self.retract(Feed::Dns, DnsKey::Record(name)).await?;
            }
            self.stop_serving(domain).await?;
            self.publish_records(sql!("SELECT customer, label FROM forward_names")).await?;
        }
        self.serve(settings.domain.clone(), None).await?;
        self.serve(CATALOG_ZONE.to_owned(), None).await?;
        let all = self
            .all::<String>(sql!("SELECT name FROM zones WHERE served = 1"), |row| row.get("name"))
            .await?;
        self.touched_zones.extend(all);
        self.audit("dns.configure", &settings.domain, &settings).await
    }

    /// Starts or stops serving the zones of a pool that was created, deleted or given another zone name.
    pub(crate) async fn pool_zones_changed(&mut self, pool: IpNet) -> Result<()> {
        for (name, prefix) in reverse_zones(pool) {
            let pools = "SELECT 1 FROM pools WHERE low <= $2 AND high >= $1 AND reverse_zone IS NULL";
            if self.exists(sql!(pools, prefix.network(), prefix.broadcast())).await? {
                self.serve(name, Some(prefix)).await?;
            } else {
                self.stop_serving(name).await?;
            }
        }
        if pool.addr().is_ipv6() {
            return Ok(());
        }
        if pool.prefix_len() > 24 {
            let former = sql!("SELECT name FROM zones WHERE served = 1 AND prefix = $1", pool);
            for name in self.all(former, |row| row.get("name")).await? {
                self.stop_serving(name).await?;
            }
            let own =
                sql!("SELECT reverse_zone FROM pools WHERE prefix = $1 AND reverse_zone IS NOT NULL", pool);
            for name in self.all(own, |row| row.get("reverse_zone")).await? {
                self.serve(name, Some(pool)).await?;
            }
        }
        // Its default names may have come or gone.
        self.touch_forward_zone();
        Ok(())
    }

    async fn serve(&mut self, name: String, prefix: Option<IpNet>) -> Result<()> {
        let (low, high) = (prefix.map(|net| net.network()), prefix.map(|net| net.broadcast()));
        let insert =
            "INSERT INTO zones (name, prefix, low, high, serial, served) VALUES ($1, $2, $3, $4, 0, 1)
            ON CONFLICT (name) DO UPDATE SET prefix = $2, low = $3, high = $4, served = 1";
        self.run(sql!(insert, name, prefix, low, high)).await?;
        self.touched_zones.extend([name, CATALOG_ZONE.to_owned()]);
        Ok(())
    }

    async fn stop_serving(&mut self, name: String) -> Result<()> {
        self.run(sql!("UPDATE zones SET served = 0 WHERE name = $1", name)).await?;
        self.touched_zones.insert(CATALOG_ZONE.to_owned());
        self.retract(Feed::Dns, DnsKey::Zone(name)).await.map(drop)
    }

    pub(crate) fn touch_forward_zone(&mut self) {
        self.touched_zones.insert(self.policy().dns.domain.clone());
    }

    pub(crate) async fn touch_reverse_zone(&mut self, address: IpAddr) -> Result<()> {
        let around = sql!("SELECT name FROM zones WHERE served = 1 AND low <= $1 AND high >= $1", address);
        let names = self.all::<String>(around, |row| row.get("name")).await?;
        self.touched_zones.extend(names);
        Ok(())
    }

    /// A serial is never below the Unix time, so that it goes on rising after a restore.
    pub(crate) async fn raise_serials(&mut self) -> Result<()> {
        for name in std::mem::take(&mut self.touched_zones) {
            let raise = sql!(
                "UPDATE zones SET serial = CASE WHEN serial < $2 THEN $2 ELSE serial + 1 END
                 WHERE name = $1 AND served = 1 RETURNING name, prefix, serial",
                name,
                self.now.as_second()
            );
            if let Some(zone) = self.all(raise, read_zone).await?.pop() {
                self.publish(Feed::Dns, DnsEntry::Zone(zone)).await?;
            }
        }
        Ok(())
    }
}
