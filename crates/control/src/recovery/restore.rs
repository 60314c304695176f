//! Makes the tables of a backup safe to serve from: the result is never less safe than the backup, or than the database
//! that it replaces.

use std::{io::BufRead, sync::Arc};

use glacis_store::{Backup, Former, FormerAddress, Location, Restoring, Store};
use glacis_wire::filter_state::{Mode, Modes};
use jiff::Timestamp;
use serde_json::json;

use super::later::{Later, Source};
use crate::{Change, Control, Policy, Result};

#[derive(Clone, Copy, Debug, Default)]
pub struct RestoreOptions {
    /// Whether a database that has a site or a customer may be replaced.
    pub replace: bool,
    /// The operator's word that nothing was changed after the backup, as in a move to another database.
    pub latest: bool,
    /// Find the differences, and change nothing.
    pub dry_run: bool,
}

/// What a restore did, or would do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Restored {
    pub backup: Backup,
    /// How the result differs from the backup and from the database that it replaced, in sentences.
    pub differences: Vec<String>,
}

impl Control {
    /// Makes the database what the backup holds, or changes nothing. Replicas may be running on it.
    pub async fn restore(
        location: &Location,
        policy: Policy,
        backup: impl BufRead,
        options: RestoreOptions,
    ) -> Result<Restored> {
        let replace = options.replace || options.dry_run;
        Store::restore(
            location,
            policy.for_store(),
            backup,
            replace,
            async |Restoring { change, backup, former }| {
                let mut change = Change::new(change, Arc::new(policy));
                let differences = change.go_on_from(backup, former, options.latest).await?;
                if !options.dry_run {
                    change.commit().await?;
                }
                Ok(Restored { backup, differences })
            },
        )
        .await
    }
}

/// Stops `modes` from only monitoring port 25 or sources, where `later` enforces. `None` if that changes nothing.
fn stricter(modes: Modes, later: Modes) -> Option<Modes> {
    let keep =
        |mode, later| if later == Some(Mode::Monitor) || mode != Some(Mode::Monitor) { mode } else { later };
    Some(Modes { smtp: keep(modes.smtp, later.smtp), source: keep(modes.source, later.source), ..modes })
        .filter(|kept| *kept != modes)
}

impl Change {
    /// Returns what it took, in sentences.
    async fn go_on_from(
        &mut self,
        backup: Backup,
        former: Option<Former>,
        latest: bool,
    ) -> Result<Vec<String>> {
        let is_continued = former.is_some() && self.former_continues_backup().await?;
        let mut differences = Vec::new();
        if !is_continued && !latest {
            self.await_routers(true).await?;
        }
        former.iter().for_each(|former| self.continue_audit_ids(former));
        self.complete_import().await?;
        if let Some(former) = &former {
            if is_continued {
                differences = self.keep_later_changes(former).await?;
            }
            self.keep_tokens_and_nodes().await?;
        }
        self.begin_epoch(backup.taken_at, None).await?;
        if let Some(former) = &former {
            self.keep_serials().await?;
            self.configure_blocklists(&former.blocklists).await?;
        }
        let withheld = self.withhold_ports().await?;
        for site in self.unconfirmed_sites().await? {
            differences.push(format!(
                "What changed at site {site} after the backup is not known. It leases no address until one of its \
                 routers hands back its state, or you run `glacis site confirm {site}`."
            ));
        }
        if withheld > 0 {
            differences
                .push(format!("Until then, port 25 is closed for {withheld} addresses that had it open."));
        }
        self.audit("database.restore", "database", &json!({"taken_at": backup.taken_at}));
        self.apply_dns_settings().await.map(|()| differences)
    }

    /// Keeps the history since the backup, and all in it that is stricter than the backup.
    async fn keep_later_changes(&mut self, former: &Former) -> Result<Vec<String>> {
        let counts = Vec::from_iter(
            self.keep_audit_log(former).await?.iter().map(|(action, count)| format!("{count} {action}")),
        );
        let summary = (!counts.is_empty())
            .then(|| format!("Since the backup, the audit log has: {}.", counts.join(", ")));
        let mut differences = Vec::from_iter(summary);
        self.keep_ids_and_secrets().await?;
        for (site, leases) in self.former_leases().await? {
            self.publish_site(&site).await?;
            let later = Later { source: Source::FormerDatabase, since: Timestamp::MAX, leases };
            differences.extend(self.keep_stricter(&site, &later).await?);
        }
        self.settle_withheld_ports().await?;
        differences.extend(self.keep_holds_and_reservations().await?);
        differences.extend(self.keep_modes().await?);
        for [id, customer, machine] in self.keep_holders().await? {
            differences.push(format!(
                "Lease {id} of {customer} on machine {machine} is not in the backup, and has ended."
            ));
        }
        Ok(differences)
    }

    async fn keep_holds_and_reservations(&mut self) -> Result<Vec<String>> {
        let mut differences = Vec::new();
        for FormerAddress { unit, site, reserved, hold, lease } in
            self.former_holds_and_reservations().await?
        {
            if self.pool_around(unit.address()).await?.is_none() {
                let reason = hold.or(reserved).unwrap_or_default();
                self.insert_lost_unit(unit, &site, &reason).await?;
                differences.push(format!("{unit} will be held if its pool is made again: {reason}."));
                continue;
            }
            if let Some(reason) = reserved.as_ref().filter(|_| lease.is_none()) {
                self.reserve(unit.address(), reason).await?;
                differences.push(format!("{unit} stays reserved: {reason}."));
            }
            if let Some(reason) = hold.or(reserved.filter(|_| lease.is_some())) {
                self.put_holds(&[(unit, reason.clone())]).await?;
                differences.push(match lease {
                    Some(lease) => {
                        format!("{unit} is with lease {lease} again, though it was set aside: {reason}.")
                    }
                    None => format!("{unit} stays held: {reason}."),
                });
            }
        }
        Ok(differences)
    }

    async fn keep_modes(&mut self) -> Result<Vec<String>> {
        let mut differences = Vec::new();
        for (id, modes, later) in self.former_site_modes().await? {
            let Some(modes) = stricter(modes, later) else { continue };
            self.set_site_modes(&id, modes).await?;
            differences.push(format!("Site {id} goes on enforcing what it only monitored in the backup."));
        }
        for (id, modes, later) in self.former_lease_modes().await? {
            let Some(modes) = stricter(modes, later) else { continue };
            self.set_lease_modes(&id, modes).await?;
            differences.push(format!("Lease {id} goes on enforcing what it only monitored in the backup."));
        }
        Ok(differences)
    }
}
