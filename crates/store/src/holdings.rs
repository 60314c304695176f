//! Which lease has a unit, and which ones had it. That history is kept for good.

use glacis_model::net::Unit;
use glacis_wire::api::{
    Page, Paging,
    address::{Holder, Holding},
};
use ipnet::IpNet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Change, Db, Result, Subject,
    sql::{page, time_cursor},
};

/// A unit that goes to a lease.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub unit: Unit,
    pub lease: String,
    /// Its place among the lease's units of its family; 0 is the first.
    pub place: u64,
    pub since: Timestamp,
}

/// A holding that has ended.
#[derive(Clone, Debug)]
pub struct PastHolding {
    pub lease: String,
    pub customer: String,
    pub until: Timestamp,
}

impl Db {
    /// Who has held a unit, oldest first. With `during`, only those who had it at some time from the first to the last.
    pub async fn holders(
        &mut self,
        unit: Unit,
        during: (Option<Timestamp>, Option<Timestamp>),
        paging: &Paging,
    ) -> Result<Page<Holder>> {
        let sql = sql!("SELECT * FROM holdings h JOIN leases l ON l.id = h.lease WHERE h.unit = $1", unit)
            .and("COALESCE(h.until, 9223372036854775807) >", during.0)
            .and("h.since <=", during.1);
        let holders = self.all(sql.paged::<i64>("h.since", paging)?, |row| {
            Ok(read!(row => Holder { lease, customer, site, external_ref, since, until }))
        });
        Ok(page(holders.await?, paging, |holder| holder.since.as_millisecond().to_string()))
    }

    /// What a lease has and has had, oldest first.
    pub async fn holdings(&mut self, lease: &str, paging: &Paging) -> Result<Page<Holding>> {
        let sql =
            sql!("SELECT * FROM holdings WHERE lease = $1", lease).paged_by_time("since, unit", paging)?;
        let read = self.all(sql, |row| {
            Ok(read!(row => Holding { since, until; prefix: row.get::<Unit>("unit")?.prefix() }))
        });
        Ok(page(read.await?, paging, |holding| time_cursor(holding.since, holding.prefix.addr())))
    }

    /// When a unit was first leased, and when it was last given back. `None` for one that never was.
    pub async fn history_of(&mut self, unit: Unit) -> Result<(Option<Timestamp>, Option<Timestamp>)> {
        let ends =
            sql!("SELECT MIN(since) AS since, MAX(until) AS until FROM holdings WHERE unit = $1", unit);
        Ok(self.first(ends, |row| Ok((row.get("since")?, row.get("until")?))).await?.unwrap_or_default())
    }

    /// Each time that one of `units` was given back.
    pub async fn past_holdings(&mut self, units: &[Unit]) -> Result<Vec<(Unit, PastHolding)>> {
        let past = "SELECT unit, lease, customer, until FROM holdings h JOIN leases l ON l.id = h.lease WHERE until IS NOT NULL AND unit IN";
        self.rows_among(sql!(past), units, |row| {
            Ok((row.get("unit")?, read!(row => PastHolding { lease, customer, until })))
        })
        .await
    }

    /// How many addresses the lease has given back since then.
    pub async fn returned_since(&mut self, lease: &str, since: Timestamp) -> Result<u64> {
        self.count(sql!("SELECT COUNT(*) AS n FROM holdings WHERE lease = $1 AND until > $2", lease, since))
            .await
    }
}

impl Change {
    /// Gives units to leases, and ends any reservation of them. The caller publishes the leases.
    pub async fn assign(&mut self, assignments: &[Assignment]) -> Result<()> {
        self.touch(assignments.iter().flat_map(|one| [Subject::unit(one.unit), Subject::lease(&one.lease)]));
        // The index `one_holder_an_address` refuses a second holder, whatever led here.
        let holdings = assignments.iter().map(|one| values![one.unit, one.lease, one.since]).collect();
        self.insert("INSERT INTO holdings (unit, lease, since) VALUES", holdings, "").await?;
        let mut units =
            Vec::from_iter(assignments.iter().map(|one| (one.unit, values![one.lease, one.place])));
        units.sort_by_key(|(unit, _)| *unit);
        let update = "ON CONFLICT (unit) DO UPDATE SET lease = excluded.lease, place = excluded.place, reserved = NULL";
        self.put_units(", lease, place", units, update).await
    }

    pub async fn save_place(&mut self, unit: Unit, lease: &str, place: u64) -> Result<()> {
        self.touch([Subject::lease(lease)]);
        self.run(sql!("UPDATE addresses SET place = $2 WHERE unit = $1", unit, place)).await.map(drop)
    }

    /// Takes a unit from its lease, closes its port 25 and lets it rest. The caller publishes the lease.
    pub async fn unassign(&mut self, unit: Unit, lease: &str) -> Result<()> {
        self.touch([Subject::unit(unit), Subject::lease(lease)]);
        self.fence_open_ports(&[unit]).await?;
        self.expire_checks(unit).await?;
        self.run(sql!("UPDATE holdings SET until = $2 WHERE unit = $1 AND until IS NULL", unit, self.now))
            .await?;
        let rest = "UPDATE addresses SET lease = NULL, place = NULL, released_at = $2, smtp = 'closed', smtp_reason = NULL,
            smtp_at = NULL, smtp_withheld = 0 WHERE unit = $1";
        self.run(sql!(rest, unit, self.now)).await.map(drop)
    }

    /// Makes a pool's free addresses follow the record of who held them, which outlives both a pool and a restore.
    /// Each rests and waits for the routers, and one that a restore took from its holder is held.
    pub async fn resume_rests(&mut self, pool: IpNet) -> Result<()> {
        let (low, high) = (pool.network(), pool.broadcast());
        let used = sql!(
            "SELECT DISTINCT unit FROM holdings WHERE unit >= $1 AND unit <= $2 ORDER BY unit",
            low,
            high
        );
        let used: Vec<Unit> = self.all(used, |row| row.get("unit")).await?;
        if used.is_empty() {
            return Ok(());
        }
        self.track(used).await?;
        let resume = "UPDATE addresses SET fence = $3,
            released_at = (SELECT MAX(until) FROM holdings WHERE holdings.unit = addresses.unit)
            WHERE lease IS NULL AND unit IN (SELECT unit FROM holdings WHERE unit >= $1 AND unit <= $2)";
        self.run(sql!(resume, low, high, self.tally.number)).await?;
        let hold = "UPDATE addresses SET hold = 'it was leased when the database was restored'
            WHERE unit >= $1 AND unit <= $2 AND lease IS NULL AND hold IS NULL
            AND released_at IN (SELECT at FROM audit WHERE subject = 'database' AND action = 'database.restore')";
        self.run(sql!(hold, low, high)).await.map(drop)
    }
}
