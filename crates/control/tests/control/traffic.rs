//! Traffic over months, with an injected clock.

use glacis_wire::{
    api::{
        lease::Lease,
        traffic::{LeaseTraffic, TrafficQuery},
    },
    counters::{CounterReport, LeaseCounters},
};
use jiff::{SignedDuration, Timestamp};

use crate::{database::Backend, rig::Rig};

both!(an_outage_makes_no_false_peak, old_samples_roll_up_and_then_go, no_report_overflows_a_sum);

/// The bytes of five minutes at 1 Mbit/s.
const MEGABIT: u64 = 37_500_000;

struct Port {
    rig: Rig,
    lease: Lease,
    /// The first midnight of the lease.
    zero: Timestamp,
}

impl Port {
    async fn new(backend: Backend) -> Self {
        let rig = Rig::new(backend).await;
        let lease = rig.lease("n1").await;
        let zero = Timestamp::from_second((lease.started_at.as_second() / 86_400 + 1) * 86_400).unwrap();
        let port = Self { rig, lease, zero };
        port.read("r1", 0, 0).await;
        port
    }

    fn at(&self, minute: i64) -> Timestamp {
        self.zero + SignedDuration::from_mins(minute)
    }

    async fn read(&self, router: &str, minute: i64, bytes: u64) {
        let mut counters = LeaseCounters { lease: self.lease.id.clone(), ..LeaseCounters::default() };
        counters.ipv4.inbound.bytes = bytes;
        let report = CounterReport {
            router: router.into(),
            instance: "i".into(),
            at: self.at(minute),
            leases: vec![counters],
        };
        self.rig.control.record_counters("ams", &report, report.at).await.unwrap();
    }

    fn query(&self, from: i64, to: i64) -> TrafficQuery {
        TrafficQuery {
            from: Some(self.at(from)),
            to: Some(self.at(to)),
            step: "5m".parse().ok(),
            format: None,
        }
    }

    async fn traffic(&self, from: i64, to: i64) -> LeaseTraffic {
        glacis_control::lease_traffic(
            &mut self.rig.control.read().await.unwrap(),
            &self.lease,
            &self.query(from, to),
        )
        .await
        .unwrap()
    }

    async fn roll_up(&self, day: i64) {
        self.rig.control.roll_up_traffic(self.at(day * 24 * 60)).await.unwrap();
    }
}

async fn an_outage_makes_no_false_peak(backend: Backend) {
    let port = Port::new(backend).await;
    port.read("r1", 60, 12 * 100 * MEGABIT).await;
    let LeaseTraffic { report, series, .. } = port.traffic(0, 60).await;
    assert_eq!(series.iter().map(|point| point.in_bps).collect::<Vec<_>>(), [100_000_000; 12]);
    assert_eq!((report.peak.in_share, report.totals.in_bytes), (Some(0.1), 1200 * MEGABIT));
}

async fn old_samples_roll_up_and_then_go(backend: Backend) {
    let port = Port::new(backend).await;
    // Sample n of the first 40 runs at n Mbit/s; then 1 Mbit/s until into the next day.
    for n in 1..=40 {
        port.read("r1", n * 5, (n * (n + 1) / 2) as u64 * MEGABIT).await;
    }
    port.read("r1", 1500, (820 + 260) * MEGABIT).await;
    let fresh = port.traffic(0, 1500).await;
    assert_eq!((fresh.report.peak.in_bps, fresh.report.p95.in_bps), (40_000_000, 25_000_000));

    port.roll_up(3).await;
    port.roll_up(3).await;
    assert_eq!(port.traffic(0, 1500).await, fresh);
    let site = glacis_control::site_traffic(
        &mut port.rig.control.read().await.unwrap(),
        "ams",
        &port.query(0, 1500),
    )
    .await
    .unwrap();
    assert_eq!((site.report.totals, site.busiest[0].in_bytes), (fresh.report.totals, 1080 * MEGABIT));

    port.roll_up(70).await;
    let (old, fresh) = (port.traffic(0, 1500).await.report, fresh.report);
    assert_eq!((old.totals, old.peak, old.p95, old.step), (fresh.totals, fresh.peak, fresh.p95, 3600));
    assert_eq!(port.traffic(10, 20).await.report.totals.in_bytes, 78 * MEGABIT);

    // A router that was cut off for months still gets its last report in.
    port.read("r2", 195, 0).await;
    port.read("r2", 200, 5 * MEGABIT).await;
    port.roll_up(395).await;
    let late = port.traffic(0, 1500).await.report;
    assert_eq!((late.totals.in_bytes, late.peak.in_bps), (1085 * MEGABIT, 45_000_000));

    port.roll_up(402).await;
    assert_eq!(port.traffic(0, 1500).await.report.totals.in_bytes, 0);
}

async fn no_report_overflows_a_sum(backend: Backend) {
    let port = Port::new(backend).await;
    for router in 0..20 {
        port.read(&format!("r{router}"), 1, 0).await;
        port.read(&format!("r{router}"), 2, glacis_wire::samples::MAX_COUNT).await;
    }
    for day in [0, 3] {
        port.roll_up(day).await;
        crate::backup::backup(&port.rig.location).await;
        let site = glacis_control::site_traffic(
            &mut port.rig.control.read().await.unwrap(),
            "ams",
            &port.query(0, 5),
        )
        .await
        .unwrap();
        assert_eq!(site.busiest[0].in_bytes, 1 << 49);
    }
}
