//! The metrics that no query writes. Those that queries write are in [`crate::counters`].

use prometheus_client::{
    metrics::{counter::Counter, gauge::Gauge},
    registry::Registry,
};

use crate::data::Data;

#[derive(Default)]
pub(crate) struct Metrics {
    pub tcp_connections: Gauge,
    pub tcp_evicted: Counter,
    pub notifies_pending: Gauge,
    zones: Gauge,
    ptrs: Gauge,
    records: Gauge,
}

impl Metrics {
    pub(crate) fn register(&self, registry: &mut Registry) {
        registry.register(
            "tcp_evicted",
            "TCP connections closed to make room for a new one",
            self.tcp_evicted.clone(),
        );
        for (name, help, gauge) in [
            ("tcp_connections", "Open TCP connections", &self.tcp_connections),
            (
                "notifies_pending",
                "Changed zones that a secondary has not acknowledged",
                &self.notifies_pending,
            ),
            ("zones", "Zones served", &self.zones),
            ("ptrs", "PTRs that were set", &self.ptrs),
            ("records", "Forward names that were set", &self.records),
        ] {
            registry.register(name, help, gauge.clone());
        }
    }

    pub(crate) fn measure(&self, data: &Data) {
        self.zones.set(data.zones.len() as i64);
        self.ptrs.set((data.ptrs4.len() + data.ptrs6.len()) as i64);
        self.records.set(data.records.len() as i64);
    }
}
