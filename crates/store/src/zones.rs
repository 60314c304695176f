//! Zones and their serials.

use glacis_model::net::Unit;
use glacis_wire::{
    api::{Page, Paging},
    dns_state::{CATALOG_ZONE, DnsEntry, DnsKey, Zone},
};
use ipnet::IpNet;

use crate::{
    Change, Db, Feed, Result,
    sql::{Row, Sql, padded, page},
};

/// Units whose reverse zones one statement finds.
const UNITS_AT_ONCE: usize = 64;

fn read_zone(row: &Row) -> Result<Zone> {
    // Serials wrap (RFC 1982).
    Ok(Zone { name: row.get("name")?, prefix: row.get("prefix")?, serial: row.get::<u64>("serial")? as u32 })
}

impl Db {
    pub async fn zone_page(&mut self, paging: &Paging) -> Result<Page<Zone>> {
        let served = sql!("SELECT * FROM zones WHERE served = 1").paged::<String>("name", paging)?;
        Ok(page(self.all(served, read_zone).await?, paging, |zone| zone.name.clone()))
    }

    pub async fn served_zones(&mut self) -> Result<Vec<Zone>> {
        self.all(sql!("SELECT * FROM zones WHERE served = 1"), read_zone).await
    }

    pub async fn served_zone(&mut self, name: &str) -> Result<Option<Zone>> {
        self.first(sql!("SELECT * FROM zones WHERE served = 1 AND name = $1", name), read_zone).await
    }

    /// The names of the zones that are served for just this prefix.
    pub async fn zones_for(&mut self, prefix: IpNet) -> Result<Vec<String>> {
        self.all(sql!("SELECT name FROM zones WHERE served = 1 AND prefix = $1", prefix), |row| {
            row.get("name")
        })
        .await
    }
}

impl Change {
    /// Serves a zone, which is a reverse one if it has a prefix.
    pub async fn serve(&mut self, name: String, prefix: Option<IpNet>) -> Result<()> {
        let (low, high) = (prefix.map(|net| net.network()), prefix.map(|net| net.broadcast()));
        let insert =
            "INSERT INTO zones (name, prefix, low, high, serial, served) VALUES ($1, $2, $3, $4, 0, 1)
            ON CONFLICT (name) DO UPDATE SET prefix = $2, low = $3, high = $4, served = 1";
        self.run(sql!(insert, name, prefix, low, high)).await?;
        self.touch_zones([name, CATALOG_ZONE.to_owned()]);
        Ok(())
    }

    pub async fn stop_serving(&mut self, name: String) -> Result<()> {
        self.run(sql!("UPDATE zones SET served = 0 WHERE name = $1", name)).await?;
        self.touch_zones([CATALOG_ZONE.to_owned()]);
        self.retract(Feed::Dns, DnsKey::Zone(name)).await.map(drop)
    }

    /// Has the commit raise these zones' serials.
    pub fn touch_zones(&mut self, names: impl IntoIterator<Item = String>) {
        self.outbox.zones.extend(names);
    }

    pub fn touch_forward_zone(&mut self) {
        self.touch_zones([self.policy().dns.domain.clone()]);
    }

    pub fn touch_reverse_zones(&mut self, unit: Unit) {
        self.outbox.reversed.insert(unit);
    }

    pub async fn touch_all_zones(&mut self) -> Result<()> {
        let zones = self.served_zones().await?;
        self.touch_zones(zones.into_iter().map(|zone| zone.name));
        Ok(())
    }

    /// Makes the serials of the zones that share an address with `prefix` higher than `serial`.
    pub async fn pass_serial(&mut self, prefix: IpNet, serial: u32) -> Result<()> {
        let raise = "UPDATE zones SET serial = $3 WHERE served = 1 AND low <= $2 AND high >= $1 AND serial <= $3 RETURNING name";
        let names: Vec<String> = self
            .all(sql!(raise, prefix.network(), prefix.broadcast(), serial), |row| row.get("name"))
            .await?;
        self.touch_zones(names);
        Ok(())
    }

    /// Raises the serials of the zones that the group has touched, and publishes them. A serial is never below the Unix
    /// time, so that it goes on rising after a restore.
    pub(crate) async fn raise_serials(&mut self) -> Result<()> {
        let mut names = std::mem::take(&mut self.turn.outbox.zones);
        let units = Vec::from_iter(std::mem::take(&mut self.turn.outbox.reversed));
        let raise = "UPDATE zones SET serial = CASE WHEN serial < $1 THEN $1 ELSE serial + 1 END WHERE served = 1 AND";
        let (raise, mut raised) = (sql!(raise, self.now.as_second()), Vec::new());
        for units in units.chunks(UNITS_AT_ONCE) {
            let around = |sql: Sql, unit| sql.bind("OR", unit).push("BETWEEN low AND high");
            let once = match &Vec::from_iter(raised.iter().map(|zone: &Zone| &zone.name))[..] {
                [] => raise.clone(),
                names => raise.clone().push("name NOT IN").list(names).push("AND"),
            };
            let around = padded(units).fold(once.push("(FALSE"), around);
            raised.extend(self.all(around.push(") RETURNING name, prefix, serial"), read_zone).await?);
        }
        raised.iter().for_each(|zone| _ = names.remove(&zone.name));
        for names in Vec::from_iter(names).chunks(UNITS_AT_ONCE) {
            let named = raise.clone().push("name IN").list(names).push("RETURNING name, prefix, serial");
            raised.extend(self.all(named, read_zone).await?);
        }
        raised.into_iter().for_each(|zone| self.announce(Feed::Dns, DnsEntry::Zone(zone)));
        Ok(())
    }
}
