//! Reading samples of traffic.

use std::collections::HashMap;

use glacis_wire::{
    api::traffic::{BusyPort, Drops},
    samples::{Counts, DAY, Sample, Window, merged, unpack},
};

use crate::{Db, Error, Result, sql::Row};

/// What a series of samples is of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sampled(pub(crate) String);

impl Sampled {
    pub fn lease(id: &str) -> Self {
        Self(id.to_owned())
    }

    /// The sum of a site's leases.
    pub fn site(site: &str) -> Self {
        Self(format!("site:{site}"))
    }

    pub fn uplink(site: &str, router: &str, name: &str) -> Self {
        Self(format!("uplink:{site}:{router}:{name}"))
    }

    /// The sum of a site's uplinks.
    pub fn uplinks(site: &str) -> Self {
        Self(format!("uplinks:{site}"))
    }
}

const COLUMNS: [&str; 10] = [
    "in_bytes4",
    "out_bytes4",
    "in_packets4",
    "out_packets4",
    "in_bytes6",
    "out_bytes6",
    "in_packets6",
    "out_packets6",
    "filtered_bytes",
    "filtered_packets",
];

pub(crate) fn read_sample(row: &Row) -> Result<Sample> {
    let mut counts = Counts::default();
    for (count, column) in counts.0.iter_mut().zip(COLUMNS) {
        *count = row.get(column)?;
    }
    Ok(Sample::new(row.get("start")?, counts))
}

pub(crate) fn read_day(row: &Row) -> Result<Vec<Sample>> {
    unpack(row.get("start")?, &row.get::<Vec<u8>>("samples")?)
        .ok_or_else(|| Error::Unreadable("sample_days".to_owned()))
}

impl Db {
    /// What each set of a router's maps has dropped for the lease.
    pub async fn drops_of(&mut self, lease: &str) -> Result<Vec<Drops>> {
        self.all(sql!("SELECT drops FROM counters WHERE lease = $1", lease), |row| row.get("drops")).await
    }

    pub async fn busiest_ports(&mut self, site: &str, window: Window, limit: u32) -> Result<Vec<BusyPort>> {
        let busiest = sql!(
            "SELECT l.id AS lease, customer, machine, port_gbps, t.in_bytes, t.out_bytes FROM (
                SELECT subject, CAST(SUM(i) AS BIGINT) AS in_bytes, CAST(SUM(o) AS BIGINT) AS out_bytes FROM (
                    SELECT subject, in_bytes4 + in_bytes6 AS i, out_bytes4 + out_bytes6 AS o FROM samples
                    WHERE subject IN (SELECT id FROM leases WHERE site = $1) AND start >= $2 AND start < $3
                    UNION ALL
                    SELECT subject, in_bytes, out_bytes FROM sample_days
                    WHERE subject IN (SELECT id FROM leases WHERE site = $1) AND start > $4 AND start < $3
                ) parts GROUP BY subject
             ) t JOIN leases l ON l.id = t.subject ORDER BY t.in_bytes + t.out_bytes DESC, l.id LIMIT $5",
            site,
            window.from,
            window.to,
            window.from - DAY,
            limit
        );
        self.all(busiest, |row| {
            Ok(read!(row => BusyPort { lease, customer, machine, port_gbps, in_bytes, out_bytes }))
        })
        .await
    }

    /// Whether any of these series is kept only by the hour in some part of the window.
    pub async fn is_hourly(&mut self, subjects: &[Sampled], window: Window) -> Result<bool> {
        let hourly =
            "SELECT 1 FROM sample_days WHERE hourly = 1 AND start > $1 AND start < $2 AND subject IN";
        let subjects = Vec::from_iter(subjects.iter().map(|subject| &subject.0));
        self.exists(sql!(hourly, window.from - DAY, window.to).list(&subjects)).await
    }

    /// The samples of each series, in order. Those of the window's first and last day may lie outside it.
    pub async fn samples(&mut self, subjects: &[Sampled], window: Window) -> Result<Vec<Vec<Sample>>> {
        let subjects = Vec::from_iter(subjects.iter().map(|subject| &subject.0));
        let days = sql!(
            "SELECT * FROM sample_days WHERE start > $1 AND start < $2 AND subject IN",
            window.from - DAY,
            window.to
        );
        let days = self.rows_among(days, &subjects, |row| Ok((row.get("subject")?, read_day(row)?))).await?;
        let recent = sql!(
            "SELECT * FROM samples WHERE start >= $1 AND start < $2 AND subject IN",
            window.from,
            window.to
        );
        let recent = self
            .rows_among(recent, &subjects, |row| Ok((row.get("subject")?, vec![read_sample(row)?])))
            .await?;
        let mut found = HashMap::<String, Vec<Sample>>::new();
        for (subject, samples) in days.into_iter().chain(recent) {
            found.entry(subject).or_default().extend(samples);
        }
        Ok(subjects.into_iter().map(|subject| merged(found.remove(subject).unwrap_or_default())).collect())
    }
}
