//! A whole zone over many messages (RFC 5936). IXFR gets the same (RFC 1995, 4).

use std::{iter, sync::Arc};

use hickory_proto::{
    op::OpCode,
    rr::{DNSClass, RData, RecordType},
};
use hickory_server::{net::xfer::Protocol, server::Request};

use crate::{
    contents::Contents,
    data::Data,
    name::{Key, first_name},
    rdata::Rdata,
    wire::{self, AA},
};

/// A message ends with the record that takes it past this.
const MESSAGE_SIZE: usize = 16 << 10;

pub(crate) struct Transfer {
    pub contents: Contents,
    /// The header and the question, with which every message begins.
    start: Vec<u8>,
    edns: bool,
}

impl Transfer {
    /// The transfer that answers `request`, if it asks over TCP for a zone that the client lacks.
    pub(crate) fn requested(data: &Arc<Data>, request: &Request) -> Option<Self> {
        let [query] = request.queries.queries() else { return None };
        let is_plain = request.metadata.op_code == OpCode::Query && request.version() == 0;
        if !is_plain || request.protocol() != Protocol::Tcp || query.query_class() != DNSClass::IN {
            return None;
        }
        let key = Key::from_wire(first_name(request.queries.as_bytes())?);
        let serial = data.zones.get(key.as_bytes())?.serial;
        let up_to_date = request.authorities.iter().any(|record| match &record.data {
            // Serials wrap around (RFC 1982).
            RData::SOA(theirs) => theirs.serial.wrapping_sub(serial).cast_signed() >= 0,
            _ => false,
        });
        match query.query_type() {
            RecordType::AXFR => {}
            RecordType::IXFR if !up_to_date => {}
            _ => return None,
        }
        let mut start = Vec::new();
        wire::begin_response(&mut start, request.as_slice(), request.queries.as_bytes());
        start[2] |= AA;
        Some(Self { contents: Contents::of(data.clone(), key)?, start, edns: request.edns.is_some() })
    }

    /// Each is written only when it is asked for.
    pub(crate) fn messages(&self) -> impl Iterator<Item = Vec<u8>> + Send {
        let closing = (Vec::new(), Rdata::Soa { serial: self.contents.zone.serial });
        let mut records = self.contents.records().chain([closing]).peekable();
        iter::from_fn(move || {
            records.peek()?;
            let mut message = self.start.clone();
            while message.len() < MESSAGE_SIZE
                && let Some((owner, rdata)) = records.next()
            {
                message.extend_from_slice(&owner);
                wire::push_pointer(&mut message, 0);
                wire::push_record(&mut message, wire::ANSWERS, &self.contents.settings, rdata);
            }
            if self.edns {
                wire::push_opt(&mut message, 0, false, []);
            }
            Some(message)
        })
    }
}
