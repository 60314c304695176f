//! Answers a plain UDP query from bytes to bytes, with no allocation.
//!
//! It gives the same response as the handler, less name compression, and leaves to the handler whatever is
//! at all unusual.

use std::net::IpAddr;

use hickory_proto::{op::ResponseCode, rr::RecordType};
use hickory_server::net::xfer::Protocol;

use crate::{
    answer::{Owner, Question, Section, answer},
    gate::{Asked, COOKIE, NSID, Verdict},
    name::first_name,
    respond::Core,
    wire::{self, AA, CLASS_IN, HEADER_LEN, MAX_UDP_PAYLOAD, OPCODE, QR, TC, u16_at},
};

struct Edns<'a> {
    payload: u16,
    dnssec_ok: bool,
    asked: Asked<'a>,
}

/// Makes `out` the response and gives its code, unless the query is one for the handler.
pub(crate) fn respond(core: &Core, query: &[u8], client: IpAddr, out: &mut Vec<u8>) -> Option<ResponseCode> {
    let (question, edns) = parse(query)?;
    let asked = edns.as_ref().map_or(&Asked { cookie: None, nsid: false }, |edns| &edns.asked);
    let admission = core.gate.admit(client, Protocol::Udp, asked);

    wire::begin_response(out, query, &query[HEADER_LEN..][..question.name.len() + 4]);
    let outcome = match admission.verdict {
        Verdict::Answer => answer(&core.data.load(), question, |settings, section, owner, rdata| {
            match owner {
                Owner::Question(offset) => wire::push_pointer(out, offset),
                Owner::Name(name) => out.extend_from_slice(name),
            }
            let section = match section {
                Section::Answer => wire::ANSWERS,
                Section::Authority => wire::AUTHORITIES,
                Section::Additional => wire::ADDITIONALS,
            };
            wire::push_record(out, section, settings, rdata);
        }),
        Verdict::Truncate => {
            out[2] |= TC;
            ResponseCode::NoError.into()
        }
        Verdict::Reject(rcode) => rcode.into(),
    };
    out[2] |= if outcome.authoritative { AA } else { 0 };
    out[3] = outcome.rcode.low();
    if let Some(edns) = &edns {
        wire::push_opt(out, outcome.rcode.high(), edns.dnssec_ok, admission.options());
    }
    // Compressed, it may yet fit. The handler charges the rate limit again, as a large response deserves.
    let room = edns.map_or(0, |edns| edns.payload).clamp(512, MAX_UDP_PAYLOAD);
    (out.len() <= room.into()).then_some(outcome.rcode)
}

fn parse(query: &[u8]) -> Option<(Question<'_>, Option<Edns<'_>>)> {
    let (&[_, _, flags, _, 0, 1, 0, 0, 0, 0, 0, additionals @ ..=1], body) = query.split_first_chunk()?
    else {
        return None;
    };
    let name = first_name(body)?;
    let (fields, rest) = body[name.len()..].split_first_chunk::<4>()?;
    let kind = RecordType::from(u16_at(fields, 0));
    let is_special = matches!(kind, RecordType::OPT | RecordType::TSIG | RecordType::AXFR | RecordType::IXFR);
    if flags & (QR | OPCODE) != 0 || u16_at(fields, 2) != CLASS_IN || is_special {
        return None;
    }
    let edns = match additionals {
        0 if rest.is_empty() => None,
        0 => return None,
        _ => Some(parse_opt(rest)?),
    };
    Some((Question { name, kind, from_secondary: false }, edns))
}

/// An OPT record of version 0, and nothing after it.
fn parse_opt(record: &[u8]) -> Option<Edns<'_>> {
    let (fields @ [0, 0, 41, _, _, _, 0, flags, ..], mut options) = record.split_first_chunk::<11>()? else {
        return None;
    };
    if usize::from(u16_at(fields, 9)) != options.len() {
        return None;
    }
    let mut asked = Asked::default();
    while !options.is_empty() {
        let (head, rest) = options.split_first_chunk::<4>()?;
        let data;
        (data, options) = rest.split_at_checked(u16_at(head, 2).into())?;
        match u16_at(head, 0) {
            NSID => asked.nsid = true,
            COOKIE => asked.cookie = asked.cookie.or(Some(data)),
            _ => {}
        }
    }
    Some(Edns { payload: u16_at(fields, 3), dnssec_ok: flags & 0x80 != 0, asked })
}
