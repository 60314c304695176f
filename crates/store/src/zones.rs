//! Zones and their serials.

use std::net::IpAddr;

use glacis_model::{
    dns_state::{DnsEntry, DnsKey, Zone},
    net::reverse_zones,
};
use ipnet::IpNet;

use crate::{Change, Feed, Result};

impl Change {
    /// Publishes the configured settings, and all that depends on them, if they have changed.
    pub(crate) async fn apply_dns_settings(&mut self) -> Result<()> {
        let settings = self.policy().dns.clone();
        if !self.publish(Feed::Dns, DnsEntry::Settings(settings.clone())).await? {
            return Ok(());
        }
        let former = sql!(
            "SELECT name FROM zones WHERE prefix IS NULL AND served = 1 AND name <> $1",
            settings.domain
        );
        for domain in self.all::<String>(former, |row| row.get("name")).await? {
            let names =
                sql!("SELECT DISTINCT label || '.' || customer || '.' || $1 AS name FROM records", domain);
            for name in self.all(names, |row| row.get("name")).await? {
                self.retract(Feed::Dns, DnsKey::Record(name)).await?;
            }
            self.stop_serving(domain).await?;
            self.publish_records(sql!("SELECT customer, label FROM records")).await?;
        }
        self.serve(settings.domain.clone(), None).await?;
        let all = self
            .all::<String>(sql!("SELECT name FROM zones WHERE served = 1"), |row| row.get("name"))
            .await?;
        self.touched_zones.extend(all);
        self.audit("dns.configure", &settings.domain, &settings).await
    }

    /// Starts or stops serving the zones of a pool that was created or deleted.
    pub(crate) async fn pool_zones_changed(&mut self, pool: IpNet) -> Result<()> {
        for (name, prefix) in reverse_zones(pool) {
            let pools = sql!(
                "SELECT 1 FROM pools WHERE low <= $2 AND high >= $1",
                prefix.network(),
                prefix.broadcast()
            );
            if self.exists(pools).await? {
                self.serve(name, Some(prefix)).await?;
            } else {
                self.stop_serving(name).await?;
            }
        }
        if pool.addr().is_ipv4() {
            // Its default names came or went.
            self.touch_forward_zone();
        }
        Ok(())
    }

    async fn serve(&mut self, name: String, prefix: Option<IpNet>) -> Result<()> {
        let row = values![
            name,
            prefix,
            prefix.map(|net| net.network()),
            prefix.map(|net| net.broadcast()),
            0_u32,
            true
        ];
        let insert = sql!("INSERT INTO zones (name, prefix, low, high, serial, served) VALUES").tuple(row);
        self.run(insert.push("ON CONFLICT (name) DO UPDATE SET served = 1")).await?;
        self.touched_zones.insert(name);
        Ok(())
    }

    async fn stop_serving(&mut self, name: String) -> Result<()> {
        self.run(sql!("UPDATE zones SET served = 0 WHERE name = $1", name)).await?;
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
                 WHERE name = $1 AND served = 1 RETURNING prefix, serial",
                name,
                self.now.as_second()
            );
            let Some(row) = self.row(raise).await? else { continue };
            // Serials wrap (RFC 1982).
            let zone = Zone { name, prefix: row.get("prefix")?, serial: row.get::<u64>("serial")? as u32 };
            self.publish(Feed::Dns, DnsEntry::Zone(zone)).await?;
        }
        Ok(())
    }
}
