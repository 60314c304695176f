//! How far a follower has come, for readiness checks and metrics.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{SystemTime, UNIX_EPOCH},
};

use glacis_wire::feed::Cursor;
use prometheus_client::{
    metrics::{counter::Counter, gauge::Gauge},
    registry::Registry,
};

/// A view of one [`Follower`](crate::Follower). Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Status(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    cursor: Mutex<Option<Cursor>>,
    last_contact: Mutex<Option<SystemTime>>,
    has_state: Gauge,
    number: Gauge,
    connected: Gauge,
    contact_seconds: Gauge,
    saved: Gauge,
    snapshots: Counter,
    errors: Counter,
}

impl Status {
    /// The state that is in effect.
    pub fn cursor(&self) -> Option<Cursor> {
        *self.0.cursor.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether any state is in effect, from disk or from the API.
    pub fn has_state(&self) -> bool {
        self.cursor().is_some()
    }

    /// When the API last sent a batch that the node could use, even an empty one.
    pub fn last_contact(&self) -> Option<SystemTime> {
        *self.0.last_contact.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the copy on disk has all that is in effect.
    pub fn is_saved(&self) -> bool {
        self.0.saved.get() == 1
    }

    /// Adds the `feed_*` metrics. Give each follower a registry with a prefix of its own.
    pub fn register(&self, registry: &mut Registry) {
        let (feed, shared) = (registry.sub_registry_with_prefix("feed"), &*self.0);
        for (name, help, gauge) in [
            ("has_state", "1 once state from disk or from the API is in effect", &shared.has_state),
            ("number", "The number of the state in effect", &shared.number),
            ("connected", "1 if the last request to the API succeeded", &shared.connected),
            ("last_contact_timestamp_seconds", "When the API last sent a batch", &shared.contact_seconds),
            ("saved", "1 if the copy on disk has all that is in effect", &shared.saved),
        ] {
            feed.register(name, help, gauge.clone());
        }
        feed.register("snapshots", "Snapshots received", shared.snapshots.clone());
        feed.register("errors", "Requests and batches that failed", shared.errors.clone());
    }

    pub(crate) fn set_cursor(&self, cursor: Cursor) {
        *self.0.cursor.lock().unwrap_or_else(PoisonError::into_inner) = Some(cursor);
        self.0.has_state.set(1);
        self.0.number.set(cursor.number.cast_signed());
    }

    pub(crate) fn set_saved(&self, saved: bool) {
        self.0.saved.set(saved.into());
    }

    pub(crate) fn record_contact(&self, snapshot: bool) {
        let now = SystemTime::now();
        *self.0.last_contact.lock().unwrap_or_else(PoisonError::into_inner) = Some(now);
        self.0
            .contact_seconds
            .set(now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().cast_signed());
        self.0.connected.set(1);
        self.0.snapshots.inc_by(snapshot.into());
    }

    pub(crate) fn record_failure(&self) {
        self.0.connected.set(0);
        self.0.errors.inc();
    }
}
