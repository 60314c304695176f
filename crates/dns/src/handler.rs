//! Turns a parsed query into its response.

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::{Arc, PoisonError, RwLock},
    time::Instant,
};

use hickory_proto::{
    ProtoError,
    op::{Edns, Header, HeaderCounts, Metadata, OpCode, Query, ResponseCode},
    rr::{
        DNSClass, Name, RData, Record, RecordType,
        rdata::{NS, PTR, SOA},
    },
};
use hickory_server::{
    net::{runtime::Time, xfer::Protocol},
    server::{Request, RequestHandler, ResponseHandler, ResponseInfo},
    zone_handler::MessageResponseBuilder,
};

use crate::{
    data::{Data, Settings, Zone},
    limit::RateLimiter,
    lookup::Found,
    metrics::Metrics,
    name::{Key, labels},
};

/// The largest UDP response: it fits IPv6's least MTU, so it is never fragmented.
pub(crate) const MAX_UDP_PAYLOAD: u16 = 1232;

// The SOA's timers, in seconds. Only secondaries read them.
const REFRESH: i32 = 3600;
const RETRY: i32 = 600;
const EXPIRE: i32 = 14 * 86_400;

pub(crate) struct Handler {
    pub data: Arc<RwLock<Data>>,
    pub metrics: Metrics,
    limiter: Option<RateLimiter>,
    started: Instant,
}

/// An authoritative answer, positive or negative.
struct Answer {
    rcode: ResponseCode,
    records: Vec<Record>,
    /// Lets a resolver cache a negative answer (RFC 2308, 3).
    soa: Option<Record>,
}

impl Handler {
    pub(crate) fn new(rate_limit: u32) -> Self {
        let limiter = RateLimiter::new(rate_limit);
        Self { data: Arc::default(), metrics: Metrics::new(), limiter, started: Instant::now() }
    }

    fn answer(&self, request: &Request) -> Result<Answer, ResponseCode> {
        let query = question(request)?;
        let key = Key::new(query.name.iter()).ok_or(ResponseCode::FormErr)?;
        let data = self.data.read().unwrap_or_else(PoisonError::into_inner);
        // With no state yet, SERVFAIL sends the resolver to another server.
        let settings = data.settings.as_ref().ok_or(ResponseCode::ServFail)?;
        let (zone, found) = data.lookup(settings, &key).ok_or(ResponseCode::Refused)?;
        Answer::new(query, settings, zone, found).map_err(|_| ResponseCode::ServFail)
    }

    fn is_over_limit(&self, request: &Request) -> bool {
        let Some(limiter) = self.limiter.as_ref().filter(|_| request.protocol() == Protocol::Udp) else {
            return false;
        };
        !limiter.admit(request.src().ip(), self.started.elapsed())
    }
}

#[async_trait::async_trait]
impl RequestHandler for Handler {
    async fn handle_request<R: ResponseHandler, T: Time>(
        &self,
        request: &Request,
        mut sink: R,
    ) -> ResponseInfo {
        let mut metadata = Metadata::response_from_request(&request.metadata);
        let answer = self.answer(request);
        metadata.authoritative = answer.is_ok();
        let mut answer = answer.unwrap_or_else(|rcode| Answer { rcode, records: Vec::new(), soa: None });
        metadata.response_code = answer.rcode;
        // A response without records is no larger than its query, so it is no use to an attacker.
        if metadata.authoritative && self.is_over_limit(request) {
            self.metrics.rate_limited.inc();
            metadata.truncation = true;
            (answer.records, answer.soa) = (Vec::new(), None);
        }

        let edns = request.edns.as_ref().map(|theirs| {
            let mut ours = Edns::new();
            ours.set_max_payload(MAX_UDP_PAYLOAD).set_dnssec_ok(theirs.flags().dnssec_ok);
            ours
        });
        let builder = MessageResponseBuilder::new(&request.queries, edns.as_ref());
        let response = builder.build(metadata, &answer.records, &[], &answer.soa, &[]);
        sink.send_response(response).await.unwrap_or_else(|_| {
            metadata.response_code = ResponseCode::ServFail;
            Header { metadata, counts: HeaderCounts::default() }.into()
        })
    }
}

/// The request's one question, if it is of a kind that we answer.
fn question(request: &Request) -> Result<&Query, ResponseCode> {
    if request.version() > 0 {
        return Err(ResponseCode::BADVERS);
    }
    if request.metadata.op_code != OpCode::Query {
        return Err(ResponseCode::NotImp);
    }
    let [query] = request.queries.queries() else { return Err(ResponseCode::FormErr) };
    match (query.query_class(), query.query_type()) {
        (_, RecordType::OPT | RecordType::TSIG) => Err(ResponseCode::FormErr),
        (_, RecordType::AXFR | RecordType::IXFR) => Err(ResponseCode::Refused),
        (DNSClass::IN | DNSClass::ANY, _) => Ok(query.original()),
        _ => Err(ResponseCode::Refused),
    }
}

impl Answer {
    fn new(query: &Query, settings: &Settings, zone: &Zone, found: Found<'_>) -> Result<Self, ProtoError> {
        let record = |owner, data| Record::from_rdata(owner, settings.ttl, data);
        // The owner is the question's name, in the letter case that it was asked in.
        let rrset = rrset(query.query_type, settings, zone, found)?;
        let records: Vec<_> = rrset.into_iter().map(|data| record(query.name.clone(), data)).collect();
        let soa =
            if records.is_empty() { Some(record(name(&zone.name)?, soa(settings, zone)?)) } else { None };
        let rcode = if found == Found::Missing { ResponseCode::NXDomain } else { ResponseCode::NoError };
        Ok(Self { rcode, records, soa })
    }
}

/// The records of type `asked`. ANY gets one RRset of those that there are (RFC 8482, 4.1).
fn rrset(
    asked: RecordType,
    settings: &Settings,
    zone: &Zone,
    found: Found<'_>,
) -> Result<Vec<RData>, ProtoError> {
    use RecordType as Type;
    Ok(match (found, asked) {
        (Found::Apex, Type::SOA | Type::ANY) => vec![soa(settings, zone)?],
        (Found::Apex, Type::NS) => {
            let servers = settings.nameservers.iter();
            servers
                .map(|server| name(server).map(|server| RData::NS(NS(server))))
                .collect::<Result<_, _>>()?
        }
        (Found::Ptr(target), Type::PTR | Type::ANY) => vec![RData::PTR(PTR(name(target)?))],
        (Found::DefaultPtr(address), Type::PTR | Type::ANY) => {
            vec![RData::PTR(PTR(default_name(settings, address)?))]
        }
        (Found::DefaultAddress(address), Type::A | Type::ANY) => vec![address.into()],
        (Found::Addresses(addresses), Type::A | Type::AAAA | Type::ANY) => {
            let ipv4 = asked == Type::A || asked == Type::ANY && addresses.iter().any(IpAddr::is_ipv4);
            addresses
                .iter()
                .filter(|address| address.is_ipv4() == ipv4)
                .map(|&address| address.into())
                .collect()
        }
        _ => Vec::new(),
    })
}

fn soa(settings: &Settings, zone: &Zone) -> Result<RData, ProtoError> {
    let (primary, mailbox) = (name(&settings.nameservers[0])?, name(&settings.hostmaster)?);
    Ok(RData::SOA(SOA::new(primary, mailbox, zone.serial, REFRESH, RETRY, EXPIRE, settings.ttl)))
}

fn default_name(settings: &Settings, address: Ipv4Addr) -> Result<Name, ProtoError> {
    let [a, b, c, d] = address.octets();
    let label = format!("{a}-{b}-{c}-{d}");
    Name::from_labels([label.as_bytes()].into_iter().chain(labels(&settings.domain)))
}

fn name(wire: &[u8]) -> Result<Name, ProtoError> {
    Name::from_labels(labels(wire))
}
