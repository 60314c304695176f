//! The verb `outbound-limit`, which sites and leases share.

use clap::Args;
use glacis_wire::api::rule;

use super::Plan;

#[derive(Args)]
pub(crate) struct OutboundLimit {
    id: String,
    /// Unanswered openings a second, such as 5000
    #[arg(required_unless_present = "default")]
    openings: Option<u64>,
    /// Unset it: a lease then follows its site, and a site has the default of 1,000
    #[arg(long, conflicts_with = "openings")]
    default: bool,
}

impl OutboundLimit {
    /// `collection` is `sites` or `leases`.
    pub(super) fn plan(self, collection: &str) -> Plan {
        let path = [collection, &self.id, "outbound-limit"];
        match self.openings {
            Some(openings_per_second) => Plan::put(&path, &rule::OutboundLimit { openings_per_second }),
            None => Plan::delete(&path, format!("{} has no outbound limit of its own.", self.id)),
        }
    }
}
