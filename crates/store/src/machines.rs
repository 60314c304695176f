//! Machines.

use std::net::{IpAddr, Ipv4Addr};

use glacis_model::{catalogue::Sku, mac::Mac};
use glacis_wire::{
    api::{
        Page, Paging,
        machine::{Machine, MachineFilter, MachinePatch, NewMachine},
    },
    filter_state::MAX_MACS,
    link_conflicts::LinkAddress,
    problem::{Code, Problem},
};
use serde_json::json;

use crate::{
    Change, Db, Named, Result,
    sql::{Row, page},
};

pub(crate) const MACHINES: &str = "SELECT m.*, l.id AS lease, COALESCE(l.port_gbps, m.sku_gbps) AS port_gbps
    FROM machines m LEFT JOIN leases l ON l.machine = m.id AND l.ended_at IS NULL WHERE TRUE";

pub(crate) fn read_machine(row: &Row) -> Result<Machine> {
    Ok(
        read!(row => Machine { id, site, sku, port_gbps, vlan, macs, next_hop4, next_hop6, lease, created_at }),
    )
}

pub(crate) fn check_link(vlan: Option<u16>, macs: &[Mac]) -> Result<(), Problem> {
    if let Some(vlan) = vlan.filter(|vlan| !(1..=4094).contains(vlan)) {
        return Err(Code::Invalid.because(format!("vlan: {vlan} is not from 1 to 4094")));
    }
    if macs.len() > MAX_MACS {
        return Err(Code::Invalid.because(format!("macs: a machine can have {MAX_MACS}")));
    }
    Ok(())
}

/// The kernel takes a route through some of these, and the lease would then read `routed`.
pub(crate) fn check_next_hop(hop: Option<impl Into<IpAddr>>) -> Result<(), Problem> {
    let Some(hop) = hop.map(Into::into) else { return Ok(()) };
    if hop.is_unspecified() || hop.is_loopback() || hop.is_multicast() || hop == Ipv4Addr::BROADCAST {
        let field = LinkAddress::NextHop(hop).field();
        return Err(Code::Invalid
            .because(format!("{field}: {hop} cannot be a machine's address on a link; it may have none")));
    }
    Ok(())
}

impl Db {
    pub async fn machine(&mut self, id: &str) -> Result<Machine> {
        let found = self.all(sql!(MACHINES).bind("AND m.id =", id), read_machine).await?.pop();
        Ok(found.ok_or_else(|| Problem::not_found("machine", id))?)
    }

    pub async fn machines(&mut self, filter: &MachineFilter, paging: &Paging) -> Result<Page<Machine>> {
        let site = self.stored_id_if(Named::Site, filter.site.as_deref()).await?;
        let sql = sql!(MACHINES)
            .and("m.site =", site)
            .and("m.sku =", filter.sku.as_ref())
            .and("CASE WHEN l.id IS NULL THEN 0 ELSE 1 END =", filter.leased);
        let machines = self.all(sql.paged::<String>("m.id", paging)?, read_machine).await?;
        Ok(page(machines, paging, |machine| machine.id.clone()))
    }

    /// The machine, if it is not leased.
    pub async fn idle_machine(&mut self, id: &str) -> Result<Machine> {
        let machine = self.machine(id).await?;
        match &machine.lease {
            Some(lease) => {
                Err(Code::MachineLeased.because(format!("machine {id} has the lease {lease}")).into())
            }
            None => Ok(machine),
        }
    }
}

impl Change {
    /// `sku` is the catalogue's answer for `new.sku`.
    pub async fn create_machine(&mut self, new: &NewMachine, sku: &Sku) -> Result<Machine> {
        check_next_hop(new.next_hop4)?;
        check_next_hop(new.next_hop6)?;
        self.refuse_taken_id(Named::Machine, &new.id).await?;
        let site = self.stored_id(Named::Site, &new.site).await?;
        let machine = self.insert_machine(&site, new, sku).await?;
        self.refuse_conflicts(&machine, &[]).await?;
        Ok(machine)
    }

    /// `site` is `new.site` as it is stored. It is left to the caller to look for conflicts with other machines.
    pub(crate) async fn insert_machine(
        &mut self,
        site: &str,
        new: &NewMachine,
        sku: &Sku,
    ) -> Result<Machine> {
        let NewMachine { id, vlan, macs, next_hop4, next_hop6, site: _, sku: _ } = new;
        check_link(*vlan, macs)?;
        self.site(site).await?;
        let row = values![
            id,
            site,
            sku.name,
            sku.chassis.port_gbps,
            sku.chassis.upgrade_gbps,
            vlan,
            macs,
            next_hop4,
            next_hop6,
            self.now
        ];
        let insert = sql!(
            "INSERT INTO machines (id, site, sku, sku_gbps, upgrade_gbps, vlan, macs, next_hop4, next_hop6, created_at) VALUES"
        );
        self.run(insert.tuple(row)).await?;
        let machine = self.machine(id).await?;
        self.audit("machine.create", id, &machine).await?;
        Ok(machine)
    }

    /// `sku` is the catalogue's answer for `patch.sku`.
    pub async fn update_machine(
        &mut self,
        id: &str,
        patch: &MachinePatch,
        sku: Option<&Sku>,
    ) -> Result<Machine> {
        let old = self.machine(id).await?;
        check_next_hop(patch.next_hop4.flatten())?;
        check_next_hop(patch.next_hop6.flatten())?;
        let known = self.conflicts_of(&old).await?;
        let machine = self.patch_machine(old, patch, sku).await?;
        self.refuse_conflicts(&machine, &known).await?;
        Ok(machine)
    }

    /// Leaves it to the caller to look for conflicts with other machines.
    pub(crate) async fn patch_machine(
        &mut self,
        old: Machine,
        patch: &MachinePatch,
        sku: Option<&Sku>,
    ) -> Result<Machine> {
        let id = old.id.as_str();
        let vlan = patch.vlan.unwrap_or(old.vlan);
        let macs = patch.macs.clone().map_or(old.macs, Option::unwrap_or_default);
        check_link(vlan, &macs)?;
        let update = sql!(
            "UPDATE machines SET vlan = $2, macs = $3, next_hop4 = $4, next_hop6 = $5 WHERE id = $1",
            id,
            vlan,
            macs,
            patch.next_hop4.unwrap_or(old.next_hop4),
            patch.next_hop6.unwrap_or(old.next_hop6)
        );
        self.run(update).await?;
        if let Some(Sku { name, chassis, .. }) = sku {
            let update = "UPDATE machines SET sku = $2, sku_gbps = $3, upgrade_gbps = $4 WHERE id = $1";
            self.run(sql!(update, id, name, chassis.port_gbps, chassis.upgrade_gbps)).await?;
        }
        if let Some(lease) = &old.lease {
            self.fit_lease_to_machine(lease).await?;
            self.publish_lease(lease).await?;
        }
        let machine = self.machine(id).await?;
        self.audit("machine.update", id, &machine).await?;
        Ok(machine)
    }

    pub async fn delete_machine(&mut self, id: &str) -> Result<()> {
        self.idle_machine(id).await?;
        self.end_enrolment(id).await?;
        self.run(sql!("DELETE FROM machines WHERE id = $1", id)).await?;
        self.audit("machine.delete", id, &json!({})).await
    }
}
