//! Puts batches into effect, each all at once.

use std::{
    mem,
    sync::{Arc, PoisonError, RwLock},
};

use glacis_model::{
    dns_state::{DnsEntry, DnsKey},
    feed::Cursor,
};
use glacis_node::Replica;

use crate::{data::Data, metrics::Metrics};

/// The writing side of a [`Server`](crate::Server)'s data.
pub struct DnsReplica {
    live: Arc<RwLock<Data>>,
    metrics: Metrics,
    /// A snapshot is built beside the live data, which goes on answering.
    snapshot: Option<Data>,
    changes: Vec<Change>,
}

enum Change {
    Put(DnsEntry),
    Delete(DnsKey),
}

impl DnsReplica {
    pub(crate) fn new(live: Arc<RwLock<Data>>, metrics: Metrics) -> Self {
        Self { live, metrics, snapshot: None, changes: Vec::new() }
    }
}

impl Replica for DnsReplica {
    type Entry = DnsEntry;
    const STARTS_FROM_STALE: bool = true;

    fn begin(&mut self, snapshot: bool) {
        self.snapshot = snapshot.then(Data::default);
        self.changes.clear();
    }

    fn put(&mut self, entry: DnsEntry) {
        match &mut self.snapshot {
            Some(next) => next.put(&entry),
            None => self.changes.push(Change::Put(entry)),
        }
    }

    fn delete(&mut self, key: DnsKey) {
        match &mut self.snapshot {
            Some(next) => next.delete(&key),
            None => self.changes.push(Change::Delete(key)),
        }
    }

    fn commit(&mut self, _: Cursor) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let changes = mem::take(&mut self.changes);
        let mut live = self.live.write().unwrap_or_else(PoisonError::into_inner);
        let replaced = self.snapshot.take().map(|next| mem::replace(&mut *live, next));
        for change in &changes {
            match change {
                Change::Put(entry) => live.put(entry),
                Change::Delete(key) => live.delete(key),
            }
        }
        self.metrics.measure(&live);
        // Freeing a large zone takes a while, and queries need not wait for it.
        drop(live);
        drop(replaced);
        Ok(())
    }
}
