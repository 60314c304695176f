//! What a router has counted: the body of `POST /v1/sites/{site}/counters`.
//!
//! Counters are cumulative for one (router, instance, lease), so a repeated or late report adds nothing.

use std::{collections::BTreeMap, ops::AddAssign};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The most leases in one report; a router with more sends several.
pub const MAX_LEASES_PER_REPORT: usize = 500;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct CounterReport {
    /// The router's name.
    pub router: String,
    /// Names the kernel maps that were read. New maps, as after a reboot, count from zero under a new name.
    pub instance: String,
    /// When the counters were read, by the router's clock.
    pub at: Timestamp,
    /// The leases whose counters moved. A lease's last report can arrive after it ended.
    pub leases: Vec<LeaseCounters>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LeaseCounters {
    /// The lease's id.
    pub lease: String,
    /// The part that was IPv4.
    pub ipv4: Traffic,
    /// The part that was IPv6.
    pub ipv6: Traffic,
    /// What the filter dropped, either way. What monitor mode let through counts as traffic.
    pub filtered: Volume,
    /// Dropped packets by reason.
    pub drops: BTreeMap<String, u64>,
}

/// What was let through, seen from the machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Traffic {
    /// What went to the machine.
    pub inbound: Volume,
    /// What the machine sent.
    pub outbound: Volume,
}

/// Ethernet frames, without the FCS.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Volume {
    /// How many packets.
    pub packets: u64,
    /// How many bytes.
    pub bytes: u64,
}

impl AddAssign for Volume {
    fn add_assign(&mut self, other: Self) {
        self.packets = self.packets.saturating_add(other.packets);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}
