//! Compares a site's leases with a later state of them, and keeps whichever is stricter.

use std::collections::{HashMap, HashSet};

use glacis_model::net::Unit;
use glacis_wire::{
    api::address::SmtpState,
    held_state::{HeldAddress, HeldLease},
};
use ipnet::IpNet;
use jiff::Timestamp;

use crate::{Change, Result, counters::reporters_prefix, sql::Row};

/// Where a later state comes from.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    /// The database that a restore replaces.
    FormerDatabase,
    /// A router, by name. It is trusted less, so its word suspends a lease and never ends one.
    Router(&'a str),
}

/// The leases that were running at a site in a state that the database has lost.
pub(crate) struct Later<'a> {
    pub(crate) source: Source<'a>,
    /// What the database has decided from this time on is newer still, and stays.
    pub(crate) since: Timestamp,
    pub(crate) leases: Vec<HeldLease>,
}

/// A running lease, as the database has it.
struct Stored {
    id: String,
    /// `None` if it has moved since the loss, so that no later state can know its machine.
    machine: Option<String>,
    /// Whether it is suspended, or was resumed since the loss.
    is_settled: bool,
    units: Vec<Unit>,
    /// The units whose port 25 was open before the loss.
    open: Vec<Unit>,
}

/// A later state, indexed.
struct Holders<'a> {
    of_id: HashMap<&'a str, &'a HeldLease>,
    of_machine: HashMap<&'a str, &'a HeldLease>,
    of_unit: HashMap<Unit, (&'a HeldLease, &'a HeldAddress)>,
}

impl<'a> Holders<'a> {
    fn new(leases: &'a [HeldLease]) -> Self {
        let units = leases.iter().flat_map(|lease| {
            lease.addresses.iter().map(move |address| (Unit::of(address.prefix.addr()), (lease, address)))
        });
        Self {
            of_id: leases.iter().map(|lease| (&*lease.id, lease)).collect(),
            of_machine: leases.iter().map(|lease| (&*lease.machine, lease)).collect(),
            of_unit: units.collect(),
        }
    }

    /// Says which of its machine and addresses went to another lease, if any did.
    fn conflict(&self, lease: &Stored) -> Option<String> {
        let machine = (lease.machine.as_deref())
            .and_then(|machine| Some((format!("machine {machine}"), *self.of_machine.get(machine)?)));
        let units = lease.units.iter().filter_map(|unit| Some((unit.to_string(), self.of_unit.get(unit)?.0)));
        let (what, other) = machine.into_iter().chain(units).find(|(_, other)| *other.id != *lease.id)?;
        Some(format!("{what} went to lease {}", other.id))
    }

    /// A grant counts only for the lease and the machine that it was made for.
    fn has_open(&self, lease: &Stored, unit: Unit) -> bool {
        self.of_unit.get(&unit).is_some_and(|(holder, address)| {
            let is_in_place = lease.machine.as_deref().is_none_or(|machine| *holder.machine == *machine);
            address.smtp_open && *holder.id == *lease.id && is_in_place
        })
    }
}

impl Change {
    /// Returns a sentence for each difference.
    pub(crate) async fn keep_stricter(&mut self, site: &str, later: &Later<'_>) -> Result<Vec<String>> {
        let (holders, mut differences) = (Holders::new(&later.leases), Vec::new());
        for lease in self.leases_before(site, later.since).await? {
            let (id, held) = (&lease.id, holders.of_id.get(&*lease.id));
            let conflict = holders.conflict(&lease);
            if let (Some(conflict), None, Source::FormerDatabase) = (&conflict, held, later.source) {
                self.because(conflict);
                self.end_lease(id).await?;
                differences.push(format!("Lease {id} stays ended, because {conflict}."));
                continue;
            }
            let suspension = held.and_then(|held| held.suspension.as_deref().map(str::to_owned));
            let mut reason =
                suspension.or(conflict.map(|conflict| format!("in changes that were lost, {conflict}")));
            if held.is_none() {
                self.restart_counters(site, id, later.source).await?;
                differences.push(format!("Lease {id} had ended, and runs again."));
                reason = reason.or(self.suspension_at_end(id, later.source).await?);
            }
            if let Some(reason) = reason.filter(|_| !lease.is_settled).and_then(|reason| reason.parse().ok())
            {
                self.set_suspension(id, Some(&reason)).await?;
                differences.push(format!("Lease {id} is suspended: {reason}."));
            }
            for unit in lease.open.iter().filter(|unit| !holders.has_open(&lease, **unit)) {
                let reason = Some("it was closed in changes that the database lost");
                self.fence_if_open(*unit).await?;
                self.set_smtp(unit.address(), id, SmtpState::Closed, "smtp.close", reason).await?;
                differences.push(format!("Port 25 stays closed for {unit}."));
            }
        }
        differences.extend(self.hold_later_addresses(site, later).await?);
        Ok(differences)
    }

    /// Why a lease that runs again must be suspended. A router cannot say why it ended, and that may have been abuse.
    async fn suspension_at_end(&mut self, lease: &str, source: Source<'_>) -> Result<Option<String>> {
        if let Source::Router(_) = source {
            return Ok(Some("it had ended in changes that were lost".to_owned()));
        }
        let last = sql!(
            "SELECT action, COALESCE(reason, 'it ended while suspended') AS reason FROM audit
             WHERE subject = $1 AND action IN ('lease.suspend', 'lease.resume') ORDER BY id DESC LIMIT 1",
            lease
        );
        let last = self.all(last, |row| Ok([row.get::<String>("action")?, row.get("reason")?])).await?.pop();
        Ok(last.filter(|[action, _]| action == "lease.suspend").map(|[_, reason]| reason))
    }

    async fn leases_before(&mut self, site: &str, since: Timestamp) -> Result<Vec<Stored>> {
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
        let mut leases = Vec::<Stored>::new();
        self.each(running, |row: &Row| {
            let (id, unit): (String, Unit) = (row.get("id")?, row.get("unit")?);
            if leases.last().is_none_or(|last| last.id != id) {
                leases.push(
                    read!(row => Stored { machine, is_settled; id, units: Vec::new(), open: Vec::new() }),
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

    /// Holds each address that a later lease has and the database does not give it. One that is leased here to
    /// another is held from when that lease gives it back.
    async fn hold_later_addresses(&mut self, site: &str, later: &Later<'_>) -> Result<Vec<String>> {
        let taken = sql!(
            "SELECT unit, lease, hold FROM addresses WHERE site = $1 AND (lease IS NOT NULL OR hold IS NOT NULL)",
            site
        );
        let taken = self.all::<(Unit, (Option<String>, Option<String>))>(taken, |row| {
            Ok((row.get("unit")?, (row.get("lease")?, row.get("hold")?)))
        });
        let (taken, mut differences) = (HashMap::<_, _>::from_iter(taken.await?), Vec::new());
        let returned = sql!("SELECT unit, lease FROM holdings WHERE until >= $1", later.since);
        let returned = self.all::<(Unit, String)>(returned, |row| Ok((row.get("unit")?, row.get("lease")?)));
        let returned = HashSet::<_>::from_iter(returned.await?);
        for lease in &later.leases {
            for unit in lease.addresses.iter().map(|address| Unit::of(address.prefix.addr())) {
                let is_safe = taken
                    .get(&unit)
                    .is_some_and(|(holder, hold)| hold.is_some() || holder.as_deref() == Some(&lease.id));
                if is_safe || returned.contains(&(unit, lease.id.to_string())) {
                    continue;
                }
                let reason = format!(
                    "lease {} has it on machine {}, in changes that were lost",
                    lease.id, lease.machine
                );
                match self.pool_around(unit.address()).await? {
                    Some(pool) if pool.site != site => {}
                    Some(_) => {
                        self.keep_hold(unit, &reason).await?;
                        differences.push(format!("{unit} is held: {reason}."));
                    }
                    None => {
                        let note = "INSERT INTO lost_addresses VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
                        self.run(sql!(note, unit, site, reason)).await?;
                        differences.push(format!("{unit} will be held if its pool is made again: {reason}."));
                    }
                }
            }
        }
        Ok(differences)
    }

    /// Holds the addresses of a new pool that were leased when that pool was lost.
    pub(crate) async fn hold_lost_addresses(&mut self, site: &str, pool: IpNet) -> Result<()> {
        let lost = sql!(
            "DELETE FROM lost_addresses WHERE site = $1 AND unit >= $2 AND unit <= $3 RETURNING unit, reason",
            site,
            pool.network(),
            pool.broadcast()
        );
        let own_reason = self.actor.reason.take();
        for row in self.rows(lost).await? {
            self.keep_hold(row.get("unit")?, &row.get::<String>("reason")?).await?;
        }
        self.actor.reason = own_reason;
        Ok(())
    }

    /// Holds a unit of a pool, whether or not it is leased.
    pub(crate) async fn keep_hold(&mut self, unit: Unit, reason: &str) -> Result<()> {
        self.track(unit.address()).await?;
        self.run(sql!("UPDATE addresses SET hold = $2 WHERE unit = $1", unit, reason)).await?;
        self.because(reason);
        self.audit("address.hold", &unit.to_string(), &serde_json::json!({})).await
    }

    /// A router counts a lease that returns from zero, which would gain nothing over the highest counts that are
    /// stored. So those are moved to a reporter that no router is, where their drops still add up.
    async fn restart_counters(&mut self, site: &str, lease: &str, source: Source<'_>) -> Result<()> {
        let router = match source {
            Source::FormerDatabase => None,
            Source::Router(name) => Some(name),
        };
        let retire = "UPDATE counters SET reporter = $3 || reporter WHERE lease = $1 AND substr(reporter, 1, length($2)) = $2";
        self.run(sql!(retire, lease, reporters_prefix(site, router), format!("until {}: ", self.now)))
            .await
            .map(drop)
    }
}
