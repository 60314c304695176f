//! Turns any parsed request into its one response.

use std::sync::Arc;

use hickory_proto::{
    op::{Edns, Header, HeaderCounts, Metadata, OpCode, ResponseCode},
    rr::{
        DNSClass, Name, RData, Record, RecordType,
        rdata::opt::{EdnsCode, EdnsOption},
    },
    serialize::binary::{BinDecodable, BinDecoder, DecodeError, Restrict},
};
use hickory_server::{
    net::{runtime::Time, xfer::Protocol},
    server::{Request, RequestHandler, ResponseHandler, ResponseInfo},
    zone_handler::MessageResponseBuilder,
};

use crate::{
    answer::{Outcome, Owner, Question, answer},
    counters::Event,
    data::Settings,
    gate::{Asked, Verdict},
    name::{Key, first_name},
    rdata::Rdata,
    respond::LocalCore,
    wire::MAX_UDP_PAYLOAD,
};

pub(crate) struct Handler {
    pub core: Arc<LocalCore>,
    /// The client may transfer zones.
    pub from_secondary: bool,
}

/// Answer, authority and additional.
type Sections = [Vec<Record>; 3];

#[async_trait::async_trait]
impl RequestHandler for Handler {
    async fn handle_request<R: ResponseHandler, T: Time>(
        &self,
        request: &Request,
        mut sink: R,
    ) -> ResponseInfo {
        let admission = self.core.gate.admit(request.src().ip(), request.protocol(), &asked(request));
        let mut metadata = Metadata::response_from_request(&request.metadata);
        let answered = match admission.verdict {
            _ if request.version() > 0 => Err(ResponseCode::BADVERS),
            Verdict::Answer => self.answer(request),
            Verdict::Truncate => {
                metadata.truncation = true;
                Err(ResponseCode::NoError)
            }
            Verdict::Reject(rcode) => Err(rcode),
        };
        let (outcome, [answers, authorities, additionals]) =
            answered.unwrap_or_else(|rcode| (rcode.into(), Sections::default()));
        (metadata.response_code, metadata.authoritative) = (outcome.rcode, outcome.authoritative);
        // RFC 4035, 3.1.6.
        metadata.checking_disabled = false;
        metadata.recursion_desired &= metadata.op_code == OpCode::Query;

        let edns = request.edns.as_ref().map(|theirs| {
            let mut ours = Edns::new();
            ours.set_max_payload(MAX_UDP_PAYLOAD).set_dnssec_ok(theirs.flags().dnssec_ok);
            for (code, data) in admission.options() {
                ours.options_mut().insert(EdnsOption::Unknown(code, data.to_vec()));
            }
            ours
        });
        let builder = MessageResponseBuilder::new(&request.queries, edns.as_ref());
        let response = builder.build(metadata, &answers, &authorities, &[], &additionals);
        sink.send_response(response).await.unwrap_or_else(|_| {
            metadata.response_code = ResponseCode::ServFail;
            Header { metadata, counts: HeaderCounts::default() }.into()
        })
    }
}

impl Handler {
    fn answer(&self, request: &Request) -> Result<(Outcome, Sections), ResponseCode> {
        if request.metadata.op_code != OpCode::Query {
            return Err(ResponseCode::NotImp);
        }
        let ([query], Some(name)) = (request.queries.queries(), first_name(request.queries.as_bytes()))
        else {
            // A client may ask for nothing but a cookie (RFC 7873, 5.4).
            return Err(if asked(request).cookie.is_some() {
                ResponseCode::NoError
            } else {
                ResponseCode::FormErr
            });
        };
        let kind = match (query.query_class(), query.query_type()) {
            (_, RecordType::OPT | RecordType::TSIG) => return Err(ResponseCode::FormErr),
            (DNSClass::IN, kind @ (RecordType::AXFR | RecordType::IXFR)) => {
                self.in_place_of_transfer(name, kind, request.protocol())?
            }
            (_, RecordType::AXFR | RecordType::IXFR) => return Err(ResponseCode::Refused),
            (DNSClass::IN | DNSClass::ANY, kind) => kind,
            _ => return Err(ResponseCode::Refused),
        };

        let (mut sections, mut failed) = (Sections::default(), false);
        let question = Question { name, kind, from_secondary: self.from_secondary };
        let mut outcome = answer(&self.core.data.load(), question, |settings, section, owner, rdata| {
            let owner = match owner {
                Owner::Question(offset) => &name[offset..],
                Owner::Name(name) => name,
            };
            match record(settings, owner, rdata) {
                Ok(record) => sections[section as usize].push(record),
                Err(_) => failed = true,
            }
        });
        // No server has authority for all classes (RFC 1034, 3.7.1).
        outcome.authoritative &= query.query_class() == DNSClass::IN;
        if failed { Err(ResponseCode::ServFail) } else { Ok((outcome, sections)) }
    }

    /// What a request for a transfer gets when it does not get the zone. The SOA alone tells a secondary
    /// that it is up to date, or that it must use TCP (RFC 1995, 2).
    fn in_place_of_transfer(
        &self,
        name: &[u8],
        kind: RecordType,
        protocol: Protocol,
    ) -> Result<RecordType, ResponseCode> {
        let data = self.core.data.load();
        if !self.from_secondary {
            self.core.counters.add(Event::TransferRefused);
            Err(ResponseCode::Refused)
        } else if data.settings.is_none() {
            Err(ResponseCode::ServFail)
        } else if data.zones.get(Key::from_wire(name).as_bytes()).is_none() {
            Err(ResponseCode::NotAuth)
        } else if kind == RecordType::IXFR {
            Ok(RecordType::SOA)
        } else if protocol == Protocol::Udp {
            Err(ResponseCode::NotImp)
        } else {
            // The zone came into being between two looks at the data.
            Err(ResponseCode::ServFail)
        }
    }
}

/// Options mean nothing in a version of EDNS that we do not know.
fn asked(request: &Request) -> Asked<'_> {
    let Some(edns) = request.edns.as_ref().filter(|edns| edns.version() == 0) else {
        return Asked::default();
    };
    let cookie = match edns.option(EdnsCode::Cookie) {
        Some(EdnsOption::Unknown(_, data)) => Some(&data[..]),
        _ => None,
    };
    Asked { cookie, nsid: edns.option(EdnsCode::NSID).is_some() }
}

fn record(settings: &Settings, owner: &[u8], rdata: Rdata<'_>) -> Result<Record, DecodeError> {
    let mut wire = Vec::new();
    rdata.write(settings, &mut wire);
    let data = RData::read(&mut BinDecoder::new(&wire), rdata.kind(), Restrict::new(wire.len() as u16))?;
    Ok(Record::from_rdata(Name::from_bytes(owner)?, settings.ttl, data))
}
