//! Traffic reports.

use glacis_store::{Db, LeaseRow, Named, Sampled};
use glacis_wire::{
    api::{
        lease::Lease,
        traffic::{
            Drops, LeaseTraffic, MonthQuery, MonthTraffic, PortTraffic, SiteTraffic, TrafficQuery,
            TrafficReport,
        },
    },
    problem::Code,
    samples::{HOUR, SAMPLE, Window},
};
use jiff::{Span, Timestamp, civil::Date, tz::TimeZone};

use crate::{Control, Result, error::refuse, uplinks::site_uplinks};

/// How many ports a site's report names.
const BUSIEST: u32 = 20;
/// The leases whose samples are in memory at once. A month of one takes about a megabyte.
const LEASES_AT_ONCE: u32 = 32;

/// The range and step of a report on these series: whole hours, if it reaches into the hourly part of any.
async fn window(db: &mut Db, subjects: &[Sampled], query: &TrafficQuery) -> Result<Window> {
    let window = Window::of(query, db.now, SAMPLE)?;
    Ok(if db.is_hourly(subjects, window).await? { Window::of(query, db.now, HOUR)? } else { window })
}

pub async fn lease_traffic(db: &mut Db, lease: &Lease, query: &TrafficQuery) -> Result<LeaseTraffic> {
    let (life, subjects) =
        ((lease.started_at, lease.ended_at.unwrap_or(db.now)), [Sampled::lease(&lease.id)]);
    let window = window(db, &subjects, query).await?;
    let (report, series) =
        window.report(&db.samples(&subjects, window).await?.concat(), life, Some(lease.port_gbps));
    let mut drops = Drops::new();
    for (reason, packets) in db.drops_of(&lease.id).await?.into_iter().flatten() {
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
pub async fn site_traffic(db: &mut Db, id: &str, query: &TrafficQuery) -> Result<SiteTraffic> {
    let site = db.site(id).await?;
    let window = window(db, &[Sampled::site(id), Sampled::uplinks(id)], query).await?;
    let samples = db.samples(&[Sampled::site(id)], window).await?.concat();
    let (report, series) = window.report(&samples, (site.created_at, db.now), site.uplink_gbps);
    Ok(SiteTraffic {
        busiest: db.busiest_ports(id, window, BUSIEST).await?,
        uplinks: site_uplinks(db, id, window, site.uplink_gbps).await?,
        site: site.id,
        uplink_gbps: site.uplink_gbps,
        report,
        series,
    })
}

/// The start of a month such as `2026-03`, and that of the next.
fn month_of(text: &str) -> Option<(Timestamp, Timestamp)> {
    let first = Date::strptime("%F", format!("{text}-01")).ok()?;
    let [from, to] = [first, first.checked_add(Span::new().months(1)).ok()?]
        .map(|day| TimeZone::UTC.to_timestamp(day.into()).ok());
    from.zip(to)
}

impl Control {
    /// The same figures as in each lease's own report. It reads a few leases at a time, and holds no transaction between.
    pub async fn month_traffic(&self, query: &MonthQuery) -> Result<MonthTraffic> {
        let now = Timestamp::now();
        let month = query.month.clone().unwrap_or_else(|| now.strftime("%Y-%m").to_string());
        let Some((from, to)) = month_of(&month) else {
            return refuse(Code::BadParameter, format!("month: {month:?} is not a month such as 2026-03"));
        };
        let range = TrafficQuery { from: Some(from), to: Some(to), ..TrafficQuery::default() };
        let window = Window::of(&range, now, HOUR)?;
        let site = self.glance().await?.stored_id_if(Named::Site, query.site.as_deref()).await?;
        let mut leases = Vec::<PortTraffic>::new();
        loop {
            let (mut db, after) = (self.read().await?, leases.last().map_or("", |last| &last.lease));
            let next = db
                .leases_between(
                    (from, to),
                    (site.as_deref(), query.customer.as_deref()),
                    after,
                    LEASES_AT_ONCE,
                )
                .await?;
            if next.is_empty() {
                return Ok(MonthTraffic { from, to, leases });
            }
            let series = db
                .samples(&Vec::from_iter(next.iter().map(|(lease, _)| Sampled::lease(&lease.id))), window)
                .await?;
            for ((lease, ended_at), samples) in next.into_iter().zip(series) {
                let LeaseRow { id, customer, site, machine, port_gbps, external_ref, started_at, .. } = lease;
                let (TrafficReport { totals, p95, .. }, _) =
                    window.report(&samples, (started_at, ended_at.unwrap_or(now)), None);
                leases.push(PortTraffic {
                    lease: id,
                    external_ref,
                    customer,
                    site,
                    machine,
                    port_gbps,
                    started_at,
                    ended_at,
                    in_bytes: totals.in_bytes,
                    out_bytes: totals.out_bytes,
                    in_p95_bps: p95.in_bps,
                    out_p95_bps: p95.out_bps,
                });
            }
        }
    }
}
