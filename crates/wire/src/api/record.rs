//! Reverse and forward DNS records.

use std::net::IpAddr;

use glacis_model::names::HostName;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The most PTRs in one /64.
pub const MAX_PTRS_PER_PREFIX: u64 = 10_000;
/// The most forward names of one customer.
pub const MAX_RECORDS_PER_CUSTOMER: u64 = 10_000;
/// The most addresses behind one forward name.
pub const MAX_ADDRESSES_PER_RECORD: usize = 64;
/// The most TXT records of one forward name.
pub const MAX_TXT_PER_RECORD: usize = 16;
/// The most bytes in all of them together.
pub const MAX_TXT_BYTES: usize = 4096;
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ForwardRecord {
    /// The part of the name before the customer's id.
    pub label: String,
    /// `<label>.<customer>.<domain>`.
    pub name: String,
    /// Its A and AAAA records.
    #[schema(value_type = Vec<String>)]
    pub addresses: Vec<IpAddr>,
    /// Its TXT records.
    pub txt: Vec<String>,
}

/// All that the name is to have: addresses, TXT records or both.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SetRecord {
    /// Addresses that the customer holds.
    #[schema(value_type = Vec<String>, max_items = 64)]
    pub addresses: Vec<IpAddr>,
    /// One TXT record each, with no quotes around it. A long one is split into strings for you.
    #[schema(max_items = 16)]
    pub txt: Vec<String>,
    /// Also makes the name the PTR of each address, in the same transaction.
    pub ptr: bool,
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
