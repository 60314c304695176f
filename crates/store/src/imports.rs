//! The one import that is under way.
//!
//! Its steps and [claims](crate::claims) are stored first, where nothing else reads them. One short change then accepts
//! it, and from that moment it will be completed, by whichever process is running. Each step is a change of its own.
//!
//! The process that works on it knows its id. Every method here fails once another process has taken it over.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::{Actor, Change, Db, Error, Result, Store, Subject, sql::now};

/// Rows that one transaction stores or deletes. On SQLite, every change waits for such a transaction.
const CLAIMS_AT_ONCE: usize = 2048;
const STEPS_AT_ONCE: usize = 16;
const DELETE_CLAIMS: &str = "DELETE FROM import_claims WHERE subject IN (SELECT subject FROM import_claims ORDER BY subject LIMIT $1)";
const DELETE_STEPS: &str =
    "DELETE FROM import_steps WHERE number IN (SELECT number FROM import_steps ORDER BY number LIMIT $1)";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImportState {
    None,
    /// It is being read, checked and stored, and can still be given up.
    Checking,
    /// Steps are numbered from 1.
    Accepted {
        next_step: u64,
    },
}

impl Db {
    async fn renew_import(&mut self, id: &str) -> Result<Actor> {
        let renew =
            sql!("UPDATE imports SET renewed_at = $2 WHERE id = $1 RETURNING actor, reason", id, now());
        let actor = self.first(renew, |row| Ok(Actor { id: row.get("actor")?, reason: row.get("reason")? }));
        actor.await?.ok_or(Error::ImportTakenOver)
    }

    /// When the import's process last showed that it is running, if there is an import.
    pub async fn import_renewed_at(&mut self) -> Result<Option<Timestamp>> {
        self.first(sql!("SELECT renewed_at FROM imports"), |row| row.get("renewed_at")).await
    }
}

impl Store {
    async fn write_for_import(&self, id: &str) -> Result<Db> {
        let mut db = self.write().await?;
        db.renew_import(id).await.map(|_| db)
    }

    /// Shows that the import's process is running.
    pub async fn renew_import(&self, id: &str) -> Result<()> {
        self.write_for_import(id).await?.commit().await
    }

    /// Stores the steps in order, and each claim with the number of the last step that makes it. An earlier plan's steps
    /// go, and its claims stay.
    pub async fn stage_import(
        &self,
        id: &str,
        steps: &[String],
        claims: &BTreeMap<Subject, u64>,
    ) -> Result<()> {
        self.delete_in_pieces(id, DELETE_STEPS, STEPS_AT_ONCE).await?;
        for steps in Vec::from_iter((1_u64..).zip(steps)).chunks(STEPS_AT_ONCE) {
            let mut db = self.write_for_import(id).await?;
            let rows = steps.iter().map(|(number, step)| values![number, step]).collect();
            db.insert("INSERT INTO import_steps VALUES", rows, "").await?;
            db.commit().await?;
        }
        for claims in Vec::from_iter(claims).chunks(CLAIMS_AT_ONCE) {
            let mut db = self.write_for_import(id).await?;
            let rows = claims.iter().map(|(subject, step)| values![subject, step]).collect();
            db.insert(
                "INSERT INTO import_claims VALUES",
                rows,
                "ON CONFLICT (subject) DO UPDATE SET step = excluded.step",
            )
            .await?;
            db.commit().await?;
        }
        Ok(())
    }

    async fn delete_in_pieces(&self, id: &str, delete: &'static str, at_once: usize) -> Result<()> {
        let mut deleted = at_once as u64;
        while deleted == at_once as u64 {
            let mut db = self.write_for_import(id).await?;
            deleted = db.run(sql!(delete, at_once as u64)).await?;
            db.commit().await?;
        }
        Ok(())
    }

    /// Deletes what is stored of an import that was given up or has no step left, and makes way for the next.
    pub async fn clear_import(&self, id: &str) -> Result<()> {
        self.delete_in_pieces(id, DELETE_CLAIMS, CLAIMS_AT_ONCE).await?;
        self.delete_in_pieces(id, DELETE_STEPS, STEPS_AT_ONCE).await?;
        let mut change = self.change(Actor::system()).await?;
        change.renew_import(id).await?;
        change.forget_import().await?;
        change.commit().await
    }
}

impl Change {
    pub fn import_state(&self) -> ImportState {
        match self.tally.import_step {
            None => ImportState::None,
            Some(0) => ImportState::Checking,
            Some(next_step) => ImportState::Accepted { next_step },
        }
    }

    /// Begins an import in the actor's name. There must be none.
    pub async fn begin_import(&mut self, id: &str) -> Result<()> {
        self.tally.import_step = Some(0);
        let row = values![id, self.actor.id, self.actor.reason, self.now];
        self.run(sql!("INSERT INTO imports VALUES").tuple(row)).await.map(drop)
    }

    /// Gives the import a new id, which shuts out the process that had it.
    pub async fn take_import_over(&mut self, id: &str) -> Result<()> {
        self.run(sql!("UPDATE imports SET id = $1, renewed_at = $2", id, self.now)).await.map(drop)
    }

    /// Accepts the import, unless another change has written something that it claims. Tells whether it did.
    pub async fn accept_import(&mut self, id: &str) -> Result<bool> {
        self.renew_import(id).await?;
        let rivals = "SELECT 1 FROM import_rivals r WHERE (SELECT step FROM import_claims WHERE subject = r.subject) IS NOT NULL";
        let is_accepted = !self.exists(sql!(rivals)).await?;
        self.tally.import_step = Some(is_accepted.into());
        if !is_accepted {
            self.forget_rivals().await?;
        }
        Ok(is_accepted)
    }

    /// Takes the next step of an accepted import. What the change writes from now on is the import's doing.
    pub async fn take_import_step(&mut self, id: &str) -> Result<Option<String>> {
        let actor = self.renew_import(id).await?;
        let ImportState::Accepted { next_step } = self.import_state() else { return Ok(None) };
        let take = sql!("DELETE FROM import_steps WHERE number = $1 RETURNING step", next_step);
        let step = self.first(take, |row| row.get("step")).await?;
        if step.is_some() {
            (self.actor, self.is_import, self.tally.import_step) = (actor, true, Some(next_step + 1));
        }
        Ok(step)
    }

    /// Deletes all that is left of the import at once, and makes the change an ordinary one again.
    pub async fn forget_import(&mut self) -> Result<()> {
        (self.actor, self.is_import, self.tally.import_step) = (Actor::system(), false, None);
        let all = "DELETE FROM imports; DELETE FROM import_rivals; DELETE FROM import_claims; DELETE FROM import_steps";
        self.script(all.to_owned()).await
    }
}
