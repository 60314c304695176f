//! Blocklists, and what they say of an address.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What a listing does to an address that is not leased.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum BlocklistAction {
    /// It stays out of the pool. Delivery needs a fresh clean result from the list.
    #[default]
    Hold,
    /// The listing is only shown.
    Advise,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum BlocklistState {
    /// Not asked yet.
    New,
    Working,
    /// It holds nothing new and releases nothing.
    Broken,
    /// It is not asked, and delivery does not wait for it. Its holds stay.
    Suspended,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Blocklist {
    /// Its name in the config.
    pub name: String,
    /// What a listing does to an address.
    pub action: BlocklistAction,
    /// Whether it answers.
    pub state: BlocklistState,
    /// Why it is broken.
    pub problem: Option<String>,
    /// Since when it has been working or broken.
    pub since: Option<Timestamp>,
    /// The entries in the last good copy of a feed.
    pub entries: Option<u64>,
    /// How many pool addresses and /64s it lists.
    pub listed: u64,
    /// How many await its sweep.
    pub due: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BlocklistPatch {
    /// False also accepts a feed that has shrunk.
    pub suspended: bool,
}

/// A blocklist's definite answer about an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Clean,
    Listed,
    /// In a list of addresses that should not send mail, such as Spamhaus's PBL. This holds nothing.
    Policy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReputationStatus {
    /// No blocklist has ever answered for it, as when none is configured.
    #[default]
    NeverChecked,
    /// No list has it, and some list has no fresh result.
    Unchecked,
    Clean,
    Listed,
}

/// What the blocklists say of an IPv4 address or a /64.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Reputation {
    /// The gist of all the lists' answers.
    pub status: ReputationStatus,
    /// The time of the latest result.
    pub checked_at: Option<Timestamp>,
    /// What each list says that does not simply find it clean.
    pub listings: Vec<Listing>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Listing {
    /// The blocklist's name.
    pub source: String,
    /// What a listing on it does to an address.
    pub action: BlocklistAction,
    /// Its answer.
    pub outcome: Outcome,
    /// In the list's own words.
    pub reason: Option<String>,
    /// When it first gave this answer.
    pub since: Timestamp,
}
