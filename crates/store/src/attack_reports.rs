//! Makes attacks of routers' reports.
//!
//! What one router reports under one id is a part. Parts at one lease or pool that overlap in time are one attack,
//! which is worked out anew from them after each report. Figures only grow, so reports may repeat and come in any
//! order; the newest alone says whether its part has ended.

use std::collections::BTreeMap;

use glacis_model::{
    names::{Id, Text},
    rule::Direction,
};
use glacis_wire::{
    api::attack::{Figures, MAX_LISTED},
    attack::AttackReport,
    problem::{Code, Problem},
};
use jiff::{SignedDuration, Timestamp};

use crate::{
    Actor, Change, Result, Store,
    attack_samples::without_neighbours,
    new_id,
    sql::{Row, Sql},
};

/// A part that has had no report for this long has ended.
const SILENCE: SignedDuration = SignedDuration::from_mins(2);
/// A part that is under way counts as lasting until its next report is overdue.
const NEXT_REPORT_MS: i64 = 15_000;
const MAX_SAMPLE: usize = 64 << 10;

/// The audit log's actions for the start and the end of a flood: inbound, and then outbound.
pub(crate) const EVENTS: [[&str; 2]; 2] =
    [["attack.start", "attack.end"], ["outbound_flood.start", "outbound_flood.end"]];

struct Part {
    attack: String,
    router: String,
    started_at: Timestamp,
    ended_at: Option<Timestamp>,
    reported_at: Timestamp,
    heard_at: Timestamp,
    figures: Figures,
}

impl Part {
    fn read(row: &Row) -> Result<Self> {
        Ok(read!(row => Part { attack, router, started_at, ended_at, reported_at, heard_at, figures }))
    }

    fn reach(&self) -> i64 {
        self.ended_at.map_or(self.reported_at.as_millisecond() + NEXT_REPORT_MS, Timestamp::as_millisecond)
    }

    fn merge(&mut self, report: &Self) {
        self.figures.merge(&report.figures);
        self.started_at = self.started_at.min(report.started_at);
        let order = |part: &Self| (part.reported_at.as_millisecond(), part.ended_at.is_some());
        if order(report) > order(self) {
            (self.ended_at, self.reported_at) = (report.ended_at, report.reported_at);
            self.heard_at = report.heard_at;
        }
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

impl Store {
    /// Takes in a report from a router of `site`, and tells whether an attack began with it.
    pub async fn record_attack(&self, site: &str, report: &AttackReport) -> Result<bool> {
        let (mut figures, mut sample) = check(report)?;
        let mut change = self.change(Actor::system()).await?;
        if report.lease.is_some() {
            let pools = change.all_pools().await?;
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
        let key = values![site, report.router, report.id];
        let known = sql!("SELECT * FROM attack_parts WHERE (site, router, id) =").tuple(key.clone());
        let (mut began, mut new_vector) = (false, true);
        if let Some(mut known) = change.all(known, Part::read).await?.pop() {
            new_vector = !part.figures.vectors.is_subset(&known.figures.vectors);
            known.merge(&part);
            part = known;
        } else if let Some(row) = change.row(overlapping(site, report, &part)).await? {
            part.attack = row.get("id")?;
        } else {
            (part.attack, began) = (change.open_attack(site, report).await?, true);
        }
        let Part { attack, started_at, ended_at, reported_at, heard_at, figures, .. } = &part;
        let row = [key, values![attack, started_at, ended_at, reported_at, heard_at, figures]].concat();
        let replace = "ON CONFLICT (site, router, id) DO UPDATE
            SET started_at = $5, ended_at = $6, reported_at = $7, heard_at = $8, figures = $9";
        change.run(sql!("INSERT INTO attack_parts VALUES").tuple(row).push(replace)).await?;
        change.keep_sample(attack, sample, new_vector).await?;
        change.sum_up(attack, began).await?;
        change.commit().await?;
        Ok(began)
    }

    /// Ends the attacks whose routers have fallen silent. Another report opens one again.
    pub async fn end_silent_attacks(&self, now: Timestamp) -> Result<()> {
        let silent = |start| sql!(start).bind("WHERE ended_at IS NULL AND heard_at <", now - SILENCE);
        if !self.read().await?.exists(silent("SELECT 1 FROM attack_parts")).await? {
            return Ok(());
        }
        let mut change = self.change(Actor::system()).await?;
        change.because("no router has reported it for two minutes");
        let attacks: Vec<String> =
            change.all(silent("SELECT DISTINCT attack FROM attack_parts"), |row| row.get("attack")).await?;
        change.run(silent("UPDATE attack_parts SET ended_at = reported_at")).await?;
        for attack in attacks {
            change.sum_up(&attack, false).await?;
        }
        change.commit().await
    }
}

/// Finds the attack that a new part belongs to.
fn overlapping(site: &str, report: &AttackReport, part: &Part) -> Sql {
    sql!(
        "SELECT id FROM attacks WHERE site = $1 AND direction = $2 AND started_at <= $3 AND reach >= $4",
        site,
        report.direction,
        part.reach(),
        part.started_at
    )
    .push(if report.lease.is_none() { "AND lease IS NULL" } else { "" })
    .and("lease =", report.lease.as_ref())
    .and("pool =", report.pool)
    .push("ORDER BY id DESC LIMIT 1")
}

impl Change {
    async fn open_attack(&mut self, site: &str, report: &AttackReport) -> Result<String> {
        let customer: Option<String> = match &report.lease {
            Some(lease) => {
                let find = sql!("SELECT customer FROM leases WHERE id = $1 AND site = $2", lease, site);
                let row = self.row(find).await?;
                row.ok_or_else(|| invalid(format!("site {site} has no lease {lease}")))?.get("customer")?
            }
            None if self.exists(sql!("SELECT 1 FROM sites WHERE id = $1", site)).await? => None,
            None => return Err(invalid(format!("there is no site {site}")).into()),
        };
        let id = new_id("attack", report.started_at);
        let insert = sql!(
            "INSERT INTO attacks VALUES ($1, $2, $3, $4, $5, $6, $7, NULL, $7, $8, '[]')",
            id,
            site,
            report.lease,
            customer,
            report.pool,
            report.direction,
            report.started_at,
            Figures::default()
        );
        self.run(insert).await?;
        Ok(id)
    }

    /// Works an attack out from its parts, and logs its start or end.
    async fn sum_up(&mut self, id: &str, is_new: bool) -> Result<()> {
        let mut attack = self.attack(id).await?;
        let was_ongoing = !is_new && attack.ended_at.is_none();
        let parts = self.all(sql!("SELECT * FROM attack_parts WHERE attack = $1", id), Part::read).await?;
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
        let update = sql!(
            "UPDATE attacks SET started_at = $2, ended_at = $3, reach = $4, figures = $5, routers = $6 WHERE id = $1",
            id,
            attack.started_at,
            attack.ended_at,
            parts.iter().map(Part::reach).max(),
            attack.figures,
            attack.routers
        );
        self.run(update).await?;

        let [start, end] = EVENTS[usize::from(attack.direction == Direction::Outbound)];
        let ongoing = attack.ended_at.is_none();
        if is_new || ongoing && !was_ongoing {
            self.audit(start, id, &attack).await?;
        }
        if !ongoing && (is_new || was_ongoing) {
            self.audit(end, id, &attack).await?;
        }
        Ok(())
    }
}
