//! MAC addresses and next hops that an import leaves with two holders.
//!
//! They are looked for after all rows are applied, so that one file can swap them between machines.

use std::collections::HashMap;

use glacis_wire::{
    api::{import::Status, machine::Machine},
    link_conflicts::{Claimant, Claims, Conflict},
};

use super::{Group, Run, Step, fault};
use crate::{Db, Result};

/// Every machine and every claim, at one point of the import.
pub(super) struct Links {
    pub(super) machines: Vec<Machine>,
    claims: Claims,
}

impl Links {
    /// Loads nothing if the import names no machine, since it then adds no conflict.
    pub(super) async fn load(db: &mut Db, named: &[Group<'_>]) -> Result<Self> {
        let (machines, claims) = if named.is_empty() { Default::default() } else { db.all_claims().await? };
        Ok(Self { machines, claims })
    }
}

/// What an import has changed, with the rows that did so.
pub(super) struct Comparison<'a> {
    before: &'a Links,
    after: &'a Links,
    old: HashMap<&'a str, &'a Machine>,
    rows: HashMap<&'a str, &'a Group<'a>>,
}

impl<'a> Comparison<'a> {
    pub(super) fn new(before: &'a Links, after: &'a Links, named: &'a [Group<'a>]) -> Self {
        let old = before.machines.iter().map(|machine| (machine.id.as_str(), machine)).collect();
        Self { before, after, old, rows: named.iter().map(|group| (group.id, group)).collect() }
    }

    /// The first conflict that `machine` has now and did not have before.
    fn new_conflict(&self, machine: &Machine) -> Option<Conflict> {
        let old = self.old.get(machine.id.as_str());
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

impl Run<'_> {
    pub(super) fn check_conflicts(&mut self, machine: &Machine, comparison: &Comparison<'_>) -> Step {
        let Some(conflict) = comparison.new_conflict(machine) else { return Ok(()) };
        let Some(group) = comparison.rows.get(machine.id.as_str()) else {
            // The file does not name this machine, so it gave the machine's next hop to another one's lease.
            let Claimant::Lease { machine: holder, .. } = &conflict.with else { return Ok(()) };
            let row = comparison.rows.get(holder.as_str()).map_or(0, |group| group.first());
            return Err(fault(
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
            return Err(fault(row, field, detail));
        }
        self.note(row, field, format!("{} is taken with its conflict: {detail}", machine.id));
        Ok(())
    }
}
