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
use glacis_store::{Actor, Health, Result};
use jiff::SignedDuration;
use tokio::time::sleep;
use tracing::{info, warn};

use super::{findings, record};
use crate::App;

const TERM: SignedDuration = SignedDuration::from_secs(30);
const RENEW_EVERY: Duration = Duration::from_secs(5);
const IDLE: Duration = Duration::from_secs(1);
/// Small enough that a lease hardly waits behind one batch's transaction.
const MAX_BATCH: u32 = 64;

fn duty(source: &Source) -> String {
    format!("sweep {}", source.name())
}

/// Runs until it is dropped.
pub(crate) async fn sweep(app: &App) {
    join_all(app.blocklists.sources.iter().map(|source| sweep_with(app, source))).await;
}

async fn sweep_with(app: &App, source: &Source) {
    let (duty, on_duty) = (duty(source), AtomicBool::new(false));
    let renew =
        async || on_duty.store(app.store.take_duty(&duty, TERM).await.unwrap_or(false), Ordering::Relaxed);
    renew().await;
    let renewing = async {
        loop {
            sleep(RENEW_EVERY).await;
            renew().await;
        }
    };
    join(renewing, keep(app, source, &on_duty)).await;
}

/// Lets another replica take over at once. If this fails, the terms run out by themselves.
pub(crate) async fn hand_over(app: &App) {
    for source in &app.blocklists.sources {
        let _ = app.store.take_duty(&duty(source), SignedDuration::ZERO).await;
    }
    let _ = app.store.retire_replica().await;
}

async fn keep(app: &App, source: &Source, on_duty: &AtomicBool) {
    let idle = IDLE.min(source.config.interval.duration());
    loop {
        let started = Instant::now();
        let pause = match step(app, source, on_duty).await {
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
async fn step(app: &App, source: &Source, on_duty: &AtomicBool) -> Result<u32> {
    let (store, name) = (&app.store, source.name());
    let Some(known) = store.read().await?.blocklist_health(name).await? else { return Ok(0) };
    let labels = vec![("blocklist", name.to_owned())];
    app.metrics.blocklist_suspended.get_or_create(&labels).set(known.suspended.into());
    if known.suspended {
        app.metrics.blocklist_broken.get_or_create(&labels).set(0);
        return Ok(0);
    }
    let health = source.tend(known.entries).await;
    app.metrics.blocklist_broken.get_or_create(&labels).set(health.is_err().into());
    if !on_duty.load(Ordering::Relaxed) {
        return Ok(0);
    }
    note_health(app, name, &known, &health).await?;
    if health.is_err() {
        return Ok(0);
    }

    let units = store.read().await?.due_for_sweep(name, source.rate().min(MAX_BATCH)).await?;
    // If the list has just failed, the next step notes that.
    if !units.is_empty()
        && let Ok(answers) = source.check(&units, known.entries).await
    {
        record(store, &[findings(source, &units, answers)]).await?;
    }
    Ok(units.len() as u32)
}

async fn note_health(
    app: &App,
    name: &str,
    known: &Health,
    health: &Result<Option<Edition>, Broken>,
) -> Result<()> {
    let problem = health.as_ref().err().map(Broken::to_string);
    let edition = health.as_ref().ok().copied().flatten().map(|edition| (edition.entries, edition.checksum));
    let same_edition = problem.is_some() || edition == known.entries.zip(known.checksum);
    if known.since.is_some() && problem == known.problem && same_edition {
        return Ok(());
    }
    let mut change = app.store.change(Actor::system()).await?;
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
