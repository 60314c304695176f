//! The configured blocklists and their health.

use glacis_wire::api::{
    Page, Paging,
    blocklist::{Blocklist, BlocklistAction, BlocklistState},
};
use jiff::Timestamp;

use crate::{
    Change, Db, Error, Result,
    sql::{Row, page},
};

/// A blocklist as a config has it.
#[derive(Clone, Debug, PartialEq)]
pub struct Configured {
    pub name: String,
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
        found.ok_or_else(|| Error::missing("blocklist", name))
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

    pub async fn configured_blocklists(&mut self) -> Result<Vec<Configured>> {
        self.all(sql!("SELECT * FROM blocklists"), |row| {
            Ok(read!(row => Configured { name, action, identity }))
        })
        .await
    }

    /// Whether delivery needs a clean result from some list.
    pub(crate) async fn needs_checks(&mut self) -> Result<bool> {
        self.exists(sql!("SELECT 1 FROM blocklists WHERE action = 'hold' AND suspended = 0")).await
    }
}

impl Change {
    pub async fn save_blocklist(&mut self, list: &Configured) -> Result<()> {
        let put = "INSERT INTO blocklists (name, action, identity) VALUES ($1, $2, $3)
            ON CONFLICT (name) DO UPDATE SET action = $2, identity = $3";
        self.run(sql!(put, list.name, list.action, list.identity)).await.map(drop)
    }

    /// Its checks go with it.
    pub async fn remove_blocklist(&mut self, name: &str) -> Result<()> {
        self.run(sql!("DELETE FROM blocklists WHERE name = $1", name)).await?;
        self.forget_download(name).await
    }

    /// Forgets a list's last copy and its clean results, and makes every address due for its sweep.
    pub async fn void_blocklist(&mut self, name: &str) -> Result<()> {
        self.run(sql!("UPDATE blocklists SET entries = NULL WHERE name = $1", name)).await?;
        self.run(sql!("UPDATE checks SET clean_until = 0, due_at = 0 WHERE source = $1", name)).await?;
        self.forget_download(name).await
    }

    /// A list that is resumed forgets the size of its last good copy, so that one of any size is taken next.
    pub async fn save_blocklist_suspension(&mut self, name: &str, suspended: bool) -> Result<()> {
        let update = "UPDATE blocklists SET suspended = $2, entries = CASE WHEN $2 = 1 THEN entries END WHERE name = $1";
        self.run(sql!(update, name, suspended)).await.map(drop)
    }

    /// Saves all but whether it is suspended.
    pub async fn save_blocklist_health(&mut self, name: &str, health: &Health) -> Result<()> {
        let Health { problem, since, entries, checksum, .. } = health;
        let save =
            "UPDATE blocklists SET problem = $2, since = $3, entries = $4, checksum = $5 WHERE name = $1";
        self.run(sql!(save, name, problem, since, entries, checksum)).await.map(drop)
    }

    /// Makes every address due for the list's sweep.
    pub async fn make_all_due(&mut self, name: &str) -> Result<()> {
        self.run(sql!("UPDATE checks SET due_at = $2 WHERE source = $1 AND due_at > $2", name, self.now))
            .await
            .map(drop)
    }
}
