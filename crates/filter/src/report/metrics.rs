//! The filter's Prometheus metrics. They are sums over the router: a lease's own figures are in the API.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use glacis_packet::reason::Reason;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::{
    clock::Now, engine::Engine, kernel::tables::Tables, mitigate::flow_quota::FlowQuotas,
    report::counters::Counts,
};

type Labels<const N: usize> = [(&'static str, &'static str); N];
pub(crate) type Totals = Vec<(u32, Counts)>;

const DIRECTIONS: [&str; 2] = ["inbound", "outbound"];

/// Each slot's counts as last added, since a slot's go back to zero and the metrics must not.
#[derive(Default)]
struct Counted {
    /// The maps that they are of, once those have been replaced for the first time.
    instance: Option<String>,
    slots: HashMap<u32, Counts>,
}

#[derive(Default)]
pub(crate) struct Metrics {
    counted: Mutex<Counted>,
    passed_packets: Family<Labels<2>, Counter>,
    passed_bytes: Family<Labels<2>, Counter>,
    dropped_packets: Family<Labels<1>, Counter>,
    dropped_bytes: Counter,
    monitored_packets: Family<Labels<1>, Counter>,
    attacks: Family<Labels<1>, Counter>,
    attacks_under_way: Family<Labels<1>, Gauge>,
    fingerprints: Gauge,
    leases: Gauge,
    unplaced: Family<Labels<1>, Gauge>,
    shared_flows: Gauge,
    shared_flows_capacity: Gauge,
    flows_outgrown: Gauge,
    samples: Counter,
    detector_seconds: Counter<f64>,
    reports_waiting: Gauge,
    peers: Gauge,
    peers_heard: Gauge,
}

impl Metrics {
    pub(crate) fn register(&self, registry: &mut Registry) {
        registry.register("passed_packets", "Packets let through", self.passed_packets.clone());
        registry.register("passed_bytes", "Bytes let through", self.passed_bytes.clone());
        registry.register("dropped_packets", "Packets dropped, by reason", self.dropped_packets.clone());
        registry.register("dropped_bytes", "Bytes dropped", self.dropped_bytes.clone());
        registry.register(
            "monitored_packets",
            "Packets that only monitor mode saved",
            self.monitored_packets.clone(),
        );
        registry.register("attacks", "Floods detected", self.attacks.clone());
        registry.register("attacks_under_way", "Floods under way", self.attacks_under_way.clone());
        registry.register("automatic_rules", "Automatic rules in the kernel", self.fingerprints.clone());
        registry.register("leases", "Leases in the kernel", self.leases.clone());
        registry.register(
            "unplaced",
            "Leases, pools and rules that found no room in the maps",
            self.unplaced.clone(),
        );
        registry.register("shared_flows", "Established flows in the shared table", self.shared_flows.clone());
        registry.register(
            "shared_flows_capacity",
            "How many it takes before its largest users get no more",
            self.shared_flows_capacity.clone(),
        );
        registry.register(
            "flows_outgrown",
            "Machines with established flows that found no room",
            self.flows_outgrown.clone(),
        );
        registry.register("peers", "Other routers of the site", self.peers.clone());
        registry.register("peers_heard", "Those whose flows this router has", self.peers_heard.clone());
        registry.register("samples", "Samples that the detector has read", self.samples.clone());
        registry.register(
            "detector_seconds",
            "Time that the detector has taken",
            self.detector_seconds.clone(),
        );
        registry.register(
            "reports_waiting",
            "Reports on disk, waiting for the API",
            self.reports_waiting.clone(),
        );
    }

    /// Totals of other maps than those in use are ignored.
    pub(crate) fn count(&self, instance: &str, totals: Totals) {
        let mut counted = self.counted.lock().unwrap_or_else(PoisonError::into_inner);
        if counted.instance.as_ref().is_none_or(|in_use| in_use == instance) {
            self.add(&mut counted, totals);
        }
    }

    /// Adds the last counts of the `old` maps, and goes on from zero with those of `instance`.
    pub(crate) fn change_maps(&self, old: &Tables, instance: String) {
        let mut counted = self.counted.lock().unwrap_or_else(PoisonError::into_inner);
        self.add(&mut counted, (0..old.sizes.slots).map(|slot| (slot, Counts::read(old, slot))).collect());
        *counted = Counted { instance: Some(instance), slots: HashMap::new() };
    }

    fn add(&self, counted: &mut Counted, totals: Totals) {
        let mut sum = Counts::default();
        for (slot, counts) in totals {
            let before = counted.slots.insert(slot, counts).unwrap_or_default();
            if before != counts {
                sum.add_growth(&before, &counts);
            }
        }
        for (family, traffic) in ["ipv4", "ipv6"].into_iter().zip(sum.traffic) {
            for (direction, volume) in DIRECTIONS.into_iter().zip([traffic.inbound, traffic.outbound]) {
                let labels = [("direction", direction), ("family", family)];
                self.passed_packets.get_or_create(&labels).inc_by(volume.packets);
                self.passed_bytes.get_or_create(&labels).inc_by(volume.bytes);
            }
        }
        self.dropped_bytes.inc_by(sum.filtered.bytes);
        for reason in Reason::ALL {
            let labels = [("reason", reason.name())];
            self.dropped_packets.get_or_create(&labels).inc_by(sum.dropped[reason as usize]);
            self.monitored_packets.get_or_create(&labels).inc_by(sum.monitored[reason as usize]);
        }
    }

    pub(crate) fn forget(&self, slot: u32) {
        self.counted.lock().unwrap_or_else(PoisonError::into_inner).slots.remove(&slot);
    }

    pub(crate) fn set_waiting(&self, reports: usize) {
        self.reports_waiting.set(reports as i64);
    }

    pub(crate) fn after_tick(&self, engine: &Engine, samples: u64, took: Duration) {
        self.samples.inc_by(samples);
        self.detector_seconds.inc_by(took.as_secs_f64());
        for (outbound, direction) in [false, true].into_iter().zip(DIRECTIONS) {
            let labels = [("direction", direction)];
            let begun = self.attacks.get_or_create(&labels);
            begun.inc_by(engine.attacks.begun[usize::from(outbound)] - begun.get());
            let under_way = engine.detector.attacks().filter(|attack| attack.outbound == outbound).count();
            self.attacks_under_way.get_or_create(&labels).set(under_way as i64);
        }
        self.fingerprints.set(engine.detector.attacks().map(|attack| attack.fingerprints.len() as i64).sum());
        self.shared_flows.set(engine.flow_quotas.total as i64);
        self.shared_flows_capacity.set(FlowQuotas::capacity(&engine.tables) as i64);
        self.flows_outgrown.set(engine.flow_quotas.outgrown as i64);
        self.peers.set(engine.config.peers.len() as i64);
        self.peers_heard.set(engine.peer_loads.fresh_peers(Now::read().ms) as i64);
        self.leases.set(engine.slots.leases().len() as i64);
        self.unplaced.get_or_create(&[("kind", "slot")]).set(engine.unplaced.holders as i64);
        self.unplaced.get_or_create(&[("kind", "rule")]).set(engine.unplaced.rules as i64);
    }
}
