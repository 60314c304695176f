//! The configured blocklists and their health.

use glacis_wire::{
    api::{
        Page, Paging,
        blocklist::{Blocklist, BlocklistAction, BlocklistState},
    },
    problem::Problem,
};
use jiff::Timestamp;
use serde_json::json;

use crate::{
    Change, Db, Result,
    sql::{Row, page},
};

/// A blocklist as the config has it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Configured<'a> {
    pub name: &'a str,
    pub action: BlocklistAction,
    /// When this changes, the list's clean results stop counting.
    pub identity: u32,
}

/// What is known of a blocklist, without the cost of counting its addresses.
#[derive(Clone, Debug, PartialEq)]
pub struct Health {
    pub suspended: bool,
    pub problem: Option<String>,
    /// `None` until it has been asked.
    pub since: Option<Timestamp>,
    /// Of a feed's last good copy.
    pub entries: Option<u64>,
    pub checksum: Option<u32>,
}

fn read_health(row: &Row) -> Result<Health> {
    Ok(read!(row => Health { suspended, problem, since, entries, checksum }))
}

fn read_blocklist(row: &Row) -> Result<Blocklist> {
    let state = match read_health(row)? {
        Health { suspended: true, .. } => BlocklistState::Suspended,
        Health { problem: Some(_), .. } => BlocklistState::Broken,
        Health { since: Some(_), .. } => BlocklistState::Working,
        Health { .. } => BlocklistState::New,
    };
    Ok(read!(row => Blocklist { name, action, problem, since, entries, listed, due; state }))
}

const BLOCKLISTS: &str = "SELECT b.*,
    (SELECT COUNT(*) FROM checks WHERE source = b.name AND outcome = 'listed') AS listed,
    (SELECT COUNT(*) FROM checks WHERE source = b.name AND due_at <= $1) AS due FROM blocklists b WHERE TRUE";

impl Db {
    pub async fn blocklist(&mut self, name: &str) -> Result<Blocklist> {
        let found =
            self.all(sql!(BLOCKLISTS, self.now).bind("AND name =", name), read_blocklist).await?.pop();
        Ok(found.ok_or_else(|| Problem::not_found("blocklist", name))?)
    }

    pub async fn blocklists(&mut self, paging: &Paging) -> Result<Page<Blocklist>> {
        let lists =
            self.all(sql!(BLOCKLISTS, self.now).paged::<String>("name", paging)?, read_blocklist).await?;
        Ok(page(lists, paging, |list| list.name.clone()))
    }

    /// `None` if another replica's config has removed the list.
    pub async fn blocklist_health(&mut self, name: &str) -> Result<Option<Health>> {
        Ok(self.all(sql!("SELECT * FROM blocklists WHERE name = $1", name), read_health).await?.pop())
    }

    /// The name, action and identity of each list.
    pub(crate) async fn configured_blocklists(&mut self) -> Result<Vec<(String, BlocklistAction, u32)>> {
        self.all::<(String, BlocklistAction, u32)>(sql!("SELECT * FROM blocklists"), |row| {
            Ok((row.get("name")?, row.get("action")?, row.get("identity")?))
        })
        .await
    }

    /// Whether delivery needs a clean result from some list.
    pub(crate) async fn needs_checks(&mut self) -> Result<bool> {
        self.exists(sql!("SELECT 1 FROM blocklists WHERE action = 'hold' AND suspended = 0")).await
    }
}

impl Change {
    /// Makes these the blocklists. One that is no longer among them loses its holds.
    pub async fn configure_blocklists(&mut self, lists: &[Configured<'_>]) -> Result<()> {
        let known = self.configured_blocklists().await?;
        let before = self.audit_id;
        for (name, ..) in known.iter().filter(|(name, ..)| !lists.iter().any(|list| list.name == name)) {
            self.run(sql!("DELETE FROM blocklists WHERE name = $1", name)).await?;
            self.audit("blocklist.remove", name, &json!({})).await?;
        }
        for &Configured { name, action, identity } in lists {
            let old = known
                .iter()
                .find(|(known, ..)| known == name)
                .map(|(_, action, identity)| (*action, *identity));
            if old == Some((action, identity)) {
                continue;
            }
            let put = "INSERT INTO blocklists (name, action, identity) VALUES ($1, $2, $3)
                       ON CONFLICT (name) DO UPDATE SET action = $2, identity = $3";
            self.run(sql!(put, name, action, identity)).await?;
            if old.is_some_and(|(_, old)| old != identity) {
                self.run(sql!("UPDATE blocklists SET entries = NULL WHERE name = $1", name)).await?;
                self.run(sql!("UPDATE checks SET clean_until = 0, due_at = 0 WHERE source = $1", name))
                    .await?;
            }
            self.audit("blocklist.configure", name, &json!({"action": action})).await?;
        }
        if self.audit_id != before {
            self.open_checks(None).await?;
            self.sum_up_checks(None).await?;
        }
        Ok(())
    }

    pub async fn suspend_blocklist(&mut self, name: &str, suspended: bool) -> Result<Blocklist> {
        self.blocklist(name).await?;
        let update = "UPDATE blocklists SET suspended = $2, entries = CASE WHEN $2 = 1 THEN entries END WHERE name = $1";
        self.run(sql!(update, name, suspended)).await?;
        self.sum_up_checks(None).await?;
        self.audit(if suspended { "blocklist.suspend" } else { "blocklist.resume" }, name, &json!({}))
            .await?;
        self.blocklist(name).await
    }

    /// Makes every address due for the list's sweep.
    pub async fn start_sweep(&mut self, name: &str) -> Result<Blocklist> {
        self.run(sql!("UPDATE checks SET due_at = $2 WHERE source = $1 AND due_at > $2", name, self.now))
            .await?;
        self.blocklist(name).await
    }

    pub async fn note_blocklist_broken(&mut self, name: &str, problem: &str) -> Result<()> {
        let note = "UPDATE blocklists SET since = CASE WHEN problem IS NULL THEN $3 ELSE since END, problem = $2 WHERE name = $1";
        self.run(sql!(note, name, problem, self.now)).await?;
        self.audit("blocklist.broken", name, &json!({"problem": problem})).await
    }

    /// Notes that a list works, with a feed's entries and checksum. A feed that has changed is swept anew.
    pub async fn note_blocklist_working(&mut self, name: &str, edition: Option<(u64, u32)>) -> Result<()> {
        let Some(before) = self.blocklist_health(name).await? else { return Ok(()) };
        let (entries, checksum) = edition.unzip();
        let since = before.since.filter(|_| before.problem.is_none()).unwrap_or(self.now);
        let note =
            "UPDATE blocklists SET problem = NULL, since = $2, entries = $3, checksum = $4 WHERE name = $1";
        self.run(sql!(note, name, since, entries, checksum)).await?;
        if checksum != before.checksum {
            self.start_sweep(name).await?;
        }
        if before.problem.is_some() {
            self.audit("blocklist.mended", name, &json!({})).await?;
        }
        Ok(())
    }
}
