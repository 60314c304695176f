//! Reverse and forward DNS records.

use std::{collections::BTreeSet, net::IpAddr};

use glacis_model::{
    names::{HostName, Target},
    rdata::{Caa, Mx, Rdata, Srv},
};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The most PTRs in one /64.
pub const MAX_PTRS_PER_PREFIX: u64 = 10_000;
/// The most forward names of one customer, or of the operator.
pub const MAX_RECORDS_PER_CUSTOMER: u64 = 10_000;
/// The most addresses behind one forward name.
pub const MAX_ADDRESSES_PER_RECORD: usize = 64;
/// The most TXT records of one forward name.
pub const MAX_TXT_PER_RECORD: usize = 16;
/// The most bytes in all of them together.
pub const MAX_TXT_BYTES: usize = 4096;
/// The most MX records of one forward name, and also the most SRV and the most CAA.
pub const MAX_RRSET: usize = 64;
/// The most name servers of a delegated /64.
pub const MAX_NAMESERVERS: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Ptr {
    /// The address.
    #[schema(value_type = String)]
    pub address: IpAddr,
    /// What reverse DNS answers for it.
    pub name: String,
    /// Whether the name resolves back to the address.
    pub confirmation: Confirmation,
}

/// Whether a PTR's name resolves back to its address, as mail servers require.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Confirmation {
    Confirmed,
    Unconfirmed,
    /// The name is outside the domain, and the look-up failed or no resolver is configured.
    Unknown,
}

impl From<bool> for Confirmation {
    fn from(resolves_back: bool) -> Self {
        if resolves_back { Self::Confirmed } else { Self::Unconfirmed }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SetPtr {
    /// What reverse DNS is to answer. Inside the domain, it must be in the customer's own part.
    pub name: HostName,
}

/// All the records of one forward name.
pub type Contents = BTreeSet<Rdata>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ForwardRecord {
    /// The part of the name before the customer's id, or for the operator before the domain. `@` stands for none.
    pub label: String,
    /// The full name, such as `<label>.<customer>.<domain>`.
    pub name: String,
    /// Its A and AAAA records.
    #[schema(value_type = Vec<String>)]
    pub addresses: Vec<IpAddr>,
    /// Its TXT records.
    pub txt: Vec<String>,
    /// Its MX records, such as `10 mail.example.org`.
    #[schema(value_type = Vec<String>)]
    pub mx: Vec<Mx>,
    /// The name of which it is an alias.
    #[schema(value_type = Option<String>)]
    pub cname: Option<Target>,
    /// Its SRV records, such as `0 5 5060 sip.example.org`.
    #[schema(value_type = Vec<String>)]
    pub srv: Vec<Srv>,
    /// Its CAA records, such as `0 issue "letsencrypt.org"`.
    #[schema(value_type = Vec<String>)]
    pub caa: Vec<Caa>,
}

impl ForwardRecord {
    pub fn new(label: String, name: String, contents: Contents) -> Self {
        let mut record = Self { label, name, ..Self::default() };
        for rdata in contents {
            match rdata {
                Rdata::Address(address) => record.addresses.push(address),
                Rdata::Txt(text) => record.txt.push(text),
                Rdata::Mx(mx) => record.mx.push(mx),
                Rdata::Cname(target) => record.cname = Some(target),
                Rdata::Srv(srv) => record.srv.push(srv),
                Rdata::Caa(caa) => record.caa.push(caa),
            }
        }
        record
    }
}

/// All that the name is to have. It needs at least one record.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SetRecord {
    /// Addresses that the customer holds. The operator's names take any address but a pool's unused ones.
    #[schema(value_type = Vec<String>, max_items = 64)]
    pub addresses: Vec<IpAddr>,
    /// One TXT record each, with no quotes around it. A long one is split into strings for you.
    #[schema(max_items = 16)]
    pub txt: Vec<String>,
    /// Each is a preference and a full name: `10 mail.example.org`. `0 .` refuses all mail.
    #[schema(value_type = Vec<String>, max_items = 64)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mx: Vec<Mx>,
    /// Makes the name an alias of this full name. It can then have no other record.
    #[schema(value_type = Option<String>)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cname: Option<Target>,
    /// Each is a priority, a weight, a port and a full name: `0 5 5060 sip.example.org`.
    #[schema(value_type = Vec<String>, max_items = 64)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub srv: Vec<Srv>,
    /// Each is flags, a tag and a value: `0 issue "letsencrypt.org"`.
    #[schema(value_type = Vec<String>, max_items = 64)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub caa: Vec<Caa>,
    /// Also makes the name the PTR of each address, in the same transaction.
    pub ptr: bool,
}

impl SetRecord {
    /// Its records as they were given, which may be more than once.
    pub fn records(&self) -> Vec<Rdata> {
        let Self { addresses, txt, mx, cname, srv, caa, .. } = self.clone();
        let addresses = addresses.into_iter().map(|address| Rdata::Address(address.to_canonical()));
        (addresses.chain(txt.into_iter().map(Rdata::Txt)).chain(mx.into_iter().map(Rdata::Mx)))
            .chain(cname.map(Rdata::Cname))
            .chain(srv.into_iter().map(Rdata::Srv))
            .chain(caa.into_iter().map(Rdata::Caa))
            .collect()
    }
}

/// The reverse zone of a /64 that other name servers serve.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Delegation {
    /// The /64.
    #[schema(value_type = String)]
    pub prefix: IpNet,
    /// The zone that they must have.
    pub zone: String,
    /// The name servers that answer for the /64; one to eight.
    pub nameservers: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SetDelegation {
    /// The name servers that answer for the /64; one to eight.
    #[schema(min_items = 1, max_items = 8)]
    pub nameservers: Vec<HostName>,
}
