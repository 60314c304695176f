//! What Glacis does when it is asked to: each use case loads rows from the store, decides, and writes.
//!
//! A use case that changes something is a method of [`Change`], in the file of its subject. It checks the rules, writes
//! its entry in the audit log and publishes what nodes need, and all of that is committed together or not at all. One that
//! only reads is a function of a [`Db`](glacis_store::Db).

mod allocate;
mod attacks;
mod attestations;
mod blocklists;
mod change;
mod conditions;
mod counters;
mod customers;
mod delegations;
mod dns_keys;
mod dns_updates;
mod effects;
mod enrolments;
mod error;
mod holders;
mod holds;
mod import;
mod latency;
mod leases;
mod lifts;
mod link_conflicts;
mod machines;
mod networks;
mod next_hops;
mod nodes;
mod overrides;
mod pools;
mod ptrs;
mod records;
mod recovery;
mod router_status;
mod rules;
mod search;
mod sites;
mod smtp;
mod switch_ports;
mod tokens;
mod traffic;
mod uplinks;
mod webhooks;
mod zones;

use std::{ops::Deref, sync::Arc};

use glacis_store::{Actor, Lane, Location, Store};
use glacis_wire::dns_state::Settings;
use jiff::SignedDuration;

pub use crate::{
    attacks::{ATTACK_EVENTS, attack_sample},
    attestations::AttestationPolicy,
    blocklists::{Blocklists, Delivery, Findings, ListState, Wanted},
    change::{Authority, Change, working},
    conditions::{Condition, Expected, Resource},
    dns_updates::{Edit, Prerequisite, Update, UpdateData, UpdateName, UpdateOutcome},
    effects::{add_address_effects, add_lease_effects, add_site_effects, node, nodes},
    error::{Error, Result},
    holders::holders,
    import::export,
    latency::latency_matrix,
    leases::find_lease,
    recovery::{RestoreOptions, Restored},
    rules::Scope,
    search::search,
    switch_ports::switch_inventory,
    tokens::spent_link,
    traffic::{lease_traffic, site_traffic},
    webhooks::{CONFIGURED_WEBHOOK, Patterns, for_customer, is_closed_to},
};

/// What the configuration decides.
#[derive(Clone, Debug)]
pub struct Policy {
    pub dns: Settings,
    /// Labels of the domain that no customer may have as its id.
    pub reserved_names: Vec<String>,
    /// How long a released address stays out of use.
    pub rest: SignedDuration,
    pub attestation: AttestationPolicy,
    /// What a customer's own changes may add to the audit log in a day, before its leases raise that.
    pub audit_bytes_a_day: Option<u64>,
}

impl Policy {
    pub fn for_store(&self) -> glacis_store::Policy {
        glacis_store::Policy { dns: self.dns.clone(), rest: self.rest }
    }
}

/// An open database, and the policy by which it is changed. Cheap to clone.
#[derive(Clone)]
pub struct Control {
    store: Store,
    policy: Arc<Policy>,
}

impl Control {
    /// Opens the database, and brings it in line with the policy. On SQLite, it also completes an import that the last
    /// process had accepted.
    pub async fn open(location: &Location, policy: Policy) -> Result<Self> {
        let control =
            Self { store: Store::open(location, policy.for_store()).await?, policy: Arc::new(policy) };
        let mut change = control.change(Actor::system()).await?;
        change.apply_dns_settings().await?;
        change.commit().await?;
        if !control.is_shared() {
            control.take_import_over(SignedDuration::ZERO).await?;
        }
        Ok(control)
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The same, with transactions that queue in `lane`.
    #[must_use]
    pub fn in_lane(&self, lane: Lane) -> Self {
        Self { store: self.store.in_lane(lane), policy: self.policy.clone() }
    }
}

impl Deref for Control {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}
