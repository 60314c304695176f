//! Bytes in, bytes out: the one entry to the handler, for UDP and TCP alike.

use std::{
    mem,
    net::SocketAddr,
    sync::{Arc, Mutex, PoisonError},
};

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

use crate::handler::{Handler, MAX_UDP_PAYLOAD};

/// Longer messages are not read. No query that we answer comes near it.
pub(crate) const MAX_QUERY: usize = 4096;

const HEADER_LEN: usize = 12;
// Bits of the header's third byte (RFC 1035, 4.1.1).
const QR: u8 = 0x80;
const OPCODE: u8 = 0x78;
const RD: u8 = 0x01;

/// The response to `message`, if it is to have one.
pub(crate) async fn respond(
    handler: &Handler,
    message: &[u8],
    client: SocketAddr,
    protocol: Protocol,
) -> Option<Vec<u8>> {
    // Answering a response could start an endless exchange with another server.
    let Some(header) = message.first_chunk::<HEADER_LEN>().filter(|header| header[2] & QR == 0) else {
        handler.metrics.ignored.inc();
        return None;
    };
    let (rcode, response) = match parse(header, message, client, protocol) {
        Some(request) => {
            let max_size = match protocol {
                Protocol::Udp => request.max_payload().min(MAX_UDP_PAYLOAD),
                _ => u16::MAX,
            };
            let sink = Sink { max_size, bytes: Arc::default() };
            let info = handler.handle_request::<_, TokioTime>(&request, sink.clone()).await;
            (info.response_code, sink.take())
        }
        None if header[2] & OPCODE != 0 => (ResponseCode::NotImp, None),
        None => (ResponseCode::FormErr, None),
    };
    handler.metrics.count_response(protocol, rcode);
    Some(response.unwrap_or_else(|| bare_response(header, rcode)))
}

fn parse(
    header: &[u8; HEADER_LEN],
    message: &[u8],
    client: SocketAddr,
    protocol: Protocol,
) -> Option<Request> {
    // Each record can cost a chain of compression pointers, and a query has use for three at most.
    let count = |at: usize| usize::from(u16::from_be_bytes([header[at], header[at + 1]]));
    if count(4) > 1 || count(6) + count(8) + count(10) > 8 {
        return None;
    }
    let request = Request::from_bytes(message.to_vec(), client, protocol).ok()?;
    // The question is echoed byte for byte, so a pointer in it would lead into the response's own header.
    let uncompressed = request.queries.queries().iter().all(|query| {
        let name_len = query.original().name.iter().map(|label| 1 + label.len()).sum::<usize>() + 1;
        request.queries.as_bytes().len() == name_len + 4
    });
    uncompressed.then_some(request)
}

fn bare_response(query: &[u8; HEADER_LEN], rcode: ResponseCode) -> Vec<u8> {
    let mut response = vec![query[0], query[1], QR | query[2] & (OPCODE | RD), rcode.low()];
    response.resize(HEADER_LEN, 0);
    response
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
        if info.truncation && info.counts().answers > 0 {
            // The encoder keeps what fitted, and part of an RRset could be taken for the whole.
            bytes = Message::from_vec(&bytes)?.truncate().to_vec()?;
        }
        *self.bytes.lock().unwrap_or_else(PoisonError::into_inner) = Some(bytes);
        Ok(info)
    }
}
