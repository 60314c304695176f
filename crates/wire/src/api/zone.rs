//! The zones that the name servers serve.

use std::{fmt, str::FromStr};

use glacis_model::net::reverse_zones;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::dns_state::Settings;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Zone {
    /// The zone's name.
    pub name: String,
    /// What it is for.
    pub kind: ZoneKind,
    /// The addresses that a reverse zone covers.
    #[schema(value_type = Option<String>)]
    pub prefix: Option<IpNet>,
    /// The serial in its SOA.
    pub serial: u32,
    /// The records to ask for in the parent zone, as lines of a zone file.
    pub delegation: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ZoneKind {
    Forward,
    Reverse,
    /// The reverse zone of a pool smaller than a /24 (RFC 2317).
    Classless,
    /// Lists the others for secondaries (RFC 9432).
    Catalog,
}

impl Zone {
    /// What the parent must publish for resolvers to reach the zone.
    pub fn records_for_parent(&self, settings: &Settings) -> Vec<String> {
        let name = &self.name;
        let mut lines =
            Vec::from_iter(settings.nameservers.iter().map(|server| format!("{name}. IN NS {server}.")));
        match (self.kind, self.prefix) {
            (ZoneKind::Catalog, _) => lines.clear(),
            (ZoneKind::Forward, _) => {
                for (server, addresses) in &settings.glue {
                    for address in addresses {
                        lines.push(format!(
                            "{server}. IN {} {address}",
                            if address.is_ipv4() { "A" } else { "AAAA" }
                        ));
                    }
                }
            }
            (ZoneKind::Classless, Some(IpNet::V4(pool))) => {
                let parent = parent_zone(pool.into());
                for octet in pool.network().octets()[3]..=pool.broadcast().octets()[3] {
                    let alias = format!("{octet}.{parent}");
                    if alias != *name {
                        lines.push(format!("{alias}. IN CNAME {octet}.{name}."));
                    }
                }
            }
            _ => {}
        }
        lines
    }
}

/// The zone of the /24 that a smaller pool lies in.
pub fn parent_zone(pool: IpNet) -> String {
    reverse_zones(pool).swap_remove(0).0
}

/// The name that the holder of a /24 gave to a smaller pool's zone: one label under the /24's own name, such
/// as `0/25` or `0-127`, or a full name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(example = "0/25")]
pub struct ClasslessName(String);

impl ClasslessName {
    /// The full name of the zone of `pool`, or why it cannot have this one.
    pub fn for_pool(&self, pool: IpNet) -> Result<String, String> {
        let (IpNet::V4(net), 25..) = (pool, pool.prefix_len()) else {
            return Err("only an IPv4 pool smaller than a /24 has a zone name of its own".to_owned());
        };
        let (parent, first) = (parent_zone(pool), net.network().octets()[3]);
        match self.0.split_once('.').unwrap_or((&self.0, &parent)) {
            (label, rest) if rest == parent && label.parse::<u8>().is_ok_and(|octet| octet != first) => {
                Err(format!(
                    "{label}.{parent} is the name of an address; of the pool's, only {first} can be used"
                ))
            }
            (label, rest) if rest == parent => Ok(format!("{label}.{parent}")),
            _ if self.0.ends_with(".arpa") || self.0.ends_with(".invalid") => {
                Err(format!("expected one label under {parent}, unlike {self}"))
            }
            _ => Ok(self.0.clone()),
        }
    }
}

impl FromStr for ClasslessName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_/".contains(&byte);
        // An octet's label must fit before it.
        let valid = name.len() <= 249
            && name.split('.').all(|label| (1..=63).contains(&label.len()) && label.bytes().all(plain));
        valid
            .then_some(Self(name))
            .ok_or("expected a zone name of letters, digits, hyphens and slashes, such as 0/25")
    }
}

impl TryFrom<String> for ClasslessName {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for ClasslessName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_classless_zone_is_under_its_own_24_or_outside_arpa() {
        let full =
            |name: &str, pool: &str| name.parse::<ClasslessName>().ok()?.for_pool(pool.parse().unwrap()).ok();
        for (name, expected) in [
            ("64/26", Some("64/26.2.0.192.in-addr.arpa")),
            ("64", Some("64.2.0.192.in-addr.arpa")),
            ("64-127.2.0.192.IN-ADDR.ARPA.", Some("64-127.2.0.192.in-addr.arpa")),
            ("rev.example.net", Some("rev.example.net")),
            ("65", None),
            ("2.0.192.in-addr.arpa", None),
            ("64/26.3.0.192.in-addr.arpa", None),
            ("a b", None),
            ("", None),
        ] {
            assert_eq!(full(name, "192.0.2.64/26").as_deref(), expected, "{name}");
        }
        assert_eq!([full("a", "192.0.2.0/24"), full("a", "2001:db8::/48")], [None, None]);
    }
}

/// Where forward names are.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Domain {
    /// A customer's names end in its id and this domain.
    pub domain: String,
    /// The servers that answer for it, and take dynamic updates.
    pub nameservers: Vec<String>,
}
