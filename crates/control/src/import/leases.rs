//! Machines, their leases, and the addresses that those hold.

use std::collections::HashSet;

use glacis_model::net::{Family, Unit};
use glacis_store::{LeaseRow, MachineRow};
use glacis_wire::api::{lease::MAX_EXTRA_ADDRESSES, machine::MachinePatch};
use jiff::Timestamp;

use super::{
    addresses::IMPORTED,
    history::Kind,
    plan::{Outcome, Planner},
    rows::{Checked, Group, blame, differs, remark},
    world::Edit,
};
use crate::{
    customers::owned,
    leases::{fitted, new_lease, with_port},
    machines::{check_link, check_next_hop, new_machine, patched_machine},
    next_hops::next_hop_note,
    switch_ports::{check_port_is_clear, check_public_vlan},
};

impl Planner<'_> {
    pub(super) fn machine_and_lease(&mut self, group: &Group<'_>) -> Checked {
        let machine = self.machine(group)?;
        let (customer_row, customer) = group.value("customer", |row| &row.customer)?;
        let (port_row, port_gbps) = group.value("port_gbps", |row| &row.port_gbps)?;
        let (start_row, start) = group.value("lease_start", |row| &row.lease_start)?;
        let (ref_row, external_ref) = group.value("lease_ref", |row| &row.lease_ref)?;
        if start.is_some_and(|start| start > self.world.now || start < Timestamp::UNIX_EPOCH) {
            return Err(remark(start_row, "lease_start", "expected a time between 1970 and now"));
        }
        let old = self.world.lease_of.get(group.id).map(|id| self.world.leases[id].new.clone());
        let mut lease = match (old.clone(), &customer) {
            (Some(old), _) => fitted(old, &machine),
            (None, Some(customer)) => {
                let port = self.world.port_vlans.get(group.id).into_iter().flatten();
                check_port_is_clear(port, Some(customer)).map_err(blame(customer_row, "customer"))?;
                let lease = new_lease(&machine, customer, self.world.now);
                LeaseRow { started_at: start.unwrap_or(lease.started_at), ..lease }
            }
            (None, None) => {
                if differs(port_gbps, Some(machine.sku_gbps)) {
                    let detail = format!(
                        "{} has {} Gbit/s; an upgrade belongs to a lease",
                        group.id, machine.sku_gbps
                    );
                    self.note(port_row, "port_gbps", detail);
                }
                return Ok(());
            }
        };
        if differs(customer.as_deref(), Some(&lease.customer)) {
            return Err(remark(
                customer_row,
                "customer",
                format!("{} is leased to {}", group.id, lease.customer),
            ));
        }
        let mut is_changed = false;
        if let Some(gbps) = port_gbps.filter(|gbps| *gbps != lease.port_gbps) {
            let present = format!("the port of {} has {} Gbit/s", group.id, lease.port_gbps);
            lease = with_port(lease, &machine, gbps).map_err(blame(port_row, "port_gbps"))?;
            is_changed = true;
            if old.is_some() {
                self.replaces(port_row, "port_gbps", Kind::Lease, lease.id.clone(), Some(present));
            }
        }
        if differs(external_ref.as_deref(), lease.external_ref.as_deref()) {
            is_changed = true;
            if let Some(present) = std::mem::replace(&mut lease.external_ref, owned(external_ref.as_ref())) {
                self.replaces(
                    ref_row,
                    "lease_ref",
                    Kind::Lease,
                    lease.id.clone(),
                    Some(format!("the lease of {} has the reference {present:?}", group.id)),
                );
            }
        }
        self.world.lease_of.insert(group.id.to_owned(), lease.id.clone());
        self.world.leases.insert(lease.id.clone(), Edit { old: old.clone(), new: lease.clone() });
        // An address that joins an older lease is known to be its own only from now.
        is_changed |= self.lease_addresses(group, &lease, start.filter(|_| old.is_none()))?;
        let outcome = match old {
            None => Outcome::Created,
            Some(_) if is_changed => Outcome::Changed,
            Some(_) => Outcome::Unchanged,
        };
        self.count("leases", outcome);
        if matches!(outcome, Outcome::Unchanged) { Ok(()) } else { self.check_families(group, &lease) }
    }

    fn machine(&mut self, group: &Group<'_>) -> Checked<MachineRow> {
        let (id, first) = (group.id, group.first());
        let (site_row, site) = group.value("site", |row| &row.site)?;
        let (sku_row, sku) = group.value("sku", |row| &row.sku)?;
        let sku = sku
            .map(|name| self.catalogue.sku(&name))
            .transpose()
            .map_err(|why| remark(sku_row, "sku", why))?;
        let (vlan_row, vlan) = group.value("vlan", |row| &row.vlan)?;
        let (macs_row, macs) = group.value("macs", |row| &row.macs)?;
        let (hop4_row, next_hop4) = group.value("next_hop4", |row| &row.next_hop4)?;
        let (hop6_row, next_hop6) = group.value("next_hop6", |row| &row.next_hop6)?;
        check_link(vlan, &[]).map_err(blame(vlan_row, "vlan"))?;
        check_next_hop(next_hop4).map_err(blame(hop4_row, "next_hop4"))?;
        check_next_hop(next_hop6).map_err(blame(hop6_row, "next_hop6"))?;
        let old = self.world.machines.get(id).map(|known| known.new.clone());
        let base = match old.clone() {
            Some(old) if differs(site.as_deref(), Some(&old.machine.site)) => {
                return Err(remark(site_row, "site", format!("machine {id} is at {}", old.machine.site)));
            }
            Some(old) => old,
            None => {
                let lacking = |field| {
                    remark(first, field, format!("there is no machine {id}, and a new one needs this"))
                };
                let (site, sku) = (site.ok_or_else(|| lacking("site"))?, sku.ok_or_else(|| lacking("sku"))?);
                if !self.world.sites.contains_key(&*site) {
                    return Err(remark(site_row, "site", format!("there is no site {site}")));
                }
                new_machine(id, &site, sku, self.world.now)
            }
        };
        check_public_vlan(&self.world.sites[&base.machine.site].new, vlan)
            .map_err(blame(vlan_row, "vlan"))?;
        let sku = sku.filter(|sku| sku.name != base.machine.sku);
        let differences = [
            ("sku", sku.is_some()),
            ("vlan", differs(vlan, base.machine.vlan)),
            ("macs", differs(macs.as_ref(), Some(&base.machine.macs))),
            ("next_hop4", differs(next_hop4, base.machine.next_hop4)),
            ("next_hop6", differs(next_hop6, base.machine.next_hop6)),
        ];
        let patch = MachinePatch {
            sku: None,
            vlan: vlan.map(Some),
            macs: macs.map(Some),
            next_hop4: next_hop4.map(Some),
            next_hop6: next_hop6.map(Some),
        };
        let new = patched_machine(base, &patch, sku).map_err(blame(macs_row, "macs"))?;
        let outcome = Outcome::of(old.as_ref(), &new);
        if matches!(outcome, Outcome::Changed) {
            let fields =
                Vec::from_iter(differences.iter().filter(|(_, differs)| *differs).map(|(field, _)| *field));
            self.note(first, "machine", format!("{id} gets the file's {}", fields.join(", ")));
            let present = format!("{id} has another {}", fields.join(", "));
            self.replaces(first, "machine", Kind::Machine, id.to_owned(), Some(present));
        }
        self.count("machines", outcome);
        self.world.machines.insert(id.to_owned(), Edit { old, new: new.clone() });
        Ok(new)
    }

    /// Gives the lease the addresses of its machine's rows, and tells whether any was new to it. They are in use
    /// already, so neither a rest nor a listing stands in the way. `start` is what the rows say of a new lease.
    fn lease_addresses(
        &mut self,
        group: &Group<'_>,
        lease: &LeaseRow,
        start: Option<Timestamp>,
    ) -> Checked<bool> {
        let mut held = self.world.units_of.remove(&lease.id).unwrap_or_default();
        let (before, mut counted) = (held.len(), HashSet::new());
        for (index, unit) in
            group.rows.iter().filter_map(|(index, row)| Some((*index, Unit::of(row.address?))))
        {
            if !counted.insert(unit) {
                continue;
            }
            if held.contains(&unit) {
                self.count("addresses", Outcome::Unchanged);
                continue;
            }
            let (limit, what) = match unit.family() {
                Family::V4 => (MAX_EXTRA_ADDRESSES + 1, "IPv4 addresses"),
                Family::V6 => (1, "/64"),
            };
            let places = Vec::from_iter(
                held.iter()
                    .filter(|other| other.family() == unit.family())
                    .map(|other| self.world.units[other].new.place),
            );
            if places.len() >= limit {
                return Err(remark(index, "address", format!("a lease can have only {limit} {what}")));
            }
            self.check_free_for(index, unit, lease)?;
            self.check_not_given_back(index, unit, lease, start)?;
            // Never so early that it overlaps an earlier holder.
            let returned =
                self.world.past.get(&unit).into_iter().flatten().map(|holding| holding.until).max();
            self.world
                .held_since
                .insert(unit, start.map_or(self.world.now, |start| start.max(returned.unwrap_or(start))));
            let row = &mut self.world.unit(unit).new;
            (row.lease, row.reserved, row.place) =
                (Some(lease.id.clone()), None, places.iter().max().map_or(0, |last| last + 1));
            held.push(unit);
            self.count("addresses", Outcome::Created);
        }
        let is_changed = held.len() > before;
        self.world.units_of.insert(lease.id.clone(), held);
        Ok(is_changed)
    }

    /// One that an earlier import reserved can go to a lease, and keeps its PTRs.
    fn check_free_for(&mut self, index: usize, unit: Unit, lease: &LeaseRow) -> Checked {
        let refuse = |detail: String| Err(remark(index, "address", detail));
        if let Some(LeaseRow { customer, machine, .. }) = self.world.holder(unit) {
            return refuse(format!("{unit} is leased to {customer} on {machine}"));
        }
        if let Some(pool) = self.world.pool_around(unit.address()).filter(|pool| pool.site != lease.site) {
            return refuse(format!(
                "{unit} is in a pool at {}, and the machine is at {}",
                pool.site, lease.site
            ));
        }
        let is_gateway =
            self.world.sites[&lease.site].new.gateways().any(|gateway| Unit::of(gateway) == unit);
        match &self.world.unit(unit).new.reserved {
            Some(why)
                if is_gateway || !(why.starts_with(IMPORTED) || *why == next_hop_note(&lease.machine)) =>
            {
                refuse(format!("{unit} is reserved: {why}"))
            }
            _ => Ok(()),
        }
    }

    /// Nothing is handed out, since a later file may bring what the machine really has.
    fn check_families(&mut self, group: &Group<'_>, lease: &LeaseRow) -> Checked {
        let has = |family| self.world.units_of[&lease.id].iter().any(|unit| unit.family() == family);
        let lacking = match (has(Family::V4), has(Family::V6)) {
            (false, false) => {
                return Err(remark(
                    group.first(),
                    "address",
                    format!("no row gives the lease of {} one", group.id),
                ));
            }
            (false, true) => "IPv4 address",
            (true, false) => "IPv6 /64",
            (true, true) => return Ok(()),
        };
        self.note(
            group.first(),
            "address",
            format!("the lease of {} has no {lacking}; a later import can add one", group.id),
        );
        Ok(())
    }
}
