//! What the API replicas on one PostgreSQL database tell each other of their blocklists.

use std::time::Duration;

use glacis_wire::api::blocklist::BlocklistAction;

use crate::{Change, Configured, Error, Result, Store, value::json};

/// A replica that has not renewed its entry for this long is taken to be gone.
pub const REPLICA_TERM: Duration = Duration::from_secs(30);

impl Store {
    /// Tells the other replicas, for one more term, that this one is running with these blocklists.
    pub async fn renew_replica(&self, lists: &[Configured]) -> Result<()> {
        if !self.0.postgres {
            return Ok(());
        }
        let mut db = self.write().await?;
        let until = db.server_time().await? + REPLICA_TERM.as_millis() as u64;
        let lists = Vec::from_iter(lists.iter().map(|list| (&list.name, list.action, list.identity)));
        let renew = "INSERT INTO replicas VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET until = $3";
        db.run(sql!(renew, self.0.replica, json(&lists), until)).await?;
        db.commit().await
    }

    pub async fn retire_replica(&self) -> Result<()> {
        let mut db = self.write().await?;
        db.run(sql!("DELETE FROM replicas WHERE id = $1", self.0.replica)).await?;
        db.commit().await
    }
}

impl Change {
    /// The lists of all the other replicas that are running.
    pub async fn others_blocklists(&mut self) -> Result<Vec<Configured>> {
        if !self.store.0.postgres {
            return Ok(Vec::new());
        }
        let now = self.server_time().await?;
        self.run(sql!("DELETE FROM replicas WHERE until < $1", now)).await?;
        let others = sql!("SELECT blocklists FROM replicas WHERE id <> $1", self.store.0.replica);
        let lists = self.all::<Vec<(String, BlocklistAction, u32)>>(others, |row| {
            serde_json::from_str(&row.get::<String>("blocklists")?)
                .map_err(|_| Error::Unreadable("replicas".to_owned()))
        });
        Ok(lists
            .await?
            .into_iter()
            .flatten()
            .map(|(name, action, identity)| Configured { name, action, identity })
            .collect())
    }
}
