//! Bytes in, bytes out: the one entry to the handler, for UDP and TCP alike.

use std::{
    mem,
    net::SocketAddr,
    sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard},
};

use futures_util::FutureExt;
use hickory_proto::{
    op::{Message, ResponseCode},
    rr::Record,
    serialize::binary::BinEncoder,
};
use hickory_server::{
    net::{NetError, runtime::TokioTime, xfer::Protocol},
    server::{Request, RequestHandler, ResponseHandler, ResponseInfo},
    zone_handler::MessageResponse,
};

use crate::{
    Config,
    data::Data,
    gate::{Gate, unix_time},
    handler::Handler,
    metrics::Metrics,
    name::first_name,
    secondary::Secondaries,
    transfer::Transfer,
    tsig::{self, Signer},
    wire::{self, HEADER_LEN, MAX_UDP_PAYLOAD, OPCODE, QR, u16_at},
};

/// What all of a server's threads share.
pub(crate) struct Core {
    pub data: RwLock<Data>,
    pub gate: Gate,
    pub metrics: Metrics,
    pub secondaries: Secondaries,
}

pub(crate) enum Response {
    Message(Vec<u8>),
    /// Only over TCP.
    Transfer(Box<Transfer>, Option<Signer>),
}

impl Core {
    pub(crate) fn new(config: &Config) -> Self {
        let metrics = Metrics::new();
        let gate = Gate::new(config, metrics.rate_limited.clone());
        Self { data: RwLock::default(), gate, metrics, secondaries: config.secondaries.clone() }
    }

    pub(crate) fn read(&self) -> RwLockReadGuard<'_, Data> {
        self.data.read().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The response to `message`, if it is to have one.
pub(crate) fn respond(
    core: &Arc<Core>,
    message: &[u8],
    client: SocketAddr,
    protocol: Protocol,
) -> Option<Response> {
    // Answering a response could start an endless exchange with another server.
    if message.len() < HEADER_LEN || message[2] & QR != 0 {
        core.metrics.ignored.inc();
        return None;
    }
    let (rcode, response) = handle(core, message, client, protocol).unwrap_or_else(|rcode| {
        let mut bare = Vec::new();
        wire::begin_response(&mut bare, message, &[]);
        bare[3] = rcode.low();
        (rcode, Response::Message(bare))
    });
    core.metrics.count_response(protocol, rcode);
    Some(response)
}

/// An error is a code to send with nothing but a header.
fn handle(
    core: &Arc<Core>,
    message: &[u8],
    client: SocketAddr,
    protocol: Protocol,
) -> Result<(ResponseCode, Response), ResponseCode> {
    let malformed = if message[2] & OPCODE == 0 { ResponseCode::FormErr } else { ResponseCode::NotImp };
    let question = question(message).ok_or(malformed)?;
    let (unsigned, signature) = tsig::split(message, HEADER_LEN + question.len()).ok_or(malformed)?;
    let request = Request::from_bytes(unsigned, client, protocol).map_err(|_| malformed)?;

    let verified =
        signature.map(|signed| signed.verify(request.as_slice(), core.secondaries.keys(), unix_time()));
    let mut signer = match verified.transpose() {
        Ok(signer) => signer,
        Err(rejection) => {
            let mut response = Vec::new();
            wire::begin_response(&mut response, message, question);
            response[3] = ResponseCode::NotAuth.low();
            if request.edns.is_some() {
                wire::push_opt(&mut response, 0, false, []);
            }
            rejection.append_to(&mut response, unix_time());
            return Ok((ResponseCode::NotAuth, Response::Message(response)));
        }
    };
    let from_secondary = core.secondaries.admit(client.ip(), signer.as_ref().map(Signer::key));
    if from_secondary && let Some(transfer) = Transfer::requested(&core.read(), &request) {
        core.metrics.transfers.inc();
        return Ok((ResponseCode::NoError, Response::Transfer(Box::new(transfer), signer)));
    }

    let room = if protocol == Protocol::Udp { request.max_payload().min(MAX_UDP_PAYLOAD) } else { u16::MAX };
    let max_size = room.saturating_sub(signer.as_ref().map_or(0, Signer::overhead));
    let (handler, sink) =
        (Handler { core: core.clone(), from_secondary }, Sink { max_size, bytes: Arc::default() });
    // Neither the handler nor the sink ever waits.
    let info = handler.handle_request::<_, TokioTime>(&request, sink.clone()).now_or_never();
    let (info, mut response) = info.zip(sink.take()).ok_or(ResponseCode::ServFail)?;
    if let Some(signer) = &mut signer {
        signer.sign(&mut response, unix_time());
    }
    Ok((info.response_code, Response::Message(response)))
}

/// The question section, which may be empty, of a message that is fit to be parsed.
fn question(message: &[u8]) -> Option<&[u8]> {
    // Each record can cost a chain of compression pointers, and a query has use for three at most.
    let records =
        [wire::ANSWERS, wire::AUTHORITIES, wire::ADDITIONALS].map(|at| usize::from(u16_at(message, at)));
    let body = &message[HEADER_LEN..];
    match u16_at(message, wire::QUESTIONS) {
        _ if records.iter().sum::<usize>() > 8 => None,
        0 => Some(&[]),
        // The question is echoed byte for byte, so a pointer in it would lead into the response's own header.
        1 => body.get(..first_name(body)?.len() + 4),
        _ => None,
    }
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
