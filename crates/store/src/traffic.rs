//! Traffic reports.

use glacis_wire::{
    api::{
        lease::Lease,
        traffic::{BusyPort, Drops, LeaseTraffic, SiteTraffic, TrafficQuery},
    },
    samples::{Counts, DAY, HOUR, SAMPLE, Sample, Window, merged, unpack},
};

use crate::{Db, Error, Result, counters::site_subject, sql::Row, uplinks::sum_subject, value::ToSql};

/// How many ports a site's report names.
const BUSIEST: u32 = 20;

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
    pub async fn lease_traffic(&mut self, lease: &Lease, query: &TrafficQuery) -> Result<LeaseTraffic> {
        let life = (lease.started_at, lease.ended_at.unwrap_or(self.now));
        let window = self.window(&[&lease.id], query).await?;
        let (report, series) =
            window.report(&self.samples(&lease.id, window).await?, life, Some(lease.port_gbps));
        let mut drops = Drops::new();
        let reporters = self
            .all::<Drops>(sql!("SELECT drops FROM counters WHERE lease = $1", lease.id), |row| {
                row.get("drops")
            });
        for (reason, packets) in reporters.await?.into_iter().flatten() {
            let sum = drops.entry(reason).or_default();
            *sum = sum.saturating_add(packets);
        }
        Ok(LeaseTraffic {
            lease: lease.id.clone(),
            port_gbps: lease.port_gbps,
            unmetered: true,
            report,
            series,
            drops,
        })
    }

    /// The use of a site's uplinks, the sum of its ports, and the busiest of them.
    pub async fn site_traffic(&mut self, id: &str, query: &TrafficQuery) -> Result<SiteTraffic> {
        let site = self.site(id).await?;
        let window = self.window(&[&site_subject(id), &sum_subject(id)], query).await?;
        let samples = self.samples(&site_subject(id), window).await?;
        let (report, series) = window.report(&samples, (site.created_at, self.now), site.uplink_gbps);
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
            id,
            window.from,
            window.to,
            window.from - DAY,
            BUSIEST
        );
        let busiest = self.all(busiest, |row| {
            Ok(read!(row => BusyPort { lease, customer, machine, port_gbps, in_bytes, out_bytes }))
        });
        Ok(SiteTraffic {
            busiest: busiest.await?,
            uplinks: self.site_uplinks(id, window, site.uplink_gbps).await?,
            site: site.id,
            uplink_gbps: site.uplink_gbps,
            report,
            series,
        })
    }

    /// The range and step of a report on these subjects: whole hours, if it reaches into the hourly part of any.
    async fn window(&mut self, subjects: &[&str], query: &TrafficQuery) -> Result<Window> {
        let window = Window::of(query, self.now, SAMPLE)?;
        let hourly = sql!(
            "SELECT 1 FROM sample_days WHERE hourly = $1 AND start > $2 AND start < $3 AND subject IN",
            true,
            window.from - DAY,
            window.to
        );
        let is_hourly = self.exists(hourly.tuple(subjects.iter().map(ToSql::to_sql).collect())).await?;
        Ok(if is_hourly { Window::of(query, self.now, HOUR)? } else { window })
    }

    /// In order. Those of the window's first and last day may lie outside it.
    pub(crate) async fn samples(&mut self, subject: &str, window: Window) -> Result<Vec<Sample>> {
        let days = "SELECT * FROM sample_days WHERE subject = $1 AND start > $2 AND start < $3";
        let mut samples =
            self.all(sql!(days, subject, window.from - DAY, window.to), read_day).await?.concat();
        let recent = "SELECT * FROM samples WHERE subject = $1 AND start >= $2 AND start < $3";
        samples.extend(self.all(sql!(recent, subject, window.from, window.to), read_sample).await?);
        Ok(merged(samples))
    }
}
