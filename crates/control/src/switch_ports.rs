//! What the switches are to do for private networks, and what waits until they have done it.
//!
//! Glacis logs in to no switch. The automation that does reads the inventory, and acknowledges each port by its version.

use std::collections::BTreeMap;

use glacis_store::{Db, PortState, PortVlan};
use glacis_wire::{
    api::{
        lease::Lease,
        private_network::{AppliedPorts, MachineGroup, PendingPorts, SiteVlans, SwitchInventory, SwitchPort},
        site::Site,
    },
    problem::Code,
};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{Change, Result, error::refuse};

/// A version has two parts. The first stands for the VLANs that the port should have, and the second for the changes that led there.
fn switch_port(public: Option<u16>, mut vlans: Vec<PortVlan>) -> SwitchPort {
    vlans.sort_by_key(|one| one.vlan);
    let wanted =
        Vec::from_iter(vlans.iter().filter(|one| one.state != PortState::Leaving).map(|one| one.vlan));
    let stamps = Vec::from_iter(vlans.iter().map(|one| (one.vlan, one.stamp)));
    let [content, changes] =
        [json!(wanted), json!(stamps)].map(|value| hex::encode(&Sha256::digest(value.to_string())[..6]));
    SwitchPort {
        glacis_vlan: public,
        glacis_private: wanted,
        glacis_pending: vlans.iter().any(|one| one.state != PortState::Applied),
        glacis_version: format!("v{content}-{changes}"),
    }
}

fn have_other_vlans(version: &str, other: &str) -> bool {
    version.split_once('-').zip(other.split_once('-')).is_some_and(|((one, _), (other, _))| one != other)
}

pub async fn switch_inventory(db: &mut Db, site: &str) -> Result<SwitchInventory> {
    let Site { id, private_vlans, .. } = db.site(site).await?;
    if db.is_unconfirmed(site).await? {
        let detail = format!(
            "site {id} is not confirmed after a restore, so a machine may no longer be whose it seems; leave the switches as they are"
        );
        return refuse(Code::SwitchPending, detail);
    }
    let mut vlans = BTreeMap::<_, Vec<_>>::new();
    for one in db.port_vlans_at(site).await? {
        vlans.entry(one.machine.clone()).or_default().push(one);
    }
    let hosts = db.public_vlans(site).await?.into_iter().map(|(machine, public)| {
        let port = switch_port(public, vlans.remove(&machine).unwrap_or_default());
        (machine, port)
    });
    let vars = SiteVlans { glacis_site: id, glacis_private_vlans: private_vlans };
    Ok(SwitchInventory { glacis_machines: MachineGroup { vars, hosts: hosts.collect() } })
}

/// Refuses if a port may still be in a network that is not `customer`'s. With no customer, any network counts.
pub(crate) fn check_port_is_clear<'a>(
    vlans: impl IntoIterator<Item = &'a PortVlan>,
    customer: Option<&str>,
) -> Result<()> {
    let Some(PortVlan { machine, .. }) = vlans.into_iter().find(|one| Some(&*one.customer) != customer)
    else {
        return Ok(());
    };
    let detail = format!(
        "the switch port of {machine} may still be in a customer's private network; the switch automation must apply and acknowledge it first"
    );
    refuse(Code::SwitchPending, detail)
}

/// The routers carry a machine's public VLAN, so that must never be a private one.
pub(crate) fn check_public_vlan(site: &Site, vlan: Option<u16>) -> Result<()> {
    match vlan.filter(|vlan| site.is_private_vlan(*vlan)) {
        Some(vlan) => {
            refuse(Code::Invalid, format!("vlan: {vlan} is one of the private VLANs of {}", site.id))
        }
        None => Ok(()),
    }
}

impl Change {
    /// Asks for `vlans` of the lease's networks to be put on a machine's port, or taken off it.
    pub(crate) async fn change_port(
        &mut self,
        lease: &Lease,
        machine: &str,
        vlans: &[u16],
        state: PortState,
    ) -> Result<()> {
        if vlans.is_empty() {
            return Ok(());
        }
        for vlan in vlans {
            self.save_port_vlan(&lease.site, machine, *vlan, &lease.customer, state).await?;
        }
        self.announce_port(&lease.site, machine).await
    }

    async fn announce_port(&mut self, site: &str, machine: &str) -> Result<()> {
        let port = switch_port(None, self.port_vlans_of(&[machine]).await?);
        self.audit(
            "switch_port.update",
            machine,
            &json!({"site": site, "private": port.glacis_private, "version": port.glacis_version}),
        );
        Ok(())
    }

    /// Takes the acknowledgements whose version is still the port's. A port that was set from an old inventory is in doubt.
    pub async fn acknowledge_ports(&mut self, site: &str, applied: &AppliedPorts) -> Result<PendingPorts> {
        let (ports, mut done, mut pending) =
            (switch_inventory(self, site).await?.glacis_machines.hosts, Vec::new(), Vec::new());
        for (machine, port) in ports {
            let version = applied.ports.get(&machine);
            if version.is_some_and(|version| have_other_vlans(version, &port.glacis_version))
                && !port.glacis_pending
            {
                self.save_port_vlan(site, &machine, 0, "", PortState::Leaving).await?;
                self.announce_port(site, &machine).await?;
                pending.push(machine);
            } else if port.glacis_pending && version == Some(&port.glacis_version) {
                self.audit(
                    "switch_port.apply",
                    &machine,
                    &json!({"site": site, "private": port.glacis_private}),
                );
                done.push(machine);
            } else if port.glacis_pending {
                pending.push(machine);
            }
        }
        self.mark_ports_applied(&Vec::from_iter(done.iter().map(String::as_str))).await?;
        Ok(PendingPorts { pending })
    }

    /// Refuses a range of private VLANs that leaves out one in use, or has a machine's public VLAN.
    pub(crate) async fn check_private_vlans(&mut self, site: &Site) -> Result<()> {
        if let Some(range) = site.private_vlans {
            if range.first < 2 || range.first > range.last || range.last > 4094 {
                return refuse(
                    Code::Invalid,
                    "private_vlans: expected a range within 2 to 4094, with the lower number first",
                );
            }
            if let Some((machine, vlan)) = self.machine_on_vlans(&site.id, range).await? {
                return refuse(Code::InUse, format!("private_vlans: {vlan} is the public VLAN of {machine}"));
            }
        }
        match self.taken_vlans(&site.id).await?.into_iter().find(|vlan| !site.is_private_vlan(*vlan)) {
            Some(vlan) => {
                refuse(Code::InUse, format!("private_vlans: a network or a switch port still has {vlan}"))
            }
            None => Ok(()),
        }
    }
}
