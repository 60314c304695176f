//! What the API says the site should be.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    hash::{DefaultHasher, Hash, Hasher},
};

use glacis_model::rule::{LeasePolicy, RuleState};
use glacis_wire::filter_state::{FilterEntry, FilterKey, LeaseState, Modes, SiteState};
use ipnet::IpNet;
use jiff::Timestamp;

#[derive(Default)]
pub struct Desired {
    pub(crate) site: Option<SiteState>,
    pub(crate) pools: BTreeSet<IpNet>,
    pub(crate) reserved: BTreeSet<IpNet>,
    pub(crate) leases: BTreeMap<String, LeaseState>,
    pub(crate) policies: HashMap<String, LeasePolicy>,
    /// Each with its [`identity`].
    pub(crate) rules: BTreeMap<String, (u64, RuleState)>,
    pub(crate) lifts: HashMap<String, Timestamp>,
}

/// A hash that is never zero, and is the same in every process of one build.
pub(crate) fn identity(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish() | 1
}

impl Desired {
    pub(crate) fn site_modes(&self) -> Modes {
        self.site.as_ref().map(|site| site.modes).unwrap_or_default()
    }

    pub fn put(&mut self, entry: FilterEntry) {
        match entry {
            FilterEntry::Site(site) => self.site = Some(site),
            FilterEntry::Pool { prefix } => _ = self.pools.insert(prefix),
            FilterEntry::Reserved { prefix } => _ = self.reserved.insert(prefix),
            FilterEntry::Lease(lease) => _ = self.leases.insert(lease.id.clone(), lease),
            FilterEntry::Policy(policy) => _ = self.policies.insert(policy.lease.clone(), policy),
            FilterEntry::Rule(rule) => {
                _ = self.rules.insert(rule.id.clone(), (identity((&rule.id, &rule.spec)), rule))
            }
            FilterEntry::Lift(lift) => _ = self.lifts.insert(lift.rule, lift.until),
        }
    }

    pub fn delete(&mut self, key: &FilterKey) {
        match key {
            FilterKey::Site => self.site = None,
            FilterKey::Pool(prefix) => _ = self.pools.remove(prefix),
            FilterKey::Reserved(prefix) => _ = self.reserved.remove(prefix),
            FilterKey::Lease(id) => _ = self.leases.remove(id),
            FilterKey::Policy(id) => _ = self.policies.remove(id),
            FilterKey::Rule(id) => _ = self.rules.remove(id),
            FilterKey::Lift(id) => _ = self.lifts.remove(id),
        }
    }
}
