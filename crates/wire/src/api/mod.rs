//! The bodies that the HTTP API takes and gives. A request with an unknown field is refused.

pub mod address;
pub mod attack;
pub mod audit;
pub mod blocklist;
pub mod customer;
pub mod dns_key;
pub mod effect;
pub mod import;
pub mod latency;
pub mod lease;
pub mod machine;
pub mod network;
pub mod node;
pub mod pool;
pub mod private_network;
pub mod record;
pub mod rule;
pub mod search;
pub mod site;
pub mod token;
pub mod traffic;
pub mod webhook;
pub mod zone;

use serde::{Deserialize, Deserializer, Serialize};
use utoipa::{IntoParams, ToSchema};

/// One page of a list.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    /// The items of this page.
    pub items: Vec<T>,
    /// The `cursor` of the next page; null on the last.
    pub next_cursor: Option<String>,
}

/// Which page of a list is wanted.
#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
    /// The most items to give; 100 unless set.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
}

impl Paging {
    pub const MAX_LIMIT: u32 = 1000;

    pub fn size(&self) -> u32 {
        self.limit.unwrap_or(100)
    }
}

/// An object with no fields.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Empty {}

/// For a field of a PATCH, where leaving it out keeps the value and null clears it.
pub fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(field: D) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}
