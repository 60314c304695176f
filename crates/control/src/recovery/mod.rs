//! Going on safely after the database has lost changes, by a restore or by the promotion of a standby.
//!
//! The feeds start a new epoch, so every node takes a snapshot. Before a router applies that, it hands back the leases
//! that it holds, and whatever is stricter in them is kept. A site for which neither its routers nor a former database
//! can speak is *unconfirmed*: it has port 25 closed and leases no address, until the operator confirms it.

mod later;
mod restore;

use glacis_store::Recovery;
use glacis_wire::{api::site::Site, held_state::HeldState, problem::Code};
use serde_json::json;

use self::later::{Later, Source};
pub use self::restore::{RestoreOptions, Restored};
use crate::{Change, Result};

impl Change {
    pub(crate) async fn refuse_unconfirmed(&mut self, site: &str) -> Result<()> {
        if self.is_unconfirmed(site).await? {
            let detail = format!(
                "the database was restored, and no router of site {site} has said which addresses were leased since \
                 the backup; hold any that were, and run glacis site confirm {site}"
            );
            return Err(Code::PoolExhausted.because(detail).into());
        }
        Ok(())
    }

    /// Moves the open ports of the unconfirmed sites to the operator's queue, and tells how many there were.
    async fn withhold_ports(&mut self) -> Result<usize> {
        let open = self.mark_ports_withheld().await?;
        for (unit, lease) in &open {
            let lease = self.publish_lease(lease).await?;
            self.audit_port("smtp.withhold", *unit, &lease, None);
        }
        Ok(open.len())
    }

    /// The operator's word that the site is as the database has it. For a site that waits for none, it does nothing.
    pub async fn confirm_site(&mut self, id: &str) -> Result<Site> {
        let site = self.site(id).await?;
        if self.mark_confirmed(id).await? {
            self.audit("site.confirm", id, &json!({}));
            for (unit, lease, reason) in self.reopen_withheld_ports(id).await? {
                let lease = self.publish_lease(&lease).await?;
                self.audit_port("smtp.open", unit, &lease, reason.as_deref());
            }
        }
        Ok(site)
    }

    /// Keeps what is stricter in a router's state, and lists that. It does nothing unless the database knows that it
    /// may have lost changes, since a node's token must not be a way to suspend leases.
    pub async fn take_back_state(&mut self, site: &str, held: HeldState) -> Result<Vec<String>> {
        let Some(Recovery { since, last }) = self.recovery(site).await? else { return Ok(Vec::new()) };
        let is_later = if held.cursor.epoch == last.epoch {
            held.cursor.number >= last.number
        } else {
            // An unknown epoch began in the lost changes, or is that of an empty database which it followed meanwhile.
            let ids = Vec::from_iter(held.leases.iter().map(|lease| &*lease.id));
            !self.had_epoch(held.cursor.epoch).await?
                && self.lease_rows(&ids).await?.iter().any(|lease| lease.site == site)
        };
        if !is_later {
            return Ok(Vec::new());
        }
        let later = Later { source: Source::Router(&held.router), since, leases: held.leases };
        let kept = self.keep_stricter(site, &later).await?;
        self.audit_because(
            None,
            "site.recover",
            site,
            &json!({"router": held.router, "state": held.cursor, "differences": kept.len()}),
        );
        self.confirm_site(site).await.map(|_| kept)
    }
}
