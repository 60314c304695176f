//! Moving a running site in.
//!
//! An import is planned in memory, from a snapshot of what its rows name, under the same rules as the API's routes. What
//! is there already and agrees with the rows is left alone, which makes it repeatable. It never takes an address or a
//! machine from a lease, and deletes nothing.
//!
//! The plan is stored as short steps, accepted in one change, and then applied a step at a time, so that other changes go
//! on meanwhile. Once it is accepted it is completed, if need be by another process.

mod addresses;
mod apply;
mod conflicts;
mod history;
mod inventory;
mod leases;
mod load;
mod names;
mod plan;
mod rows;
mod steps;
mod world;

use std::time::Duration;

use glacis_model::catalogue::Catalogue;
use glacis_store::{Actor, Db, ImportState, new_id};
use glacis_wire::{
    api::import::{Import, MAX_ROWS, Report, Row},
    problem::Code,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tokio::{sync::watch, time::sleep};

use self::{plan::Planner, steps::Steps};
use crate::{Authority, Change, Control, Error, Result, error::refuse, link_conflicts::conflicting_machines};

/// How often a process shows that it is working on its import, and after how long another takes it over.
const RENEW_EVERY: Duration = Duration::from_secs(2);
const TERM: SignedDuration = SignedDuration::from_secs(15);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(100);
/// How often an import is planned anew because another change has written something that it relies on.
const ATTEMPTS: usize = 4;

/// The rows that an import would turn into the same state.
pub async fn export(db: &mut Db) -> Result<Vec<Row>> {
    let conflicting = conflicting_machines(db).await?;
    Ok(db.export_rows(&conflicting).await?)
}

/// An import that this process has begun. If it is dropped, because its caller has left, it is still settled.
struct Running(Option<(Control, String)>);

impl Running {
    /// `progress` gets the number of each step that is done.
    async fn settle(mut self, progress: impl Fn(u64) + Send + Sync + 'static) -> Result<()> {
        let Some((control, id)) = self.0.take() else { return Ok(()) };
        let settling = tokio::spawn(async move { control.settle_import(&id, progress).await.map(drop) });
        settling.await.unwrap_or_else(|_| {
            refuse(Code::Unavailable, "the API is stopping, and will complete all of the import or none")
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(((control, id), runtime)) = self.0.take().zip(tokio::runtime::Handle::try_current().ok())
        {
            // If this fails too, the import's term runs out.
            runtime.spawn(async move { drop(control.settle_import(&id, |_| {}).await) });
        }
    }
}

impl Control {
    /// Applies all the rows or none, and reports on them. `progress` gets about how many are done.
    pub async fn import(
        &self,
        authority: &Authority,
        import: Import,
        catalogue: &Catalogue,
        progress: watch::Sender<usize>,
    ) -> Result<Report> {
        if import.rows.len() > MAX_ROWS {
            return refuse(Code::Invalid, format!("rows: an import can have {MAX_ROWS}"));
        }
        if import.dry_run {
            authority.check(&mut self.glance().await?, None).await?;
            return Ok(Planner::run(self, &import, catalogue).await?.0);
        }
        let id = new_id("import", Timestamp::now());
        let running = Running(Some((self.clone(), id.clone())));
        self.begin_import(authority, &id).await?;
        let (report, steps) = tokio::select! {
            prepared = self.prepare_import(authority, &id, &import, catalogue) => prepared?,
            Err(error) = self.keep_renewing(&id) => return Err(error),
        };
        let rows = import.rows.len() as u64;
        running
            .settle(move |done| progress.send_modify(|told| *told = (rows * done / steps.max(1)) as usize))
            .await?;
        Ok(Report { applied: report.faults.is_empty(), ..report })
    }

    /// Waits until no other import is under way.
    async fn begin_import(&self, authority: &Authority, id: &str) -> Result<()> {
        loop {
            if self.glance().await?.import_renewed_at().await?.is_none() {
                let mut change = self.change_by(authority).await?;
                if change.import_state() == ImportState::None {
                    change.begin_import(id).await?;
                    return change.commit().await;
                }
            }
            sleep(LOOK_AGAIN_AFTER).await;
        }
    }

    /// Returns only if it fails.
    async fn keep_renewing(&self, id: &str) -> Result<()> {
        loop {
            sleep(RENEW_EVERY).await;
            self.renew_import(id).await?;
        }
    }

    /// Plans and stores the import, and accepts it unless it has faults or nothing to write. Gives the number of its steps.
    async fn prepare_import(
        &self,
        authority: &Authority,
        id: &str,
        import: &Import,
        catalogue: &Catalogue,
    ) -> Result<(Report, u64)> {
        for _ in 0..ATTEMPTS {
            let (report, world) = Planner::run(self, import, catalogue).await?;
            let Some(world) = world else { return Ok((report, 0)) };
            let Steps { texts, claims } = Steps::of(world, import.serials.clone()).await?;
            if texts.is_empty() {
                return Ok((report, 0));
            }
            self.stage_import(id, &texts, &claims).await?;
            let mut change = self.change_by(authority).await?;
            let is_accepted = change.accept_import(id).await?;
            change.commit().await?;
            if is_accepted {
                return Ok((report, texts.len() as u64));
            }
        }
        let detail = "nothing was imported, because the staff's changes keep writing what the rows name; see \
                      `glacis event list`, and try again";
        refuse(Code::Unavailable, detail)
    }

    /// Applies the steps that are left if the import was accepted, and tells whether it was. Then it clears the import away.
    async fn settle_import(&self, id: &str, progress: impl Fn(u64)) -> Result<bool> {
        let mut misfit = None;
        let state = loop {
            let mut change = self.change(Actor::system()).await?;
            let (state, step) = (change.import_state(), change.take_import_step(id).await?);
            let (ImportState::Accepted { next_step }, Some(step)) = (state, step) else {
                change.commit().await?;
                break state;
            };
            match change.apply_step(&step).await {
                Ok(()) => change.commit().await?,
                Err(Error::Store(error)) if !error.is_misfit() => return Err(Error::Store(error)),
                Err(why) => {
                    drop(change);
                    self.give_step_up(id, &why).await?;
                    misfit.get_or_insert(Error::Misfit(why.to_string()));
                }
            }
            progress(next_step);
        };
        self.clear_import(id).await?;
        misfit.map_or(Ok(state != ImportState::Checking), Err)
    }

    /// Trying the step again for ever would keep every later import out.
    async fn give_step_up(&self, id: &str, why: &Error) -> Result<()> {
        let mut change = self.change(Actor::system()).await?;
        let step = change.take_import_step(id).await?.unwrap_or_default();
        change.hold_instead(&step).await?;
        change.audit("import.fail", id, &json!({"problem": why.to_string()}));
        change.commit().await
    }

    /// Completes or clears away an import whose process has stopped.
    pub async fn resume_import(&self) -> Result<()> {
        self.take_import_over(TERM).await
    }

    /// Settles the import, if there is one that was not renewed within `term`.
    pub(crate) async fn take_import_over(&self, term: SignedDuration) -> Result<()> {
        // Replicas' clocks can differ either way. Taking over a live import is safe, and only costs its caller the report.
        let is_stale = |renewed_at: Option<Timestamp>| {
            renewed_at.is_some_and(|at| Timestamp::now().duration_since(at).abs() >= term)
        };
        if !is_stale(self.glance().await?.import_renewed_at().await?) {
            return Ok(());
        }
        let (mut change, id) = (self.change(Actor::system()).await?, new_id("import", Timestamp::now()));
        if !is_stale(change.import_renewed_at().await?) {
            return Ok(());
        }
        change.take_import_over(&id).await?;
        change.commit().await?;
        if self.settle_import(&id, |_| {}).await? {
            tracing::info!("completed an import that a process had accepted before it stopped");
        }
        Ok(())
    }
}

impl Change {
    /// Applies all that is left of an accepted import, in this one change. A backup can hold such an import.
    pub(crate) async fn complete_import(&mut self) -> Result<()> {
        if self.import_state() == ImportState::None {
            return Ok(());
        }
        let id = new_id("import", self.now);
        self.take_import_over(&id).await?;
        while let Some(step) = self.take_import_step(&id).await? {
            self.apply_step(&step).await?;
        }
        Ok(self.forget_import().await?)
    }
}
