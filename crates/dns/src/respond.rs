//! Bytes in, bytes out: the one entry to the handler, for UDP and TCP alike.

use std::{
    mem,
    net::SocketAddr,
    ops::Deref,
    sync::{Arc, Mutex, PoisonError},
};

use arc_swap::ArcSwap;
use futures_util::FutureExt;
use glacis_tsig::Signer;
use glacis_wire::feed::Cursor;
use hickory_proto::{
    op::{Message, ResponseCode},
    rr::{Record, RecordType},
    serialize::binary::BinEncoder,
};
use hickory_server::{
    net::{NetError, runtime::TokioTime, xfer::Protocol},
    server::{Request, RequestHandler, ResponseHandler, ResponseInfo},
    zone_handler::MessageResponse,
};
use tokio::sync::{mpsc, watch};

use crate::{
    Config,
    counters::{Counters, Event},
    data::Data,
    gate::{Gate, unix_time},
    handler::Handler,
    metrics::Metrics,
    relay::{Signed, UDP_QUEUE, UdpJob},
    secondary::Secondaries,
    transfer::Transfer,
    wire::{self, HEADER_LEN, MAX_UDP_PAYLOAD, OPCODE, QR, UPDATE, u16_at},
};

/// What all of a server's threads share.
pub(crate) struct Core {
    pub data: ArcSwap<Data>,
    /// The state that `data` has.
    pub applied: watch::Sender<Option<Cursor>>,
    pub gate: Gate,
    pub counters: Arc<Counters>,
    pub metrics: Metrics,
    pub secondaries: Secondaries,
    /// The signed messages that came over UDP, and wait to be handed to the API.
    pub to_relay: mpsc::Sender<UdpJob>,
}

impl Core {
    /// Also gives the other end of `to_relay`.
    pub(crate) fn new(config: &Config) -> (Self, mpsc::Receiver<UdpJob>) {
        let (counters, (to_relay, jobs)) = (Arc::<Counters>::default(), mpsc::channel(UDP_QUEUE));
        let core = Self {
            data: ArcSwap::default(),
            applied: watch::Sender::new(None),
            gate: Gate::new(config, counters.clone()),
            counters,
            metrics: Metrics::default(),
            secondaries: config.secondaries.clone(),
            to_relay,
        };
        (core, jobs)
    }
}

/// The [`Core`], as one thread or connection holds it. A hickory handler must own what it uses, and cloning an `Arc` of this
/// for each query writes a count that no other thread has.
#[repr(align(128))]
pub(crate) struct LocalCore(Arc<Core>);

impl LocalCore {
    pub(crate) fn of(core: &Arc<Core>) -> Arc<Self> {
        Arc::new(Self(core.clone()))
    }
}

impl Deref for LocalCore {
    type Target = Core;

    fn deref(&self) -> &Core {
        &self.0
    }
}

pub(crate) enum Response {
    Message(Vec<u8>),
    /// Only over TCP.
    Transfer(Box<Transfer>, Option<Signer>),
    /// The API has the key, and so has to give the response.
    Relay(Signed),
}

/// The response to `message`, if it is to have one.
pub(crate) fn respond(
    core: &Arc<LocalCore>,
    message: &[u8],
    client: SocketAddr,
    protocol: Protocol,
) -> Option<Response> {
    // Answering a response could start an endless exchange with another server.
    if message.len() < HEADER_LEN || message[2] & QR != 0 {
        core.counters.add(Event::Ignored);
        return None;
    }
    let (rcode, response) = handle(core, message, client, protocol)
        .unwrap_or_else(|rcode| (rcode, Response::Message(wire::bare_response(message, &[], rcode))));
    if !matches!(response, Response::Relay(_)) {
        core.counters.add_response(protocol, rcode);
    }
    Some(response)
}

/// An error is a code to send with nothing but a header.
fn handle(
    core: &Arc<LocalCore>,
    message: &[u8],
    client: SocketAddr,
    protocol: Protocol,
) -> Result<(ResponseCode, Response), ResponseCode> {
    let relay = |response| {
        Ok((ResponseCode::NoError, Response::Relay(Signed { request: message.to_vec(), response })))
    };
    let question = wire::first_question(message);
    if message[2] & OPCODE == UPDATE {
        // A signature is an additional record. The rest is the API's to read, since it can be long.
        let refusal = Response::Message(wire::bare_response(message, question, ResponseCode::Refused));
        return if u16_at(message, wire::ADDITIONALS) > 0 {
            relay(None)
        } else {
            Ok((ResponseCode::Refused, refusal))
        };
    }
    let malformed = if message[2] & OPCODE == 0 { ResponseCode::FormErr } else { ResponseCode::NotImp };
    if !is_fit_to_parse(message, question) {
        return Err(malformed);
    }
    let request = Request::from_bytes(message.to_vec(), client, protocol).map_err(|_| malformed)?;

    let mut signer = None;
    if let Some(signature) = request.signature.as_deref() {
        let Some(key) = core.secondaries.keys().find(|key| *key.name() == signature.name) else {
            let mut kinds = request.queries.queries().iter().map(|query| query.query_type());
            if protocol == Protocol::Tcp
                && kinds.any(|kind| matches!(kind, RecordType::AXFR | RecordType::IXFR))
            {
                return relay(None);
            }
            return relay(Some(run_handler(core, &request, false)?.1));
        };
        match glacis_tsig::verify(message, signature, Some(key), unix_time()) {
            Ok(verified) => signer = Some(verified),
            Err(rejection) => {
                let mut response = wire::bare_response(message, question, ResponseCode::NotAuth);
                if request.edns.is_some() {
                    wire::push_opt(&mut response, 0, false, []);
                }
                rejection.append_to(&mut response, unix_time());
                return Ok((ResponseCode::NotAuth, Response::Message(response)));
            }
        }
    }
    let from_secondary = core.secondaries.admit(client.ip(), signer.as_ref().map(Signer::key));
    if from_secondary && let Some(transfer) = Transfer::requested(&core.data.load(), &request) {
        core.counters.add(Event::Transfer);
        return Ok((ResponseCode::NoError, Response::Transfer(Box::new(transfer), signer)));
    }
    let (rcode, mut response) = run_handler(core, &request, from_secondary)?;
    if let Some(signer) = &mut signer {
        signer.sign(&mut response, unix_time());
    }
    Ok((rcode, Response::Message(response)))
}

/// The handler's response, with room for a signature if the request has one.
fn run_handler(
    core: &Arc<LocalCore>,
    request: &Request,
    from_secondary: bool,
) -> Result<(ResponseCode, Vec<u8>), ResponseCode> {
    let room = if request.protocol() == Protocol::Udp {
        request.max_payload().min(MAX_UDP_PAYLOAD)
    } else {
        u16::MAX
    };
    let max_size = room.saturating_sub(request.signature.as_deref().map_or(0, glacis_tsig::overhead));
    let (handler, sink) =
        (Handler { core: core.clone(), from_secondary }, Sink { max_size, bytes: Arc::default() });
    // Neither the handler nor the sink ever waits.
    let info = handler.handle_request::<_, TokioTime>(request, sink.clone()).now_or_never();
    info.map(|info| info.response_code).zip(sink.take()).ok_or(ResponseCode::ServFail)
}

/// `question` is the message's first, or empty if that cannot be read.
fn is_fit_to_parse(message: &[u8], question: &[u8]) -> bool {
    // Each record can cost a chain of compression pointers, and a query has use for three at most.
    let records =
        [wire::ANSWERS, wire::AUTHORITIES, wire::ADDITIONALS].map(|at| usize::from(u16_at(message, at)));
    // The question is echoed byte for byte, so a pointer in it would lead into the response's own header.
    records.iter().sum::<usize>() <= 8 && u16_at(message, wire::QUESTIONS) == u16::from(!question.is_empty())
}

/// Keeps the encoded response for the socket loop to send.
#[derive(Clone)]
struct Sink {
    max_size: u16,
    bytes: Arc<Mutex<Option<Vec<u8>>>>,
}

impl Sink {
    fn take(&self) -> Option<Vec<u8>> {
        mem::take(&mut self.bytes.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

#[async_trait::async_trait]
impl ResponseHandler for Sink {
    async fn send_response<'a>(
        &mut self,
        response: MessageResponse<
            '_,
            'a,
            impl Iterator<Item = &'a Record> + Send + 'a,
            impl Iterator<Item = &'a Record> + Send + 'a,
            impl Iterator<Item = &'a Record> + Send + 'a,
            impl Iterator<Item = &'a Record> + Send + 'a,
        >,
    ) -> Result<ResponseInfo, NetError> {
        let mut bytes = Vec::with_capacity(512);
        let mut encoder = BinEncoder::new(&mut bytes);
        encoder.set_max_size(self.max_size);
        let info = response.destructive_emit(&mut encoder)?;
        if info.truncation {
            // The encoder keeps what fitted, and part of an RRset could be taken for the whole.
            bytes = Message::from_vec(&bytes)?.truncate().to_vec()?;
        }
        *self.bytes.lock().unwrap_or_else(PoisonError::into_inner) = Some(bytes);
        Ok(info)
    }
}
