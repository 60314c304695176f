//! The `[dns]` table.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    num::{NonZeroU8, NonZeroU16},
    thread,
};

use glacis_model::names::InterfaceName;
use serde::{Deserialize, Deserializer, de::Error};

use crate::{cookie::CookieSecret, secondary::Secondaries};

/// Few hosts need more, and each costs a socket for every address.
const MAX_DEFAULT_THREADS: usize = 8;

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
    /// Threads for each address of `listen`, and at most this many for each interface of `xdp`.
    pub udp_threads: NonZeroU8,
    /// The interfaces on which plain UDP queries are answered over AF_XDP.
    pub xdp: BTreeSet<InterfaceName>,
    /// What the server calls itself when asked (RFC 5001); empty for nothing.
    #[serde(deserialize_with = "nsid")]
    pub nsid: Option<String>,
    /// Servers behind one address share it, so that each accepts the others' cookies.
    pub(crate) cookie_secret: CookieSecret,
    pub(crate) secondaries: Secondaries,
}

impl Default for Config {
    fn default() -> Self {
        let cores = thread::available_parallelism().map_or(1, usize::from).min(MAX_DEFAULT_THREADS);
        Self {
            listen: vec![(Ipv4Addr::UNSPECIFIED, 53).into(), (Ipv6Addr::UNSPECIFIED, 53).into()],
            rate_limit: 1000,
            tcp_connections: const { NonZeroU16::new(256).unwrap() },
            tcp_timeout_seconds: const { NonZeroU16::new(10).unwrap() },
            udp_threads: NonZeroU8::new(cores as u8).unwrap_or(NonZeroU8::MIN),
            xdp: BTreeSet::new(),
            nsid: None,
            cookie_secret: CookieSecret::random(),
            secondaries: Secondaries::default(),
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

fn nsid<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let nsid = String::deserialize(deserializer)?;
    if nsid.len() > 63 {
        return Err(D::Error::custom("nsid takes at most 63 bytes"));
    }
    Ok(Some(nsid))
}
