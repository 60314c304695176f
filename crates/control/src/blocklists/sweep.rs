//! Asks each blocklist about every pool address, again and again, at the list's own pace.
//!
//! Every replica keeps its feeds loaded, since it checks the candidates of its own leases. Only the one that has
//! a list's duty sweeps with it and writes down its health.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use futures_util::future::{join, join_all};
use glacis_reputation::{Broken, Edition, Source};
use glacis_store::{Actor, Health};
use jiff::SignedDuration;
use tokio::time::sleep;
use tracing::{info, warn};

use super::{Blocklists, Findings};
use crate::Result;

const TERM: SignedDuration = SignedDuration::from_secs(30);
const RENEW_EVERY: Duration = Duration::from_secs(5);
const IDLE: Duration = Duration::from_secs(1);
/// Small enough that a lease hardly waits behind one batch's transaction.
const MAX_BATCH: u32 = 64;

fn duty(source: &Source) -> String {
    format!("sweep {}", source.name())
}

/// How a list is, as this process sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListState {
    Working,
    Broken,
    Suspended,
}

/// Is told a list's name and state each time that the list is looked after.
type Observer<'a> = &'a (dyn Fn(&str, ListState) + Sync);

impl Blocklists {
    /// Runs until it is dropped.
    pub async fn sweep(&self, observe: Observer<'_>) {
        join_all(self.sources.iter().map(|source| self.sweep_with(source, observe))).await;
    }

    async fn sweep_with(&self, source: &Source, observe: Observer<'_>) {
        let (duty, on_duty) = (duty(source), AtomicBool::new(false));
        let renew = async || {
            on_duty.store(self.control.take_duty(&duty, TERM).await.unwrap_or(false), Ordering::Relaxed)
        };
        renew().await;
        let renewing = async {
            loop {
                sleep(RENEW_EVERY).await;
                renew().await;
            }
        };
        join(renewing, self.keep(source, &on_duty, observe)).await;
    }

    /// Lets another replica take over at once. If this fails, the terms run out by themselves.
    pub async fn hand_over(&self) {
        for source in &self.sources {
            let _ = self.control.take_duty(&duty(source), SignedDuration::ZERO).await;
        }
        let _ = self.control.retire_replica().await;
    }

    async fn keep(&self, source: &Source, on_duty: &AtomicBool, observe: Observer<'_>) {
        let idle = IDLE.min(source.config.interval.duration());
        loop {
            let started = Instant::now();
            let pause = match self.step(source, on_duty, observe).await {
                Ok(0) => idle,
                // Never more than half of the time, however slow the database is.
                Ok(asked) => (Duration::from_secs(asked.into()) / source.rate())
                    .saturating_sub(started.elapsed())
                    .max(started.elapsed().min(idle)),
                Err(error) => {
                    warn!("could not sweep with blocklist {}: {error}", source.name());
                    RENEW_EVERY
                }
            };
            sleep(pause).await;
        }
    }

    /// Looks after the source and sweeps one batch. Tells how many addresses it asked about.
    async fn step(&self, source: &Source, on_duty: &AtomicBool, observe: Observer<'_>) -> Result<u32> {
        let (control, name) = (&self.control, source.name());
        let Some(known) = control.glance().await?.blocklist_health(name).await? else { return Ok(0) };
        if known.suspended {
            observe(name, ListState::Suspended);
            return Ok(0);
        }
        let health = source.tend(known.entries).await;
        observe(name, if health.is_ok() { ListState::Working } else { ListState::Broken });
        if !on_duty.load(Ordering::Relaxed) {
            return Ok(0);
        }
        self.note_health(name, &known, &health).await?;
        if health.is_err() {
            return Ok(0);
        }

        let units = control.read().await?.due_for_sweep(name, source.rate().min(MAX_BATCH)).await?;
        if units.is_empty() {
            return Ok(0);
        }
        // Either sweeps have used their share of today's queries, or the list has just failed, which the next step notes.
        let Ok(answers) = source.sweep(&units, known.entries).await else { return Ok(0) };
        control.record(&[Findings::of(source, &units, answers)]).await?;
        Ok(units.len() as u32)
    }

    async fn note_health(
        &self,
        name: &str,
        known: &Health,
        health: &Result<Option<Edition>, Broken>,
    ) -> Result<()> {
        let problem = health.as_ref().err().map(Broken::to_string);
        let edition =
            health.as_ref().ok().copied().flatten().map(|edition| (edition.entries, edition.checksum));
        let same_edition = problem.is_some() || edition == known.entries.zip(known.checksum);
        if known.since.is_some() && problem == known.problem && same_edition {
            return Ok(());
        }
        let mut change = self.control.change(Actor::system()).await?;
        if let Some(problem) = problem {
            warn!("blocklist {name} is broken, and holds and releases nothing: {problem}");
            change.note_blocklist_broken(name, &problem).await?;
        } else {
            if known.problem.is_some() {
                info!("blocklist {name} works again");
            }
            change.note_blocklist_working(name, edition).await?;
        }
        change.commit().await
    }
}
