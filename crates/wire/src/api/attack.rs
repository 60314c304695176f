//! Attacks, as people see them.

use std::collections::{BTreeMap, BTreeSet};

use glacis_model::{breakdown::Breakdown, rule::Direction};
use ipnet::IpNet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::attack::AttackRule;

/// The most vectors, and the most rules, that an attack lists.
pub const MAX_LISTED: usize = 256;

/// One flood, from all the routers of a site that saw it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Attack {
    /// The attack's id.
    pub id: String,
    /// The site's id.
    pub site: String,
    /// Null for a flood that is spread over a pool.
    pub lease: Option<String>,
    /// The customer of the lease. Null if a whole pool is the target.
    pub customer: Option<String>,
    /// The lease's id in the billing system.
    pub external_ref: Option<String>,
    /// The target, if that is a whole pool and not one lease.
    #[schema(value_type = Option<String>)]
    pub pool: Option<IpNet>,
    /// An outbound flood comes from the machine.
    pub direction: Direction,
    /// When the first router saw it.
    pub started_at: Timestamp,
    /// Null while it lasts.
    pub ended_at: Option<Timestamp>,
    #[serde(flatten)]
    pub figures: Figures,
    /// Those that reported it; empty for a customer.
    pub routers: Vec<String>,
    /// Whether `/v1/attacks/{id}/sample` has a capture.
    pub has_sample: bool,
}

/// What a flood was, and what was done about it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Figures {
    /// Such as `syn`, `ntp_reflection` or `scan`.
    pub vectors: BTreeSet<String>,
    /// Each router's peak, added up.
    pub peak_packets_per_second: u64,
    /// The highest rate, in bits a second.
    pub peak_bits_per_second: u64,
    /// How many packets were dropped.
    pub dropped_packets: u64,
    #[serde(flatten)]
    pub breakdown: Breakdown,
    /// Oldest first.
    pub rules: Vec<AttackRule>,
}

impl Figures {
    /// Takes in another account of the same packets.
    pub fn merge(&mut self, other: &Self) {
        self.combine(other, u64::max, u64::max);
    }

    /// Takes in what the same router saw at another time.
    pub fn append(&mut self, other: &Self) {
        self.combine(other, u64::max, u64::saturating_add);
    }

    /// Takes in what another router saw.
    pub fn add(&mut self, other: &Self) {
        self.combine(other, u64::saturating_add, u64::saturating_add);
    }

    fn combine(&mut self, other: &Self, peak: fn(u64, u64) -> u64, drops: fn(u64, u64) -> u64) {
        self.vectors = self.vectors.union(&other.vectors).take(MAX_LISTED).cloned().collect();
        self.peak_packets_per_second = peak(self.peak_packets_per_second, other.peak_packets_per_second);
        self.peak_bits_per_second = peak(self.peak_bits_per_second, other.peak_bits_per_second);
        self.dropped_packets = drops(self.dropped_packets, other.dropped_packets);
        self.breakdown.combine(&other.breakdown, drops);

        let mut rules: BTreeMap<_, _> = self.rules.drain(..).map(|rule| (rule.id.clone(), rule)).collect();
        for rule in &other.rules {
            let fresh = || AttackRule { dropped_packets: 0, ..rule.clone() };
            let known = rules.entry(rule.id.clone()).or_insert_with(fresh);
            known.installed_at = known.installed_at.min(rule.installed_at);
            known.dropped_packets = drops(known.dropped_packets, rule.dropped_packets);
        }
        self.rules.extend(rules.into_values());
        self.rules.sort_by_key(|rule| rule.installed_at);
        self.rules.truncate(MAX_LISTED);
    }
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AttackFilter {
    /// Only those at this site.
    pub site: Option<String>,
    /// Only those of this lease, which can also be named by its machine or one of its addresses.
    pub lease: Option<String>,
    /// Only this customer's.
    pub customer: Option<String>,
    /// Only floods at machines, or only those from them.
    #[param(inline)]
    pub direction: Option<Direction>,
    /// True for those under way, false for those that have ended.
    pub ongoing: Option<bool>,
    /// Only those that had not ended by this time.
    pub from: Option<Timestamp>,
    /// Only those that began before this time.
    pub to: Option<Timestamp>,
}
