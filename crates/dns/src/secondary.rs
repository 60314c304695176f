//! The `[[dns.secondaries]]` tables: who may transfer zones, and who hears of changes.

use std::net::{IpAddr, SocketAddr};

use glacis_tsig::Key as TsigKey;
use ipnet::IpNet;
use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Vec<Secondary>")]
pub(crate) struct Secondaries(Vec<Secondary>);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Secondary {
    /// Where its requests may come from.
    allow: Vec<Network>,
    /// With a key, its requests must be signed too.
    pub key: Option<TsigKey>,
    #[serde(default)]
    pub notify: Vec<Target>,
    /// The address that it knows this server by.
    pub notify_from: Option<IpAddr>,
}

/// A prefix, or one address.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Network(IpNet);

/// An address, with port 53 unless it has another.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Target(pub SocketAddr);

impl Secondaries {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Secondary> {
        self.0.iter()
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &TsigKey> {
        self.iter().filter_map(|secondary| secondary.key.as_ref())
    }

    /// Whether a request from `client`, signed with `key` or not at all, is a secondary's.
    pub(crate) fn admit(&self, client: IpAddr, key: Option<&TsigKey>) -> bool {
        self.iter().any(|secondary| {
            secondary.allow.iter().any(|network| network.0.contains(&client))
                && secondary.key.as_ref().is_none_or(|needed| key.map(TsigKey::name) == Some(needed.name()))
        })
    }
}

impl TryFrom<Vec<Secondary>> for Secondaries {
    type Error = String;

    fn try_from(list: Vec<Secondary>) -> Result<Self, String> {
        let all = Self(list);
        let clashes = |key: &&TsigKey| all.keys().any(|other| other.name() == key.name() && other != *key);
        if let Some(key) = all.keys().find(clashes) {
            return Err(format!("two different keys have the name {}", key.name()));
        }
        for secondary in all.iter() {
            if let Some(from) = secondary.notify_from
                && let Some(Target(to)) = secondary.notify.iter().find(|to| to.0.is_ipv4() != from.is_ipv4())
            {
                return Err(format!("a NOTIFY cannot go from {from} to {to}: use one table for each family"));
            }
        }
        Ok(all)
    }
}

impl TryFrom<String> for Network {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        network.map(Self).map_err(|_| format!("{text:?} is neither an IP address nor a prefix"))
    }
}

impl TryFrom<String> for Target {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let target = text.parse().or_else(|_| text.parse().map(|address| SocketAddr::new(address, 53)));
        target.map(Self).map_err(|_| format!("{text:?} is not an IP address, with or without a port"))
    }
}
