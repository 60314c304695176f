//! What a name server needs to know. Names are ASCII and lower case, with no trailing dot.

use std::{collections::BTreeMap, net::IpAddr};

use glacis_model::{
    names::{APEX, default_label},
    rdata::Rdata,
};
use ipnet::{IpNet, Ipv6Net};
use serde::{Deserialize, Serialize};

use crate::{api::record::Contents, feed::Entry};

/// The zone that lists all the others for secondaries (RFC 9432).
pub const CATALOG_ZONE: &str = "catalog.glacis.invalid";

/// The refresh, retry and expire of every SOA, in seconds. Only secondaries read them.
pub const SOA_TIMERS: [u32; 3] = [3600, 600, 14 * 86_400];

/// Stands where a customer's id would, for the names that are in no customer's part of the domain.
pub const OPERATOR: &str = "";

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
    /// A /64 whose reverse zone the customer's own name servers serve. It hides the PTRs inside it.
    Delegation {
        prefix: Ipv6Net,
        nameservers: Vec<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DnsKey {
    Settings,
    Zone(String),
    Pool(IpNet),
    Ptr(IpAddr),
    Record(String),
    Delegation(Ipv6Net),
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
    /// The addresses of the name servers that are inside the domain.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub glue: BTreeMap<String, Vec<IpAddr>>,
}

impl Settings {
    /// The name that an IPv4 address of a pool has, both ways, until its PTR is set.
    pub fn default_name(&self, ip: IpAddr) -> Option<String> {
        let IpAddr::V4(ip) = ip else { return None };
        Some(format!("{}.{}", default_label(ip), self.domain))
    }

    /// The full name of a label. `owner` is a customer's id, or [`OPERATOR`].
    pub fn record_name(&self, owner: &str, label: &str) -> String {
        let parts = [label, owner, &self.domain].into_iter().filter(|part| ![APEX, OPERATOR].contains(part));
        Vec::from_iter(parts).join(".")
    }

    /// The label that a full name has in `owner`'s part of the domain, if it lies there.
    pub fn label_of<'a>(&self, owner: &str, name: &'a str) -> Option<&'a str> {
        match name.strip_suffix(&self.record_name(owner, APEX))? {
            "" => Some(APEX),
            front => front.strip_suffix('.'),
        }
    }
}

/// The forward domain, a reverse zone or the catalog. The store raises its serial with every change inside it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Zone {
    pub name: String,
    /// The addresses that a reverse zone covers.
    pub prefix: Option<IpNet>,
    pub serial: u32,
}

/// A forward name of a customer or of the operator.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub name: String,
    pub addresses: Vec<IpAddr>,
    /// One TXT record each, of any length.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub txt: Vec<String>,
    /// Its records of all other types.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<Rdata>,
}

impl Record {
    pub fn new(name: String, contents: Contents) -> Self {
        let mut record = Self { name, ..Self::default() };
        for rdata in contents {
            match rdata {
                Rdata::Address(address) => record.addresses.push(address),
                Rdata::Txt(text) => record.txt.push(text),
                other => record.others.push(other),
            }
        }
        record
    }

    /// All its records.
    pub fn contents(&self) -> Contents {
        let (addresses, txt) = (self.addresses.iter().copied(), self.txt.iter().cloned());
        addresses.map(Rdata::Address).chain(txt.map(Rdata::Txt)).chain(self.others.iter().cloned()).collect()
    }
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
            Self::Delegation { prefix, .. } => DnsKey::Delegation(*prefix),
        }
    }
}
