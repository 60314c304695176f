//! Puts batches into effect, each all at once.

use std::{
    mem,
    sync::{Arc, PoisonError},
};

use glacis_node::Replica;
use glacis_wire::{
    dns_state::{DnsEntry, DnsKey},
    feed::Cursor,
};
use tokio::sync::watch;

use crate::{Config, ZoneFile, contents::Contents, data::Data, name::Key, respond::Core};

/// Queries wait while changes are applied in place, so a batch with more is applied to a copy.
const MAX_IN_PLACE: usize = 1000;

/// The writing side of a [`Server`](crate::Server)'s data.
pub struct DnsReplica {
    core: Arc<Core>,
    changed: watch::Sender<()>,
    /// Built beside the live data, which goes on answering.
    next: Option<Data>,
    changes: Vec<Change>,
}

enum Change {
    Put(DnsEntry),
    Delete(DnsKey),
}

impl Change {
    fn apply(&self, data: &mut Data) {
        match self {
            Self::Put(entry) => data.put(entry),
            Self::Delete(key) => data.delete(key),
        }
    }
}

impl DnsReplica {
    pub(crate) fn new(core: Arc<Core>, changed: watch::Sender<()>) -> Self {
        Self { core, changed, next: None, changes: Vec::new() }
    }

    /// A replica that no server answers from, to make zone files of.
    pub fn detached() -> Self {
        Self::new(Arc::new(Core::new(&Config::default())), watch::Sender::new(()))
    }

    /// The zone of this name, as a transfer would give it.
    pub fn zone_file(&self, name: &str) -> Option<ZoneFile> {
        let key = Key::from_text(name.strip_suffix('.').unwrap_or(name))?;
        Contents::of(&self.core.read(), key).map(ZoneFile)
    }

    fn stage(&mut self, change: Change) {
        if self.changes.len() == MAX_IN_PLACE {
            let next = self.next.insert(self.core.read().clone());
            self.changes.drain(..).for_each(|change| change.apply(next));
        }
        match &mut self.next {
            Some(next) => change.apply(next),
            None => self.changes.push(change),
        }
    }
}

impl Replica for DnsReplica {
    type Entry = DnsEntry;
    const STARTS_FROM_STALE: bool = true;

    fn begin(&mut self, snapshot: bool) {
        self.next = snapshot.then(Data::default);
        self.changes.clear();
    }

    fn put(&mut self, entry: DnsEntry) {
        self.stage(Change::Put(entry));
    }

    fn delete(&mut self, key: DnsKey) {
        self.stage(Change::Delete(key));
    }

    fn commit(&mut self, _: Cursor) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let mut live = self.core.data.write().unwrap_or_else(PoisonError::into_inner);
        let replaced = self.next.take().map(|next| mem::replace(&mut *live, next));
        self.changes.drain(..).for_each(|change| change.apply(&mut live));
        self.core.metrics.measure(&live);
        // Freeing a large zone takes a while, and queries need not wait for it.
        drop(live);
        drop(replaced);
        self.changed.send_replace(());
        Ok(())
    }
}
