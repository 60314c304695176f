//! The database, on SQLite or PostgreSQL: its rows, its locks, and the outbox for the feeds and the audit log.
//!
//! Reads are methods of [`Db`] and writes are methods of [`Change`], each in the file of its table. They refuse nothing
//! but a row that is missing. What may be written is decided in `glacis-control`.

#[macro_use]
mod sql;

mod addresses;
mod attacks;
mod attestations;
mod audit;
mod backup;
mod blocklist_usage;
mod blocklists;
mod certificate_keys;
mod change;
mod checks;
mod claims;
mod clock;
mod connect;
mod counters;
mod customers;
mod dns_keys;
mod effective;
mod enrolments;
mod error;
mod export;
mod feed;
mod group;
mod holdings;
mod ids;
mod imports;
mod lanes;
mod latency;
mod leases;
mod machines;
mod migrate;
mod networks;
mod news;
mod nodes;
mod offer;
mod outbox;
mod pools;
mod records;
mod recovery;
mod replicas;
mod replies;
mod reverse;
mod roll_up;
mod rules;
mod search;
mod sites;
mod switch_ports;
mod tokens;
mod traffic;
mod units;
mod upkeep;
mod uplinks;
mod value;
mod webhooks;
mod zones;

use std::sync::{Arc, Mutex, atomic::AtomicBool};

use glacis_wire::{dns_state::Settings, feed::Cursor};
use jiff::SignedDuration;
use sqlx::AnyPool;
use tokio::sync::watch;

pub use crate::{
    addresses::UnitRow,
    attacks::Part,
    attestations::NewAttestation,
    backup::{Backup, Former, FormerAddress, Restoring},
    blocklist_usage::FeedCopy,
    blocklists::{Configured, Health},
    change::{Actor, Change},
    checks::{CheckRow, NewCheck},
    claims::Subject,
    connect::Location,
    counters::CounterRow,
    customers::CustomerRow,
    enrolments::Enrolment,
    error::{Error, Result},
    feed::{Batch, Feed, Head},
    holdings::{Assignment, PastHolding},
    ids::Named,
    imports::ImportState,
    lanes::Lane,
    latency::{Histogram, ProbeDay, Probed, ProbedRouter},
    leases::LeaseRow,
    machines::MachineRow,
    nodes::{Contact, NodeRow},
    offer::Offer,
    pools::PoolRow,
    recovery::{LeaseBeforeLoss, Recovery},
    replicas::REPLICA_TERM,
    rules::{RuleCount, RulesOf},
    sql::Db,
    switch_ports::{PortState, PortVlan},
    tokens::{LinkRow, Revision, TokensOf, new_secret},
    traffic::Sampled,
    units::PortDecision,
    uplinks::UplinkRow,
    webhooks::{Delivery, Endpoint, EventCursor},
};
use crate::{clock::TrustedClock, group::GroupPlace, lanes::Lanes, news::News};

/// The settings that decide how rows read.
#[derive(Clone, Debug)]
pub struct Policy {
    pub dns: Settings,
    /// How long a released address stays out of use.
    pub rest: SignedDuration,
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
pub fn new_id(prefix: &str, now: jiff::Timestamp) -> String {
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
