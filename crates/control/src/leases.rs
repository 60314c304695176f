//! Leases.

use std::net::IpAddr;

use glacis_model::net::{Family, Unit, parse_address};
use glacis_store::{Assignment, Db, Feed, LeaseRow, MachineRow, Named, new_id};
use glacis_wire::{
    api::lease::{Lease, LeaseMove, LeasePatch, NewLease},
    filter_state::{FilterEntry, FilterKey, Modes},
    problem::{Code, Problem},
};
use jiff::Timestamp;
use serde_json::json;

use crate::{Change, Result, customers::owned, error::refuse};

/// A lease of `machine` that has no addresses yet.
pub(crate) fn new_lease(machine: &MachineRow, customer: &str, now: Timestamp) -> LeaseRow {
    LeaseRow {
        id: new_id("lease", now),
        customer: customer.to_owned(),
        site: machine.machine.site.clone(),
        machine: machine.machine.id.clone(),
        sku: machine.machine.sku.clone(),
        port_gbps: machine.sku_gbps,
        upgraded: false,
        external_ref: None,
        started_at: now,
    }
}

/// The lease on `machine`, with that one's SKU and port speed. It keeps an upgrade.
pub(crate) fn fitted(lease: LeaseRow, machine: &MachineRow) -> LeaseRow {
    let port_gbps = machine.upgrade_gbps.filter(|_| lease.upgraded).unwrap_or(machine.sku_gbps);
    LeaseRow { machine: machine.machine.id.clone(), sku: machine.machine.sku.clone(), port_gbps, ..lease }
}

/// The lease with another port speed, which must be its machine's own or that of the upgrade.
pub(crate) fn with_port(lease: LeaseRow, machine: &MachineRow, gbps: u32) -> Result<LeaseRow> {
    let (own, upgraded) = (machine.sku_gbps, gbps != machine.sku_gbps);
    if upgraded && machine.upgrade_gbps != Some(gbps) {
        let upgrade =
            machine.upgrade_gbps.map_or("has no upgrade".to_owned(), |to| format!("can be upgraded to {to}"));
        return refuse(
            Code::NotUpgradable,
            format!("the port of {} is {own} Gbit/s and {upgrade}", lease.machine),
        );
    }
    Ok(LeaseRow { port_gbps: gbps, upgraded, ..lease })
}

/// Refuses a move that changes what the customer gets, unless the request names that.
fn check_move(old: &LeaseRow, new: &LeaseRow, asked: &LeaseMove) -> Result<()> {
    let (machine, mut unnamed) = (&new.machine, Vec::new());
    if asked.sku.as_ref().map_or(new.sku != old.sku, |sku| !sku.eq_ignore_ascii_case(&new.sku)) {
        unnamed.push(format!(
            "machine {machine} is a {}, and the lease is on a {}; give sku {0}",
            new.sku, old.sku
        ));
    }
    if asked.port_gbps.map_or(new.port_gbps < old.port_gbps, |gbps| gbps != new.port_gbps) {
        let (before, after) = (old.port_gbps, new.port_gbps);
        unnamed.push(format!(
            "the port would have {after} Gbit/s on {machine}, and has {before} now; give port_gbps {after}"
        ));
    }
    if unnamed.is_empty() { Ok(()) } else { refuse(Code::OtherHardware, unnamed.join(". Also, ")) }
}

/// The id of the lease that `name` stands for: its own id, one of its addresses, or its machine. A name that stands for
/// none is given back as it is.
pub async fn find_lease(db: &mut Db, name: &str) -> glacis_store::Result<String> {
    if !db.lease_rows(&[name]).await?.is_empty() {
        return Ok(name.to_owned());
    }
    let machine = db.stored_id(Named::Machine, name).await?;
    let machines = db.machines_named(&[machine.to_ascii_lowercase()]).await?;
    let of_machine =
        machines.into_iter().find(|row| row.machine.id == machine).and_then(|row| row.machine.lease);
    let units = db.unit_rows(&Vec::from_iter(parse_address(name).map(Unit::of))).await?;
    Ok(units.into_iter().find_map(|(_, row)| row.lease).or(of_machine).unwrap_or_else(|| name.to_owned()))
}

impl Change {
    /// The lease, if it has not ended.
    pub async fn running_lease(&mut self, id: &str) -> Result<Lease> {
        let lease = self.lease(id).await?;
        match lease.ended_at {
            Some(at) => refuse(Code::LeaseEnded, format!("lease {id} ended at {at}")),
            None => Ok(lease),
        }
    }

    pub async fn start_lease(&mut self, new: &NewLease) -> Result<Lease> {
        let customer = self.customer(&new.customer.to_ascii_lowercase()).await?;
        let machine = self.stored_id(Named::Machine, &new.machine).await?;
        let machine = self.idle_machine(&machine, Some(&customer.id)).await?;
        let lease = LeaseRow {
            external_ref: owned(new.external_ref.as_ref()),
            ..new_lease(&machine, &customer.id, self.now)
        };
        let lease = with_port(lease, &machine, new.port_gbps.unwrap_or(machine.sku_gbps))?;
        self.save_leases(std::slice::from_ref(&lease)).await?;
        self.deliver_attested(&lease, new.despite_attestation).await?;
        let mut assignments = Vec::new();
        for family in [Family::V4, Family::V6] {
            let unit = self.choose(&lease.site, family, false).await?;
            assignments.push(Assignment { unit, lease: lease.id.clone(), place: 0, since: self.now });
        }
        self.assign(&assignments).await?;
        self.lease_changed("lease.start", &lease.id).await
    }

    pub async fn update_lease(&mut self, id: &str, patch: &LeasePatch) -> Result<Lease> {
        self.running_lease(id).await?;
        let mut lease = self.lease_row(id).await?;
        if let Some(external_ref) = &patch.external_ref {
            lease.external_ref = owned(external_ref.as_ref());
        }
        if let Some(gbps) = patch.port_gbps {
            let machine = self.machine_row(&lease.machine).await?;
            lease = with_port(lease, &machine, gbps)?;
        }
        self.save_leases(&[lease]).await?;
        self.lease_changed("lease.update", id).await
    }

    pub async fn set_lease_modes(&mut self, id: &str, modes: Modes) -> Result<Lease> {
        self.running_lease(id).await?;
        self.save_lease_modes(id, modes).await?;
        self.lease_changed("lease.modes", id).await
    }

    /// Moves a lease, with all that it has, to a replacement machine.
    pub async fn move_lease(&mut self, id: &str, to: &LeaseMove) -> Result<Lease> {
        let lease = self.running_lease(id).await?;
        let machine = self.stored_id(Named::Machine, &to.machine).await?;
        if lease.machine == machine {
            return Ok(lease);
        }
        let replacement = self.idle_machine(&machine, Some(&lease.customer)).await?;
        let site = &replacement.machine.site;
        if *site != lease.site {
            return refuse(
                Code::OtherSite,
                format!("machine {machine} is at {site}, and the lease's addresses are at {}", lease.site),
            );
        }
        let old = self.lease_row(id).await?;
        let new = fitted(old.clone(), &replacement);
        check_move(&old, &new, to)?;
        self.deliver_attested(&new, to.despite_attestation).await?;
        self.end_enrolment(&lease.machine).await?;
        self.save_leases(&[new]).await?;
        self.move_memberships(&lease, &machine).await?;
        self.refuse_conflicts(&replacement.machine, &[]).await?;
        self.lease_changed("lease.move", id).await
    }

    /// Ends a lease and withdraws all that it had. Ending it again does nothing.
    pub async fn end_lease(&mut self, id: &str) -> Result<()> {
        let lease = self.lease(id).await?;
        if lease.ended_at.is_some() {
            return Ok(());
        }
        for address in lease.ipv4.iter().map(|ip| IpAddr::V4(*ip)).chain(lease.ipv6.map(|net| net.addr())) {
            self.release(Unit::of(address), &lease).await?;
        }
        self.leave_all_networks(&lease).await?;
        self.mark_lease_ended(&lease).await?;
        self.end_enrolment(&lease.machine).await?;
        self.withdraw_names_if_no_lease(&lease.customer).await?;
        self.withdraw_overrides(&lease).await?;
        self.withdraw(Feed::Site(&lease.site), FilterKey::Lease(id.to_owned()));
        let Lease { customer, machine, ipv4, ipv6, external_ref, .. } = lease;
        let detail = json!({"customer": customer, "machine": machine, "ipv4": ipv4, "ipv6": ipv6, "external_ref": external_ref});
        self.audit("lease.end", id, &detail);
        Ok(())
    }

    async fn lease_changed(&mut self, action: &str, id: &str) -> Result<Lease> {
        let lease = self.publish_lease(id).await?;
        self.audit(action, id, &lease);
        Ok(lease)
    }

    /// Tells the site's routers what a running lease is now.
    pub(crate) async fn publish_lease(&mut self, id: &str) -> Result<Lease> {
        let (lease, state) =
            self.lease_states(&[id]).await?.pop().ok_or_else(|| Problem::not_found("lease", id))?;
        if let Some(state) = state {
            self.publish(Feed::Site(&lease.site), FilterEntry::Lease(state)).await?;
        }
        Ok(lease)
    }
}
