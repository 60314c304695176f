//! Turning routers' cumulative counters into five-minute samples.
//!
//! What a counter has gained is added in the transaction that stores its new value, so a report that is sent
//! twice, late, or across a crash adds each packet once.

use std::collections::BTreeMap;

use glacis_model::names::Id;
use glacis_wire::{
    api::traffic::Drops,
    counters::{CounterReport, LeaseCounters, MAX_LEASES_PER_REPORT},
    problem::{Code, Problem},
    samples::{Counts, MAX_COUNT, spread},
};
use jiff::{SignedDuration, Timestamp};

use crate::{
    Db, Result, Store,
    value::{ToSql, json},
};

/// The longest silence over which a gain is spread.
pub(crate) const LONGEST_GAP: SignedDuration = SignedDuration::from_hours(24);

const MAX_DROP_REASONS: usize = 64;
/// How many sets of kernel maps a site can report from within a day. A router gets a new set when it boots.
const MAX_REPORTERS: u64 = 1000;
/// The most that one report adds to a count of a sample: five minutes of bytes at 7.5 Tbit/s. A sample whose counts
/// add up to twice this takes no more, so no sum of samples can overflow, whatever a router reports.
const MAX_GAIN: u64 = 1 << 48;

const ADD_SAMPLES: &str = "ON CONFLICT (subject, start) DO UPDATE SET
    in_bytes4 = samples.in_bytes4 + excluded.in_bytes4, out_bytes4 = samples.out_bytes4 + excluded.out_bytes4,
    in_packets4 = samples.in_packets4 + excluded.in_packets4, out_packets4 = samples.out_packets4 + excluded.out_packets4,
    in_bytes6 = samples.in_bytes6 + excluded.in_bytes6, out_bytes6 = samples.out_bytes6 + excluded.out_bytes6,
    in_packets6 = samples.in_packets6 + excluded.in_packets6, out_packets6 = samples.out_packets6 + excluded.out_packets6,
    filtered_bytes = samples.filtered_bytes + excluded.filtered_bytes,
    filtered_packets = samples.filtered_packets + excluded.filtered_packets
    WHERE samples.in_bytes4 + samples.out_bytes4 + samples.in_packets4 + samples.out_packets4 + samples.in_bytes6
    + samples.out_bytes6 + samples.in_packets6 + samples.out_packets6 + samples.filtered_bytes
    + samples.filtered_packets < 562949953421312";

pub(crate) fn site_subject(site: &str) -> String {
    format!("site:{site}")
}

/// What the ids of a site's reporters, or of one router's, begin with. An id is a JSON array of the site, the router
/// and the instance of its maps.
pub(crate) fn reporters_prefix(site: &str, router: Option<&str>) -> String {
    let mut prefix = json(&Vec::from_iter([site].into_iter().chain(router)));
    prefix.pop();
    prefix + ","
}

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

impl Store {
    /// Records a report from a router of `site`. Leases that the site never had are skipped.
    pub async fn record_counters(&self, site: &str, report: &CounterReport, now: Timestamp) -> Result<()> {
        let counts = check(report)?;
        let reporter = serde_json::json!([site, report.router, report.instance]).to_string();
        let to = report.at.min(now);
        let mut db = self.write().await?;
        let from = db.note_reading(&reporter, to).await?;
        if from.is_none() {
            db.check_reporters(site, now).await?;
        }
        if counts.is_empty() {
            return db.commit().await;
        }

        let known = sql!(
            "SELECT l.id, l.started_at, l.ended_at, c.counts, c.drops FROM leases l
             LEFT JOIN counters c ON c.reporter = $1 AND c.lease = l.id WHERE l.site = $2 AND l.id IN",
            reporter,
            site
        );
        let (mut counters, mut samples) = (Vec::new(), BTreeMap::<(String, i64), Counts>::new());
        for row in db.rows(known.tuple(counts.keys().map(ToSql::to_sql).collect())).await? {
            let (lease, started): (String, Timestamp) = (row.get("id")?, row.get("started_at")?);
            let mut highest = Counts(row.get::<Option<_>>("counts")?.unwrap_or_default());
            let Some(given) = counts.get(lease.as_str()) else { continue };
            let gain = Counts::from(*given).gain_over(highest);
            if gain == Counts::default() {
                continue;
            }
            highest += gain;
            let mut drops: Drops = row.get::<Option<_>>("drops")?.unwrap_or_default();
            for (reason, packets) in &given.drops {
                if drops.len() < MAX_DROP_REASONS || drops.contains_key(reason) {
                    let highest = drops.entry(reason.clone()).or_default();
                    *highest = (*highest).max(*packets);
                }
            }
            counters.push(values![reporter, lease, highest.0, drops]);
            // Whatever the router's clock says, the traffic belongs within the lease.
            let to = to.min(row.get::<Option<_>>("ended_at")?.unwrap_or(to)).max(started);
            let from = from.unwrap_or(started).max(started).max(to - LONGEST_GAP).min(to);
            for (start, share) in spread(gain, from, to) {
                *samples.entry((lease.clone(), start)).or_default() += share;
                *samples.entry((site_subject(site), start)).or_default() += share;
            }
        }
        let replace =
            "ON CONFLICT (lease, reporter) DO UPDATE SET counts = excluded.counts, drops = excluded.drops";
        db.insert("INSERT INTO counters VALUES", counters, replace).await?;
        db.add_samples(samples).await?;
        db.commit().await
    }
}

impl Db {
    /// Adds counts to the samples of these subjects and starts.
    pub(crate) async fn add_samples(&mut self, samples: BTreeMap<(String, i64), Counts>) -> Result<()> {
        // In key order, so that two routers' reports cannot deadlock.
        let rows = samples.into_iter().map(|((subject, start), counts)| {
            values![subject, start]
                .into_iter()
                .chain(counts.0.map(|count| count.min(MAX_GAIN).to_sql()))
                .collect()
        });
        self.insert("INSERT INTO samples VALUES", rows.collect(), ADD_SAMPLES).await
    }

    async fn check_reporters(&mut self, site: &str, now: Timestamp) -> Result<()> {
        let recent =
            "SELECT COUNT(*) AS n FROM reporters WHERE substr(id, 1, length($1)) = $1 AND read_at > $2";
        if self.count(sql!(recent, reporters_prefix(site, None), now - LONGEST_GAP)).await? > MAX_REPORTERS {
            let detail = format!("site {site} has reported from {MAX_REPORTERS} instances within a day");
            return Err(Code::NodeLimit.because(detail).into());
        }
        Ok(())
    }

    /// Notes a reading of the maps, which also locks the reporter, and gives the time of the one before.
    async fn note_reading(&mut self, reporter: &str, at: Timestamp) -> Result<Option<Timestamp>> {
        let note = sql!(
            "INSERT INTO reporters VALUES ($1, $2, 0) ON CONFLICT (id) DO UPDATE SET
             read_before = CASE WHEN $2 > reporters.read_at THEN reporters.read_at ELSE reporters.read_before END,
             read_at = CASE WHEN $2 > reporters.read_at THEN $2 ELSE reporters.read_at END RETURNING read_before",
            reporter,
            at
        );
        let before = self.all::<Timestamp>(note, |row| row.get("read_before")).await?.pop();
        Ok(before.filter(|before| *before != Timestamp::UNIX_EPOCH))
    }
}
