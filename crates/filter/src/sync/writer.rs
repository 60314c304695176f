//! Puts the changed entries of the site's state into the maps, and touches no others.
//!
//! A snapshot takes the same way, with every key changed. A slot is set up before any address points to it, and a
//! rule is in its place for as long as any list names it.

use std::collections::BTreeSet;

use glacis_packet::maps::ROUTER_SLOT;
use glacis_wire::filter_state::{LeaseState, Modes};

use crate::{
    clock::Now,
    config::Config,
    error::Error,
    kernel::tables::Tables,
    sync::{
        addresses::Addresses,
        changes::ChangedKeys,
        desired::Desired,
        rule_table::RuleTable,
        rules::Rules,
        secret, slot_config,
        slots::{SlotHolder, Slots, shared_suspended_slot},
    },
};

/// What has been written, kept so that a change can find the entries that it affects.
pub(crate) struct Written {
    pub addresses: Addresses,
    pub rules: Rules,
}

/// One batch on its way into the maps.
pub(crate) struct Writer<'a> {
    pub tables: &'a mut Tables,
    pub slots: &'a mut Slots,
    pub rule_table: &'a mut RuleTable,
    pub config: &'a Config,
    pub desired: &'a Desired,
    pub now: Now,
}

impl Writer<'_> {
    /// Writes what concerns the site as a whole. The leases, rules and reserved addresses are left to
    /// [`write`](Self::write), which must be given every key.
    pub(crate) fn start_over(&mut self) -> Written {
        let tables = &*self.tables;
        match &self.desired.site {
            Some(site) => secret::write(tables, site, self.now),
            None => tables.settings().has_site.set(0),
        }
        self.write_modes(ROUTER_SLOT, Modes::default());
        self.write_modes(shared_suspended_slot(tables), Modes::default());
        slot_config::write_shared_suspended(tables, shared_suspended_slot(tables));

        let mut addresses = Addresses::over(tables, self.config);
        for &prefix in &self.desired.pools {
            let slot = self.slots.admit(tables, SlotHolder::Pool(prefix));
            if let Some(slot) = slot {
                self.write_modes(slot, Modes::default());
                slot_config::write_pool(tables, slot);
            }
            addresses.set_pool(prefix, slot);
        }
        Written { addresses, rules: Rules::default() }
    }

    /// The slots of leases and pools that are gone must have been evicted.
    pub(crate) fn write(&mut self, written: &mut Written, changed: &ChangedKeys) -> Result<(), Error> {
        let Written { addresses, rules } = written;
        for id in &changed.leases {
            match self.desired.leases.get(id) {
                Some(lease) => {
                    let slot = self.write_slot(lease);
                    addresses.set_lease(self.tables, lease, slot);
                }
                None => addresses.remove_lease(self.tables, id),
            }
        }
        for prefix in &changed.reserved {
            addresses.set_reserved(*prefix, self.desired.reserved.contains(prefix));
        }

        let scopes = rules.place(self.tables, self.rule_table, self.desired, &changed.rules, self.now)?;
        if changed.whole_site || scopes.contains(&None) {
            self.slots.leases().for_each(|(id, slot)| rules.write_lists(self.tables, slot, Some(id)));
            self.slots.pools().for_each(|(_, slot)| rules.write_lists(self.tables, slot, None));
        } else {
            let leases: BTreeSet<&String> = scopes.iter().flatten().chain(&changed.leases).collect();
            for (id, slot) in leases.into_iter().filter_map(|id| Some((id, self.slots.lease(id)?))) {
                rules.write_lists(self.tables, slot, Some(id));
            }
        }
        rules.free_unused(self.tables, self.rule_table)?;

        addresses.write(self.tables)?;
        self.tables.settings().has_site.set(self.desired.site.is_some().into());
        Ok(())
    }

    /// Returns the slot that the lease's addresses are to point to.
    fn write_slot(&mut self, lease: &LeaseState) -> Option<u32> {
        let policy = self.desired.policies.get(&lease.id);
        let Some(slot) = self.slots.admit(self.tables, SlotHolder::Lease(lease.id.clone())) else {
            return policy.is_some_and(|policy| policy.suspended).then(|| shared_suspended_slot(self.tables));
        };
        self.write_modes(slot, lease.modes);
        slot_config::write_lease(self.tables, slot, lease, policy, self.desired.site.as_ref());
        Some(slot)
    }

    fn write_modes(&self, slot: u32, own: Modes) {
        slot_config::write_modes(self.tables, slot, self.config.mode, own.or(self.desired.site_modes()));
    }
}
