//! The data of one record, borrowed from where it is kept.

use std::{
    fmt::{self, Write},
    net::{IpAddr, Ipv4Addr},
};

use glacis_wire::dns_state::SOA_TIMERS;
use hickory_proto::rr::RecordType;

use crate::{
    data::{Host, Settings},
    name::{Dotted, labels, push_default_label},
};

/// Names and texts are in wire format.
#[derive(Clone, Copy)]
pub(crate) enum Rdata<'a> {
    Soa {
        serial: u32,
    },
    Ns(&'a [u8]),
    Ptr(&'a [u8]),
    DefaultPtr(Ipv4Addr),
    Address(IpAddr),
    /// TXT, MX, CNAME, SRV or CAA.
    Other(RecordType, &'a [u8]),
}

impl Host {
    pub(crate) fn rdata(&self) -> impl Iterator<Item = Rdata<'_>> {
        let addresses = self.addresses.iter().map(|&address| Rdata::Address(address));
        addresses.chain(self.others.iter().map(|(kind, data)| Rdata::Other(*kind, data)))
    }

    /// The name that this is an alias of, in wire format.
    pub(crate) fn alias(&self) -> Option<&[u8]> {
        self.others.first().filter(|(kind, _)| *kind == RecordType::CNAME).map(|(_, target)| &target[..])
    }
}

impl Rdata<'_> {
    pub(crate) fn kind(self) -> RecordType {
        match self {
            Self::Soa { .. } => RecordType::SOA,
            Self::Ns(_) => RecordType::NS,
            Self::Ptr(_) | Self::DefaultPtr(_) => RecordType::PTR,
            Self::Address(IpAddr::V4(_)) => RecordType::A,
            Self::Address(IpAddr::V6(_)) => RecordType::AAAA,
            Self::Other(kind, _) => kind,
        }
    }

    /// Appends the data in wire format, uncompressed.
    pub(crate) fn write(self, settings: &Settings, out: &mut Vec<u8>) {
        match self {
            Self::Soa { serial } => {
                out.extend_from_slice(&settings.nameservers[0]);
                out.extend_from_slice(&settings.hostmaster);
                let [refresh, retry, expire] = SOA_TIMERS;
                let numbers = [serial, refresh, retry, expire, settings.ttl].map(u32::to_be_bytes);
                out.extend_from_slice(numbers.as_flattened());
            }
            Self::Ns(wire) | Self::Ptr(wire) | Self::Other(_, wire) => out.extend_from_slice(wire),
            Self::DefaultPtr(address) => {
                push_default_label(out, address);
                out.extend_from_slice(&settings.domain);
            }
            Self::Address(IpAddr::V4(address)) => out.extend_from_slice(&address.octets()),
            Self::Address(IpAddr::V6(address)) => out.extend_from_slice(&address.octets()),
        }
    }

    /// Writes the data as a zone file has it.
    pub(crate) fn present(self, settings: &Settings, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Soa { serial } => {
                let (primary, mailbox) = (Dotted(&settings.nameservers[0]), Dotted(&settings.hostmaster));
                let [refresh, retry, expire] = SOA_TIMERS;
                write!(f, "{primary} {mailbox} {serial} {refresh} {retry} {expire} {}", settings.ttl)
            }
            Self::Ns(_) | Self::Ptr(_) | Self::DefaultPtr(_) => {
                let mut name = Vec::new();
                self.write(settings, &mut name);
                write!(f, "{}", Dotted(&name))
            }
            Self::Address(address) => write!(f, "{address}"),
            Self::Other(RecordType::TXT, strings) => {
                f.write_char('"')?;
                for (index, string) in labels(strings).enumerate() {
                    f.write_str(if index == 0 { "" } else { "\" \"" })?;
                    string.iter().try_for_each(|&byte| match byte {
                        b'"' | b'\\' | ..b' ' | 0x7f.. => write!(f, "\\{byte:03}"),
                        _ => f.write_char(byte.into()),
                    })?;
                }
                f.write_char('"')
            }
            Self::Other(RecordType::CAA, data) => {
                let (tag, value) = data[2..].split_at(data[1].into());
                write!(
                    f,
                    "{} {} \"{}\"",
                    data[0],
                    String::from_utf8_lossy(tag),
                    String::from_utf8_lossy(value)
                )
            }
            Self::Other(kind, data) => {
                let (numbers, name) = data.split_at(match kind {
                    RecordType::MX => 2,
                    RecordType::SRV => 6,
                    _ => 0,
                });
                numbers
                    .as_chunks()
                    .0
                    .iter()
                    .try_for_each(|number| write!(f, "{} ", u16::from_be_bytes(*number)))?;
                if name == [0] { f.write_char('.') } else { write!(f, "{}", Dotted(name)) }
            }
        }
    }
}
