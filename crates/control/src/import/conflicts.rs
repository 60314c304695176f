//! MAC addresses and next hops that an import leaves with two holders.
//!
//! They are looked for after all rows are applied, so that one file can swap them between machines.

use std::collections::{BTreeMap, HashMap};

use glacis_model::net::Unit;
use glacis_wire::{
    api::{import::Status, machine::Machine},
    link_conflicts::{Claimant, Claims, Conflict},
};

use super::{
    plan::Planner,
    rows::{Checked, Group, remark},
    world::World,
};
use crate::link_conflicts::claims_of;

/// The machines that were read and their claims, at one point of the import.
pub(super) struct Links {
    pub(super) machines: BTreeMap<String, Machine>,
    claims: Claims,
}

impl Links {
    pub(super) fn of(world: &World) -> Self {
        // A machine with no MAC address and no next hop has no conflict.
        let linked = world
            .all_machines()
            .filter(|machine| !machine.macs.is_empty() || machine.next_hops().next().is_some());
        let machines = BTreeMap::from_iter(linked.map(|machine| (machine.id.clone(), machine.clone())));
        let hops = machines.values().flat_map(Machine::next_hops).map(Unit::of);
        let leased = hops.filter_map(|unit| {
            world.holder(unit).map(|lease| (unit, lease.id.clone(), lease.machine.clone()))
        });
        let claims = claims_of(machines.values(), leased, world.sites.values().map(|site| &site.new));
        Self { machines, claims }
    }
}

/// What an import has changed, with the rows that did so.
pub(super) struct Comparison<'a> {
    before: &'a Links,
    after: &'a Links,
    rows: HashMap<&'a str, &'a Group<'a>>,
}

impl<'a> Comparison<'a> {
    pub(super) fn new(before: &'a Links, after: &'a Links, named: &'a [Group<'a>]) -> Self {
        Self { before, after, rows: named.iter().map(|group| (group.id, group)).collect() }
    }

    /// Whether the machine is new, or has new next hops.
    pub(super) fn is_rerouted(&self, machine: &Machine) -> bool {
        self.before.machines.get(&machine.id).is_none_or(|old| !old.next_hops().eq(machine.next_hops()))
    }

    /// The first conflict that `machine` has now and did not have before.
    fn new_conflict(&self, machine: &Machine) -> Option<Conflict> {
        let old = self.before.machines.get(&machine.id);
        let known = Vec::from_iter(old.into_iter().flat_map(|old| self.before.claims.conflicts(old)));
        let is_relinked = old.is_none_or(|old| link(old) != link(machine));
        // Of two machines with one address, only one that the import changed is at fault.
        let is_own = |conflict: &Conflict| is_relinked || !matches!(conflict.with, Claimant::Machine(_));
        self.after.claims.conflicts(machine).find(|conflict| is_own(conflict) && !known.contains(conflict))
    }
}

fn link(machine: &Machine) -> impl PartialEq {
    (machine.vlan, &machine.macs, machine.next_hop4, machine.next_hop6)
}

impl Planner<'_> {
    pub(super) fn check_conflicts(&mut self, machine: &Machine, comparison: &Comparison<'_>) -> Checked {
        let Some(conflict) = comparison.new_conflict(machine) else { return Ok(()) };
        let Some(group) = comparison.rows.get(machine.id.as_str()) else {
            // The file does not name this machine, so it gave the machine's next hop to another one's lease.
            let Claimant::Lease { machine: holder, .. } = &conflict.with else { return Ok(()) };
            let row = comparison.rows.get(holder.as_str()).map_or(0, |group| group.first());
            return Err(remark(
                row,
                "address",
                format!("{} is the next hop of machine {}", conflict.address, machine.id),
            ));
        };
        let (field, detail) = (conflict.address.field(), conflict.explain(&machine.id));
        let giving = group.rows.iter().find(|(_, row)| match field {
            "macs" => row.macs.is_some(),
            "next_hop4" => row.next_hop4.is_some(),
            _ => row.next_hop6.is_some(),
        });
        let row = giving.map_or(group.first(), |(index, _)| *index);
        if !group.rows.iter().any(|(_, row)| row.status == Some(Status::Conflicting)) {
            return Err(remark(row, field, detail));
        }
        self.note(row, field, format!("{} is taken with its conflict: {detail}", machine.id));
        Ok(())
    }
}
