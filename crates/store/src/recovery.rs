//! Cuts the database off from changes that it has lost, by a restore or by the promotion of a standby, and keeps track of
//! the sites whose routers may still hold those changes.

use glacis_model::net::Unit;
use glacis_wire::feed::Cursor;
use ipnet::IpNet;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::{Change, Db, Result, news::ALL_FEEDS, sql::Row};

/// PostgreSQL's timeline, which is the start of the name of its write-ahead log's current file.
pub(crate) const TIMELINE: &str = "substr(pg_walfile_name(pg_current_wal_lsn()), 1, 8)";
/// A node that had been silent for this long before a failover was down, and not merely unnoted.
const GONE_AFTER: SignedDuration = SignedDuration::from_mins(5);

/// Half of the furthest that a serial may move (RFC 1982).
const MAX_SERIAL_LEAP: u64 = 1 << 30;
/// For clocks that differ, in milliseconds.
const CLOCK_SLACK: u64 = 60_000;

/// A site whose routers may hold changes that the database has lost.
pub struct Recovery {
    pub since: Timestamp,
    /// The last state of its feed that the database still has.
    pub last: Cursor,
}

/// A running lease that began before a loss.
pub struct LeaseBeforeLoss {
    pub id: String,
    /// `None` if it has moved since the loss, so that no later state can know its machine.
    pub machine: Option<String>,
    /// Whether it is suspended, or was resumed since the loss.
    pub is_settled: bool,
    pub units: Vec<Unit>,
    /// The units whose port 25 was open before the loss.
    pub open: Vec<Unit>,
}

impl Db {
    pub async fn unconfirmed_sites(&mut self) -> Result<Vec<String>> {
        self.all(sql!("SELECT site FROM recoveries WHERE unconfirmed = 1 ORDER BY site"), |row| {
            row.get("site")
        })
        .await
    }

    pub async fn is_unconfirmed(&mut self, site: &str) -> Result<bool> {
        self.exists(sql!("SELECT 1 FROM recoveries WHERE site = $1 AND unconfirmed = 1", site)).await
    }

    pub async fn recovery(&mut self, site: &str) -> Result<Option<Recovery>> {
        self.first(sql!("SELECT * FROM recoveries WHERE site = $1", site), |row| {
            Ok(read!(row => Recovery { since; last: read!(row => Cursor { epoch, number }) }))
        })
        .await
    }

    /// Whether this database is known to have had the epoch.
    pub async fn had_epoch(&mut self, epoch: u64) -> Result<bool> {
        self.exists(sql!("SELECT 1 FROM epochs WHERE epoch = $1", epoch)).await
    }

    /// The units that were given back since then, each with the lease that had it.
    pub async fn all_returned_since(&mut self, since: Timestamp) -> Result<Vec<(Unit, String)>> {
        let returned = sql!("SELECT unit, lease FROM holdings WHERE until >= $1", since);
        self.all(returned, |row| Ok((row.get("unit")?, row.get("lease")?))).await
    }
}

impl Change {
    /// Runs in the first change on a new timeline. Whether commits were lost cannot be known, so it is assumed.
    pub(crate) async fn recover_from_failover(&mut self) -> Result<()> {
        let last =
            self.all(sql!("SELECT at FROM audit ORDER BY id DESC LIMIT 1"), |row| row.get("at")).await?.pop();
        self.await_routers(false).await?;
        let beat = self
            .head_row(sql!("SELECT trusted_at FROM head"))
            .await?
            .get::<Option<Timestamp>>("trusted_at")?;
        self.begin_epoch(last.unwrap_or(self.now), beat.map(|beat| beat - GONE_AFTER)).await?;
        self.audit("database.failover", "database", &json!({"last_change_at": last}));
        Ok(())
    }

    /// Has each site take the state that its routers hand back. Call it before the epoch changes.
    pub async fn await_routers(&mut self, unconfirmed: bool) -> Result<()> {
        // A site that is unconfirmed already still waits for routers of the epoch before.
        self.run(sql!("DELETE FROM recoveries WHERE unconfirmed = 0")).await?;
        let begin = "INSERT INTO recoveries SELECT s.id, $1, h.epoch,
            COALESCE((SELECT MAX(f.number) FROM feed f WHERE f.feed = 'filter:' || s.id), 0), $2
            FROM sites s, head h WHERE TRUE ON CONFLICT DO NOTHING";
        self.run(sql!(begin, self.now, unconfirmed)).await.map(drop)
    }

    /// Makes every node start over. Changes made after `lost_since` may be missing from the database. A node that was
    /// last heard before `gone_before` has none of them, so what it has acknowledged still counts.
    pub async fn begin_epoch(&mut self, lost_since: Timestamp, gone_before: Option<Timestamp>) -> Result<()> {
        let ended = std::mem::replace(&mut self.tally.epoch, rand::random::<u64>() >> 1);
        self.run(sql!(
            "INSERT INTO epochs VALUES ($1), ($2) ON CONFLICT DO NOTHING",
            ended,
            self.tally.epoch
        ))
        .await?;
        self.outbox.feeds.insert(ALL_FEEDS.to_owned());
        // A link may have been used in the lost changes.
        self.run(sql!("DELETE FROM sign_in_links")).await?;
        self.doubt_switch_ports().await?;
        let forget = sql!("UPDATE nodes SET number = 0, status = NULL, status_at = NULL WHERE TRUE");
        self.run(forget.and("seen_at >=", gone_before)).await?;
        // Any address may have had port 25 opened since, so none is leased until its routers have started over.
        self.run(sql!("UPDATE addresses SET fence = 1 WHERE fence = 0")).await?;

        let age = u64::try_from(self.now.duration_since(lost_since).as_millis()).unwrap_or(0);
        let raise = sql!(
            "UPDATE zones SET serial = CASE WHEN serial < $1 THEN $1 ELSE serial END + $2",
            lost_since.as_second(),
            serial_leap(age)
        );
        self.run(raise).await?;
        self.touch_all_zones().await
    }

    /// Moves the open ports of the unconfirmed sites to the operator's queue, and gives each one's unit and lease.
    pub async fn mark_ports_withheld(&mut self) -> Result<Vec<(Unit, String)>> {
        let withhold = "UPDATE addresses SET smtp = 'requested', smtp_withheld = 1
            WHERE smtp = 'open' AND site IN (SELECT site FROM recoveries WHERE unconfirmed = 1) RETURNING unit, lease";
        self.all(sql!(withhold), |row| Ok((row.get("unit")?, row.get("lease")?))).await
    }

    /// Opens the site's withheld ports, and gives each one's unit, lease and reason. It is still the old grant with its old
    /// time, which a router that knows of its end can overrule.
    pub async fn reopen_withheld_ports(&mut self, site: &str) -> Result<Vec<(Unit, String, Option<String>)>> {
        let reopen =
            "UPDATE addresses SET smtp = 'open', smtp_withheld = 0 WHERE site = $1 AND smtp_withheld = 1
            RETURNING unit, lease, smtp_reason";
        self.all(sql!(reopen, site), |row| Ok((row.get("unit")?, row.get("lease")?, row.get("smtp_reason")?)))
            .await
    }

    /// Tells whether the site was unconfirmed.
    pub async fn mark_confirmed(&mut self, site: &str) -> Result<bool> {
        Ok(self
            .run(sql!("UPDATE recoveries SET unconfirmed = 0 WHERE site = $1 AND unconfirmed = 1", site))
            .await?
            > 0)
    }

    pub async fn leases_before(&mut self, site: &str, since: Timestamp) -> Result<Vec<LeaseBeforeLoss>> {
        self.flush().await?;
        let running = sql!(
            "SELECT l.id, a.unit,
             CASE WHEN NOT EXISTS (SELECT 1 FROM audit WHERE subject = l.id AND action = 'lease.move' AND at >= $2)
               THEN l.machine END AS machine,
             CASE WHEN l.suspension IS NOT NULL
               OR EXISTS (SELECT 1 FROM audit WHERE subject = l.id AND action = 'lease.resume' AND at >= $2)
               THEN 1 ELSE 0 END AS is_settled,
             CASE WHEN a.smtp_withheld = 1 OR a.smtp = 'open' AND COALESCE(a.smtp_at, 0) < $2 THEN 1 ELSE 0 END AS is_open
             FROM leases l JOIN addresses a ON a.lease = l.id WHERE l.site = $1 AND l.started_at < $2 ORDER BY l.id",
            site,
            since
        );
        let mut leases = Vec::<LeaseBeforeLoss>::new();
        self.each(running, |row: &Row| {
            let (id, unit): (String, Unit) = (row.get("id")?, row.get("unit")?);
            if leases.last().is_none_or(|last| last.id != id) {
                leases.push(
                    read!(row => LeaseBeforeLoss { machine, is_settled; id, units: Vec::new(), open: Vec::new() }),
                );
            }
            if let Some(lease) = leases.last_mut() {
                lease.units.push(unit);
                lease.open.extend(row.get::<bool>("is_open")?.then_some(unit));
            }
            Ok(())
        })
        .await?;
        Ok(leases)
    }

    /// The site's units that are leased or held, each with its lease and whether it is held.
    pub async fn taken_units(&mut self, site: &str) -> Result<Vec<(Unit, (Option<String>, bool))>> {
        let taken = sql!(
            "SELECT unit, lease, hold FROM addresses WHERE site = $1 AND (lease IS NOT NULL OR hold IS NOT NULL)",
            site
        );
        self.all(taken, |row| {
            Ok((row.get("unit")?, (row.get("lease")?, row.get::<Option<String>>("hold")?.is_some())))
        })
        .await
    }

    /// Notes a unit that was leased in lost changes, and whose pool was lost with them.
    pub async fn insert_lost_unit(&mut self, unit: Unit, site: &str, reason: &str) -> Result<()> {
        self.run(sql!(
            "INSERT INTO lost_addresses VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
            unit,
            site,
            reason
        ))
        .await
        .map(drop)
    }

    /// Forgets the site's lost units within `pool`, and gives each with its reason.
    pub async fn take_lost_units(&mut self, site: &str, pool: IpNet) -> Result<Vec<(Unit, String)>> {
        let lost =
            "DELETE FROM lost_addresses WHERE site = $1 AND unit >= $2 AND unit <= $3 RETURNING unit, reason";
        self.all(sql!(lost, site, pool.network(), pool.broadcast()), |row| {
            Ok((row.get("unit")?, row.get("reason")?))
        })
        .await
    }
}

/// How far a serial can have risen in `age` milliseconds: by one for each change, and changes take longer than a
/// millisecond. It grows with the age, so a second restore of the same backup passes the first.
fn serial_leap(age: u64) -> u64 {
    (age + CLOCK_SLACK).min(MAX_SERIAL_LEAP) + age / 1000
}
