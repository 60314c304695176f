//! Values as people and spreadsheets write them.

use std::{net::IpAddr, str::FromStr};

use glacis_model::{names::HostName, net::parse_address};
use glacis_wire::api::{address::SmtpState, import::Status};
use ipnet::IpNet;

use crate::quote;

/// Values separated by spaces, commas or semicolons.
pub(crate) fn list<T, E>(text: &str, parse: impl Fn(&str) -> Result<T, E>) -> Result<Vec<T>, E> {
    text.split(|c: char| c.is_whitespace() || ",;|".contains(c))
        .filter(|item| !item.is_empty())
        .map(parse)
        .collect()
}

/// A whole number, which may have been saved as `10.0` or `1.00E+01`. `1.000` may be a thousand, and is refused.
fn whole<T: FromStr>(text: &str) -> Option<T> {
    text.parse::<f64>().ok().filter(|_| !text.ends_with(".000"))?.to_string().parse().ok()
}

pub(crate) fn vlan(text: &str) -> Result<u16, String> {
    whole(text).ok_or_else(|| format!("{} is not a number from 1 to 4094", quote(text)))
}

pub(crate) fn gbps(text: &str) -> Result<u32, String> {
    let lower = text.to_lowercase();
    let units = ["gbit/s", "gbps", "gb/s", "gbit", "gbe", "gb", "g"];
    let number = units.iter().find_map(|unit| lower.strip_suffix(unit)).unwrap_or(&lower);
    whole(number.trim()).ok_or_else(|| format!("{} is not a speed in Gbit/s, such as 10", quote(text)))
}

/// An address, alone or with the mask of its subnet, as NetBox has it.
pub(crate) fn interface(text: &str) -> Result<IpAddr, String> {
    let masked = text.parse::<IpNet>().map(|net| net.addr().to_canonical());
    masked.or_else(|_| parse_address(text)).map_err(|_| format!("{} is not an IP address", quote(text)))
}

/// An address, alone or with a mask. A prefix that must mean a whole network is refused.
pub(crate) fn address(text: &str) -> Result<IpAddr, String> {
    match text.parse::<IpNet>() {
        Ok(net) if net == net.trunc() && net.prefix_len() < if net.addr().is_ipv4() { 31 } else { 64 } => {
            Err(format!("{net} is a network; give each IPv4 address or /64 a row, or use the pool column"))
        }
        _ => interface(text),
    }
}

pub(crate) fn smtp(text: &str) -> Result<SmtpState, String> {
    match text.to_lowercase().as_str() {
        "open" | "yes" | "y" | "true" | "1" | "1.0" | "allowed" => Ok(SmtpState::Open),
        "closed" | "no" | "n" | "false" | "0" | "0.0" | "blocked" => Ok(SmtpState::Closed),
        "requested" => Ok(SmtpState::Requested),
        "refused" => Ok(SmtpState::Refused),
        _ => Err(format!("{} is not one of open, closed, requested and refused", quote(text))),
    }
}

/// A status, or `None` for one that the rest of the row implies.
pub(crate) fn status(text: &str) -> Result<Option<Status>, String> {
    match text.to_lowercase().as_str() {
        "active" | "leased" => Ok(None),
        "draining" => Ok(Some(Status::Draining)),
        "reserved" => Ok(Some(Status::Reserved)),
        "held" => Ok(Some(Status::Held)),
        "conflicting" => Ok(Some(Status::Conflicting)),
        _ => Err(format!("{} is not one of active, reserved, held, draining and conflicting", quote(text))),
    }
}

/// Whether a flag of NetBox or phpIPAM is set.
pub(crate) fn is_yes(text: &str) -> bool {
    !["false", "no", "n", "f", "0", "0.0", "✘"].contains(&text.to_lowercase().as_str())
}

/// A name that a PTR can point at.
pub(crate) fn ptr(text: &str) -> Result<HostName, String> {
    let name = text.parse::<HostName>().map_err(|_| format!("{} is not a host name", quote(text)))?;
    if name.contains('.') { Ok(name) } else { Err(format!("{} has no domain", quote(text))) }
}
