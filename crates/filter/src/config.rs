//! The `[filter]` section.

use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
    path::PathBuf,
};

use glacis_wire::filter_state::Mode;
use ipnet::IpNet;
use serde::{Deserialize, Deserializer, de::Error as _};

use crate::{
    error::Error,
    interface::{self, PortSpec, Roles, Uplink},
    uplinks::{
        self,
        config::{DivertConfig, FlowSpecConfig, number},
    },
};

pub(crate) const MOST_MACHINES: u32 = 65_536;
const FLOWS: std::ops::RangeInclusive<u32> = 64..=1 << 20;
const SHARED_FLOWS: std::ops::RangeInclusive<u32> = 1 << 14..=1 << 28;
const NEAR_PERCENT: u32 = 80;
const SATURATED_PERCENT: u32 = 90;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub site: String,
    #[serde(default)]
    pub(crate) uplinks: Vec<PortSpec>,
    #[serde(default)]
    pub(crate) customer_ports: Vec<PortSpec>,
    #[serde(default = "default_pin_dir")]
    pub(crate) pin_dir: PathBuf,
    /// The operator's own addresses, which may send from a customer port.
    #[serde(default, deserialize_with = "prefixes")]
    pub infrastructure: Vec<IpNet>,
    /// The operator's own addresses that may also send to port 25.
    #[serde(default, deserialize_with = "prefixes")]
    pub(crate) infrastructure_smtp: Vec<IpNet>,
    /// Sources that are dropped when they arrive from an uplink.
    #[serde(default, deserialize_with = "prefixes")]
    pub bogons: Vec<IpNet>,
    #[serde(default)]
    pub mode: Mode,
    /// Where the site's other routers listen.
    #[serde(default)]
    pub peers: Vec<SocketAddr>,
    /// Where this router listens for its peers. By default, on every address at the first peer's port.
    pub(crate) peer_listen: Option<SocketAddr>,
    /// Keep a route to each lease's addresses.
    #[serde(default)]
    pub(crate) install_routes: bool,
    /// Attach in the kernel's generic mode where a driver has no XDP of its own.
    #[serde(default)]
    pub(crate) generic_xdp: bool,
    /// How many machines the maps hold at first. They grow when that is too few.
    #[serde(default = "default_max_machines")]
    pub max_machines: u32,
    /// The size of each machine's own flow table.
    pub flows_per_machine: Option<u32>,
    /// The size of the flow table that all machines share.
    pub shared_flows: Option<u32>,
    /// How long an alarm and its rules outlast a flood.
    #[serde(default = "default_stand_down")]
    pub stand_down_seconds: u32,
    /// The router's own addresses have the ceilings of a port of this many Gbit/s. With 0 they have none.
    #[serde(default = "default_own_gbps")]
    pub own_gbps: u32,
    /// What each uplink can carry, by its name, where that is not the speed of its link.
    #[serde(default)]
    pub(crate) uplink_gbps: BTreeMap<String, f64>,
    #[serde(default = "number::<NEAR_PERCENT>")]
    pub(crate) uplink_near_percent: u32,
    #[serde(default = "number::<SATURATED_PERCENT>")]
    pub(crate) uplink_saturated_percent: u32,
    /// Where the other sites probe this router. Unless set, at a public address of each family.
    pub(crate) probe_addresses: Option<Vec<IpAddr>>,
    pub(crate) flowspec: Option<FlowSpecConfig>,
    pub(crate) divert: Option<DivertConfig>,
    /// The interfaces on which the name server of the same process answers over AF_XDP. They come from `[dns]`.
    #[serde(skip)]
    pub dns_xdp: Vec<String>,
}

impl Config {
    /// The keys that a running filter can take anew. The others need a restart.
    pub const RELOADABLE: [&str; 14] = [
        "uplinks",
        "customer_ports",
        "infrastructure",
        "infrastructure_smtp",
        "bogons",
        "mode",
        "install_routes",
        "generic_xdp",
        "stand_down_seconds",
        "own_gbps",
        "uplink_gbps",
        "uplink_near_percent",
        "uplink_saturated_percent",
        "probe_addresses",
    ];

    /// The defaults, with no interfaces: enough to judge packets away from a router.
    pub fn offline(site: &str) -> Self {
        Self {
            site: site.to_owned(),
            uplinks: Vec::new(),
            customer_ports: Vec::new(),
            pin_dir: default_pin_dir(),
            infrastructure: Vec::new(),
            infrastructure_smtp: Vec::new(),
            bogons: Vec::new(),
            mode: Mode::Enforce,
            peers: Vec::new(),
            peer_listen: None,
            install_routes: false,
            generic_xdp: false,
            max_machines: default_max_machines(),
            flows_per_machine: None,
            shared_flows: None,
            stand_down_seconds: default_stand_down(),
            own_gbps: default_own_gbps(),
            uplink_gbps: BTreeMap::new(),
            uplink_near_percent: NEAR_PERCENT,
            uplink_saturated_percent: SATURATED_PERCENT,
            probe_addresses: None,
            flowspec: None,
            dns_xdp: Vec::new(),
            divert: None,
        }
    }

    /// The roles on each interface, by its name.
    pub(crate) fn interfaces(&self) -> Result<BTreeMap<String, Roles>, Error> {
        interface::plan(&self.uplinks, &self.customer_ports)
    }

    pub(crate) fn uplink_list(&self) -> Result<Vec<Uplink>, Error> {
        Ok(self.interfaces()?.iter().flat_map(|(name, roles)| roles.uplinks(name)).collect())
    }

    pub(crate) fn feed_path(&self) -> String {
        format!("/v1/feeds/sites/{}", self.site)
    }

    /// `None` for a router with no peers.
    pub fn peer_address(&self) -> Option<SocketAddr> {
        let first = self.peers.first()?;
        let any: IpAddr =
            if self.peers.iter().all(SocketAddr::is_ipv4) { [0; 4].into() } else { [0u16; 8].into() };
        Some(self.peer_listen.unwrap_or((any, first.port()).into()))
    }

    pub fn validate(&self) -> Result<(), Error> {
        let is_label = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        let problem = if self.site.is_empty() || self.site.len() > 63 || !self.site.bytes().all(is_label) {
            format!("site is {:?}; a site's id takes lower-case letters, digits and hyphens", self.site)
        } else if self.uplinks.is_empty() && self.customer_ports.is_empty() {
            "names no interface: set uplinks and customer_ports".to_owned()
        } else if !self.pin_dir.is_absolute() {
            format!("pin_dir is {:?}; it takes an absolute path", self.pin_dir)
        } else if !(1..=MOST_MACHINES).contains(&self.max_machines) {
            format!("max_machines takes 1 to {MOST_MACHINES}")
        } else if self
            .flows_per_machine
            .is_some_and(|flows| !FLOWS.contains(&flows) || !flows.is_power_of_two())
        {
            format!("flows_per_machine takes a power of two from {} to {}", FLOWS.start(), FLOWS.end())
        } else if self
            .shared_flows
            .is_some_and(|flows| !SHARED_FLOWS.contains(&flows) || !flows.is_power_of_two())
        {
            format!(
                "shared_flows takes a power of two from {} to {}",
                SHARED_FLOWS.start(),
                SHARED_FLOWS.end()
            )
        } else if !(1..=3600).contains(&self.stand_down_seconds) {
            "stand_down_seconds takes 1 to 3600".to_owned()
        } else if self.peer_listen.is_some() && self.peers.is_empty() {
            "has peer_listen and no peers".to_owned()
        } else if let Some(twice) = self
            .peers
            .iter()
            .enumerate()
            .find_map(|(at, peer)| self.peers[..at].contains(peer).then_some(peer))
        {
            format!("peers has {twice} twice")
        } else if let Some(all) = self.bogons.iter().find(|bogon| bogon.prefix_len() == 0) {
            format!("bogons has {all}, which would drop everything")
        } else {
            return self.interfaces().and_then(|_| uplinks::config::validate(self));
        };
        Err(Error::Config(problem))
    }
}

/// A bare address stands for itself, and host bits are ignored.
fn prefixes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<IpNet>, D::Error> {
    let parse = |text: &String| {
        let prefix = text.trim().parse::<IpNet>().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
        prefix
            .map(|prefix| prefix.trunc())
            .map_err(|_| D::Error::custom(format!("{text:?} is not an address or prefix")))
    };
    Vec::<String>::deserialize(deserializer)?.iter().map(parse).collect()
}

fn default_pin_dir() -> PathBuf {
    "/sys/fs/bpf/glacis".into()
}

fn default_max_machines() -> u32 {
    1024
}

fn default_own_gbps() -> u32 {
    1
}

fn default_stand_down() -> u32 {
    30
}
