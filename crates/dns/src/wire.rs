//! The pieces of a message in wire format (RFC 1035, 4.1).

use hickory_proto::{op::ResponseCode, rr::RecordType};

use crate::{data::Settings, name::first_name, rdata::Rdata};

pub(crate) const HEADER_LEN: usize = 12;
/// No query that we answer comes near this. Only a dynamic update over TCP may be longer.
pub(crate) const MAX_QUERY: usize = 4096;
/// The largest UDP response: it fits IPv6's least MTU, so it is never fragmented.
pub(crate) const MAX_UDP_PAYLOAD: u16 = 1232;

// Bits of the header's third byte.
pub(crate) const QR: u8 = 0x80;
pub(crate) const OPCODE: u8 = 0x78;
pub(crate) const UPDATE: u8 = 5 << 3;
pub(crate) const AA: u8 = 0x04;
pub(crate) const TC: u8 = 0x02;
pub(crate) const RD: u8 = 0x01;

// Where the header counts each section.
pub(crate) const QUESTIONS: usize = 4;
pub(crate) const ANSWERS: usize = 6;
pub(crate) const AUTHORITIES: usize = 8;
pub(crate) const ADDITIONALS: usize = 10;

pub(crate) const CLASS_IN: u16 = 1;

pub(crate) fn u16_at(bytes: &[u8], at: usize) -> u16 {
    u16::from_be_bytes([bytes[at], bytes[at + 1]])
}

pub(crate) fn set_u16(bytes: &mut [u8], at: usize, value: u16) {
    bytes[at..at + 2].copy_from_slice(&value.to_be_bytes());
}

/// Adds one to a count of the header.
pub(crate) fn count(message: &mut [u8], section: usize) {
    set_u16(message, section, u16_at(message, section).wrapping_add(1));
}

/// Makes `out` the start of a response to `query`: a header, and `question` unless that is empty.
pub(crate) fn begin_response(out: &mut Vec<u8>, query: &[u8], question: &[u8]) {
    // RD has a meaning only in a standard query, so with any other opcode it is not echoed (RFC 8906, 8.1.4).
    let echoed = if query[2] & OPCODE == 0 { RD } else { OPCODE };
    let (flags, questions) = (QR | query[2] & echoed, u8::from(!question.is_empty()));
    out.clear();
    out.extend_from_slice(&[query[0], query[1], flags, 0, 0, questions, 0, 0, 0, 0, 0, 0]);
    out.extend_from_slice(question);
}

/// A response that has nothing but a code, and `question` unless that is empty.
pub(crate) fn bare_response(query: &[u8], question: &[u8], rcode: ResponseCode) -> Vec<u8> {
    let mut response = Vec::new();
    begin_response(&mut response, query, question);
    response[3] = rcode.low();
    response
}

/// The first question of a message that has a header, or nothing if it cannot be read.
pub(crate) fn first_question(message: &[u8]) -> &[u8] {
    let body = &message[HEADER_LEN..];
    let name = first_name(body).filter(|_| u16_at(message, QUESTIONS) > 0);
    name.and_then(|name| body.get(..name.len() + 4)).unwrap_or_default()
}

/// Appends a pointer to the question's name, from its byte `offset` on.
pub(crate) fn push_pointer(out: &mut Vec<u8>, offset: usize) {
    out.extend_from_slice(&(0xc000 | (HEADER_LEN + offset) as u16).to_be_bytes());
}

/// Appends all of a record that follows its owner; `data` appends the data.
pub(crate) fn push_fields(
    out: &mut Vec<u8>,
    kind: RecordType,
    class: u16,
    ttl: u32,
    data: impl FnOnce(&mut Vec<u8>),
) {
    let fields = [u16::from(kind), class, (ttl >> 16) as u16, ttl as u16, 0].map(u16::to_be_bytes);
    out.extend_from_slice(fields.as_flattened());
    let start = out.len();
    data(out);
    let length = (out.len() - start) as u16;
    set_u16(out, start - 2, length);
}

/// Appends a record, whose owner has been written, to the section counted at `section`.
pub(crate) fn push_record(out: &mut Vec<u8>, section: usize, settings: &Settings, rdata: Rdata<'_>) {
    push_fields(out, rdata.kind(), CLASS_IN, settings.ttl, |out| rdata.write(settings, out));
    count(out, section);
}

/// Appends the OPT record (RFC 6891, 6.1).
pub(crate) fn push_opt<'a>(
    out: &mut Vec<u8>,
    rcode_high: u8,
    dnssec_ok: bool,
    options: impl IntoIterator<Item = (u16, &'a [u8])>,
) {
    out.push(0);
    let ttl = u32::from(rcode_high) << 24 | u32::from(dnssec_ok) << 15;
    push_fields(out, RecordType::OPT, MAX_UDP_PAYLOAD, ttl, |out| {
        for (code, data) in options {
            out.extend_from_slice([code, data.len() as u16].map(u16::to_be_bytes).as_flattened());
            out.extend_from_slice(data);
        }
    });
    count(out, ADDITIONALS);
}
