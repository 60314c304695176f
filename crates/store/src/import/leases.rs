//! Machines, their leases, and the addresses that those hold.

use std::net::IpAddr;

use glacis_model::net::{Family, Unit};
use glacis_wire::{
    api::{
        lease::{Lease, MAX_EXTRA_ADDRESSES, NewLease},
        machine::{Machine, MachinePatch, NewMachine},
    },
    filter_state::FilterKey,
};
use jiff::Timestamp;

use super::{Group, Outcome, Run, Step, addresses::IMPORTED, blame, fault, if_found, inventory::differs};
use crate::{Feed, next_hops};

impl Run<'_> {
    pub(super) async fn machine_and_lease(&mut self, group: &Group<'_>) -> Step {
        self.advance(group.rows.len());
        let machine = self.machine(group).await?;
        let (customer_row, customer) = group.value("customer", |row| &row.customer)?;
        let (port_row, port_gbps) = group.value("port_gbps", |row| &row.port_gbps)?;
        let (start_row, start) = group.value("lease_start", |row| &row.lease_start)?;
        let (_, external_ref) = group.value("lease_ref", |row| &row.lease_ref)?;
        if start.is_some_and(|start| start > self.change.now || start < Timestamp::UNIX_EPOCH) {
            return Err(fault(start_row, "lease_start", "expected a time between 1970 and now"));
        }
        let (id, mut outcome) = match (&machine.lease, &customer) {
            (Some(id), _) => (id.clone(), Outcome::Unchanged),
            (None, Some(customer)) => {
                let invalid = |why| fault(customer_row, "customer", why);
                let (machine, customer) =
                    (machine.id.parse().map_err(invalid)?, customer.parse().map_err(invalid)?);
                let new = NewLease { machine, customer, external_ref: None, port_gbps: None };
                (
                    self.change
                        .open_lease(&new.machine, &new)
                        .await
                        .map_err(blame(customer_row, "customer"))?
                        .0,
                    Outcome::Created,
                )
            }
            (None, None) => {
                if differs(port_gbps, Some(machine.port_gbps)) {
                    let own = machine.port_gbps;
                    self.note(
                        port_row,
                        "port_gbps",
                        format!("{} has {own} Gbit/s; an upgrade belongs to a lease", machine.id),
                    );
                }
                return Ok(());
            }
        };
        let lease = self.change.lease(&id).await?;
        if differs(customer.as_deref(), Some(&lease.customer)) {
            return Err(fault(
                customer_row,
                "customer",
                format!("{} is leased to {}", machine.id, lease.customer),
            ));
        }
        let mut changed = differs(external_ref.as_deref(), lease.external_ref.as_deref());
        let is_new = matches!(outcome, Outcome::Created);
        let start = start.filter(|_| is_new).unwrap_or(lease.started_at);
        if changed || is_new {
            let update = "UPDATE leases SET external_ref = $2, started_at = $3 WHERE id = $1";
            self.change.run(sql!(update, id, external_ref, start)).await?;
        }
        if let Some(gbps) = port_gbps.filter(|gbps| *gbps != lease.port_gbps) {
            self.change.set_port(&id, &machine.id, gbps).await.map_err(blame(port_row, "port_gbps"))?;
            changed = true;
        }
        // An address that joins an older lease is known to be its own only from now.
        changed |= self.lease_addresses(group, lease, is_new.then_some(start)).await?;
        if is_new || changed {
            let lease =
                self.change.lease_changed(if is_new { "lease.start" } else { "lease.update" }, &id).await?;
            self.check_families(group, &lease)?;
            outcome = if is_new { outcome } else { Outcome::Changed };
        }
        self.count("leases", outcome);
        Ok(())
    }

    async fn machine(&mut self, group: &Group<'_>) -> Step<Machine> {
        let (id, first) = (group.id, group.first());
        let (site_row, site) = group.value("site", |row| &row.site)?;

        let (sku_row, sku) = group.value("sku", |row| &row.sku)?;
        let sku = sku
            .map(|name| self.catalogue.sku(&name))
            .transpose()
            .map_err(|why| fault(sku_row, "sku", why))?;
        let (vlan_row, vlan) = group.value("vlan", |row| &row.vlan)?;
        let (macs_row, macs) = group.value("macs", |row| &row.macs)?;
        let (hop4_row, next_hop4) = group.value("next_hop4", |row| &row.next_hop4)?;
        let (hop6_row, next_hop6) = group.value("next_hop6", |row| &row.next_hop6)?;
        crate::machines::check_link(vlan, &[]).map_err(|why| blame(vlan_row, "vlan")(why.into()))?;
        crate::machines::check_next_hop(next_hop4).map_err(|why| blame(hop4_row, "next_hop4")(why.into()))?;
        crate::machines::check_next_hop(next_hop6).map_err(|why| blame(hop6_row, "next_hop6")(why.into()))?;
        let Some(old) = if_found(self.change.machine(id).await)? else {
            let lacking =
                |field| fault(first, field, format!("there is no machine {id}, and a new one needs this"));
            let (site, sku) = (site.ok_or_else(|| lacking("site"))?, sku.ok_or_else(|| lacking("sku"))?);
            let invalid = |why| fault(first, "machine", why);
            let (id, site) = (id.parse().map_err(invalid)?, site.parse().map_err(invalid)?);
            let macs = macs.unwrap_or_default();
            let new = NewMachine { id, site, sku: sku.name.clone(), vlan, macs, next_hop4, next_hop6 };
            let machine =
                self.change.insert_machine(&new.site, &new, sku).await.map_err(blame(macs_row, "macs"))?;
            self.count("machines", Outcome::Created);
            self.rerouted.push(machine.clone());
            return Ok(machine);
        };
        if differs(site.as_deref(), Some(&old.site)) {
            return Err(fault(site_row, "site", format!("machine {id} is at {}", old.site)));
        }
        let differences = [
            ("sku", differs(sku.map(|sku| &sku.name), Some(&old.sku))),
            ("vlan", differs(vlan, old.vlan)),
            ("macs", differs(macs.as_ref(), Some(&old.macs))),
            ("next_hop4", differs(next_hop4, old.next_hop4)),
            ("next_hop6", differs(next_hop6, old.next_hop6)),
        ];
        let fields: Vec<&str> =
            differences.iter().filter(|(_, differs)| *differs).map(|(field, _)| *field).collect();
        if fields.is_empty() {
            self.count("machines", Outcome::Unchanged);
            return Ok(old);
        }
        self.note(first, "machine", format!("{id} gets the file's {}", fields.join(", ")));
        self.count("machines", Outcome::Changed);
        let patch = MachinePatch {
            sku: None,
            vlan: vlan.map(Some),
            macs: macs.map(Some),
            next_hop4: next_hop4.map(Some),
            next_hop6: next_hop6.map(Some),
        };
        let machine =
            self.change.patch_machine(old.clone(), &patch, sku).await.map_err(blame(macs_row, "macs"))?;
        if (machine.next_hop4, machine.next_hop6) != (old.next_hop4, old.next_hop6) {
            self.rerouted.push(machine.clone());
        }
        Ok(machine)
    }

    /// Gives the lease the addresses of its machine's rows, and tells whether any was new to it. They are in use
    /// already, so neither a rest nor a listing stands in the way.
    async fn lease_addresses(
        &mut self,
        group: &Group<'_>,
        lease: Lease,
        since: Option<Timestamp>,
    ) -> Step<bool> {
        let held = lease.ipv4.iter().map(|ip| IpAddr::V4(*ip)).chain(lease.ipv6.map(|net| net.addr()));
        let mut held: Vec<Unit> = held.map(Unit::of).collect();
        let (before, mut counted) = (held.len(), Vec::new());
        for (index, ip) in group.rows.iter().filter_map(|(index, row)| Some((*index, row.address?))) {
            let unit = Unit::of(ip);
            if counted.contains(&unit) {
                continue;
            }
            counted.push(unit);
            if held.contains(&unit) {
                self.count("addresses", Outcome::Unchanged);
                continue;
            }
            let (limit, what) = match unit.family() {
                Family::V4 => (MAX_EXTRA_ADDRESSES + 1, "IPv4 addresses"),
                Family::V6 => (1, "/64"),
            };
            if held.iter().filter(|other| other.family() == unit.family()).count() >= limit {
                return Err(fault(index, "address", format!("a lease can have only {limit} {what}")));
            }
            self.free_for(index, ip, &lease).await?;
            let next = "SELECT MAX(place) + 1 AS n FROM addresses WHERE lease = $1 AND family = $2";
            let place = self.change.count(sql!(next, lease.id, unit.family())).await?;
            self.change.assign(unit, &lease.id, place).await?;
            if let Some(since) = since {
                // Never so early that it overlaps an earlier holder.
                let backdate = "UPDATE holdings SET since = COALESCE(
                    (SELECT MAX(until) FROM holdings WHERE unit = $1 AND until > $2), $2) WHERE unit = $1 AND until IS NULL";
                self.change.run(sql!(backdate, unit, since)).await?;
            }
            held.push(unit);
            self.count("addresses", Outcome::Created);
        }
        Ok(held.len() > before)
    }

    /// Checks that the lease may have the address. One that an earlier import reserved keeps its PTRs.
    async fn free_for(&mut self, index: usize, ip: IpAddr, lease: &Lease) -> Step {
        let unit = Unit::of(ip);
        if let Some(other) = self.change.bare_address(ip).await?.lease {
            let Lease { customer, machine, .. } = self.change.lease(&other).await?;
            return Err(fault(index, "address", format!("{unit} is leased to {customer} on {machine}")));
        }
        let address = self.change.unleased(ip).await?;
        if address.site != lease.site {
            let detail =
                format!("{unit} is in a pool at {}, and the machine is at {}", address.site, lease.site);
            return Err(fault(index, "address", detail));
        }
        if self.change.is_reserved(ip).await? {
            let why = address.note.unwrap_or_default();
            let site = self.change.site(&lease.site).await?;
            if !(why.starts_with(IMPORTED) || why == next_hops::note(&lease.machine))
                || site.gateways().any(|gateway| Unit::of(gateway) == unit)
            {
                return Err(fault(index, "address", format!("{unit} is reserved: {why}")));
            }
            self.change.retract(Feed::Site(&lease.site), FilterKey::Reserved(unit.prefix())).await?;
            self.change.run(sql!("UPDATE addresses SET reserved = NULL WHERE unit = $1", unit)).await?;
        }
        Ok(())
    }

    /// Nothing is handed out, since a later file may bring what the machine really has.
    fn check_families(&mut self, group: &Group<'_>, lease: &Lease) -> Step {
        let lacking = match (lease.ipv4.is_empty(), lease.ipv6.is_none()) {
            (true, true) => {
                return Err(fault(
                    group.first(),
                    "address",
                    format!("no row gives the lease of {} one", group.id),
                ));
            }
            (true, false) => "IPv4 address",
            (false, true) => "IPv6 /64",
            (false, false) => return Ok(()),
        };
        self.note(
            group.first(),
            "address",
            format!("the lease of {} has no {lacking}; a later import can add one", group.id),
        );
        Ok(())
    }
}
