//! A transfer of the domain that has only one customer's names. external-dns learns from it what exists.

use glacis_model::names::APEX;
use glacis_wire::dns_state::SOA_TIMERS;
use hickory_proto::{
    ProtoError,
    op::{Message, ResponseCode},
    rr::{DNSClass, RData, Record, RecordType, rdata::SOA},
    serialize::binary::BinEncodable,
};

use super::{
    Refusal, bare_response, encode,
    rdata::{self, name_of, text_of},
};
use crate::{caller::Caller, failure::internal};

/// A message ends with the record that takes it past this many bytes.
const MESSAGE_SIZE: usize = 16 << 10;

/// The messages of the transfer (RFC 5936), not yet signed.
pub(super) async fn own_names(
    caller: &Caller,
    customer: &str,
    request: &Message,
) -> Result<Vec<Vec<u8>>, Refusal> {
    let dns = &caller.app.control.policy().dns;
    let is_own = |name: String| name == dns.domain || name == dns.record_name(customer, APEX);
    let zone = request.queries.first().filter(|query| {
        matches!(query.query_type, RecordType::AXFR | RecordType::IXFR)
            && query.query_class == DNSClass::IN
            && is_own(text_of(&query.name))
    });
    let zone =
        zone.ok_or_else(|| Refusal(ResponseCode::Refused, "a key can transfer only the domain".to_owned()))?;
    let mut db = caller.read().await?;
    let serial = db.served_zone(&dns.domain).await?.map_or(0, |zone| zone.serial);
    let names = db.records_of(&[customer]).await?;
    drop(db);

    let messages = || -> Result<Vec<Message>, ProtoError> {
        let [refresh, retry, expire] = SOA_TIMERS.map(u32::cast_signed);
        let soa = SOA::new(
            name_of(&dns.nameservers[0])?,
            name_of(&dns.hostmaster)?,
            serial,
            refresh,
            retry,
            expire,
            dns.ttl,
        );
        let soa = Record::from_rdata(zone.name.clone(), dns.ttl, RData::SOA(soa));
        let mut empty = bare_response(request, ResponseCode::NoError);
        empty.metadata.authoritative = true;
        let (mut full, mut message, mut size) = (Vec::new(), empty.clone(), 0);
        message.add_answer(soa.clone());
        for ((_, label), contents) in &names {
            let owner = name_of(&dns.record_name(customer, label))?;
            for rdata in contents {
                let record = Record::from_rdata(owner.clone(), dns.ttl, rdata::write(rdata)?);
                size += record.to_bytes()?.len();
                message.add_answer(record);
                if size > MESSAGE_SIZE {
                    full.push(std::mem::replace(&mut message, empty.clone()));
                    size = 0;
                }
            }
        }
        message.add_answer(soa);
        full.push(message);
        Ok(full)
    };
    Ok(messages().map_err(|error| internal(&error))?.iter().map(encode).collect::<Result<_, _>>()?)
}
