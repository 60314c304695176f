//! Puts batches into effect, each all at once.

use std::sync::Arc;

use glacis_node::Replica;
use glacis_wire::{
    dns_state::{DnsEntry, DnsKey},
    feed::Cursor,
};

use crate::{Config, ZoneFile, contents::Contents, data::Data, name::Key, respond::Core};

/// The writing side of a [`Server`](crate::Server)'s data.
pub struct DnsReplica {
    core: Arc<Core>,
    /// What the batch is applied to, while the live data goes on answering.
    next: Data,
}

impl DnsReplica {
    pub(crate) fn new(core: Arc<Core>) -> Self {
        Self { core, next: Data::default() }
    }

    /// A replica that no server answers from, to make zone files of.
    pub fn detached() -> Self {
        Self::new(Arc::new(Core::new(&Config::default()).0))
    }

    /// The zone of this name, as a transfer would give it.
    pub fn zone_file(&self, name: &str) -> Option<ZoneFile> {
        let key = Key::from_text(name.strip_suffix('.').unwrap_or(name))?;
        Contents::of(self.core.data.load_full(), key).map(ZoneFile)
    }
}

impl Replica for DnsReplica {
    type Entry = DnsEntry;
    const STARTS_FROM_STALE: bool = true;

    fn begin(&mut self, snapshot: bool) {
        self.next = if snapshot { Data::default() } else { Data::clone(&self.core.data.load()) };
    }

    fn put(&mut self, entry: DnsEntry) {
        self.next.put(&entry);
    }

    fn delete(&mut self, key: DnsKey) {
        self.next.delete(&key);
    }

    fn commit(&mut self, cursor: Cursor) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        self.core.metrics.measure(&self.next);
        self.core.data.store(Arc::new(std::mem::take(&mut self.next)));
        self.core.applied.send_replace(Some(cursor));
        Ok(())
    }
}
