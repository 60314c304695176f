//! The lab of a drill. Its router has three uplinks, so that the drivers' counts tell what was dropped of what.
//!
//! ```text
//! distant ── internet ── up0 ┐  traffic that must lose nothing
//!               crowd ── up1 ┼─ router ── switch ── victim, neighbour
//!            attacker ── up2 ┘  the flood alone
//! ```
//!
//! The crowd has the new clients, and is where the victim's replies to a flood end.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use anyhow::Result;
use serde_json::json;

use super::{DEFAULT_SIZE, Setting};
use crate::{
    Host, Internet, Lab, Link, Site, Tenant, Wire,
    flood::{CROWD, crowd_member},
};

pub(super) const PORT_MEGABITS: u32 = 1000;
const CLIENTS: u64 = 16;

pub(super) struct Arena {
    pub lab: Lab,
    pub victim: Tenant,
    pub neighbour: Tenant,
    pub crowd: Host,
    /// Behind a link of a smaller MTU.
    pub distant: Host,
    pub attacker: Wire,
    /// The router's end of the attacker's link.
    pub flooded: Link,
    _attacker: Host,
}

impl Arena {
    pub(super) fn new(setting: Setting) -> Result<Self> {
        let internet = Internet::new()?;
        let site = Site::new(&internet, "ams", 0, 1)?;
        let router = &site.routers[0].host;

        let crowd = Host::new("crowd")?;
        join(&router.link("up1"), &crowd, 240, CROWD)?;
        for family in [Internet::V4.into(), Internet::V6.into()] {
            for number in 0..CLIENTS {
                crowd.link("lo").add_address(&Self::client(family, number).to_string())?;
            }
        }

        let distant = Host::new("distant")?;
        let narrow = internet.host.link("narrow");
        let prefixes = ["198.19.0.0/16", "2001:db8:fffe::/64"];
        join(&narrow, &distant, 244, prefixes)?;
        narrow.set("mtu 1300")?;
        prefixes.iter().try_for_each(|prefix| distant.ip(&format!("route add local {prefix} dev lo")))?;

        let (attacker, flooded) = (Host::new("attacker")?, router.link("up2"));
        attacker.sysctl("ipv6/conf/default/disable_ipv6", "1")?;
        flooded.cable(&attacker.link("eth0"))?;
        let wire = Wire::new(&attacker.link("eth0"), &flooded)?;

        let ports = "uplinks = [\"up0\", \"up1\", \"up2\"]\ncustomer_ports = [\"cust0\"]";
        let size = if setting == Setting::Heavy { DEFAULT_SIZE } else { "" };
        let lab = Lab::on(internet, site, &format!("{ports}\n{size}"))?;
        let (victim, neighbour) = (lab.tenant("victim")?, lab.tenant("neighbour")?);
        victim.machine.switch_port.shape(PORT_MEGABITS)?;
        Ok(Self { lab, victim, neighbour, crowd, distant, attacker: wire, flooded, _attacker: attacker })
    }

    /// Leases more of the pool, to machines that are not plugged in.
    pub(super) fn fill_pool(&self) -> Result<()> {
        let operator = &self.lab.operator;
        let mut last = None;
        for number in 0..62 {
            let machine = format!("idle-{number}");
            operator.create_machine(&machine, "ams", json!({}))?;
            last = Some(operator.create_lease(&machine, "neighbour")?);
        }
        last.iter().try_for_each(|lease| self.lab.wait_for_filter(lease))
    }

    /// An address in the pool of `leased` that [`Self::fill_pool`] leaves free.
    pub(super) fn free_address(leased: IpAddr) -> IpAddr {
        match leased {
            IpAddr::V4(address) => Ipv4Addr::from_bits(address.to_bits() & !0xff | 200).into(),
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & !(0xff << 64) | 200 << 64).into(),
        }
    }

    /// An address of the crowd's host, in the family of `other`. No flood runs long enough to use it.
    pub(super) fn client(other: IpAddr, number: u64) -> IpAddr {
        crowd_member(other, 4_000_000 + number % CLIENTS)
    }

    /// An address of the distant host, in the family of `other`.
    pub(super) fn distant_address(other: IpAddr, number: u16) -> IpAddr {
        let [high, low] = number.to_be_bytes();
        match other {
            IpAddr::V4(_) => Ipv4Addr::new(198, 19, high, low).into(),
            IpAddr::V6(_) => Ipv6Addr::new(0x2001, 0xdb8, 0xfffe, 0, 0, 0, 0, number).into(),
        }
    }
}

/// Cables `host` to `gateway`, numbers the link from `subnet` on, and routes `prefixes` to the host.
fn join(gateway: &Link, host: &Host, subnet: u8, prefixes: [&str; 2]) -> Result<()> {
    let port = host.link("eth0");
    gateway.cable(&port)?;
    let end4 = |end| (format!("192.0.2.{}", subnet + end), 30);
    let end6 = |end| (format!("2001:db8:0:{subnet}::{end}"), 64);
    for (((near, length), (far, _)), prefix) in
        [(end4(1), end4(2)), (end6(1), end6(2))].into_iter().zip(prefixes)
    {
        gateway.add_address(&format!("{near}/{length}"))?;
        port.add_address(&format!("{far}/{length}"))?;
        gateway.host.ip(&format!("route add {prefix} via {far}"))?;
        host.ip(&format!("route add default via {near}"))?;
    }
    Ok(())
}
