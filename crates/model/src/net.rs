//! Pools, the units that they hand out, and the reverse zones that follow from them.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    str::FromStr,
};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    V4,
    V6,
}

impl Family {
    pub fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::V4 } else { Self::V6 }
    }

    fn unit_len(self) -> u8 {
        match self {
            Self::V4 => 32,
            Self::V6 => 64,
        }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::V4 { "IPv4" } else { "IPv6" })
    }
}

/// Why an address or prefix was refused.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadAddress(String);

/// Reads an address in any usual spelling: in brackets, IPv4-mapped, or as its own /32 or /64.
pub fn parse_address(text: &str) -> Result<IpAddr, BadAddress> {
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    let unit = || {
        let net = bare.parse::<IpNet>().ok()?;
        (net.prefix_len() >= Family::of(net.addr()).unit_len()).then(|| net.addr())
    };
    let address = bare.parse::<IpAddr>().ok().or_else(unit);
    address
        .map(|address| address.to_canonical())
        .ok_or_else(|| BadAddress(format!("{text:?} is not an IP address")))
}

/// What a pool hands out: an IPv4 address or an IPv6 /64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Unit(IpAddr);

impl Unit {
    /// The unit that `address` lies in.
    pub fn of(address: IpAddr) -> Self {
        Self(match address.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        })
    }

    /// Its first address.
    pub fn address(self) -> IpAddr {
        self.0
    }

    pub fn family(self) -> Family {
        Family::of(self.0)
    }

    pub fn prefix(self) -> IpNet {
        IpNet::new_assert(self.0, self.family().unit_len())
    }

    /// The address that stands in this unit where `address` stands in its own.
    pub fn counterpart(self, address: IpAddr) -> IpAddr {
        match (address, self.0) {
            (IpAddr::V6(old), IpAddr::V6(new)) => {
                Ipv6Addr::from_bits(new.to_bits() | u128::from(old.to_bits() as u64)).into()
            }
            (_, new) => new,
        }
    }

    /// The unit that follows it, if there is one in its family.
    pub fn next(self) -> Option<Self> {
        Some(Self(match self.0 {
            IpAddr::V4(address) => Ipv4Addr::from_bits(address.to_bits().checked_add(1)?).into(),
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits().checked_add(1 << 64)?).into(),
        }))
    }

    /// An IPv4 address ending in .0 or .255, which some networks drop.
    pub fn is_edge(self) -> bool {
        matches!(self.0, IpAddr::V4(address) if matches!(address.octets()[3], 0 | 255))
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_ipv4() { self.0.fmt(f) } else { self.prefix().fmt(f) }
    }
}

/// A unicast prefix: IPv4 from /8 to /32, or IPv6 from /16 to /64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String, example = "203.0.113.0/24")]
pub struct PoolPrefix(IpNet);

impl PoolPrefix {
    pub fn net(self) -> IpNet {
        self.0
    }

    pub fn family(self) -> Family {
        Family::of(self.0.addr())
    }

    /// The prefix with `_` for `/`, so that it fits in a URL's path.
    pub fn id(self) -> String {
        self.0.to_string().replace('/', "_")
    }

    /// How many units it has.
    pub fn size(self) -> u64 {
        1 << (self.family().unit_len() - self.0.prefix_len())
    }

    /// The unit at `index`, which is below [`Self::size`].
    pub fn unit(self, index: u64) -> Unit {
        Unit(match self.0.addr() {
            IpAddr::V4(first) => Ipv4Addr::from_bits(first.to_bits() + index as u32).into(),
            IpAddr::V6(first) => Ipv6Addr::from_bits(first.to_bits() + (u128::from(index) << 64)).into(),
        })
    }
}

impl FromStr for PoolPrefix {
    type Err = BadAddress;

    fn from_str(text: &str) -> Result<Self, BadAddress> {
        let refuse = |why: String| Err(BadAddress(why));
        let Ok(net) = text.parse::<IpNet>() else {
            return refuse(format!("{text:?} is not a prefix such as 203.0.113.0/24 or 2001:db8::/48"));
        };
        let (lengths, unicast) = match net.addr() {
            IpAddr::V4(address) => (8..=32, !matches!(address.octets()[0], 0 | 127 | 224..)),
            IpAddr::V6(address) => (16..=64, !matches!(address.octets()[0], 0 | 0xfe..)),
        };
        if !lengths.contains(&net.prefix_len()) {
            let family = Family::of(net.addr());
            refuse(format!(
                "an {family} pool is from /{} to /{}, unlike {net}",
                lengths.start(),
                lengths.end()
            ))
        } else if net != net.trunc() {
            refuse(format!("{net} has host bits set; its prefix is {}", net.trunc()))
        } else if !unicast {
            refuse(format!("{net} is not routable unicast space"))
        } else {
            Ok(Self(net))
        }
    }
}

impl TryFrom<String> for PoolPrefix {
    type Error = BadAddress;

    fn try_from(text: String) -> Result<Self, BadAddress> {
        text.parse()
    }
}

impl From<PoolPrefix> for String {
    fn from(prefix: PoolPrefix) -> Self {
        prefix.to_string()
    }
}

impl fmt::Display for PoolPrefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The labels of `prefix`, last octet or nibble first, as reverse DNS and DNS blocklists write them.
pub fn reversed_labels(prefix: IpNet) -> String {
    let length = usize::from(prefix.prefix_len());
    let labels: Vec<String> = match prefix.addr() {
        IpAddr::V4(address) => address.octets()[..length / 8].iter().rev().map(u8::to_string).collect(),
        IpAddr::V6(address) => {
            format!("{:032x}", address.to_bits())[..length / 4].chars().rev().map(String::from).collect()
        }
    };
    labels.join(".")
}

/// The reverse zones of a pool, each with the prefix it covers. A pool longer than /24 lies in its /24's zone.
pub fn reverse_zones(pool: IpNet) -> Vec<(String, IpNet)> {
    let (length, suffix) = match pool {
        IpNet::V4(_) => (pool.prefix_len().next_multiple_of(8).min(24), "in-addr.arpa"),
        IpNet::V6(_) => (pool.prefix_len().next_multiple_of(4), "ip6.arpa"),
    };
    let prefixes = match pool.subnets(length) {
        Ok(subnets) => subnets.collect(),
        Err(_) => vec![IpNet::new_assert(pool.addr(), length).trunc()],
    };
    prefixes.into_iter().map(|prefix| (format!("{}.{suffix}", reversed_labels(prefix)), prefix)).collect()
}

/// Whether an address can be a host's on the internet. Addresses that only carry another inside them are not: those of
/// NAT64, 6to4 and Teredo, and IPv4 addresses in the form of IPv6.
pub fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 0, 0, _]
                | [192, 168, ..]
                | [198, 18 | 19, ..]
        ),
        IpAddr::V6(address) => {
            let [first, second, ..] = address.segments();
            (0x2000..0x4000).contains(&first) && !matches!((first, second), (0x2001, 0) | (0x2002, _))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn zones(pool: &str) -> Vec<String> {
        reverse_zones(pool.parse().unwrap()).into_iter().map(|(name, _)| name).collect()
    }

    #[test]
    fn zones_follow_from_pools() {
        assert_eq!(zones("203.0.113.128/25"), ["113.0.203.in-addr.arpa"]);
        assert_eq!(zones("198.18.0.0/23"), ["0.18.198.in-addr.arpa", "1.18.198.in-addr.arpa"]);
        assert_eq!(zones("198.18.0.0/16"), ["18.198.in-addr.arpa"]);
        assert_eq!(zones("2001:db8::/32"), ["8.b.d.0.1.0.0.2.ip6.arpa"]);
        assert_eq!(zones("2001:db8::/29").len(), 8);
    }

    #[test]
    fn every_spelling_names_one_unit() {
        let unit = |text| Unit::of(parse_address(text).unwrap()).to_string();
        for text in ["2001:DB8:0:1::", "[2001:db8:0:1:ffff:ffff:ffff:ffff]", "2001:0db8:0000:0001::/64"] {
            assert_eq!(unit(text), "2001:db8:0:1::/64");
        }
        for text in ["203.0.113.7", "::ffff:203.0.113.7", "203.0.113.7/32"] {
            assert_eq!(unit(text), "203.0.113.7");
        }
        assert!(parse_address("203.0.113.0/24").is_err());
    }

    #[test]
    fn a_pool_is_a_unicast_prefix() {
        for text in
            ["203.0.113.1/24", "0.0.0.0/0", "224.0.0.0/24", "2001:db8::/65", "::/48", "fe80::/64", "x"]
        {
            assert!(text.parse::<PoolPrefix>().is_err(), "{text}");
        }
        let pool: PoolPrefix = "2001:db8::/32".parse().unwrap();
        assert_eq!(pool.unit(pool.size() - 1).to_string(), "2001:db8:ffff:ffff::/64");
    }
}
