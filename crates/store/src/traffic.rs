//! Traffic reports.

use glacis_model::{
    api::{
        lease::Lease,
        traffic::{BusyPort, Drops, LeaseTraffic, SiteTraffic, TrafficPoint, TrafficQuery, TrafficReport},
    },
    samples::{Counts, DAY, HOUR, SAMPLE, Sample, Window, merged, unpack},
};
use jiff::Timestamp;

use crate::{Db, Error, Result, counters::site_subject, sql::Row};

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
        let (report, series, _) = self.traffic(&lease.id, query, life, Some(lease.port_gbps)).await?;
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

    /// The sum of a site's ports, and the busiest of them.
    pub async fn site_traffic(&mut self, id: &str, query: &TrafficQuery) -> Result<SiteTraffic> {
        let site = self.site(id).await?;
        let (report, series, window) =
            self.traffic(&site_subject(id), query, (site.created_at, self.now), site.uplink_gbps).await?;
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
            site: site.id,
            uplink_gbps: site.uplink_gbps,
            report,
            series,
        })
    }

    async fn traffic(
        &mut self,
        subject: &str,
        query: &TrafficQuery,
        life: (Timestamp, Timestamp),
        gbps: Option<u32>,
    ) -> Result<(TrafficReport, Vec<TrafficPoint>, Window)> {
        let mut window = Window::of(query, self.now, SAMPLE)?;
        let days = "SELECT * FROM sample_days WHERE subject = $1 AND start > $2 AND start < $3";
        let mut samples = Vec::new();
        for row in self.rows(sql!(days, subject, window.from - DAY, window.to)).await? {
            if row.get("hourly")? {
                window = Window::of(query, self.now, HOUR)?;
            }
            samples.extend(read_day(&row)?);
        }
        let recent = "SELECT * FROM samples WHERE subject = $1 AND start >= $2 AND start < $3";
        samples.extend(self.all(sql!(recent, subject, window.from, window.to), read_sample).await?);
        let (report, series) = window.report(&merged(samples), life, gbps);
        Ok((report, series, window))
    }
}
