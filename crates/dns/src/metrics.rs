//! What the server counts.

use hickory_proto::op::ResponseCode;
use hickory_server::net::xfer::Protocol;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::data::Data;

const TRANSPORTS: [&str; 2] = ["udp", "tcp"];
const RCODES: [(ResponseCode, &str); 9] = [
    (ResponseCode::NoError, "noerror"),
    (ResponseCode::NXDomain, "nxdomain"),
    (ResponseCode::Refused, "refused"),
    (ResponseCode::FormErr, "formerr"),
    (ResponseCode::ServFail, "servfail"),
    (ResponseCode::NotImp, "notimp"),
    (ResponseCode::NotAuth, "notauth"),
    (ResponseCode::BADVERS, "badvers"),
    (ResponseCode::BADCOOKIE, "badcookie"),
];

#[derive(Clone)]
pub(crate) struct Metrics {
    family: Family<[(&'static str, &'static str); 2], Counter>,
    /// The members of `family`, so that a query takes no lock to find its counter.
    responses: [[Counter; RCODES.len()]; TRANSPORTS.len()],
    pub rate_limited: Counter,
    pub ignored: Counter,
    pub tcp_connections: Gauge,
    pub tcp_evicted: Counter,
    pub transfers: Counter,
    pub transfers_refused: Counter,
    pub notifies_pending: Gauge,
    zones: Gauge,
    ptrs: Gauge,
    records: Gauge,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let family = Family::<_, Counter>::default();
        let responses = TRANSPORTS.map(|transport| {
            RCODES.map(|(_, rcode)| family.get_or_create_owned(&[("transport", transport), ("rcode", rcode)]))
        });
        Self {
            family,
            responses,
            rate_limited: Counter::default(),
            ignored: Counter::default(),
            tcp_connections: Gauge::default(),
            tcp_evicted: Counter::default(),
            transfers: Counter::default(),
            transfers_refused: Counter::default(),
            notifies_pending: Gauge::default(),
            zones: Gauge::default(),
            ptrs: Gauge::default(),
            records: Gauge::default(),
        }
    }

    pub(crate) fn register(&self, registry: &mut Registry) {
        registry.register("responses", "Responses, by transport and response code", self.family.clone());
        for (name, help, counter) in [
            ("rate_limited", "UDP responses that the rate limit left empty", &self.rate_limited),
            ("ignored", "Messages that got no response", &self.ignored),
            ("tcp_evicted", "TCP connections closed to make room for a new one", &self.tcp_evicted),
            ("transfers", "Zone transfers begun", &self.transfers),
            ("transfers_refused", "Zone transfers asked for with no right to them", &self.transfers_refused),
        ] {
            registry.register(name, help, counter.clone());
        }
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

    pub(crate) fn count_response(&self, protocol: Protocol, rcode: ResponseCode) {
        if let Some(index) = RCODES.iter().position(|(known, _)| *known == rcode) {
            self.responses[usize::from(protocol != Protocol::Udp)][index].inc();
        }
    }

    pub(crate) fn measure(&self, data: &Data) {
        self.zones.set(data.zones.len() as i64);
        self.ptrs.set((data.ptrs4.len() + data.ptrs6.len()) as i64);
        self.records.set(data.records.len() as i64);
    }
}
