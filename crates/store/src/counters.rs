//! The highest counts that each router has reported, and the five-minute samples that their gains are added to.

use std::collections::BTreeMap;

use glacis_wire::{api::traffic::Drops, counters::CounterReport, samples::Counts};
use jiff::Timestamp;

use crate::{
    Db, Result, Sampled,
    value::{ToSql, json},
};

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

/// What the ids of a site's reporters, or of one router's, begin with. An id is a JSON array of the site, the router
/// and the instance of its maps.
fn reporters_prefix(site: &str, router: Option<&str>) -> String {
    let mut prefix = json(&Vec::from_iter([site].into_iter().chain(router)));
    prefix.pop();
    prefix + ","
}

/// A lease, with the highest counts and drops that one reporter has given for it.
pub struct CounterRow {
    pub lease: String,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub counts: Counts,
    pub drops: Drops,
}

fn reporter(site: &str, report: &CounterReport) -> String {
    json(&[site, &report.router, &report.instance])
}

impl Db {
    /// Notes a reading of a router's maps, which also locks its counters, and gives the time of the one before.
    pub async fn note_reading(
        &mut self,
        site: &str,
        report: &CounterReport,
        at: Timestamp,
    ) -> Result<Option<Timestamp>> {
        let note = "INSERT INTO reporters VALUES ($1, $2, 0) ON CONFLICT (id) DO UPDATE SET
            read_before = CASE WHEN $2 > reporters.read_at THEN reporters.read_at ELSE reporters.read_before END,
            read_at = CASE WHEN $2 > reporters.read_at THEN $2 ELSE reporters.read_at END RETURNING read_before";
        let before = self
            .first::<Timestamp>(sql!(note, reporter(site, report), at), |row| row.get("read_before"))
            .await?;
        Ok(before.filter(|before| *before != Timestamp::UNIX_EPOCH))
    }

    /// How many sets of maps the site has reported from since then.
    pub async fn count_reporters(&mut self, site: &str, since: Timestamp) -> Result<u64> {
        let recent =
            "SELECT COUNT(*) AS n FROM reporters WHERE substr(id, 1, length($1)) = $1 AND read_at > $2";
        self.count(sql!(recent, reporters_prefix(site, None), since)).await
    }

    /// Those of the report's leases that the site has or had.
    pub async fn counters(&mut self, site: &str, report: &CounterReport) -> Result<Vec<CounterRow>> {
        let known = "SELECT l.id AS lease, l.started_at, l.ended_at, c.counts, c.drops FROM leases l
            LEFT JOIN counters c ON c.reporter = $1 AND c.lease = l.id WHERE l.site = $2 AND l.id IN";
        let ids = Vec::from_iter(report.leases.iter().map(|lease| &lease.lease));
        self.rows_among(sql!(known, reporter(site, report), site), &ids, |row| {
            let counts = Counts(row.get::<Option<_>>("counts")?.unwrap_or_default());
            let drops = row.get::<Option<_>>("drops")?.unwrap_or_default();
            Ok(read!(row => CounterRow { lease, started_at, ended_at; counts, drops }))
        })
        .await
    }

    pub async fn save_counters(
        &mut self,
        site: &str,
        report: &CounterReport,
        counters: &[CounterRow],
    ) -> Result<()> {
        let reporter = reporter(site, report);
        let rows = counters.iter().map(|row| values![reporter, row.lease, row.counts.0, row.drops]).collect();
        let replace =
            "ON CONFLICT (lease, reporter) DO UPDATE SET counts = excluded.counts, drops = excluded.drops";
        self.insert("INSERT INTO counters VALUES", rows, replace).await
    }

    /// Moves a lease's counts, from all the site's routers or from one, to a reporter that no router is. Its drops still
    /// add up there.
    pub async fn retire_counters(&mut self, site: &str, router: Option<&str>, lease: &str) -> Result<()> {
        let retire = "UPDATE counters SET reporter = $3 || reporter WHERE lease = $1 AND substr(reporter, 1, length($2)) = $2";
        self.run(sql!(retire, lease, reporters_prefix(site, router), format!("until {}: ", self.now)))
            .await
            .map(drop)
    }

    /// Adds counts to the samples of these subjects and starts.
    pub async fn add_samples(&mut self, samples: BTreeMap<(Sampled, i64), Counts>) -> Result<()> {
        // In key order, so that two routers' reports cannot deadlock.
        let rows = samples.into_iter().map(|((subject, start), counts)| {
            values![subject.0, start]
                .into_iter()
                .chain(counts.0.map(|count| count.min(MAX_GAIN).to_sql()))
                .collect()
        });
        self.insert("INSERT INTO samples VALUES", rows.collect(), ADD_SAMPLES).await
    }
}
