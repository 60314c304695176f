//! Checks the addresses that are about to be handed out, so that a delivery never waits for a sweep.
//!
//! The store hands out only what has a fresh clean result, whatever happens here. Asking again at the last moment
//! also catches a listing that is newer than the last sweep.

use std::{
    collections::BTreeMap,
    sync::PoisonError,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use glacis_model::net::{Family, Unit};
use glacis_reputation::Source;
use glacis_store::{Change, Error, Findings, Result};
use glacis_wire::{api::blocklist::Outcome, problem::Code};
use tokio::{sync::OwnedMutexGuard, time::timeout};

use super::{findings, record};
use crate::{
    App,
    caller::Caller,
    failure::{Failure, Reply},
    posted::Once,
};

/// Below the client's patience, with room for the transaction.
const TIME_LIMIT: Duration = Duration::from_secs(10);
/// What the lists that work still get once a silent one has used the time up.
const LAST_CHANCE: Duration = Duration::from_secs(1);
const MAX_BATCH: u32 = 64;
/// Bounds the /64s that one request adds to a pool of which all are listed.
const MAX_ROUNDS: u32 = 64;
const ATTEMPTS: u32 = 5;

/// The checks of one delivery.
struct Vetting<'a> {
    app: &'a App,
    /// The lists that are not suspended, each with the size of its last good copy.
    sources: Vec<(&'a Source, Option<u64>)>,
    started: Instant,
    /// The findings about the chosen addresses, which go into the delivery's own transaction.
    kept: Vec<Findings>,
    /// The candidates that no working list has just now.
    passed: Vec<Unit>,
    /// The holding lists that gave no answer, and why.
    complaints: BTreeMap<&'a str, String>,
}

impl<'a> Vetting<'a> {
    async fn new(app: &'a App, started: Instant, wanted: fn(&Source) -> bool) -> Result<Self> {
        let mut sources = Vec::new();
        for source in app.blocklists.sources.iter().filter(|source| wanted(source)) {
            let health = app.store.read().await?.blocklist_health(source.name()).await?;
            sources.extend(health.filter(|health| !health.suspended).map(|health| (source, health.entries)));
        }
        Ok(Self { app, sources, started, kept: Vec::new(), passed: Vec::new(), complaints: BTreeMap::new() })
    }

    /// The findings of the lists that work.
    async fn ask(&mut self, units: &[Unit]) -> Vec<Findings> {
        let time_left = TIME_LIMIT.saturating_sub(self.started.elapsed()).max(LAST_CHANCE);
        let asking =
            self.sources.iter().map(|(source, entries)| timeout(time_left, source.check(units, *entries)));
        let mut found = Vec::new();
        for (&(source, _), answers) in self.sources.iter().zip(join_all(asking).await) {
            let complaint = match answers {
                Ok(Ok(answers)) => {
                    let complaint =
                        answers.each.iter().find_map(|answer| answer.as_ref().err().map(ToString::to_string));
                    found.push(findings(source, units, answers));
                    complaint
                }
                Ok(Err(broken)) => Some(broken.to_string()),
                Err(_) => Some("it has not answered yet".to_owned()),
            };
            self.complaints.extend(complaint.map(|why| (source.name(), why)));
        }
        found
    }

    /// Goes through the candidates in the store's order, `batch` at first, until one can be handed out.
    /// Tells whether one could.
    async fn find_clean(&mut self, site: &str, family: Family, mut batch: u32) -> Result<bool> {
        // While a list is broken, only what it found clean earlier can go out, if the others still agree.
        let (store, mut some_broken, mut undecided) = (&self.app.store, false, 0);
        for _ in 0..MAX_ROUNDS {
            let mut units = store.candidates(site, family, some_broken, undecided, batch).await?;
            let last_hope = units.is_empty() && !some_broken;
            if last_hope {
                units = store.read().await?.listed_candidates(site, family, MAX_BATCH).await?;
            }
            if units.is_empty() || self.started.elapsed() > TIME_LIMIT && !some_broken {
                break;
            }
            let found = self.ask(&units).await;
            let all_work = found.len() == self.sources.len();
            let outcomes = |index: usize| found.iter().map(move |findings| findings.each[index].1);
            let is_listed = |index: &usize| outcomes(*index).any(|outcome| outcome == Some(Outcome::Listed));
            let passed: Vec<usize> = (0..units.len()).filter(|index| !is_listed(index)).collect();
            let answered = |index: &usize| all_work && outcomes(*index).all(|outcome| outcome.is_some());
            let success = passed.iter().any(|index| some_broken || answered(index));
            self.passed.extend(passed.iter().map(|index| units[*index]));
            if success && passed.len() == units.len() && !last_hope {
                self.kept.extend(found);
            } else if !found.is_empty() {
                record(store, &found).await?;
            }
            if success || last_hope {
                return Ok(success);
            }
            some_broken |= !all_work;
            undecided = if some_broken { 0 } else { undecided + passed.len() as u32 };
            batch = (batch * 8).min(MAX_BATCH);
        }
        Ok(false)
    }

    /// Names the lists that kept the site's addresses from being checked.
    fn explain(&self, error: Error) -> Failure {
        match error {
            Error::Refused(problem) if problem.is(Code::PoolExhausted) && !self.complaints.is_empty() => {
                let named: Vec<_> = self
                    .complaints
                    .iter()
                    .map(|(name, why)| format!("blocklist {name} is broken: {why}"))
                    .collect();
                let detail = format!("{}; {problem}. The operator can suspend a blocklist", named.join("; "));
                Code::BlocklistBroken.because(detail).into()
            }
            error => error.into(),
        }
    }
}

async fn turn(app: &App, site: &str) -> OwnedMutexGuard<()> {
    let turn = app
        .blocklists
        .turns
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .entry(site.to_owned())
        .or_default()
        .clone();
    turn.lock_owned().await
}

/// What a delivery does with its transaction.
pub(crate) type Work<'a, T> = futures_util::future::BoxFuture<'a, Result<T>>;

/// Carries out `work`, which takes one address of each of `families` at `site`, once such addresses are checked.
pub(crate) async fn deliver<R: Sync + ?Sized, T: serde::Serialize>(
    caller: &Caller,
    once: &Once,
    (site, families): (&str, &[Family]),
    request: &R,
    work: for<'a> fn(&'a mut Change, &'a R) -> Work<'a, T>,
) -> Reply<axum::response::Response> {
    let app = &caller.app;
    let _turn =
        if app.blocklists.sources.iter().any(Source::holds) { Some(turn(app, site).await) } else { None };
    let (started, mut attempts, mut batch) = (Instant::now(), 1..ATTEMPTS, 1);
    loop {
        let mut vetting = Vetting::new(app, started, Source::holds).await?;
        let is_vetted = !vetting.sources.is_empty();
        let mut all_found = is_vetted;
        for family in families.iter().filter(|_| is_vetted) {
            all_found &= vetting.find_clean(site, *family, batch).await?;
        }
        let mut change = once.begin(caller).await?;
        if is_vetted {
            change.choose_among(vetting.passed.clone());
        }
        for findings in &vetting.kept {
            change.record_findings(findings).await?;
        }
        match work(&mut change, request).await {
            Ok(made) => return once.commit(change, made).await,
            // Another replica took what was checked here, so check a few more.
            Err(Error::Refused(problem))
                if problem.is(Code::PoolExhausted) && all_found && attempts.next().is_some() =>
            {
                batch = 8
            }
            Err(error) => return Err(vetting.explain(error)),
        }
    }
}

/// Asks every list about one address now.
pub(crate) async fn check_now(app: &App, unit: Unit) -> Result<()> {
    let found = Vetting::new(app, Instant::now(), |_| true).await?.ask(&[unit]).await;
    record(&app.store, &found).await
}
