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
    /// The site's id.
    pub site: String,
    /// Its network.
    pub prefix: PoolPrefix,
    /// A draining pool hands out nothing.
    pub draining: bool,
    /// The pool's own zone (RFC 2317), if it has one.
    pub reverse_zone: Option<String>,
    /// How many of its IPv4 addresses or /64s are in each state.
    pub usage: Usage,
    /// When it was created.
    pub created_at: Timestamp,
}

/// How many of a pool's IPv4 addresses or /64s are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    /// All of them.
    pub size: u64,
    /// Those that can be handed out.
    pub free: u64,
    /// Those that a lease has.
    pub leased: u64,
    /// Those that were released a short while ago.
    pub resting: u64,
    /// Those on a blocklist, or held by hand.
    pub held: u64,
    /// Those that lack a fresh clean result from a blocklist.
    pub unchecked: u64,
    /// The operator's own, and IPv4 addresses that end in .0 or .255.
    pub reserved: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPool {
    /// The site's id.
    pub site: Id,
    /// Its network, which overlaps no other pool.
    pub prefix: PoolPrefix,
    /// For a pool in a /24 whose reverse zone is someone else's.
    pub reverse_zone: Option<ClasslessName>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PoolPatch {
    /// True hands out nothing more from it.
    pub draining: Option<bool>,
    /// The name of the pool's own zone (RFC 2317), if its /24's reverse zone is someone else's.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub reverse_zone: Option<Option<ClasslessName>>,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PoolFilter {
    /// Only those at this site.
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
