//! Between hickory's records and ours.

use glacis_control::UpdateData;
use glacis_model::{names::Target, rdata::Rdata};
use hickory_proto::{
    ProtoError,
    rr::{
        Name, RData,
        rdata::{CAA, CNAME, MX, SRV, TXT},
    },
};

/// A name in lower case with no final dot. What no stored name could have comes out escaped, and so matches none.
pub(super) fn text_of(name: &Name) -> String {
    let plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_*/".contains(byte);
    let character =
        |byte: &u8| if plain(byte) { char::from(*byte).to_string() } else { format!("\\{byte:03}") };
    let labels = name.iter().map(|label| String::from_iter(label.iter().map(character)));
    Vec::from_iter(labels).join(".").to_ascii_lowercase()
}

pub(super) fn name_of(text: &str) -> Result<Name, ProtoError> {
    Name::from_labels(text.split('.').filter(|label| !label.is_empty()).map(str::as_bytes))
}

/// The data of a record that a client sent, or why no name can have it.
pub(super) fn read(data: &RData) -> Result<UpdateData, String> {
    let server = |name: &Name| if name.is_root() { ".".to_owned() } else { text_of(name) };
    let text = match data {
        RData::PTR(target) => {
            return text_of(target).parse().map(UpdateData::Ptr).map_err(|why| why.to_string());
        }
        RData::A(address) => format!("A {address}"),
        RData::AAAA(address) if address.to_ipv4_mapped().is_none() => format!("AAAA {address}"),
        RData::AAAA(address) => {
            return Err(format!("{address} is an IPv4 address, which goes into an A record"));
        }
        // SPF and DKIM join a record's strings, and the name server splits a long text again.
        RData::TXT(strings) => {
            format!(
                "TXT {}",
                String::from_utf8(strings.txt_data.concat()).map_err(|_| "a text is not UTF-8")?
            )
        }
        RData::MX(mx) => format!("MX {} {}", mx.preference, server(&mx.exchange)),
        RData::CNAME(target) => format!("CNAME {}", text_of(target)),
        RData::SRV(srv) => {
            format!("SRV {} {} {} {}", srv.priority, srv.weight, srv.port, server(&srv.target))
        }
        RData::CAA(caa) => {
            format!("CAA {} {} \"{}\"", caa.flags(), caa.tag, String::from_utf8_lossy(&caa.value))
        }
        other => {
            let kind = other.record_type();
            return Err(format!("the types are A, AAAA, TXT, MX, CNAME, SRV, CAA and PTR, and not {kind}"));
        }
    };
    text.parse::<Rdata>().map(UpdateData::Forward).map_err(|why| why.to_string())
}

pub(super) fn write(rdata: &Rdata) -> Result<RData, ProtoError> {
    let server = |target: &Option<Target>| name_of(target.as_deref().unwrap_or_default());
    Ok(match rdata {
        Rdata::Address(address) => (*address).into(),
        Rdata::Txt(text) => {
            RData::TXT(TXT::try_new(text.as_bytes().chunks(255)).map_err(|why| why.to_string())?)
        }
        Rdata::Mx(mx) => RData::MX(MX::new(mx.preference, server(&mx.exchange)?)),
        Rdata::Cname(target) => RData::CNAME(CNAME(name_of(target)?)),
        Rdata::Srv(srv) => RData::SRV(SRV::new(srv.priority, srv.weight, srv.port, server(&srv.target)?)),
        Rdata::Caa(caa) => {
            let ((flags, tag, value), mut record) = (caa.parts(), CAA::new_issue(false, None, Vec::new()));
            (record.issuer_critical, record.reserved_flags) = (flags & 0x80 != 0, flags & 0x7f);
            (record.tag, record.value) = (tag.to_owned(), value.into());
            RData::CAA(record)
        }
    })
}
