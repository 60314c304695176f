//! What a restore keeps of the database that it replaces, so that the result is never less safe than either.
//!
//! Before the tables are dropped, some are copied to temporary ones named `former_<table>`. Those go when the
//! restore's connection closes.

use std::collections::BTreeMap;

use glacis_model::net::Unit;
use glacis_wire::{
    api::{blocklist::BlocklistAction, rule::Suspension},
    filter_state::{Mode, Modes},
    held_state::{HeldAddress, HeldLease},
};
use jiff::Timestamp;

use crate::{
    Change, Configured, Db, Error, Result,
    pools::read_pool_row,
    recovery::{Later, Source},
    sql::Row,
};

/// The tables that are copied, each with the columns by which the copy is searched.
const COPIED: [(&str, &str); 15] = [
    ("addresses", "unit"),
    ("audit", "id"),
    ("certificate_key", "id"),
    ("customers", "id"),
    ("epochs", "epoch"),
    ("holdings", "unit"),
    ("leases", "id"),
    ("lost_addresses", "unit"),
    ("nodes", "id"),
    ("recoveries", "site"),
    ("replicas", "id"),
    ("retired_keys", "public_key"),
    ("sites", "id"),
    ("tokens", "id"),
    ("zones", "name"),
];

pub(super) struct Former {
    pub(super) audit_id: u64,
    /// Those of the running replicas, which ask only the lists that the database names.
    blocklists: Vec<(String, BlocklistAction, u32)>,
}

impl Db {
    pub(super) async fn set_former_aside(&mut self) -> Result<Former> {
        for (table, key) in COPIED {
            let copy = format!(
                "CREATE TEMPORARY TABLE former_{table} AS SELECT * FROM {table};
                 CREATE INDEX former_{table}_by_key ON former_{table} ({key})"
            );
            self.script(copy).await?;
        }
        Ok(Former {
            audit_id: self.count(sql!("SELECT audit AS n FROM head")).await?,
            blocklists: self.configured_blocklists().await?,
        })
    }

    /// Whether the former database has the backup's last change, and so knows all that happened after it. An empty,
    /// older or unrelated one does not.
    pub(super) async fn former_continues_backup(&mut self) -> Result<bool> {
        self.exists(sql!(
            "SELECT 1 FROM audit a JOIN former_audit f ON f.id = a.id AND f.at = a.at AND f.action = a.action
             WHERE a.id = (SELECT MAX(id) FROM audit)"
        ))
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

fn read_modes(row: &Row) -> Result<(String, Option<Modes>)> {
    Ok((row.get("id")?, stricter(row.get("modes")?, row.get("later")?)))
}

fn read_held_lease(row: &Row) -> Result<HeldLease> {
    let unreadable = |_| Error::Unreadable("leases".to_owned());
    let suspension = row.get::<Option<Suspension>>("suspension")?;
    Ok(HeldLease {
        id: row.get::<String>("id")?.parse().map_err(unreadable)?,
        machine: row.get::<String>("machine")?.parse().map_err(unreadable)?,
        suspension: suspension.map(|suspension| suspension.reason.parse()).transpose().map_err(unreadable)?,
        addresses: Vec::new(),
    })
}

impl Change {
    /// A revoked token stays so, even one that this backup lacks and a later one has. Nodes keep their tokens and are
    /// waited for, or they would go on with the state that they have.
    pub(super) async fn keep_tokens_and_nodes(&mut self) -> Result<()> {
        let keep =
            "INSERT INTO tokens SELECT * FROM former_tokens WHERE revoked_at IS NOT NULL OR role = 'node'
            ON CONFLICT (id) DO UPDATE SET revoked_at = COALESCE(tokens.revoked_at, excluded.revoked_at);
            INSERT INTO nodes SELECT * FROM former_nodes WHERE TRUE
            ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at, token_site = excluded.token_site;
            INSERT INTO epochs SELECT * FROM former_epochs WHERE TRUE ON CONFLICT DO NOTHING;
            INSERT INTO replicas SELECT * FROM former_replicas";
        self.script(keep.to_owned()).await
    }

    pub(super) async fn keep_serials_and_blocklists(&mut self, former: &Former) -> Result<()> {
        let raise = "UPDATE zones SET serial = f.serial FROM former_zones f WHERE f.name = zones.name AND f.serial > zones.serial";
        self.run(sql!(raise)).await?;
        let lists = former.blocklists.iter().map(|(name, action, identity)| Configured {
            name,
            action: *action,
            identity: *identity,
        });
        let lists = Vec::from_iter(lists);
        self.actor.reason = None;
        self.configure_blocklists(&lists).await
    }

    /// Keeps the history since the backup, and all in it that is stricter than the backup. Returns the differences.
    pub(super) async fn keep_later_changes(&mut self) -> Result<Vec<String>> {
        let mut differences = Vec::from_iter(self.keep_audit_log().await?);
        let keep = "INSERT INTO customers SELECT * FROM former_customers WHERE TRUE ON CONFLICT DO NOTHING;
            UPDATE certificate_key SET secret = (SELECT secret FROM former_certificate_key);
            INSERT INTO retired_keys SELECT * FROM former_retired_keys WHERE TRUE ON CONFLICT DO NOTHING;
            INSERT INTO lost_addresses SELECT * FROM former_lost_addresses WHERE TRUE ON CONFLICT DO NOTHING;
            DELETE FROM recoveries; INSERT INTO recoveries SELECT * FROM former_recoveries WHERE unconfirmed = 1";
        self.script(keep.to_owned()).await?;
        for (site, leases) in self.former_leases().await? {
            let later = Later { source: Source::FormerDatabase, since: Timestamp::MAX, leases };
            differences.extend(self.keep_stricter(&site, &later).await?);
        }
        // The operator has decided on these since, and a later confirmation must not open them.
        let decided = "UPDATE addresses SET smtp_withheld = 0 WHERE smtp_withheld = 1 AND site NOT IN (SELECT site FROM recoveries)";
        self.run(sql!(decided)).await?;
        differences.extend(self.keep_holds_and_reservations().await?);
        self.actor.reason = None;
        differences.extend(self.keep_modes().await?);
        differences.extend(self.keep_holders().await?);
        Ok(differences)
    }

    /// Returns a sentence that counts the later entries by action, if there are any.
    async fn keep_audit_log(&mut self) -> Result<Option<String>> {
        let last = self.count(sql!("SELECT MAX(id) AS n FROM audit")).await?;
        self.run(sql!("INSERT INTO audit SELECT * FROM former_audit WHERE id > $1", last)).await?;
        // The webhook has had these already.
        self.run(sql!("UPDATE webhook_cursor SET event = $1", self.audit_id)).await?;
        let counts = sql!(
            "SELECT action, COUNT(*) AS n FROM audit WHERE id > $1 GROUP BY action ORDER BY action",
            last
        );
        let counts =
            self.all(counts, |row| Ok(format!("{} {}", row.get::<u64>("n")?, row.get::<String>("action")?)));
        let counts = counts.await?.join(", ");
        Ok((!counts.is_empty()).then(|| format!("Since the backup, the audit log has: {counts}.")))
    }

    /// The leases that were running at each of the backup's sites. A port that was only withheld counts as open.
    async fn former_leases(&mut self) -> Result<BTreeMap<String, Vec<HeldLease>>> {
        let sites = self.all::<String>(sql!("SELECT id FROM sites"), |row| row.get("id")).await?;
        let mut by_site = BTreeMap::from_iter(sites.into_iter().map(|site| (site, Vec::<HeldLease>::new())));
        let running = sql!(
            "SELECT l.id, l.site, l.machine, l.suspension, a.unit,
             CASE WHEN a.smtp = 'open' OR a.smtp_withheld = 1 THEN 1 ELSE 0 END AS smtp_open
             FROM former_addresses a JOIN former_leases l ON l.id = a.lease ORDER BY l.id, a.family, a.place"
        );
        self.each(running, |row| {
            let Some(leases) = by_site.get_mut(&row.get::<String>("site")?) else { return Ok(()) };
            let lease = read_held_lease(row)?;
            let mut lease = leases.pop_if(|last| last.id == lease.id).unwrap_or(lease);
            lease
                .addresses
                .push(read!(row => HeldAddress { smtp_open; prefix: row.get::<Unit>("unit")?.prefix() }));
            leases.push(lease);
            Ok(())
        })
        .await?;
        Ok(by_site)
    }

    async fn keep_holds_and_reservations(&mut self) -> Result<Vec<String>> {
        let later = sql!(
            "SELECT f.unit, f.reserved, f.hold, a.lease FROM former_addresses f LEFT JOIN addresses a ON a.unit = f.unit
             WHERE f.reserved IS NOT NULL AND a.reserved IS NULL OR f.hold IS NOT NULL AND a.hold IS NULL ORDER BY f.unit"
        );
        let mut differences = Vec::new();
        for row in self.rows(later).await? {
            let (unit, lease): (Unit, Option<String>) = (row.get("unit")?, row.get("lease")?);
            if self.pool_around(unit.address()).await?.is_none() {
                continue;
            }
            let (reserved, hold): (Option<String>, Option<String>) = (row.get("reserved")?, row.get("hold")?);
            if let Some(reason) = reserved.as_ref().filter(|_| lease.is_none()) {
                self.reserve(unit.address(), reason).await?;
                differences.push(format!("{unit} stays reserved: {reason}."));
            }
            if let Some(reason) = hold.or(reserved.filter(|_| lease.is_some())) {
                self.keep_hold(unit, &reason).await?;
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
        let sites = "SELECT s.id, s.modes, f.modes AS later FROM sites s JOIN former_sites f ON f.id = s.id";
        for (id, modes) in self.all(sql!(sites), read_modes).await? {
            let Some(modes) = modes else { continue };
            self.set_site_modes(&id, modes).await?;
            differences.push(format!("Site {id} goes on enforcing what it only monitored in the backup."));
        }
        let leases =
            "SELECT l.id, l.modes, f.modes AS later FROM leases l JOIN former_leases f ON f.id = l.id
            WHERE l.ended_at IS NULL AND l.modes <> f.modes";
        for (id, modes) in self.all(sql!(leases), read_modes).await? {
            let Some(modes) = modes else { continue };
            self.set_lease_modes(&id, modes).await?;
            differences.push(format!("Lease {id} goes on enforcing what it only monitored in the backup."));
        }
        Ok(differences)
    }

    /// Keeps who held each address and when. A lease that the backup lacks is kept as one that has ended.
    async fn keep_holders(&mut self) -> Result<Vec<String>> {
        let lost = sql!(
            "SELECT id, customer, machine FROM former_leases f
             WHERE ended_at IS NULL AND NOT EXISTS (SELECT 1 FROM leases l WHERE l.id = f.id) ORDER BY id"
        );
        let differences = self.all(lost, |row| {
            let [id, customer, machine] =
                ["id", "customer", "machine"].map(|column| row.get::<String>(column));
            Ok(format!(
                "Lease {} of {} on machine {} is not in the backup, and has ended.",
                id?, customer?, machine?
            ))
        });
        let differences = differences.await?;
        for statement in [
            "UPDATE former_leases SET ended_at = $1 WHERE ended_at IS NULL",
            "INSERT INTO leases SELECT * FROM former_leases WHERE $1 > 0 ON CONFLICT (id)
             DO UPDATE SET ended_at = excluded.ended_at WHERE leases.ended_at = $1",
            "UPDATE former_holdings SET until = $1 WHERE until IS NULL AND NOT EXISTS
             (SELECT 1 FROM addresses a WHERE a.unit = former_holdings.unit AND a.lease = former_holdings.lease)",
            "INSERT INTO former_holdings SELECT unit, lease, $1, NULL FROM addresses a WHERE lease IS NOT NULL
             AND NOT EXISTS (SELECT 1 FROM former_holdings h WHERE h.unit = a.unit AND h.until IS NULL)",
        ] {
            self.run(sql!(statement, self.now)).await?;
        }
        self.script("DELETE FROM holdings; INSERT INTO holdings SELECT * FROM former_holdings".to_owned())
            .await?;
        for pool in self.all(sql!("SELECT * FROM pools"), read_pool_row).await? {
            self.resume_rests(&pool).await?;
        }
        Ok(differences)
    }
}
