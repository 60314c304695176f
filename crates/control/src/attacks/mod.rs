//! Makes attacks of routers' reports.
//!
//! What one router reports under one id is a part. Parts at one lease or pool that overlap in time are one attack,
//! which is worked out anew from them after each report. Figures only grow, so reports may repeat and come in any
//! order; the newest alone says whether its part has ended.

mod privacy;
mod samples;

use std::collections::BTreeMap;

use glacis_model::{
    names::{Id, Text},
    rule::Direction,
};
use glacis_store::{Actor, Named, Part, new_id};
use glacis_wire::{
    api::attack::{Figures, MAX_LISTED},
    attack::AttackReport,
    problem::{Code, Problem},
};
use jiff::{SignedDuration, Timestamp};

pub use self::samples::attack_sample;
use self::{privacy::Pools, samples::without_neighbours};
use crate::{Change, Control, Result};

/// A part that has had no report for this long has ended.
const SILENCE: SignedDuration = SignedDuration::from_mins(2);
/// A part that is under way counts as lasting until its next report is overdue.
const NEXT_REPORT_MS: i64 = 15_000;
const MAX_SAMPLE: usize = 64 << 10;

/// The audit log's actions for the start and the end of a flood: inbound, and then outbound.
pub const ATTACK_EVENTS: [[&str; 2]; 2] =
    [["attack.start", "attack.end"], ["outbound_flood.start", "outbound_flood.end"]];

/// The latest time that a part accounts for, in milliseconds.
fn reach(part: &Part) -> i64 {
    part.ended_at.map_or(part.reported_at.as_millisecond() + NEXT_REPORT_MS, Timestamp::as_millisecond)
}

fn merge(known: &mut Part, report: &Part) {
    known.figures.merge(&report.figures);
    known.started_at = known.started_at.min(report.started_at);
    let order = |part: &Part| (part.reported_at.as_millisecond(), part.ended_at.is_some());
    if order(report) > order(known) {
        (known.ended_at, known.reported_at) = (report.ended_at, report.reported_at);
        known.heard_at = report.heard_at;
    }
}

/// Always a 422, since a router sends any other refusal again for ever.
fn invalid(why: impl ToString) -> Problem {
    Code::Invalid.because(why.to_string())
}

/// Gives the report's figures and sample.
fn check(report: &AttackReport) -> Result<(Figures, Vec<u8>), Problem> {
    if report.lease.is_some() == report.pool.is_some() {
        return Err(invalid("a report names a lease or a pool"));
    }
    if report.vectors.len().max(report.rules.len()) > MAX_LISTED {
        return Err(invalid(format!("a report has at most {MAX_LISTED} vectors and as many rules")));
    }
    let names = [&report.id, &report.router].into_iter().chain(&report.lease).chain(&report.vectors);
    for name in names.chain(report.rules.iter().map(|rule| &rule.id)) {
        name.parse::<Id>().map_err(invalid)?;
    }
    for rule in &report.rules {
        rule.text.parse::<Text>().map_err(invalid)?;
    }
    let sample = hex::decode(&report.sample).ok().filter(|sample| sample.len() <= MAX_SAMPLE);
    let sample = sample.ok_or_else(|| invalid("sample: expected up to 64 KiB in hexadecimal"))?;
    let figures = Figures {
        vectors: report.vectors.iter().cloned().collect(),
        peak_packets_per_second: report.peak_packets_per_second,
        peak_bits_per_second: report.peak_bits_per_second,
        dropped_packets: report.dropped_packets,
        breakdown: report.breakdown.clone().trimmed(),
        rules: report.rules.clone(),
    };
    Ok((figures, sample))
}

impl Control {
    /// Takes in a report from a router of `site`, and tells whether an attack began with it.
    pub async fn record_attack(&self, site: &str, report: &AttackReport) -> Result<bool> {
        let (mut figures, mut sample) = check(report)?;
        let mut change = self.change(Actor::system()).await?;
        if report.lease.is_some() {
            let pools = Pools::load(&mut change).await?;
            pools.hide_in_figures(&mut figures);
            sample = without_neighbours(sample, report.direction, &pools);
        }
        let mut part = Part {
            attack: String::new(),
            router: report.router.clone(),
            started_at: report.started_at,
            ended_at: report.ended_at.map(|end| end.max(report.started_at)),
            reported_at: report.reported_at.max(report.started_at),
            heard_at: change.now,
            figures,
        };
        let (mut began, mut new_vector) = (false, true);
        if let Some(mut known) = change.part(site, report).await? {
            new_vector = !part.figures.vectors.is_subset(&known.figures.vectors);
            merge(&mut known, &part);
            part = known;
        } else if let Some(attack) = change.attack_during(site, report, part.started_at, reach(&part)).await?
        {
            part.attack = attack;
        } else {
            (part.attack, began) = (change.open_attack(site, report).await?, true);
        }
        change.save_part(site, &report.id, &part).await?;
        change.keep_sample(&part.attack, sample, new_vector).await?;
        change.sum_up(&part.attack, began).await?;
        change.commit().await?;
        Ok(began)
    }

    /// Ends the attacks whose routers have fallen silent. Another report opens one again.
    pub async fn end_silent_attacks(&self, now: Timestamp) -> Result<()> {
        if self.glance().await?.silent_attacks(now - SILENCE).await?.is_empty() {
            return Ok(());
        }
        let mut change = self.change(Actor::system()).await?;
        change.because("no router has reported it for two minutes");
        let attacks = change.silent_attacks(now - SILENCE).await?;
        change.end_silent_parts(now - SILENCE).await?;
        for attack in attacks {
            change.sum_up(&attack, false).await?;
        }
        change.commit().await
    }
}

impl Change {
    async fn open_attack(&mut self, site: &str, report: &AttackReport) -> Result<String> {
        let customer = match &report.lease {
            Some(id) => {
                let lease = self.lease_rows(&[id]).await?.pop().filter(|lease| lease.site == site);
                Some(lease.ok_or_else(|| invalid(format!("site {site} has no lease {id}")))?.customer)
            }
            None if self.spellings_of(Named::Site, site).await?.iter().any(|id| id == site) => None,
            None => return Err(invalid(format!("there is no site {site}")).into()),
        };
        let id = new_id("attack", report.started_at);
        self.insert_attack(&id, site, customer.as_deref(), report).await?;
        Ok(id)
    }

    /// Works an attack out from its parts, and logs its start or end.
    async fn sum_up(&mut self, id: &str, is_new: bool) -> Result<()> {
        let mut attack = self.attack(id).await?;
        let was_ongoing = !is_new && attack.ended_at.is_none();
        let parts = self.parts_of(id).await?;
        let mut by_router = BTreeMap::<&String, Figures>::new();
        for part in &parts {
            by_router.entry(&part.router).or_default().append(&part.figures);
            attack.started_at = attack.started_at.min(part.started_at);
        }
        attack.figures = Figures::default();
        by_router.values().for_each(|figures| attack.figures.add(figures));
        attack.routers = by_router.into_keys().cloned().collect();
        let ends: Option<Vec<_>> = parts.iter().map(|part| part.ended_at).collect();
        attack.ended_at = ends.into_iter().flatten().max();
        self.save_attack(&attack, parts.iter().map(reach).max()).await?;

        let [start, end] = ATTACK_EVENTS[usize::from(attack.direction == Direction::Outbound)];
        let ongoing = attack.ended_at.is_none();
        if is_new || ongoing && !was_ongoing {
            self.audit(start, id, &attack);
        }
        if !ongoing && (is_new || was_ongoing) {
            self.audit(end, id, &attack);
        }
        Ok(())
    }
}
