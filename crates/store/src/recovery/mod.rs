//! Going on safely after the database has lost changes, by a restore or by the promotion of a standby.
//!
//! The feeds start a new epoch, so every node takes a snapshot. Before a router applies that, it hands back the leases
//! that it holds, and whatever is stricter in them is kept. A site for which neither its routers nor a former database
//! can speak is *unconfirmed*: it has port 25 closed and leases no address, until the operator confirms it.

mod epoch;
mod later;

use glacis_model::net::Unit;
use glacis_wire::{
    api::{address::SmtpState, site::Site},
    held_state::HeldState,
    problem::Code,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::{Change, Db, Result};

pub(crate) use self::later::{Later, Source};

/// PostgreSQL's timeline, which is the start of the name of its write-ahead log's current file.
pub(crate) const TIMELINE: &str = "substr(pg_walfile_name(pg_current_wal_lsn()), 1, 8)";
/// A node that had been silent for this long before a failover was down, and not merely unnoted.
const GONE_AFTER: SignedDuration = SignedDuration::from_mins(5);

impl Db {
    pub async fn unconfirmed_sites(&mut self) -> Result<Vec<String>> {
        self.all(sql!("SELECT site FROM recoveries WHERE unconfirmed = 1 ORDER BY site"), |row| {
            row.get("site")
        })
        .await
    }

    pub(crate) async fn refuse_unconfirmed(&mut self, site: &str) -> Result<()> {
        if self.exists(sql!("SELECT 1 FROM recoveries WHERE site = $1 AND unconfirmed = 1", site)).await? {
            let detail = format!(
                "the database was restored, and no router of site {site} has said which addresses were leased since \
                 the backup; hold any that were, and run glacis site confirm {site}"
            );
            return Err(Code::PoolExhausted.because(detail).into());
        }
        Ok(())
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
        self.audit("database.failover", "database", &json!({"last_change_at": last})).await
    }

    /// Has each site take the state that its routers hand back. Call it before the epoch changes.
    pub(crate) async fn await_routers(&mut self, unconfirmed: bool) -> Result<()> {
        // A site that is unconfirmed already still waits for routers of the epoch before.
        self.run(sql!("DELETE FROM recoveries WHERE unconfirmed = 0")).await?;
        let begin = "INSERT INTO recoveries SELECT s.id, $1, h.epoch,
            COALESCE((SELECT MAX(f.number) FROM feed f WHERE f.feed = 'filter:' || s.id), 0), $2
            FROM sites s, head h WHERE TRUE ON CONFLICT DO NOTHING";
        self.run(sql!(begin, self.now, unconfirmed)).await.map(drop)
    }

    /// Moves the open ports of the unconfirmed sites to the operator's queue, and tells how many there were.
    pub(crate) async fn withhold_ports(&mut self) -> Result<usize> {
        let open = sql!(
            "UPDATE addresses SET smtp = 'requested', smtp_withheld = 1
             WHERE smtp = 'open' AND site IN (SELECT site FROM recoveries WHERE unconfirmed = 1) RETURNING unit, lease"
        );
        let open: Vec<(Unit, String)> =
            self.all(open, |row| Ok((row.get("unit")?, row.get("lease")?))).await?;
        for (unit, lease) in &open {
            let customer = self.publish_lease(lease).await?.customer;
            self.audit("smtp.withhold", &unit.to_string(), &json!({"lease": lease, "customer": customer}))
                .await?;
        }
        Ok(open.len())
    }

    /// The operator's word that the site is as the database has it. For a site that waits for none, it does nothing.
    pub async fn confirm_site(&mut self, id: &str) -> Result<Site> {
        let site = self.site(id).await?;
        let confirm = "UPDATE recoveries SET unconfirmed = 0 WHERE site = $1 AND unconfirmed = 1";
        if self.run(sql!(confirm, id)).await? > 0 {
            self.audit("site.confirm", id, &json!({})).await?;
            let withheld = sql!("SELECT * FROM addresses WHERE site = $1 AND smtp_withheld = 1", id);
            for row in self.rows(withheld).await? {
                let (unit, lease): (Unit, String) = (row.get("unit")?, row.get("lease")?);
                let reason: Option<String> = row.get("smtp_reason")?;
                self.set_smtp(unit.address(), &lease, SmtpState::Open, "smtp.open", reason.as_deref())
                    .await?;
                // It is still the old grant, which a router that knows of its end can overrule.
                let granted_at: Option<Timestamp> = row.get("smtp_at")?;
                self.run(sql!("UPDATE addresses SET smtp_at = $2 WHERE unit = $1", unit, granted_at)).await?;
            }
        }
        Ok(site)
    }

    /// Keeps what is stricter in a router's state, and lists that. It does nothing unless the database knows that it
    /// may have lost changes, since a node's token must not be a way to suspend leases.
    pub async fn take_back_state(&mut self, site: &str, held: HeldState) -> Result<Vec<String>> {
        let Some(lost) = self.row(sql!("SELECT * FROM recoveries WHERE site = $1", site)).await? else {
            return Ok(Vec::new());
        };
        let is_later = if held.cursor.epoch == lost.get::<u64>("epoch")? {
            held.cursor.number >= lost.get::<u64>("number")?
        } else {
            // An unknown epoch began in the lost changes, or is that of an empty database which it followed meanwhile.
            !self.exists(sql!("SELECT 1 FROM epochs WHERE epoch = $1", held.cursor.epoch)).await?
                && self.knows_any_lease(site, &held).await?
        };
        if !is_later {
            return Ok(Vec::new());
        }
        let since: Timestamp = lost.get("since")?;
        let later = Later { source: Source::Router(&held.router), since, leases: held.leases };
        let kept = self.keep_stricter(site, &later).await?;
        let detail = json!({"router": held.router, "state": held.cursor, "differences": kept.len()});
        self.actor.reason = None;
        self.audit("site.recover", site, &detail).await?;
        self.confirm_site(site).await.map(|_| kept)
    }

    async fn knows_any_lease(&mut self, site: &str, held: &HeldState) -> Result<bool> {
        let known =
            self.all::<String>(sql!("SELECT id FROM leases WHERE site = $1", site), |row| row.get("id"));
        let known = std::collections::HashSet::<_>::from_iter(known.await?);
        Ok(held.leases.iter().any(|lease| known.contains(&*lease.id)))
    }
}
