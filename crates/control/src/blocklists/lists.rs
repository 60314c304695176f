//! Which blocklists there are, and their health.

use glacis_store::{Actor, Configured, Health};
use glacis_wire::api::blocklist::{Blocklist, BlocklistAction};
use serde_json::json;

use crate::{Change, Control, Result};

impl Control {
    /// Makes the database's blocklists those of this replica together with those of the others that are running, and
    /// names the lists on which the configs differ. A list holds addresses if it does so for any replica.
    pub async fn agree_on_blocklists(&self, own: &[Configured]) -> Result<Vec<String>> {
        self.renew_replica(own).await?;
        let mut change = self.change(Actor::system()).await?;
        let (known, others) = (change.configured_blocklists().await?, change.others_blocklists().await?);
        let (mut agreed, mut disputed) = (own.to_vec(), Vec::new());
        for theirs in others {
            if !own.contains(&theirs) && !disputed.contains(&theirs.name) {
                disputed.push(theirs.name.clone());
            }
            let Some(ours) = agreed.iter_mut().find(|list| list.name == theirs.name) else {
                agreed.push(theirs);
                continue;
            };
            if theirs.action == BlocklistAction::Hold {
                ours.action = theirs.action;
            }
            // A new identity voids the clean results, which is of use only once no replica has the old one.
            if known.iter().any(|known| known.name == theirs.name && known.identity == theirs.identity) {
                ours.identity = theirs.identity;
            }
        }
        change.configure_blocklists(&agreed).await?;
        change.commit().await.map(|()| disputed)
    }
}

impl Change {
    /// Makes these the blocklists. One that is no longer among them loses its holds.
    pub async fn configure_blocklists(&mut self, lists: &[Configured]) -> Result<()> {
        let (known, logged) = (self.configured_blocklists().await?, self.logged_bytes());
        for Configured { name, .. } in
            known.iter().filter(|old| !lists.iter().any(|list| list.name == old.name))
        {
            self.remove_blocklist(name).await?;
            self.audit("blocklist.remove", name, &json!({}));
        }
        for list in lists.iter().filter(|list| !known.contains(list)) {
            self.save_blocklist(list).await?;
            if known.iter().any(|old| old.name == list.name && old.identity != list.identity) {
                self.void_blocklist(&list.name).await?;
            }
            self.audit("blocklist.configure", &list.name, &json!({"action": list.action}));
        }
        if self.logged_bytes() != logged {
            self.review_checks().await?;
        }
        Ok(())
    }

    pub async fn suspend_blocklist(&mut self, name: &str, suspended: bool) -> Result<Blocklist> {
        self.blocklist(name).await?;
        self.save_blocklist_suspension(name, suspended).await?;
        self.review_checks().await?;
        self.audit(if suspended { "blocklist.suspend" } else { "blocklist.resume" }, name, &json!({}));
        Ok(self.blocklist(name).await?)
    }

    /// Makes every address due for the list's sweep.
    pub async fn start_sweep(&mut self, name: &str) -> Result<Blocklist> {
        self.make_all_due(name).await?;
        Ok(self.blocklist(name).await?)
    }

    pub async fn note_blocklist_broken(&mut self, name: &str, problem: &str) -> Result<()> {
        let Some(before) = self.blocklist_health(name).await? else { return Ok(()) };
        let since = if before.problem.is_some() { before.since } else { Some(self.now) };
        self.save_blocklist_health(name, &Health { problem: Some(problem.to_owned()), since, ..before })
            .await?;
        self.audit("blocklist.broken", name, &json!({"blocklist": name, "problem": problem}));
        Ok(())
    }

    /// Notes that a list works, with a feed's entries and checksum. A feed that has changed is swept anew.
    pub async fn note_blocklist_working(&mut self, name: &str, edition: Option<(u64, u32)>) -> Result<()> {
        let Some(before) = self.blocklist_health(name).await? else { return Ok(()) };
        let (entries, checksum) = edition.unzip();
        let since = before.since.filter(|_| before.problem.is_none()).or(Some(self.now));
        self.save_blocklist_health(name, &Health { problem: None, since, entries, checksum, ..before })
            .await?;
        if checksum != before.checksum {
            self.make_all_due(name).await?;
        }
        if before.problem.is_some() {
            self.audit("blocklist.mended", name, &json!({"blocklist": name}));
        }
        Ok(())
    }
}
