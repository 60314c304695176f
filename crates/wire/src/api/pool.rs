//! Address pools.

use glacis_model::{names::Id, net::PoolPrefix};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{present, zone::ClasslessName};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Pool {
    /// The prefix, with `_` for `/`.
    pub id: String,
    pub site: String,
    pub prefix: PoolPrefix,
    /// A draining pool hands out nothing.
    pub draining: bool,
    /// The pool's own zone (RFC 2317), if it has one.
    pub reverse_zone: Option<String>,
    pub usage: Usage,
    pub created_at: Timestamp,
}

/// How many of a pool's IPv4 addresses or /64s are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    pub size: u64,
    pub free: u64,
    pub leased: u64,
    pub resting: u64,
    pub held: u64,
    pub unchecked: u64,
    pub reserved: u64,
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPool {
    pub site: Id,
    pub prefix: PoolPrefix,
    /// For a pool in a /24 whose reverse zone is someone else's.
    pub reverse_zone: Option<ClasslessName>,
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PoolPatch {
    pub draining: Option<bool>,
    #[serde(default, deserialize_with = "present")]
    pub reverse_zone: Option<Option<ClasslessName>>,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PoolFilter {
    pub site: Option<String>,
}

impl Usage {
    /// The counts, each with its state's name.
    pub fn by_state(self) -> [(&'static str, u64); 6] {
        let Self { size: _, free, leased, resting, held, unchecked, reserved } = self;
        [
            ("free", free),
            ("leased", leased),
            ("resting", resting),
            ("held", held),
            ("unchecked", unchecked),
            ("reserved", reserved),
        ]
    }
}
