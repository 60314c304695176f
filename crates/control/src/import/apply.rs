//! Applies one step of an import. The rules were checked when it was planned, and its claims have kept that true.

use std::{collections::HashMap, net::IpAddr};

use glacis_model::net::Unit;
use glacis_store::{Feed, LeaseRow, MachineRow, PortDecision};
use glacis_wire::{
    api::{customer::Customer, import::Serial, lease::Lease},
    filter_state::{FilterEntry, FilterKey},
    problem::Problem,
};
use serde_json::json;

use super::steps::{LeaseWrite, Write};
use crate::{Change, Error, Result, pools::stock_step, smtp::port_action};

/// A step's writes of the kinds that go to the database in bulk.
#[derive(Default)]
struct Bulk {
    reservations: Vec<(Unit, String, String)>,
    holds: Vec<(Unit, String)>,
    customers: Vec<(Customer, bool)>,
    machines: Vec<(MachineRow, bool)>,
    leases: Vec<LeaseWrite>,
    ptrs: Vec<(IpAddr, String, Option<String>)>,
}

fn parse_step(step: &str) -> Result<Vec<Write>> {
    serde_json::from_str(step)
        .map_err(|_| Error::Store(glacis_store::Error::Unreadable("import_steps".to_owned())))
}

impl Change {
    pub(super) async fn apply_step(&mut self, step: &str) -> Result<()> {
        let mut bulk = Bulk::default();
        for write in parse_step(step)? {
            match write {
                Write::Reservation(unit, site, reason) => bulk.reservations.push((unit, site, reason)),
                Write::Hold(unit, reason) => bulk.holds.push((unit, reason)),
                Write::Customer(customer, is_new) => bulk.customers.push((customer, is_new)),
                Write::Machine(machine, is_new) => bulk.machines.push((*machine, is_new)),
                Write::Lease(write) => bulk.leases.push(*write),
                Write::Ptr(address, name, customer) => bulk.ptrs.push((address, name, customer)),
                single => {
                    self.apply_bulk(std::mem::take(&mut bulk)).await?;
                    self.apply_single(single).await?;
                }
            }
        }
        self.apply_bulk(bulk).await
    }

    async fn apply_single(&mut self, write: Write) -> Result<()> {
        match write {
            Write::Site(site, is_new) => {
                self.save_site(&site).await?;
                self.site_changed(if is_new { "site.create" } else { "site.update" }, &site.id)
                    .await
                    .map(drop)
            }
            Write::Pool(pool, true) => self.add_pool(&pool).await,
            Write::Pool(pool, false) => self.put_pool(&pool).await,
            Write::Delegation(unit, servers, customer) => {
                self.put_delegation(unit, servers, customer.as_deref()).await
            }
            Write::Record(owner, label, contents) => self.put_record(&owner, &label, &contents).await,
            Write::Stock(prefix) => {
                let pool = self.pool_row(&prefix.id()).await?;
                Ok(self.stock(&pool, stock_step(prefix.family())).await?)
            }
            Write::Announce(pool) => {
                self.announce_pool(&pool).await?;
                self.reserve_named_in(pool.prefix.net()).await
            }
            // Secondaries that hold the old server's zone must take ours for newer.
            Write::Serial(Serial { prefix, serial }) => Ok(self.pass_serial(prefix, serial).await?),
            Write::Reservation(..)
            | Write::Hold(..)
            | Write::Customer(..)
            | Write::Machine(..)
            | Write::Lease(_)
            | Write::Ptr(..) => {
                unreachable!("these are written in bulk")
            }
        }
    }

    async fn apply_bulk(
        &mut self,
        Bulk { reservations, holds, customers, machines, leases, ptrs }: Bulk,
    ) -> Result<()> {
        self.save_reservations(&Vec::from_iter(
            reservations.iter().map(|(unit, _, reason)| (*unit, reason.clone())),
        ))
        .await?;
        for (unit, site, reason) in &reservations {
            self.announce(Feed::Site(site), FilterEntry::Reserved { prefix: unit.prefix() });
            self.audit_because(Some(reason), "address.reserve", &unit.to_string(), &json!({}));
        }
        self.put_holds(&holds).await?;

        let (customers, are_new): (Vec<_>, Vec<_>) = customers.into_iter().unzip();
        self.save_customers(&customers).await?;
        for (customer, is_new) in customers.iter().zip(are_new) {
            self.audit(if is_new { "customer.create" } else { "customer.update" }, &customer.id, customer);
        }

        let (machines, are_new): (Vec<_>, Vec<_>) = machines.into_iter().unzip();
        self.save_machines(&machines).await?;
        let new = machines.iter().zip(&are_new).filter(|(_, is_new)| **is_new);
        self.doubt_new_ports(&Vec::from_iter(new.map(|(row, _)| row.machine.id.as_str()))).await?;
        for (MachineRow { machine, .. }, is_new) in machines.iter().zip(are_new) {
            self.audit(if is_new { "machine.create" } else { "machine.update" }, &machine.id, machine);
        }
        self.announce_leases(&Vec::from_iter(machines.iter().filter_map(|row| row.machine.lease.as_deref())))
            .await?;
        self.apply_leases(leases).await?;

        self.save_ptrs(&Vec::from_iter(ptrs.iter().map(|(address, name, _)| (*address, name.as_str()))))
            .await?;
        for (address, name, customer) in &ptrs {
            self.announce_ptr(*address, name);
            self.audit_ptr(*address, name, customer.as_deref());
        }
        Ok(())
    }

    async fn apply_leases(&mut self, mut writes: Vec<LeaseWrite>) -> Result<()> {
        let ports = Vec::from_iter(writes.iter().flat_map(|write| &write.ports).map(|port| port.unit));
        let decided = self.ports_decided_meanwhile(&ports).await?;
        writes.iter_mut().for_each(|write| write.ports.retain(|port| !decided.contains(&port.unit)));
        self.save_leases(&Vec::from_iter(
            writes.iter().filter(|write| write.is_new.is_some()).map(|write| write.lease.clone()),
        ))
        .await?;
        self.assign(&Vec::from_iter(writes.iter().flat_map(|write| write.assignments.clone()))).await?;
        self.save_ports(&Vec::from_iter(writes.iter().flat_map(|write| write.ports.clone()))).await?;
        let leases =
            self.announce_leases(&Vec::from_iter(writes.iter().map(|write| write.lease.id.as_str()))).await?;
        for LeaseWrite { lease: LeaseRow { id, .. }, is_new, unreserved, ports, .. } in &writes {
            let lease = leases.get(id).ok_or_else(|| Problem::not_found("lease", id))?;
            for unit in unreserved {
                self.withdraw(Feed::Site(&lease.site), FilterKey::Reserved(unit.prefix()));
            }
            if let Some(is_new) = is_new {
                self.audit(if *is_new { "lease.start" } else { "lease.update" }, id, lease);
            }
            for PortDecision { unit, state, reason } in ports {
                self.audit_port(port_action(*state), *unit, lease, reason.as_deref());
            }
        }
        Ok(())
    }

    /// Tells the routers what these leases are now, and gives each under its id. They are read back, since something that
    /// the import does not claim, such as a lease's modes, may have changed since it was planned.
    async fn announce_leases(&mut self, ids: &[&str]) -> Result<HashMap<String, Lease>> {
        let mut leases = HashMap::new();
        for (lease, state) in self.lease_states(ids).await? {
            if let Some(state) = state {
                self.announce(Feed::Site(&lease.site), FilterEntry::Lease(state));
            }
            leases.insert(lease.id.clone(), lease);
        }
        Ok(leases)
    }

    /// Keeps the addresses of a step that cannot be applied from being handed out.
    pub(super) async fn hold_instead(&mut self, step: &str) -> Result<()> {
        for unit in Vec::from_iter(parse_step(step).unwrap_or_default().iter().flat_map(Write::taken_units)) {
            if self.pool_around(unit.address()).await?.is_some() {
                self.put_holds(&[(unit, "an import named it, and could not be completed".to_owned())])
                    .await?;
            }
        }
        Ok(())
    }
}
