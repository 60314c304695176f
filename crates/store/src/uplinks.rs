//! Each router's uplinks, as last reported.

use glacis_wire::uplink::UplinkLevel;
use jiff::Timestamp;

use crate::{Change, Db, Result};

pub struct UplinkRow {
    pub router: String,
    pub name: String,
    pub capacity_bps: Option<u64>,
    /// The level of which the audit log last told.
    pub level: UplinkLevel,
    /// The highest cumulative counts, and when they were zero.
    pub counts: [u64; 10],
    pub counted_since: Timestamp,
    pub first_read_at: Timestamp,
    pub read_at: Timestamp,
}

impl Db {
    /// The uplinks of a site, or of one of its routers.
    pub async fn uplinks(&mut self, site: &str, router: Option<&str>) -> Result<Vec<UplinkRow>> {
        let select = sql!("SELECT * FROM uplinks WHERE site = $1", site)
            .and("router =", router)
            .push("ORDER BY router, name");
        self.all(select, |row| {
            Ok(read!(row => UplinkRow { router, name, capacity_bps, level, counts, counted_since, first_read_at, read_at }))
        })
        .await
    }

    /// One that is known keeps its level and the time of its first reading.
    pub async fn save_uplinks(&mut self, site: &str, uplinks: &[UplinkRow]) -> Result<()> {
        let row = |UplinkRow {
                       router,
                       name,
                       capacity_bps,
                       level,
                       counts,
                       counted_since,
                       first_read_at,
                       read_at,
                   }: &UplinkRow| {
            values![site, router, name, capacity_bps, level, counts, counted_since, first_read_at, read_at]
        };
        let update = "ON CONFLICT (site, router, name) DO UPDATE SET capacity_bps = excluded.capacity_bps,
            counts = excluded.counts, counted_since = excluded.counted_since, read_at = excluded.read_at";
        self.insert("INSERT INTO uplinks VALUES", uplinks.iter().map(row).collect(), update).await
    }
}

impl Change {
    /// Tells whether that changed it.
    pub async fn save_uplink_level(
        &mut self,
        site: &str,
        router: &str,
        name: &str,
        level: UplinkLevel,
    ) -> Result<bool> {
        let update =
            "UPDATE uplinks SET level = $4 WHERE site = $1 AND router = $2 AND name = $3 AND level <> $4";
        Ok(self.run(sql!(update, site, router, name, level)).await? > 0)
    }
}
