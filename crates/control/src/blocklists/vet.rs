//! Checks the addresses that are about to be handed out, so that a delivery never waits for a sweep.
//!
//! A change hands out only what has a fresh clean result, whatever happens here. Asking again at the last moment
//! also catches a listing that is newer than the last sweep.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    sync::PoisonError,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use glacis_model::net::{Family, Unit};
use glacis_reputation::Source;
use glacis_store::{Actor, Offer};
use glacis_wire::{api::blocklist::Outcome, problem::Code};
use tokio::{sync::OwnedMutexGuard, time::timeout};

use super::{Blocklists, Findings};
use crate::{Change, Control, Error, Result};

/// Below the client's patience, with room for the transaction.
const TIME_LIMIT: Duration = Duration::from_secs(10);
/// What the lists that work still get once a silent one has used the time up.
const LAST_CHANCE: Duration = Duration::from_secs(1);
const MAX_BATCH: u32 = 64;
/// Bounds the /64s that one request adds to a pool of which all are listed.
const MAX_ROUNDS: u32 = 64;
const ATTEMPTS: u32 = 5;

/// One round of questions to some of the lists.
struct Vetting<'a> {
    control: &'a Control,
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
    async fn new(lists: &'a Blocklists, started: Instant, wanted: fn(&Source) -> bool) -> Result<Self> {
        let (control, mut sources) = (&lists.control, Vec::new());
        for source in lists.sources.iter().filter(|source| wanted(source)) {
            let health = control.glance().await?.blocklist_health(source.name()).await?;
            sources.extend(health.filter(|health| !health.suspended).map(|health| (source, health.entries)));
        }
        Ok(Self {
            control,
            sources,
            started,
            kept: Vec::new(),
            passed: Vec::new(),
            complaints: BTreeMap::new(),
        })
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
                    found.push(Findings::of(source, units, answers));
                    complaint
                }
                Ok(Err(broken)) => Some(broken.to_string()),
                Err(_) => Some("it has not answered yet".to_owned()),
            };
            self.complaints.extend(complaint.map(|why| (source.name(), why)));
        }
        found
    }

    /// Tells whether there are lists to ask, and an address of each family passed them.
    async fn find_each(&mut self, wanted: Wanted<'_>, unlisted: bool, batch: u32) -> Result<bool> {
        if self.sources.is_empty() {
            return Ok(false);
        }
        let mut all_found = true;
        for &family in wanted.families {
            let offer = Offer { site: wanted.site, family, fresh: false, unlisted, among: None };
            all_found &= self.find_clean(offer, batch).await?;
        }
        Ok(all_found)
    }

    /// Goes through the candidates in the store's order, `batch` at first, until one can be handed out.
    /// Tells whether one could.
    async fn find_clean(&mut self, wanted: Offer<'_>, mut batch: u32) -> Result<bool> {
        // While a list is broken, only what it found clean earlier can go out, if the others still agree.
        let (control, mut some_broken, mut undecided) = (self.control, false, 0);
        for _ in 0..MAX_ROUNDS {
            let mut units =
                control.candidates(Offer { fresh: some_broken, ..wanted }, undecided, batch).await?;
            let last_hope = units.is_empty() && !some_broken && !wanted.unlisted;
            if last_hope {
                units =
                    control.read().await?.listed_candidates(wanted.site, wanted.family, MAX_BATCH).await?;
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
            } else {
                control.record(&found).await?;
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
    fn explain(&self, error: Error) -> Error {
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
            error => error,
        }
    }
}

/// The addresses that a change is about to take.
#[derive(Clone, Copy, Debug)]
pub struct Wanted<'a> {
    pub site: &'a str,
    /// It takes one address of each.
    pub families: &'a [Family],
    /// Whether to look first for addresses that not even an advising list has.
    pub prefers_unlisted: bool,
}

/// The checks for one change that hands addresses out. Keep it until that change is committed.
pub struct Delivery<'a> {
    lists: &'a Blocklists,
    wanted: Wanted<'a>,
    _turn: Option<OwnedMutexGuard<()>>,
    vetting: Vetting<'a>,
    /// Whether the lists were asked, and an address of each family passed.
    all_found: bool,
    attempts: u32,
}

impl Blocklists {
    /// Waits for the site's turn, and asks the lists about its next addresses.
    pub async fn deliver<'a>(&'a self, wanted: Wanted<'a>) -> Result<Delivery<'a>> {
        let asks = self.sources.iter().any(|source| source.holds() || wanted.prefers_unlisted);
        let _turn = if asks { Some(self.turn(wanted.site).await) } else { None };
        let (vetting, all_found) = self.vet(wanted, Instant::now(), 1).await?;
        Ok(Delivery { lists: self, wanted, _turn, vetting, all_found, attempts: 1 })
    }

    async fn turn(&self, site: &str) -> OwnedMutexGuard<()> {
        let turn = self
            .turns
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(site.to_owned())
            .or_default()
            .clone();
        turn.lock_owned().await
    }

    async fn vet(&self, wanted: Wanted<'_>, started: Instant, batch: u32) -> Result<(Vetting<'_>, bool)> {
        if wanted.prefers_unlisted && !self.sources.iter().all(Source::holds) {
            let mut vetting = Vetting::new(self, started, |_| true).await?;
            if vetting.find_each(wanted, true, batch).await? {
                return Ok((vetting, true));
            }
        }
        let mut vetting = Vetting::new(self, started, Source::holds).await?;
        let all_found = vetting.find_each(wanted, false, batch).await?;
        Ok((vetting, all_found))
    }

    /// Asks every list about one address of a pool now.
    pub async fn check_now(&self, ip: IpAddr) -> Result<()> {
        let (mut change, unit) = (self.control.change(Actor::system()).await?, Unit::of(ip));
        change.bare_address(ip).await?;
        change.track([unit]).await?;
        change.commit().await?;
        let found = Vetting::new(self, Instant::now(), |_| true).await?.ask(&[unit]).await;
        self.control.record(&found).await
    }
}

impl Delivery<'_> {
    /// Lets `change` hand out only what has just passed.
    pub async fn restrict(&self, change: &mut Change) -> Result<()> {
        if !self.vetting.sources.is_empty() {
            change.choose_among(self.vetting.passed.clone());
        }
        for findings in &self.vetting.kept {
            change.record_findings(findings).await?;
        }
        Ok(())
    }

    /// Checks more addresses if the change failed because another replica took those that had passed. Any other failure
    /// is given back. The change must have been dropped.
    pub async fn recover_from(&mut self, error: Error) -> Result<()> {
        let is_exhausted = matches!(&error, Error::Refused(problem) if problem.is(Code::PoolExhausted));
        if !(is_exhausted && self.all_found && self.attempts < ATTEMPTS) {
            return Err(self.vetting.explain(error));
        }
        self.attempts += 1;
        (self.vetting, self.all_found) = self.lists.vet(self.wanted, self.vetting.started, 8).await?;
        Ok(())
    }
}
