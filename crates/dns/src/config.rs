//! The `[dns]` table.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    num::NonZeroU16,
};

use serde::{Deserialize, Deserializer, de::Error};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// Each serves UDP and TCP.
    #[serde(deserialize_with = "addresses")]
    pub listen: Vec<SocketAddr>,
    /// Full UDP responses a second for one client network; 0 is no limit.
    pub rate_limit: u32,
    /// Open connections for each address of `listen`.
    pub tcp_connections: NonZeroU16,
    /// How long a connection may take to send a query and read its answer.
    pub tcp_timeout_seconds: NonZeroU16,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: vec![(Ipv4Addr::UNSPECIFIED, 53).into(), (Ipv6Addr::UNSPECIFIED, 53).into()],
            rate_limit: 1000,
            tcp_connections: const { NonZeroU16::new(256).unwrap() },
            tcp_timeout_seconds: const { NonZeroU16::new(10).unwrap() },
        }
    }
}

fn addresses<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<SocketAddr>, D::Error> {
    let addresses = Vec::<SocketAddr>::deserialize(deserializer)?;
    if addresses.is_empty() {
        return Err(D::Error::custom("listen needs at least one address"));
    }
    for (index, address) in addresses.iter().enumerate() {
        if address.port() != 0 && addresses[..index].contains(address) {
            return Err(D::Error::custom(format!("listen has {address} twice")));
        }
    }
    Ok(addresses)
}
