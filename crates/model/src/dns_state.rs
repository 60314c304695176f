//! What a name server needs to know. Names are ASCII and lower case, with no trailing dot.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::feed::Entry;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DnsEntry {
    Settings(Settings),
    Zone(Zone),
    /// Every IPv4 address of a pool has a default name; the name server derives them.
    Pool {
        prefix: IpNet,
    },
    /// A PTR that was set; it replaces the default one.
    Ptr {
        address: IpAddr,
        name: String,
    },
    Record(Record),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DnsKey {
    Settings,
    Zone(String),
    Pool(IpNet),
    Ptr(IpAddr),
    Record(String),
}

/// What all zones share.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub domain: String,
    /// The first is the SOA's primary.
    pub nameservers: Vec<String>,
    /// The SOA's mailbox, as a name.
    pub hostmaster: String,
    /// Seconds, for answers and for negative answers.
    pub ttl: u32,
}

/// The forward domain or a reverse zone. The store raises its serial with every change inside it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Zone {
    pub name: String,
    /// The addresses that a reverse zone covers.
    pub prefix: Option<IpNet>,
    pub serial: u32,
}

/// A customer's forward name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub name: String,
    pub addresses: Vec<IpAddr>,
}

impl Entry for DnsEntry {
    type Key = DnsKey;

    fn key(&self) -> DnsKey {
        match self {
            Self::Settings(_) => DnsKey::Settings,
            Self::Zone(zone) => DnsKey::Zone(zone.name.clone()),
            Self::Pool { prefix } => DnsKey::Pool(*prefix),
            Self::Ptr { address, .. } => DnsKey::Ptr(*address),
            Self::Record(record) => DnsKey::Record(record.name.clone()),
        }
    }
}
