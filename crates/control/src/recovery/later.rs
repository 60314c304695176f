//! Compares a site's leases with a later state of them, and keeps whichever is stricter.

use std::collections::{HashMap, HashSet};

use glacis_model::net::Unit;
use glacis_store::LeaseBeforeLoss;
use glacis_wire::{
    api::{address::SmtpState, rule::Suspender},
    held_state::{HeldAddress, HeldLease},
};
use jiff::Timestamp;

use crate::{Change, Result};

/// Where a later state comes from.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    /// The database that a restore replaces.
    FormerDatabase,
    /// A router, by name. It is trusted less, so its word suspends a lease and never ends one.
    Router(&'a str),
}

impl<'a> Source<'a> {
    fn router(self) -> Option<&'a str> {
        match self {
            Self::FormerDatabase => None,
            Self::Router(name) => Some(name),
        }
    }
}

/// The leases that were running at a site in a state that the database has lost.
pub(super) struct Later<'a> {
    pub(super) source: Source<'a>,
    /// What the database has decided from this time on is newer still, and stays.
    pub(super) since: Timestamp,
    pub(super) leases: Vec<HeldLease>,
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
    fn conflict(&self, lease: &LeaseBeforeLoss) -> Option<String> {
        let machine = (lease.machine.as_deref())
            .and_then(|machine| Some((format!("machine {machine}"), *self.of_machine.get(machine)?)));
        let units = lease.units.iter().filter_map(|unit| Some((unit.to_string(), self.of_unit.get(unit)?.0)));
        let (what, other) = machine.into_iter().chain(units).find(|(_, other)| *other.id != *lease.id)?;
        Some(format!("{what} went to lease {}", other.id))
    }

    /// A grant counts only for the lease and the machine that it was made for.
    fn has_open(&self, lease: &LeaseBeforeLoss, unit: Unit) -> bool {
        self.of_unit.get(&unit).is_some_and(|(holder, address)| {
            let is_in_place = lease.machine.as_deref().is_none_or(|machine| *holder.machine == *machine);
            address.smtp_open && *holder.id == *lease.id && is_in_place
        })
    }
}

impl Change {
    /// Returns a sentence for each difference.
    pub(super) async fn keep_stricter(&mut self, site: &str, later: &Later<'_>) -> Result<Vec<String>> {
        let (holders, mut differences) = (Holders::new(&later.leases), Vec::new());
        for lease in self.leases_before(site, later.since).await? {
            let (id, held) = (&lease.id, holders.of_id.get(&*lease.id));
            let conflict = holders.conflict(&lease);
            if let (Some(conflict), None, Source::FormerDatabase) = (&conflict, held, later.source) {
                let usual = self.actor.reason.replace(conflict.clone());
                self.end_lease(id).await?;
                self.actor.reason = usual;
                differences.push(format!("Lease {id} stays ended, because {conflict}."));
                continue;
            }
            // Its machine may be someone else's by now, and a suspension does not cut a private network.
            if lease
                .machine
                .as_deref()
                .is_some_and(|machine| held.is_none_or(|held| *held.machine != *machine))
            {
                let running = self.lease(id).await?;
                if self.leave_all_networks(&running).await? {
                    differences.push(format!(
                        "Lease {id} leaves its private networks, because it had left {}.",
                        running.machine
                    ));
                }
            }
            let suspension = held.and_then(|held| held.suspension.as_deref().map(str::to_owned));
            let mut reason =
                suspension.or(conflict.map(|conflict| format!("in changes that were lost, {conflict}")));
            if held.is_none() {
                // A router counts a lease that returns from zero, which would gain nothing over the stored counts.
                self.retire_counters(site, later.source.router(), id).await?;
                differences.push(format!("Lease {id} had ended, and runs again."));
                reason = reason.or(self.suspension_at_end(id, later.source).await?);
            }
            if let Some(reason) = reason.filter(|_| !lease.is_settled).and_then(|reason| reason.parse().ok())
            {
                let running = self.lease(id).await?;
                self.suspend_as(running, Some(&reason), Suspender::Operator).await?;
                differences.push(format!("Lease {id} is suspended: {reason}."));
            }
            for unit in lease.open.iter().filter(|unit| !holders.has_open(&lease, **unit)) {
                let reason = Some("it was closed in changes that the database lost");
                self.set_smtp(*unit, id, SmtpState::Closed, reason).await?;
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
        let last = self.last_entries(&["lease.suspend", "lease.resume"], &[lease]).await?.pop();
        let suspension = last.filter(|entry| entry.action == "lease.suspend");
        Ok(suspension.map(|entry| entry.reason.unwrap_or_else(|| "it ended while suspended".to_owned())))
    }

    /// Holds each address that a later lease has and the database does not give it. One that is leased here to
    /// another is held from when that lease gives it back.
    async fn hold_later_addresses(&mut self, site: &str, later: &Later<'_>) -> Result<Vec<String>> {
        let (taken, mut differences) =
            (HashMap::<_, _>::from_iter(self.taken_units(site).await?), Vec::new());
        let returned = HashSet::<_>::from_iter(self.all_returned_since(later.since).await?);
        for lease in &later.leases {
            for unit in lease.addresses.iter().map(|address| Unit::of(address.prefix.addr())) {
                let is_safe = taken
                    .get(&unit)
                    .is_some_and(|(holder, is_held)| *is_held || holder.as_deref() == Some(&lease.id));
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
                        self.put_holds(&[(unit, reason.clone())]).await?;
                        differences.push(format!("{unit} is held: {reason}."));
                    }
                    None => {
                        self.insert_lost_unit(unit, site, &reason).await?;
                        differences.push(format!("{unit} will be held if its pool is made again: {reason}."));
                    }
                }
            }
        }
        Ok(differences)
    }
}
