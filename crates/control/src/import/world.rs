//! The part of the database that an import concerns: as it was read, and as the import makes it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    net::IpAddr,
};

use glacis_model::net::Unit;
use glacis_store::{LeaseRow, MachineRow, PastHolding, PoolRow, PortVlan, UnitRow};
use glacis_wire::{
    api::{customer::Customer, machine::Machine, record::Contents, site::Site},
    dns_state::Zone,
};
use jiff::Timestamp;

use crate::next_hops::next_hop_note;

/// `old` is `None` for what the import creates.
#[derive(Clone, Debug)]
pub(super) struct Edit<T> {
    pub(super) old: Option<T>,
    pub(super) new: T,
}

impl<T: Clone + PartialEq> Edit<T> {
    pub(super) fn stored(value: T) -> Self {
        Self { old: Some(value.clone()), new: value }
    }

    pub(super) fn is_changed(&self) -> bool {
        self.old.as_ref() != Some(&self.new)
    }
}

/// Sites, pools and zones are all here. Of the rest, it has what the rows name and what bears on that.
#[derive(Default)]
pub(super) struct World {
    pub(super) now: Timestamp,
    pub(super) sites: BTreeMap<String, Edit<Site>>,
    /// By their first address.
    pub(super) pools: BTreeMap<IpAddr, Edit<PoolRow>>,
    pub(super) zones: Vec<Zone>,
    pub(super) customers: BTreeMap<String, Edit<Customer>>,
    pub(super) deleted_customers: HashSet<String>,
    /// Their `lease` stays as it was read; see `lease_of`.
    pub(super) machines: BTreeMap<String, Edit<MachineRow>>,
    /// Machines that no row names, whose MAC addresses or next hops could be in the way.
    pub(super) neighbours: BTreeMap<String, Machine>,
    /// The private VLANs on the switch port of each machine that a row names.
    pub(super) port_vlans: HashMap<String, Vec<PortVlan>>,
    pub(super) leases: BTreeMap<String, Edit<LeaseRow>>,
    /// The running lease of each machine that a row names, and the units of those leases.
    pub(super) lease_of: HashMap<String, String>,
    pub(super) units_of: HashMap<String, Vec<Unit>>,
    /// Each has an `old`, since a unit exists before it has a row.
    pub(super) units: BTreeMap<Unit, Edit<UnitRow>>,
    pub(super) past: HashMap<Unit, Vec<PastHolding>>,
    /// From when a newly leased unit counts as held, and why a unit's port 25 has a new state.
    pub(super) held_since: HashMap<Unit, Timestamp>,
    pub(super) port_reasons: HashMap<Unit, String>,
    pub(super) ptrs: BTreeMap<IpAddr, Edit<String>>,
    /// The labels directly below the domain under which the operator has stored names.
    pub(super) operators_labels: BTreeSet<String>,
    /// By owner and label.
    pub(super) records: BTreeMap<(String, String), Edit<Contents>>,
    /// Those of the customers with records in the rows that had a running lease already.
    pub(super) leaseholders: HashSet<String>,
}

impl World {
    /// The pools that share an address with the range from `first` to `last`, the highest first.
    pub(super) fn pools_between(&self, first: IpAddr, last: IpAddr) -> impl Iterator<Item = &PoolRow> {
        let from_last = self.pools.range(..=last).rev().map(|(_, pool)| &pool.new);
        from_last.take_while(move |pool| pool.prefix.net().broadcast() >= first)
    }

    pub(super) fn pool_around(&self, address: IpAddr) -> Option<&PoolRow> {
        self.pools_between(address, address).next()
    }

    /// A unit that was not loaded has no row.
    pub(super) fn unit(&mut self, unit: Unit) -> &mut Edit<UnitRow> {
        self.units.entry(unit).or_insert_with(|| Edit::stored(UnitRow::untouched(unit)))
    }

    /// The lease that has a unit now.
    pub(super) fn holder(&self, unit: Unit) -> Option<&LeaseRow> {
        Some(&self.leases.get(self.units.get(&unit)?.new.lease.as_ref()?)?.new)
    }

    /// Whether an id is or was a customer's.
    pub(super) fn is_customer(&self, id: &str) -> bool {
        self.customers.contains_key(id) || self.deleted_customers.contains(id)
    }

    /// Reserves a machine's next hops, where they are in a pool and are free to be.
    pub(super) fn reserve_next_hops(&mut self, machine: &Machine, wanted: impl Fn(&Self, IpAddr) -> bool) {
        for hop in machine.next_hops() {
            let unit = Unit::of(hop);
            if self.pool_around(hop).is_some()
                && wanted(self, hop)
                && !unit.is_edge()
                && self.unit(unit).new.lease.is_none()
            {
                self.unit(unit).new.reserved.get_or_insert_with(|| next_hop_note(&machine.id));
            }
        }
    }

    pub(super) fn is_in_new_pool(&self, address: IpAddr) -> bool {
        self.pool_around(address).is_some_and(|pool| self.pools[&pool.prefix.net().network()].old.is_none())
    }
}
