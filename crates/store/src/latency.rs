//! Latency: what is probed, and a histogram of each day's round trips.

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, Ipv6Addr},
};

use glacis_wire::api::{
    Page, Paging,
    latency::{LatencyTarget, ProbeReport, TargetKind},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Change, Db, Result,
    sql::{Row, page},
};

/// Each bucket of a histogram is this much higher than the one before.
const BUCKET_RATIO: f64 = 1.01;

/// How many round trips fell into each bucket. Its size depends on their spread, and not on their number.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Histogram(BTreeMap<u16, u64>);

impl Histogram {
    pub fn add(&mut self, micros: u32) {
        *self.0.entry(f64::from(micros.max(1)).log(BUCKET_RATIO).round() as u16).or_default() += 1;
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(bucket, count)| *self.0.entry(*bucket).or_default() += count);
    }

    pub fn count(&self) -> u64 {
        self.0.values().sum()
    }

    pub fn median_micros(&self) -> Option<f64> {
        let (half, mut below) = (self.count().div_ceil(2), 0);
        self.0.iter().find_map(|(bucket, count)| {
            below += count;
            (below >= half).then(|| BUCKET_RATIO.powi((*bucket).into()))
        })
    }
}

/// What is probed: a site or a city, and the family, which is 4 or 6.
pub type Probed = (TargetKind, String, u8);

/// One router's probes of one target on one day.
#[derive(Clone, Debug, Default)]
pub struct ProbeDay {
    pub lost: u64,
    pub round_trips: Histogram,
    /// When the last report came, and whether that had a reply.
    pub probed_at: Timestamp,
    pub answered: bool,
}

/// Where a router can be probed.
pub struct ProbedRouter {
    pub site: String,
    pub ipv4: Option<Ipv4Addr>,
    pub ipv6: Option<Ipv6Addr>,
    pub seen_at: Timestamp,
}

fn read_target(row: &Row) -> Result<LatencyTarget> {
    Ok(read!(row => LatencyTarget { id, city, ipv4, ipv6 }))
}

fn read_day(row: &Row) -> Result<(Probed, ProbeDay)> {
    let probed = (row.get("kind")?, row.get("target")?, row.get("family")?);
    Ok((probed, read!(row => ProbeDay { lost, round_trips, probed_at, answered })))
}

impl Db {
    pub async fn latency_targets(&mut self) -> Result<Vec<LatencyTarget>> {
        self.all(sql!("SELECT * FROM latency_targets ORDER BY id"), read_target).await
    }

    pub async fn latency_targets_page(&mut self, paging: &Paging) -> Result<Page<LatencyTarget>> {
        let sql = sql!("SELECT * FROM latency_targets WHERE TRUE").paged::<String>("id", paging)?;
        Ok(page(self.all(sql, read_target).await?, paging, |target| target.id.clone()))
    }

    pub async fn probed_routers(&mut self) -> Result<Vec<ProbedRouter>> {
        let routers =
            "SELECT r.* FROM latency_routers r JOIN sites s ON s.id = r.site ORDER BY r.site, r.router";
        self.all(sql!(routers), |row| Ok(read!(row => ProbedRouter { site, ipv4, ipv6, seen_at }))).await
    }

    /// Also keeps a second report of the same router waiting until this transaction ends.
    pub async fn save_probed_router(&mut self, site: &str, report: &ProbeReport) -> Result<()> {
        let save = "INSERT INTO latency_routers VALUES ($1, $2, $3, $4, $5) ON CONFLICT (site, router) DO UPDATE SET ipv4 = $3, ipv6 = $4, seen_at = $5";
        self.run(sql!(save, site, report.router, report.ipv4, report.ipv6, self.now)).await.map(drop)
    }

    pub async fn probes_on(&mut self, site: &str, router: &str, day: i64) -> Result<Vec<(Probed, ProbeDay)>> {
        self.all(
            sql!(
                "SELECT * FROM latency_days WHERE site = $1 AND router = $2 AND day = $3",
                site,
                router,
                day
            ),
            read_day,
        )
        .await
    }

    pub async fn save_probes(
        &mut self,
        site: &str,
        router: &str,
        day: i64,
        probes: &BTreeMap<Probed, ProbeDay>,
    ) -> Result<()> {
        let rows = probes.iter().map(|((kind, target, family), probes)| {
            let ProbeDay { lost, round_trips, probed_at, answered } = probes;
            values![site, router, day, kind, target, family, lost, round_trips, probed_at, answered]
        });
        let update =
            "ON CONFLICT (site, router, day, kind, target, family) DO UPDATE SET lost = excluded.lost,
            round_trips = excluded.round_trips, probed_at = excluded.probed_at, answered = excluded.answered";
        self.insert("INSERT INTO latency_days VALUES", rows.collect(), update).await
    }

    /// Hands over each router's days from `first` on, oldest first, with its site and its name.
    pub async fn each_probe_day(
        &mut self,
        first: i64,
        mut take: impl FnMut(String, String, Probed, ProbeDay) + Send,
    ) -> Result<()> {
        self.each(
            sql!("SELECT * FROM latency_days WHERE day >= $1 ORDER BY site, router, day", first),
            |row| {
                let (probed, day) = read_day(row)?;
                take(row.get("site")?, row.get("router")?, probed, day);
                Ok(())
            },
        )
        .await
    }

    /// Forgets the days before `first`, and the routers that have been silent since `silent_since`.
    pub async fn prune_latency(&mut self, first: i64, silent_since: Timestamp) -> Result<()> {
        self.run(sql!("DELETE FROM latency_routers WHERE seen_at < $1", silent_since)).await?;
        self.run(sql!("DELETE FROM latency_days WHERE day < $1", first)).await.map(drop)
    }
}

impl Change {
    pub async fn save_latency_target(
        &mut self,
        LatencyTarget { id, city, ipv4, ipv6 }: &LatencyTarget,
    ) -> Result<()> {
        let save = "INSERT INTO latency_targets VALUES ($1, $2, $3, $4) ON CONFLICT (id) DO UPDATE SET city = $2, ipv4 = $3, ipv6 = $4";
        self.run(sql!(save, id, city, ipv4, ipv6)).await.map(drop)
    }

    pub async fn remove_latency_target(&mut self, id: &str) -> Result<()> {
        self.run(sql!("DELETE FROM latency_targets WHERE id = $1", id)).await.map(drop)
    }

    /// Forgets what was measured to a city, over one family or both.
    pub async fn forget_latency_to(&mut self, city: &str, family: Option<u8>) -> Result<()> {
        self.run(
            sql!("DELETE FROM latency_days WHERE kind = 'city' AND target = $1", city)
                .and("family =", family),
        )
        .await
        .map(drop)
    }

    pub(crate) async fn forget_latency_of(&mut self, site: &str) -> Result<()> {
        self.run(sql!("DELETE FROM latency_routers WHERE site = $1", site)).await?;
        self.run(sql!("DELETE FROM latency_days WHERE site = $1 OR kind = 'site' AND target = $1", site))
            .await
            .map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_median_is_within_half_a_percent_whatever_the_outliers() {
        for median in (50..1_000_000).step_by(997) {
            let mut histogram = Histogram::default();
            [1, median / 2, median, median * 2, 2_000_000]
                .into_iter()
                .for_each(|micros| histogram.add(micros));
            assert!((histogram.median_micros().unwrap() / f64::from(median) - 1.0).abs() < 0.005, "{median}");
        }
        assert_eq!(Histogram::default().median_micros(), None);
    }
}
