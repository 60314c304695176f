//! Reads an UPDATE message (RFC 2136, 2) as names and records of one customer.

use std::net::{IpAddr, Ipv4Addr};

use glacis_control::{Edit, Prerequisite, Update, UpdateName};
use glacis_model::names::APEX;
use glacis_wire::dns_state::Settings;
use hickory_proto::{
    op::{Message, ResponseCode, UpdateMessage},
    rr::{DNSClass, Name, RData, Record, RecordType},
};
use ipnet::IpNet;

use super::{
    Refusal,
    rdata::{self, text_of},
};
use crate::caller::Caller;

/// The most prerequisites and edits of one update.
const MAX_RECORDS: usize = 1000;

fn malformed<T>(why: &str) -> Result<T, Refusal> {
    Err(Refusal(ResponseCode::FormErr, why.to_owned()))
}

fn refused(why: impl ToString) -> Refusal {
    Refusal(ResponseCode::Refused, why.to_string())
}

/// The zone that an update names.
struct Scope<'a> {
    dns: &'a Settings,
    customer: &'a str,
    zone: &'a Name,
    /// The addresses of a reverse zone.
    prefix: Option<IpNet>,
}

pub(super) async fn read(caller: &Caller, customer: &str, request: &Message) -> Result<Update, Refusal> {
    let [zone] = request.zones() else { return malformed("an update names one zone") };
    if zone.query_type != RecordType::SOA || zone.query_class != DNSClass::IN {
        return malformed("an update's zone has the type SOA and the class IN");
    }
    if request.prerequisites().len() + request.updates().len() > MAX_RECORDS {
        return Err(refused(format!("an update can have {MAX_RECORDS} records; send several")));
    }
    let (dns, name) = (&caller.app.control.policy().dns, text_of(&zone.name));
    // The customer's own part is no zone, but it is what people put into their tools as one.
    let prefix = if name == dns.domain || name == dns.record_name(customer, APEX) {
        None
    } else {
        let served = caller.glance().await?.served_zone(&name).await?.and_then(|zone| zone.prefix);
        let why = format!("{name} is not a zone here; name {} or a reverse zone", dns.domain);
        Some(served.ok_or(Refusal(ResponseCode::NotAuth, why))?)
    };
    let (scope, mut update) = (Scope { dns, customer, zone: &zone.name, prefix }, Update::default());
    for record in request.prerequisites() {
        update.prerequisites.push((scope.name(&record.name)?, prerequisite(record)?));
    }
    for record in request.updates() {
        update.edits.push((scope.name(&record.name)?, edit(record)?));
    }
    Ok(update)
}

impl Scope<'_> {
    fn name(&self, name: &Name) -> Result<UpdateName, Refusal> {
        let text = text_of(name);
        if !self.zone.zone_of(name) {
            return Err(Refusal(
                ResponseCode::NotZone,
                format!("{text} is not in the zone {}", text_of(self.zone)),
            ));
        }
        let Some(prefix) = self.prefix else {
            let own = self.dns.record_name(self.customer, APEX);
            let label = self
                .dns
                .label_of(self.customer, &text)
                .ok_or_else(|| refused(format!("{text} is not under {own}")))?;
            return label.parse().map(UpdateName::Forward).map_err(refused);
        };
        let address = self.address(prefix, name).filter(|address| prefix.contains(address));
        address
            .map(UpdateName::Reverse)
            .ok_or_else(|| refused(format!("{text} is not the reverse name of an address")))
    }

    /// The address whose reverse name this is, in the one spelling that the name servers answer for.
    fn address(&self, prefix: IpNet, name: &Name) -> Option<IpAddr> {
        match prefix {
            // A zone that is smaller than a /24 has any name, and the last octet below it (RFC 2317).
            IpNet::V4(net) if net.prefix_len() > 24 => {
                let (text, [a, b, c, _]) = (text_of(name), net.network().octets());
                let octet = text.strip_suffix(&format!(".{}", text_of(self.zone)))?;
                format!("{a}.{b}.{c}.{octet}").parse::<Ipv4Addr>().ok().map(IpAddr::V4)
            }
            _ => Some(name.parse_arpa_name().ok()?.addr()).filter(|address| Name::from(*address) == *name),
        }
    }
}

/// The type that a record with no data is about; `None` for all types.
fn kind(record: &Record) -> Option<String> {
    Some(record.record_type()).filter(|kind| *kind != RecordType::ANY).map(|kind| kind.to_string())
}

/// RFC 2136, 3.2.
fn prerequisite(record: &Record) -> Result<Prerequisite, Refusal> {
    match (record.dns_class, &record.data, record.ttl) {
        (DNSClass::ANY, RData::Update0(_), 0) => Ok(Prerequisite::Present(kind(record))),
        (DNSClass::NONE, RData::Update0(_), 0) => Ok(Prerequisite::Absent(kind(record))),
        (DNSClass::IN, data, 0) => rdata::read(data).map(Prerequisite::Lists).map_err(refused),
        _ => malformed("a prerequisite has a class, a TTL or data that RFC 2136 does not allow"),
    }
}

/// RFC 2136, 3.4.1. All records are served with one TTL, so that of an added record is not kept.
fn edit(record: &Record) -> Result<Edit, Refusal> {
    match (record.dns_class, &record.data, record.ttl) {
        (DNSClass::ANY, RData::Update0(_), 0) => Ok(Edit::DeleteAll(kind(record))),
        (_, RData::Update0(_), _) => malformed("a record to add or to delete has no data"),
        (DNSClass::IN, data, _) => rdata::read(data).map(Edit::Add).map_err(refused),
        (DNSClass::NONE, data, 0) => rdata::read(data).map(Edit::Delete).map_err(refused),
        _ => malformed("an edit has a class or a TTL that RFC 2136 does not allow"),
    }
}
