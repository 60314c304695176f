//! Reverse and forward DNS records.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::names::HostName;

/// The most PTRs in one /64.
pub const MAX_PTRS_PER_PREFIX: u64 = 10_000;
/// The most forward names of one customer.
pub const MAX_RECORDS_PER_CUSTOMER: u64 = 10_000;
/// The most addresses behind one forward name.
pub const MAX_ADDRESSES_PER_RECORD: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Ptr {
    #[schema(value_type = String)]
    pub address: IpAddr,
    pub name: String,
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SetPtr {
    pub name: HostName,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ForwardRecord {
    pub label: String,
    /// `<label>.<customer>.<domain>`.
    pub name: String,
    #[schema(value_type = Vec<String>)]
    pub addresses: Vec<IpAddr>,
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SetRecord {
    /// Addresses that the customer holds.
    #[schema(value_type = Vec<String>, min_items = 1, max_items = 64)]
    pub addresses: Vec<IpAddr>,
}
