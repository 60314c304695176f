//! Takes the site's feed, and puts each batch of it into effect.

use std::sync::Arc;

use glacis_node::Replica;
use glacis_wire::{
    feed::{Cursor, Entry},
    filter_state::{FilterEntry, FilterKey},
    held_state::{HeldAddress, HeldLease},
};

use crate::{datapath::Datapath, shared::lock, sync::changes::ChangedKeys};

enum Change {
    Put(FilterEntry),
    Delete(FilterKey),
}

pub struct FilterReplica {
    datapath: Arc<Datapath>,
    /// A batch waits here until it is whole, so that a reload of the config never applies half of one.
    batch: Vec<Change>,
    is_snapshot: bool,
    from_disk: bool,
}

impl FilterReplica {
    pub(crate) fn new(datapath: Arc<Datapath>) -> Self {
        Self { datapath, batch: Vec::new(), is_snapshot: false, from_disk: true }
    }
}

impl Replica for FilterReplica {
    type Entry = FilterEntry;

    fn begin(&mut self, snapshot: bool) {
        (self.batch, self.is_snapshot) = (Vec::new(), snapshot);
    }

    fn put(&mut self, entry: FilterEntry) {
        self.batch.push(Change::Put(entry));
    }

    fn delete(&mut self, key: FilterKey) {
        self.batch.push(Change::Delete(key));
    }

    fn held_leases(&self) -> Option<Vec<HeldLease>> {
        let site = lock(&self.datapath.shared.site);
        let site = site.as_ref()?;
        let leases = site.leases.values().map(|lease| {
            let is_suspended = site.policies.get(&lease.id).is_some_and(|policy| policy.suspended);
            let addresses = lease.addresses.iter();
            Some(HeldLease {
                id: lease.id.parse().ok()?,
                machine: lease.machine.parse().ok()?,
                // The feed does not carry the operator's reason.
                suspension: is_suspended
                    .then(|| "it was suspended in changes that were lost".parse().ok())
                    .flatten(),
                addresses: addresses
                    .map(|held| HeldAddress { prefix: held.prefix, smtp_open: held.smtp_open })
                    .collect(),
            })
        });
        leases.collect()
    }

    fn commit(&mut self, cursor: Cursor) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        // The maps can be ahead of the disk, and going back could open port 25 again.
        if std::mem::take(&mut self.from_disk) && self.datapath.shared.engine().tables.is_ahead_of(cursor) {
            return Err("the kernel holds later state".into());
        }
        let mut site = lock(&self.datapath.shared.site);
        let held = site.take().filter(|_| !self.is_snapshot);
        let mut changed = ChangedKeys { whole_site: held.is_none(), ..ChangedKeys::default() };
        let mut desired = held.unwrap_or_default();
        for change in std::mem::take(&mut self.batch) {
            match change {
                Change::Put(entry) => {
                    changed.insert(entry.key());
                    desired.put(entry);
                }
                Change::Delete(key) => {
                    desired.delete(&key);
                    changed.insert(key);
                }
            }
        }
        self.datapath.commit(&desired, &changed, cursor)?;
        *site = Some(desired);
        Ok(())
    }
}
