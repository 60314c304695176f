//! Which entries of the site's state a batch has put or deleted.

use std::collections::BTreeSet;

use glacis_wire::filter_state::FilterKey;
use ipnet::IpNet;

/// It names keys alone. What each is now comes from the state after the batch, so the order within a batch makes
/// no difference.
#[derive(Debug, Default)]
pub struct ChangedKeys {
    /// Any entry may have changed, and what the state lacks must go.
    pub(crate) whole_site: bool,
    /// Leases whose own entry or policy has changed.
    pub(crate) leases: BTreeSet<String>,
    pub(crate) reserved: BTreeSet<IpNet>,
    pub(crate) rules: BTreeSet<String>,
    pub(crate) lifts: BTreeSet<String>,
}

impl ChangedKeys {
    pub(crate) fn whole_site() -> Self {
        Self { whole_site: true, ..Self::default() }
    }

    pub fn insert(&mut self, key: FilterKey) {
        match key {
            // Every lease follows the site's modes, and takes the automatic rules of its pools.
            FilterKey::Site | FilterKey::Pool(_) => self.whole_site = true,
            FilterKey::Lease(id) | FilterKey::Policy(id) => _ = self.leases.insert(id),
            FilterKey::Reserved(prefix) => _ = self.reserved.insert(prefix),
            FilterKey::Rule(id) => _ = self.rules.insert(id),
            FilterKey::Lift(rule) => _ = self.lifts.insert(rule),
        }
    }
}
