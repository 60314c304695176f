//! Real captures, readdressed and played through the router.

use std::net::IpAddr;

use anyhow::Result;

use crate::{Internet, Lab, Packet, Tenant, captures, wait_until};

/// Plays every unicast packet of the family of `address`, with the machine as each of the two parties in turn.
pub(super) fn replay(lab: &Lab, tenant: &Tenant, address: IpAddr) -> Result<()> {
    let (inbound, outbound) = (lab.inbound_wire()?, lab.outbound_wire(&tenant.machine)?);
    let far = Internet::facing(address);

    // Some of the captures are of mail, and some have large frames.
    lab.site.set_mtu(&[&tenant.machine], 9100)?;
    lab.operator.set_smtp(address, true)?;
    let mail = outbound.ethernet.frame(&Packet::syn((address, 40_000).into(), (far, 25).into()));
    wait_until("port 25 to open", || outbound.passes(&mail))?;

    for (_, packets) in captures(address.is_ipv4())? {
        for machine_is_lower in [true, false] {
            for packet in &packets {
                let (wire, from, to) = if packet.from_lower == machine_is_lower {
                    (&outbound, address, far)
                } else {
                    (&inbound, far, address)
                };
                let ether_type = if address.is_ipv4() { 0x0800 } else { 0x86dd };
                wire.send(&wire.ethernet.raw(ether_type, &packet.readdressed(from, to)?))?;
            }
        }
    }
    Ok(())
}
