//! Machines.

use std::net::{IpAddr, Ipv4Addr};

use glacis_model::{catalogue::Sku, mac::Mac};
use glacis_store::{MachineRow, Named};
use glacis_wire::{
    api::machine::{Machine, MachinePatch, NewMachine},
    filter_state::MAX_MACS,
    link_conflicts::{Conflict, LinkAddress},
    problem::Code,
};
use jiff::Timestamp;
use serde_json::json;

use crate::{
    Change, Result,
    error::refuse,
    leases::fitted,
    switch_ports::{check_port_is_clear, check_public_vlan},
};

pub(crate) fn check_link(vlan: Option<u16>, macs: &[Mac]) -> Result<()> {
    if let Some(vlan) = vlan.filter(|vlan| !(1..=4094).contains(vlan)) {
        return refuse(Code::Invalid, format!("vlan: {vlan} is not from 1 to 4094"));
    }
    if macs.len() > MAX_MACS {
        return refuse(Code::Invalid, format!("macs: a machine can have {MAX_MACS}"));
    }
    Ok(())
}

/// The kernel takes a route through some of these, and the lease would then read `routed`.
pub(crate) fn check_next_hop(hop: Option<impl Into<IpAddr>>) -> Result<()> {
    let Some(hop) = hop.map(Into::into) else { return Ok(()) };
    if hop.is_unspecified() || hop.is_loopback() || hop.is_multicast() || hop == Ipv4Addr::BROADCAST {
        let field = LinkAddress::NextHop(hop).field();
        return refuse(
            Code::Invalid,
            format!("{field}: {hop} cannot be a machine's address on a link; it may have none"),
        );
    }
    Ok(())
}

/// A machine with nothing known of its link.
pub(crate) fn new_machine(id: &str, site: &str, sku: &Sku, now: Timestamp) -> MachineRow {
    let machine = Machine {
        id: id.to_owned(),
        site: site.to_owned(),
        sku: sku.name.clone(),
        port_gbps: sku.chassis.port_gbps,
        vlan: None,
        macs: Vec::new(),
        next_hop4: None,
        next_hop6: None,
        lease: None,
        attestation: None,
        created_at: now,
    };
    MachineRow { machine, sku_gbps: sku.chassis.port_gbps, upgrade_gbps: sku.chassis.upgrade_gbps }
}

/// `sku` is the catalogue's answer for `patch.sku`.
pub(crate) fn patched_machine(
    mut row: MachineRow,
    patch: &MachinePatch,
    sku: Option<&Sku>,
) -> Result<MachineRow> {
    check_next_hop(patch.next_hop4.flatten())?;
    check_next_hop(patch.next_hop6.flatten())?;
    let machine = &mut row.machine;
    machine.vlan = patch.vlan.unwrap_or(machine.vlan);
    machine.next_hop4 = patch.next_hop4.unwrap_or(machine.next_hop4);
    machine.next_hop6 = patch.next_hop6.unwrap_or(machine.next_hop6);
    if let Some(macs) = &patch.macs {
        machine.macs = macs.clone().unwrap_or_default();
    }
    check_link(machine.vlan, &machine.macs)?;
    if let Some(Sku { name, chassis, .. }) = sku {
        let is_upgraded = machine.port_gbps != row.sku_gbps;
        machine.sku = name.clone();
        machine.port_gbps = chassis.upgrade_gbps.filter(|_| is_upgraded).unwrap_or(chassis.port_gbps);
        (row.sku_gbps, row.upgrade_gbps) = (chassis.port_gbps, chassis.upgrade_gbps);
    }
    Ok(row)
}

impl Change {
    /// `sku` is the catalogue's answer for `new.sku`.
    pub async fn create_machine(&mut self, new: &NewMachine, sku: &Sku) -> Result<Machine> {
        let site = self.stored_id(Named::Site, &new.site).await?;
        let link = MachinePatch {
            sku: None,
            vlan: Some(new.vlan),
            macs: Some(Some(new.macs.clone())),
            next_hop4: Some(new.next_hop4),
            next_hop6: Some(new.next_hop6),
        };
        let row = patched_machine(new_machine(&new.id, &site, sku, self.now), &link, None)?;
        self.refuse_taken_id(Named::Machine, &new.id).await?;
        let machine = self.put_machine("machine.create", row, &[]).await?;
        self.doubt_new_ports(&[&machine.id]).await?;
        Ok(machine)
    }

    /// `sku` is the catalogue's answer for `patch.sku`.
    pub async fn update_machine(
        &mut self,
        id: &str,
        patch: &MachinePatch,
        sku: Option<&Sku>,
    ) -> Result<Machine> {
        let old = self.machine_row(id).await?;
        let known = self.conflicts_of(&old.machine).await?;
        self.put_machine("machine.update", patched_machine(old, patch, sku)?, &known).await
    }

    async fn put_machine(&mut self, action: &str, row: MachineRow, known: &[Conflict]) -> Result<Machine> {
        check_public_vlan(&self.site(&row.machine.site).await?, row.machine.vlan)?;
        self.refuse_conflicts(&row.machine, known).await?;
        self.save_machines(std::slice::from_ref(&row)).await?;
        if let Some(id) = &row.machine.lease {
            let lease = fitted(self.lease_row(id).await?, &row);
            self.save_leases(&[lease]).await?;
            self.publish_lease(id).await?;
        }
        let machine = self.machine(&row.machine.id).await?;
        self.audit(action, &machine.id, &machine);
        self.reserve_next_hops(&machine).await.map(|()| machine)
    }

    pub async fn delete_machine(&mut self, id: &str) -> Result<()> {
        self.idle_machine(id, None).await?;
        self.end_enrolment(id).await?;
        self.remove_machine(id).await?;
        self.audit("machine.delete", id, &json!({}));
        Ok(())
    }

    /// The machine, if it is not leased, and its switch port is in no private network other than `customer`'s.
    pub(crate) async fn idle_machine(&mut self, id: &str, customer: Option<&str>) -> Result<MachineRow> {
        let row = self.machine_row(id).await?;
        if let Some(lease) = &row.machine.lease {
            return refuse(Code::MachineLeased, format!("machine {id} has the lease {lease}"));
        }
        check_port_is_clear(&self.port_vlans_of(&[id]).await?, customer).map(|()| row)
    }
}
