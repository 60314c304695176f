//! The database, on SQLite or PostgreSQL.
//!
//! Reads are methods of [`Db`] and changes are methods of [`Change`], each in the file of its subject. A change
//! checks the rules, writes its audit entry and publishes what nodes need, all in one transaction.

#[macro_use]
mod sql;

mod addresses;
mod allocate;
mod attack_privacy;
mod attack_reports;
mod attack_samples;
mod attacks;
mod attestations;
mod audit;
mod backup;
mod blocklists;
mod certificate_keys;
mod change;
mod checks;
mod clock;
mod connect;
mod counters;
mod customers;
mod delegations;
mod effective;
mod enrolments;
mod error;
mod export;
mod feed;
mod group;
mod holds;
mod ids;
mod import;
mod lanes;
mod leases;
mod lifts;
mod link_conflicts;
mod machines;
mod migrate;
mod news;
mod next_hops;
mod nodes;
mod overrides;
mod pools;
mod ptrs;
mod records;
mod recovery;
mod replicas;
mod replies;
mod roll_up;
mod router_status;
mod rules;
mod sites;
mod smtp;
mod tokens;
mod traffic;
mod upkeep;
mod uplinks;
mod value;
mod webhook;
mod zones;

use std::sync::{Arc, Mutex, atomic::AtomicBool};

use glacis_wire::{dns_state::Settings, feed::Cursor};
use jiff::SignedDuration;
use sqlx::AnyPool;
use tokio::sync::watch;

use crate::{clock::TrustedClock, group::GroupPlace, lanes::Lanes, news::News};

pub use crate::{
    attestations::AttestationPolicy,
    backup::{Backup, RestoreOptions, Restored},
    blocklists::{Configured, Health},
    change::{Actor, Change},
    checks::Findings,
    connect::Location,
    error::{Error, Result},
    feed::{Batch, Feed},
    ids::Named,
    lanes::Lane,
    nodes::Contact,
    replicas::REPLICA_TERM,
    rules::Scope,
    sql::Db,
    tokens::new_secret,
    webhook::Delivery,
};

/// What the configuration decides for the store.
#[derive(Clone, Debug)]
pub struct Policy {
    pub dns: Settings,
    /// Labels of the domain that no customer may have as its id.
    pub reserved_names: Vec<String>,
    /// How long a released address stays out of use.
    pub rest: SignedDuration,
    pub attestation: AttestationPolicy,
}

/// An open database. Cheap to clone.
#[derive(Clone)]
pub struct Store(Arc<Shared>, Lane);

struct Shared {
    location: Location,
    postgres: bool,
    /// Whether the server tells its timeline, which a service that only imitates PostgreSQL may not.
    has_timeline: bool,
    readers: AnyPool,
    /// Apart from the readers, so that writers queue here in order, and none waits behind a long read.
    writers: AnyPool,
    /// For changes and their acknowledgements, which must not queue behind routers' reports. On SQLite, which
    /// has one writer, it is `writers` again.
    urgent_writers: AnyPool,
    lanes: Lanes,
    policy: Policy,
    clock: Mutex<TrustedClock>,
    /// Whether the last heartbeat found that the database cannot store anything.
    is_unwritable: AtomicBool,
    /// The changes that have ended and wait for their commit.
    group: GroupPlace,
    committed: Mutex<Option<Cursor>>,
    news: watch::Sender<News>,
    /// Tells this process from other replicas.
    replica: String,
}

/// A new id that sorts by time. All the ids of one import have the same time, so only chance keeps them apart.
fn new_id(prefix: &str, now: jiff::Timestamp) -> String {
    format!("{prefix}_{:011x}{:014x}", now.as_millisecond(), rand::random::<u64>() >> 8)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use glacis_model::rule::MAX_RULE_ID;
    use glacis_wire::{api::import::MAX_ROWS, filter_state::MAX_LEASE_ID};

    use super::*;

    #[test]
    fn the_ids_of_the_largest_import_differ_and_fit_the_filter() {
        let now = jiff::Timestamp::now();
        let ids: HashSet<_> = (0..MAX_ROWS).map(|_| new_id("lease", now)).collect();
        assert_eq!(ids.len(), MAX_ROWS);
        assert!(new_id("lease", now).len() <= MAX_LEASE_ID && new_id("rule", now).len() <= MAX_RULE_ID);
    }
}
