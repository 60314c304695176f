//! What a router says of a flood: the body of `POST /v1/sites/{site}/attacks`.
//!
//! A router reports an attack when it begins, every few seconds while it lasts, and when it ends. Each report
//! is whole, and replaces an earlier one with the same router and id.

use glacis_model::{
    breakdown::Breakdown,
    rule::{Action, Direction},
};
use ipnet::IpNet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct AttackReport {
    /// The router's own id of the attack, which is the same in each report of it.
    pub id: String,
    /// The router's name.
    pub router: String,
    /// The lease under attack, or the one that floods. It can have ended since.
    pub lease: Option<String>,
    /// In place of a lease, for a flood that is spread over a pool.
    #[schema(value_type = Option<String>)]
    pub pool: Option<IpNet>,
    /// An outbound flood comes from the machine.
    pub direction: Direction,
    /// When the router first saw it.
    pub started_at: Timestamp,
    /// When the last of the flood was seen. It is set once the router has stood down.
    pub ended_at: Option<Timestamp>,
    /// When this report was made, by the router's clock.
    pub reported_at: Timestamp,
    /// Such as `syn`, `ntp_reflection` or `scan`.
    pub vectors: Vec<String>,
    /// The highest rate, in packets a second.
    pub peak_packets_per_second: u64,
    /// The highest rate, in bits a second.
    pub peak_bits_per_second: u64,
    /// How many packets were dropped.
    pub dropped_packets: u64,
    #[serde(flatten)]
    pub breakdown: Breakdown,
    /// The automatic rules that the router has made for it.
    pub rules: Vec<AttackRule>,
    /// A pcap file of the starts of a few frames of each vector, in hexadecimal; under 64 KiB.
    pub sample: String,
}

/// An automatic rule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct AttackRule {
    /// Names the rule when it is to be lifted.
    pub id: String,
    /// What is done with the packets that match.
    pub action: Action,
    /// The rule in plain words.
    pub text: String,
    /// When the router began to use the rule.
    pub installed_at: Timestamp,
    /// How many packets were dropped.
    pub dropped_packets: u64,
}
