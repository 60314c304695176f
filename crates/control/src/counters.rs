//! Turning routers' cumulative counters into five-minute samples.
//!
//! What a counter has gained is added in the transaction that stores its new value, so a report that is sent
//! twice, late, or across a crash adds each packet once.

use std::collections::BTreeMap;

use glacis_model::names::Id;
use glacis_store::Sampled;
use glacis_wire::{
    counters::{CounterReport, LeaseCounters, MAX_LEASES_PER_REPORT},
    problem::{Code, Problem},
    samples::{Counts, MAX_COUNT, spread},
};
use jiff::{SignedDuration, Timestamp};

use crate::{Control, Result, error::refuse};

/// The longest silence over which a gain is spread.
pub(crate) const LONGEST_GAP: SignedDuration = SignedDuration::from_hours(24);

const MAX_DROP_REASONS: usize = 64;
/// How many sets of kernel maps a site can report from within a day. A router gets a new set when it boots.
const MAX_REPORTERS: u64 = 1000;

fn check(report: &CounterReport) -> Result<BTreeMap<&str, &LeaseCounters>, Problem> {
    let invalid = |detail: String| Code::Invalid.because(detail);
    if report.leases.len() > MAX_LEASES_PER_REPORT {
        return Err(invalid(format!("leases: a report can have {MAX_LEASES_PER_REPORT}")));
    }
    for (field, name) in [("router", &report.router), ("instance", &report.instance)] {
        if !(1..=255).contains(&name.len()) || name.contains(char::is_control) {
            return Err(invalid(format!("{field}: expected 1 to 255 characters and no control characters")));
        }
    }
    let mut counts = BTreeMap::new();
    for lease in &report.leases {
        lease.lease.parse::<Id>().map_err(|error| invalid(format!("lease: {error}")))?;
        let given = Counts::from(lease);
        if given.0.iter().any(|count| *count > MAX_COUNT) {
            return Err(invalid(format!("a counter of {} is above {MAX_COUNT}", lease.lease)));
        }
        for reason in lease.drops.keys() {
            reason.parse::<Id>().map_err(|error| invalid(format!("drops: {error}")))?;
        }
        if counts.insert(lease.lease.as_str(), lease).is_some() {
            return Err(invalid(format!("leases: {} is there twice", lease.lease)));
        }
    }
    Ok(counts)
}

impl Control {
    /// Records a report from a router of `site`. Leases that the site never had are skipped.
    pub async fn record_counters(&self, site: &str, report: &CounterReport, now: Timestamp) -> Result<()> {
        let (counts, to) = (check(report)?, report.at.min(now));
        let mut db = self.write().await?;
        let from = db.note_reading(site, report, to).await?;
        if from.is_none() && db.count_reporters(site, now - LONGEST_GAP).await? > MAX_REPORTERS {
            return refuse(
                Code::NodeLimit,
                format!("site {site} has reported from {MAX_REPORTERS} instances within a day"),
            );
        }
        let (mut counters, mut samples) = (Vec::new(), BTreeMap::<(Sampled, i64), Counts>::new());
        for mut highest in db.counters(site, report).await? {
            let Some(given) = counts.get(highest.lease.as_str()) else { continue };
            let gain = Counts::from(*given).gain_over(highest.counts);
            if gain == Counts::default() {
                continue;
            }
            highest.counts += gain;
            for (reason, packets) in &given.drops {
                if highest.drops.len() < MAX_DROP_REASONS || highest.drops.contains_key(reason) {
                    let most = highest.drops.entry(reason.clone()).or_default();
                    *most = (*most).max(*packets);
                }
            }
            // Whatever the router's clock says, the traffic belongs within the lease.
            let started = highest.started_at;
            let to = to.min(highest.ended_at.unwrap_or(to)).max(started);
            let from = from.unwrap_or(started).max(started).max(to - LONGEST_GAP).min(to);
            for (start, share) in spread(gain, from, to) {
                *samples.entry((Sampled::lease(&highest.lease), start)).or_default() += share;
                *samples.entry((Sampled::site(site), start)).or_default() += share;
            }
            counters.push(highest);
        }
        db.save_counters(site, report, &counters).await?;
        db.add_samples(samples).await?;
        Ok(db.commit().await?)
    }
}
