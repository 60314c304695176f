//! Keeps two things from having one MAC address or next hop.
//!
//! A database can hold conflicts from before they were refused. So a change is refused only for a conflict that it
//! adds, and such a machine can still be edited.

use std::collections::HashSet;

use glacis_model::net::Unit;
use glacis_store::{Db, LeaseRow};
use glacis_wire::{
    api::{machine::Machine, site::Site},
    link_conflicts::{Claims, Conflict, LinkAddress},
    problem::Code,
};

use crate::{Change, Result, error::refuse};

/// The ids of the machines that have a conflict.
pub(crate) async fn conflicting_machines(db: &mut Db) -> Result<HashSet<String>> {
    let machines = db.all_machines().await?;
    let claims = claims_of(&machines, db.all_leased_units().await?, &db.all_sites().await?);
    let conflicting = machines.into_iter().filter(|machine| claims.conflicts(machine).next().is_some());
    Ok(conflicting.map(|machine| machine.id).collect())
}

/// `leased` has units, each with the id of its lease and that of its machine.
pub(crate) fn claims_of<'a>(
    machines: impl IntoIterator<Item = &'a Machine>,
    leased: impl IntoIterator<Item = (Unit, String, String)>,
    sites: impl IntoIterator<Item = &'a Site>,
) -> Claims {
    let mut claims = Claims::default();
    machines.into_iter().for_each(|machine| claims.add_machine(machine));
    leased.into_iter().for_each(|(unit, lease, machine)| claims.add_lease(unit, lease, machine));
    for site in sites {
        site.gateways().for_each(|gateway| claims.add_gateway(&site.id, gateway));
    }
    claims
}

impl Change {
    /// The conflicts that `machine` has with what is stored. Its own row is not looked at.
    pub(crate) async fn conflicts_of(&mut self, machine: &Machine) -> Result<Vec<Conflict>> {
        let addresses = Vec::from_iter(LinkAddress::all_of(machine));
        if addresses.is_empty() {
            return Ok(Vec::new());
        }
        let (alike, site, mut leased) =
            (self.machines_with(&addresses).await?, self.site(&machine.site).await?, Vec::new());
        for (unit, row) in self.unit_rows(&Vec::from_iter(machine.next_hops().map(Unit::of))).await? {
            if let Some(lease) = row.lease {
                let LeaseRow { id, machine, .. } = self.lease_row(&lease).await?;
                leased.push((unit, id, machine));
            }
        }
        Ok(claims_of(&alike, leased, [&site]).conflicts(machine).collect())
    }

    /// Refuses any conflict of `machine` that is not among `known`.
    pub(crate) async fn refuse_conflicts(&mut self, machine: &Machine, known: &[Conflict]) -> Result<()> {
        match self.conflicts_of(machine).await?.iter().find(|conflict| !known.contains(conflict)) {
            Some(conflict) => refuse(
                Code::InUse,
                format!("{}: {}", conflict.address.field(), conflict.explain(&machine.id)),
            ),
            None => Ok(()),
        }
    }

    pub(crate) async fn refuse_next_hops_as_gateways(&mut self, old: &Site, new: &Site) -> Result<()> {
        let machines = self.machines_with(&Vec::from_iter(new.gateways().map(LinkAddress::NextHop))).await?;
        check_new_gateways(old, new, &machines)
    }
}

/// Refuses a gateway that is new to the site and is the next hop of one of its `machines`.
pub(crate) fn check_new_gateways(old: &Site, new: &Site, machines: &[Machine]) -> Result<()> {
    for gateway in new.gateways().filter(|gateway| !old.gateways().any(|known| known == *gateway)) {
        let uses_it =
            |machine: &&Machine| machine.site == new.id && machine.next_hops().any(|hop| hop == gateway);
        if let Some(machine) = machines.iter().find(uses_it) {
            let field = if gateway.is_ipv4() { "gateway4" } else { "gateway6" };
            return refuse(
                Code::InUse,
                format!("{field}: {gateway} is the next hop of machine {}", machine.id),
            );
        }
    }
    Ok(())
}
