//! The database that a restore replaces.
//!
//! Before the tables are dropped, some are copied to temporary ones named `former_<table>`. Those go when the
//! restore's connection closes.

use std::collections::BTreeMap;

use glacis_model::net::Unit;
use glacis_wire::{
    api::rule::Suspension,
    filter_state::Modes,
    held_state::{HeldAddress, HeldLease},
};

use crate::{Change, Configured, Db, Error, EventCursor, Result, sql::Row};

/// The tables that are copied, each with the columns by which the copy is searched.
const COPIED: [(&str, &str); 17] = [
    ("addresses", "unit"),
    ("audit", "id"),
    ("certificate_key", "id"),
    ("customers", "id"),
    ("dns_keys", "id"),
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
    ("webhooks", "id"),
    ("zones", "name"),
];

pub struct Former {
    audit_id: u64,
    /// Those of the running replicas, which ask only the lists that the database names.
    pub blocklists: Vec<Configured>,
}

/// A unit that the former database had set aside and the backup has not.
pub struct FormerAddress {
    pub unit: Unit,
    pub site: String,
    /// These two hold the reason, when they applied.
    pub reserved: Option<String>,
    pub hold: Option<String>,
    /// The lease that has it in the backup.
    pub lease: Option<String>,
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
    pub async fn former_continues_backup(&mut self) -> Result<bool> {
        self.exists(sql!(
            "SELECT 1 FROM audit a JOIN former_audit f ON f.id = a.id AND f.at = a.at AND f.action = a.action
             WHERE a.id = (SELECT MAX(id) FROM audit)"
        ))
        .await
    }
}

fn read_modes(row: &Row) -> Result<(String, Modes, Modes)> {
    Ok((row.get("id")?, row.get("modes")?, row.get("later")?))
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
    /// Gives the audit log ids that follow the former ones, which whoever follows the log has seen.
    pub fn continue_audit_ids(&mut self, former: &Former) {
        self.tally.audit = self.tally.audit.max(former.audit_id);
    }

    /// A revoked token stays so, even one that this backup lacks and a later one has. Nodes keep their tokens and are
    /// waited for, or they would go on with the state that they have.
    pub async fn keep_tokens_and_nodes(&mut self) -> Result<()> {
        let keep =
            "INSERT INTO tokens SELECT * FROM former_tokens WHERE revoked_at IS NOT NULL OR role = 'node'
            ON CONFLICT (id) DO UPDATE SET revoked_at = COALESCE(tokens.revoked_at, excluded.revoked_at);
            INSERT INTO dns_keys SELECT * FROM former_dns_keys WHERE secret IS NULL ON CONFLICT (id) DO UPDATE SET secret = NULL;
            INSERT INTO nodes SELECT * FROM former_nodes WHERE TRUE
            ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at, token_site = excluded.token_site;
            INSERT INTO epochs SELECT * FROM former_epochs WHERE TRUE ON CONFLICT DO NOTHING;
            INSERT INTO replicas SELECT * FROM former_replicas";
        self.script(keep.to_owned()).await
    }

    pub async fn keep_serials(&mut self) -> Result<()> {
        let raise = "UPDATE zones SET serial = f.serial FROM former_zones f WHERE f.name = zones.name AND f.serial > zones.serial";
        self.run(sql!(raise)).await.map(drop)
    }

    /// Keeps the audit log's entries from after the backup, and counts them by action.
    pub async fn keep_audit_log(&mut self, former: &Former) -> Result<Vec<(String, u64)>> {
        let last = self.count(sql!("SELECT MAX(id) AS n FROM audit")).await?;
        self.run(sql!("INSERT INTO audit SELECT * FROM former_audit WHERE id > $1", last)).await?;
        // The webhooks have had these already.
        self.run(sql!("UPDATE webhook_cursor SET event = $1", former.audit_id)).await?;
        let counts = sql!(
            "SELECT action, COUNT(*) AS n FROM audit WHERE id > $1 GROUP BY action ORDER BY action",
            last
        );
        self.all(counts, |row| Ok((row.get("action")?, row.get("n")?))).await
    }

    /// Keeps the customers' ids, the secrets, the webhooks, and what is known of earlier losses.
    pub async fn keep_ids_and_secrets(&mut self) -> Result<()> {
        let keep = "INSERT INTO customers SELECT * FROM former_customers WHERE TRUE ON CONFLICT DO NOTHING;
            UPDATE certificate_key SET secret = (SELECT secret FROM former_certificate_key);
            INSERT INTO retired_keys SELECT * FROM former_retired_keys WHERE TRUE ON CONFLICT DO NOTHING;
            UPDATE sites SET flow_salt = f.flow_salt, former_salt = f.former_salt FROM former_sites f WHERE f.id = sites.id;
            DELETE FROM webhooks; INSERT INTO webhooks SELECT * FROM former_webhooks;
            INSERT INTO lost_addresses SELECT * FROM former_lost_addresses WHERE TRUE ON CONFLICT DO NOTHING;
            DELETE FROM recoveries; INSERT INTO recoveries SELECT * FROM former_recoveries WHERE unconfirmed = 1";
        self.script(keep.to_owned()).await?;
        if self.exists(sql!("SELECT 1 FROM webhooks")).await? {
            self.start_cursor(EventCursor::Registered).await?;
        }
        Ok(())
    }

    /// Keeps a later confirmation from opening the withheld ports of the sites that wait for none.
    pub async fn settle_withheld_ports(&mut self) -> Result<()> {
        let decided = "UPDATE addresses SET smtp_withheld = 0 WHERE smtp_withheld = 1 AND site NOT IN (SELECT site FROM recoveries)";
        self.run(sql!(decided)).await.map(drop)
    }

    /// The leases that were running at each of the backup's sites. A port that was only withheld counts as open.
    pub async fn former_leases(&mut self) -> Result<BTreeMap<String, Vec<HeldLease>>> {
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

    pub async fn former_holds_and_reservations(&mut self) -> Result<Vec<FormerAddress>> {
        let later = "SELECT f.unit, f.site, f.reserved, f.hold, a.lease FROM former_addresses f LEFT JOIN addresses a ON a.unit = f.unit
            WHERE f.reserved IS NOT NULL AND a.reserved IS NULL OR f.hold IS NOT NULL AND a.hold IS NULL ORDER BY f.unit";
        self.all(sql!(later), |row| Ok(read!(row => FormerAddress { unit, site, reserved, hold, lease })))
            .await
    }

    /// Each site's id, its modes in the backup, and its modes in the former database.
    pub async fn former_site_modes(&mut self) -> Result<Vec<(String, Modes, Modes)>> {
        self.all(
            sql!("SELECT s.id, s.modes, f.modes AS later FROM sites s JOIN former_sites f ON f.id = s.id"),
            read_modes,
        )
        .await
    }

    /// The same for the running leases whose modes differ.
    pub async fn former_lease_modes(&mut self) -> Result<Vec<(String, Modes, Modes)>> {
        let leases =
            "SELECT l.id, l.modes, f.modes AS later FROM leases l JOIN former_leases f ON f.id = l.id
            WHERE l.ended_at IS NULL AND l.modes <> f.modes";
        self.all(sql!(leases), read_modes).await
    }

    /// Keeps who held each address and when. A running lease that the backup lacks is kept as one that has ended, and its
    /// id, customer and machine are returned.
    pub async fn keep_holders(&mut self) -> Result<Vec<[String; 3]>> {
        let lost = "SELECT id, customer, machine FROM former_leases f
            WHERE ended_at IS NULL AND NOT EXISTS (SELECT 1 FROM leases l WHERE l.id = f.id) ORDER BY id";
        let lost = self
            .all(sql!(lost), |row| Ok([row.get("id")?, row.get("customer")?, row.get("machine")?]))
            .await?;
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
        for pool in self.pool_rows().await? {
            self.resume_rests(pool.prefix.net()).await?;
        }
        Ok(lost)
    }
}
