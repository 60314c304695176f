//! What the API replicas on one PostgreSQL database tell each other of their blocklists.

use std::time::Duration;

use glacis_wire::api::blocklist::BlocklistAction;

use crate::{Actor, Change, Configured, Error, Result, Store, value::json};

/// A replica that has not renewed its entry for this long is taken to be gone.
pub const REPLICA_TERM: Duration = Duration::from_secs(30);

impl Store {
    /// Tells the other replicas, for one more term, that this one is running with these blocklists.
    pub async fn renew_replica(&self, lists: &[Configured<'_>]) -> Result<()> {
        if !self.0.postgres {
            return Ok(());
        }
        let mut db = self.write().await?;
        let until = db.server_time().await? + REPLICA_TERM.as_millis() as u64;
        let lists = Vec::from_iter(lists.iter().map(|list| (list.name, list.action, list.identity)));
        let renew = "INSERT INTO replicas VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET until = $3";
        db.run(sql!(renew, self.0.replica, json(&lists), until)).await?;
        db.commit().await
    }

    pub async fn retire_replica(&self) -> Result<()> {
        let mut db = self.write().await?;
        db.run(sql!("DELETE FROM replicas WHERE id = $1", self.0.replica)).await?;
        db.commit().await
    }

    /// Makes the database's blocklists those of this replica together with those of the others that are running, and
    /// names the lists on which the configs differ. A list holds addresses if it does so for any replica.
    pub async fn agree_on_blocklists(&self, own: &[Configured<'_>]) -> Result<Vec<String>> {
        self.renew_replica(own).await?;
        let mut change = self.change(Actor::system()).await?;
        let (known, others) = (change.configured_blocklists().await?, change.others_blocklists().await?);
        let (mut agreed, mut disputed) = (own.to_vec(), Vec::new());
        for (name, action, identity) in others.iter().flatten() {
            let theirs = Configured { name, action: *action, identity: *identity };
            if !own.contains(&theirs) && !disputed.contains(name) {
                disputed.push(name.clone());
            }
            let Some(ours) = agreed.iter_mut().find(|list| list.name == name) else {
                agreed.push(theirs);
                continue;
            };
            if theirs.action == BlocklistAction::Hold {
                ours.action = theirs.action;
            }
            // A new identity voids the clean results, which is of use only once no replica has the old one.
            if known.iter().any(|known| (&known.0, known.2) == (name, *identity)) {
                ours.identity = *identity;
            }
        }
        change.configure_blocklists(&agreed).await?;
        change.commit().await.map(|()| disputed)
    }
}

impl Change {
    /// The name, action and identity of the lists of each other replica that is running.
    async fn others_blocklists(&mut self) -> Result<Vec<Vec<(String, BlocklistAction, u32)>>> {
        if !self.store.0.postgres {
            return Ok(Vec::new());
        }
        let now = self.server_time().await?;
        self.run(sql!("DELETE FROM replicas WHERE until < $1", now)).await?;
        let others = sql!("SELECT blocklists FROM replicas WHERE id <> $1", self.store.0.replica);
        self.all(others, |row| {
            serde_json::from_str(&row.get::<String>("blocklists")?)
                .map_err(|_| Error::Unreadable("replicas".to_owned()))
        })
        .await
    }
}
