//! Where a flood's packets came from and went to, and what became of them.

use std::{cmp::Reverse, collections::BTreeMap};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The most addresses that a report lists.
pub const MAX_ADDRESSES: usize = 64;
/// The most networks, and the most ports of either kind.
pub const MAX_TOP: usize = 10;

/// What a router of an earlier release does not report is null or empty. Each list has its largest entry first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Breakdown {
    /// Whether the flood was dropped, or only monitored.
    pub mode: Option<AttackMode>,
    /// Of the Ethernet frames in `dropped_packets`. Null for an outbound flood.
    pub dropped_bytes: Option<u64>,
    /// The addresses that were hit, or that an outbound flood came from: each a /32 or a /64.
    pub addresses: Vec<PrefixCount>,
    /// The /24s and /48s that most packets came from, or that most of an outbound flood went to.
    pub top_networks: Vec<PrefixCount>,
    /// The source ports with the most sampled packets.
    pub top_source_ports: Vec<PortCount>,
    /// The destination ports with the most sampled packets.
    pub top_destination_ports: Vec<PortCount>,
}

/// The mode of the job `ddos` during a flood.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AttackMode {
    Enforce,
    /// The flood was reported, and passed.
    Monitor,
    /// The mode changed during the flood, or differed between the routers.
    Mixed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PrefixCount {
    /// The network of the far end.
    #[schema(value_type = String)]
    pub prefix: IpNet,
    /// Estimated from samples, before any drop.
    pub packets: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PortCount {
    /// Whose port it is.
    pub protocol: Transport,
    /// The port's number.
    pub port: u16,
    /// Estimated from samples, before any drop.
    pub packets: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Transport {
    Tcp,
    Udp,
}

impl AttackMode {
    /// The mode of a flood that had this one, and `other` if that is known.
    #[must_use]
    pub fn and(self, other: Option<Self>) -> Self {
        if other.is_none_or(|other| other == self) { self } else { Self::Mixed }
    }
}

/// Makes one count of two.
type Join = fn(u64, u64) -> u64;

impl Breakdown {
    /// Takes in another account. `join` adds two counts up, or takes the larger where both are of the same packets.
    pub fn combine(&mut self, other: &Self, join: Join) {
        self.mode = self.mode.map(|mode| mode.and(other.mode)).or(other.mode);
        self.dropped_bytes = self.dropped_bytes.into_iter().chain(other.dropped_bytes).reduce(join);
        for (ours, theirs, most) in [
            (&mut self.addresses, &other.addresses, MAX_ADDRESSES),
            (&mut self.top_networks, &other.top_networks, MAX_TOP),
        ] {
            let counts = ours.iter().chain(theirs).map(|count| (count.prefix, count.packets));
            *ours =
                ranked(counts, join, most).map(|(prefix, packets)| PrefixCount { prefix, packets }).collect();
        }
        for (ours, theirs) in [
            (&mut self.top_source_ports, &other.top_source_ports),
            (&mut self.top_destination_ports, &other.top_destination_ports),
        ] {
            let counts = ours.iter().chain(theirs).map(|count| ((count.protocol, count.port), count.packets));
            *ours = ranked(counts, join, MAX_TOP)
                .map(|((protocol, port), packets)| PortCount { protocol, port, packets })
                .collect();
        }
    }

    /// This breakdown with its lists in order, and no longer than they may be.
    #[must_use]
    pub fn trimmed(mut self) -> Self {
        self.combine(&Self::default(), u64::max);
        self
    }
}

/// The `most` keys with the largest counts, each once.
fn ranked<K: Ord>(
    counts: impl Iterator<Item = (K, u64)>,
    join: Join,
    most: usize,
) -> std::vec::IntoIter<(K, u64)> {
    let mut by_key = BTreeMap::new();
    for (key, packets) in counts {
        by_key.entry(key).and_modify(|known| *known = join(*known, packets)).or_insert(packets);
    }
    let mut counts = Vec::from_iter(by_key);
    counts.sort_by_key(|(_, packets)| Reverse(*packets));
    counts.truncate(most);
    counts.into_iter()
}
