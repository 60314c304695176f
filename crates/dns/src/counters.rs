//! What queries count. Each thread has counters of its own, and a scrape adds them up.

use std::{
    fmt,
    sync::atomic::{AtomicU64, Ordering},
};

use hickory_proto::op::ResponseCode;
use hickory_server::net::xfer::Protocol;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{MetricType, counter::ConstCounter},
};
use thread_local::ThreadLocal;

const TRANSPORTS: [&str; 2] = ["udp", "tcp"];
const RCODES: [(ResponseCode, &str); 13] = [
    (ResponseCode::NoError, "noerror"),
    (ResponseCode::NXDomain, "nxdomain"),
    (ResponseCode::Refused, "refused"),
    (ResponseCode::FormErr, "formerr"),
    (ResponseCode::ServFail, "servfail"),
    (ResponseCode::NotImp, "notimp"),
    (ResponseCode::NotAuth, "notauth"),
    (ResponseCode::BADVERS, "badvers"),
    (ResponseCode::BADCOOKIE, "badcookie"),
    (ResponseCode::YXDomain, "yxdomain"),
    (ResponseCode::YXRRSet, "yxrrset"),
    (ResponseCode::NXRRSet, "nxrrset"),
    (ResponseCode::NotZone, "notzone"),
];

#[derive(Clone, Copy)]
pub(crate) enum Event {
    RateLimited,
    Ignored,
    Transfer,
    TransferRefused,
    Relayed,
    XdpResponse,
}

/// Each with its metric's name and help.
const EVENTS: [(Event, &str, &str); 6] = [
    (Event::RateLimited, "rate_limited", "UDP responses that the rate limit left empty."),
    (Event::Ignored, "ignored", "Messages that got no response."),
    (Event::Transfer, "transfers", "Zone transfers begun."),
    (Event::TransferRefused, "transfers_refused", "Zone transfers asked for with no right to them."),
    (Event::Relayed, "relayed", "Updates and other signed messages that were handed to the API."),
    (Event::XdpResponse, "xdp_responses", "UDP responses that were sent over AF_XDP."),
];

/// It is aligned so that no two threads' counters share a cache line.
#[derive(Debug, Default)]
#[repr(align(128))]
struct ThreadCounters {
    responses: [[AtomicU64; RCODES.len()]; TRANSPORTS.len()],
    events: [AtomicU64; EVENTS.len()],
}

#[derive(Debug, Default)]
pub(crate) struct Counters(ThreadLocal<ThreadCounters>);

/// Only its own thread writes a counter, so this needs no atomic addition.
fn increment(counter: &AtomicU64) {
    counter.store(counter.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
}

impl Counters {
    pub(crate) fn add(&self, event: Event) {
        increment(&self.0.get_or_default().events[event as usize]);
    }

    pub(crate) fn add_response(&self, protocol: Protocol, rcode: ResponseCode) {
        if let Some(index) = RCODES.iter().position(|(known, _)| *known == rcode) {
            increment(&self.0.get_or_default().responses[usize::from(protocol != Protocol::Udp)][index]);
        }
    }

    fn sum(&self, pick: impl Fn(&ThreadCounters) -> &AtomicU64) -> ConstCounter {
        ConstCounter::new(self.0.iter().map(|counters| pick(counters).load(Ordering::Relaxed)).sum())
    }
}

impl Collector for Counters {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let help = "Responses, by transport and response code.";
        let mut family = encoder.encode_descriptor("responses", help, None, MetricType::Counter)?;
        for (row, transport) in TRANSPORTS.into_iter().enumerate() {
            for (column, (_, rcode)) in RCODES.into_iter().enumerate() {
                let labels = [("transport", transport), ("rcode", rcode)];
                self.sum(|counters| &counters.responses[row][column])
                    .encode(family.encode_family(&labels)?)?;
            }
        }
        for (event, name, help) in EVENTS {
            let metric = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
            self.sum(|counters| &counters.events[event as usize]).encode(metric)?;
        }
        Ok(())
    }
}
