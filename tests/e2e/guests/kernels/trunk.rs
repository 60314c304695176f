//! A router whose uplink and machine are VLANs of one interface, with the daemon running and the machine leased.
//!
//! ```text
//!                                    ┌─ VLAN 10 ── internet
//! router trunk ══ cables ══ switch ──┤
//!                                    └─ VLAN 101 ── machine
//! ```

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use glacis_lab::{
    Api, Cable,
    Connection::{Greeted, Refused},
    Counter, Daemon, Greeter, Host, Internet, Lab, Lease, Link, Machine, create_site, wait_until,
};
use serde_json::json;

const GATEWAY4: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 129);
const POOLS: [&str; 2] = ["203.0.113.0/24", "2001:db8:100::/48"];

/// The two ends of the trunk, before anything runs on it.
pub(super) struct Ends {
    pub router: Link,
    pub switch: Link,
}

impl Ends {
    /// One cable, with no bond.
    pub(super) fn single(cable: Cable) -> Result<Self> {
        let ends = Self::new()?;
        cable.plug(&ends.router, &ends.switch)?;
        Ok(ends)
    }

    /// An 802.3ad bond that has no members yet.
    pub(super) fn bond(mtu: u32) -> Result<Self> {
        let ends = Self::new()?;
        for end in [&ends.router, &ends.switch] {
            end.host
                .ip(&format!("link add trunk mtu {mtu} type bond mode 802.3ad lacp_rate fast miimon 100"))?;
        }
        Ok(ends)
    }

    fn new() -> Result<Self> {
        Ok(Self { router: Host::new("router")?.link("trunk"), switch: Host::new("switch")?.link("trunk") })
    }

    /// Makes a cable a member of the bond at both ends, and returns the router's NIC.
    pub(super) fn join(&self, cable: Cable, name: &str) -> Result<Link> {
        let (near, far) = (self.router.host.link(name), self.switch.host.link(name));
        cable.plug(&near, &far)?;
        near.set("master trunk")?;
        far.set("master trunk")?;
        Ok(near)
    }
}

pub(super) struct Trunk {
    pub ends: Ends,
    pub daemon: Daemon,
    pub operator: Api,
    pub internet: Internet,
    /// The internet's end of the uplink, and the router's.
    pub carrier: Link,
    pub uplink: Link,
    pub machine: Machine,
    pub lease: Lease,
}

impl Trunk {
    /// `keys` are further ones for `[filter]`.
    pub(super) fn start(ends: Ends, keys: &str) -> Result<Self> {
        let (router, internet) = (ends.router.host.clone(), Internet::new()?);
        ends.router.set("up")?;
        ends.switch.set("up")?;
        let vlan = |id: u16, far: &Link| -> Result<Link> {
            let near = router.link(&format!("vlan{id}"));
            for (from, to) in [(&router, &near), (&ends.switch.host, far)] {
                from.ip(&format!(
                    "link add link trunk name {} netns {} type vlan id {id}",
                    to.name,
                    to.host.id()
                ))?;
                to.set("up")?;
            }
            Ok(near)
        };
        let (carrier, port) = (internet.host.link("carrier"), Host::new("n1")?.link("eth0"));
        let uplink = vlan(10, &carrier)?;
        vlan(101, &port)?;
        let [pool4, pool6] = POOLS;
        router.sysctl("ipv4/ip_forward", "1")?;
        router.sysctl("ipv6/conf/all/forwarding", "1")?;
        router.ip(&format!(
            "address add 192.0.2.2/30 dev vlan10
             address add 2001:db8::2/64 dev vlan10
             address add {GATEWAY4}/32 dev vlan101
             address add fe80::1/64 dev vlan101
             route add default via 192.0.2.1
             route add default via 2001:db8::1
             route add blackhole {pool4}
             route add blackhole {pool6}"
        ))?;
        internet.host.ip(&format!(
            "address add 192.0.2.1/30 dev carrier
             address add 2001:db8::1/64 dev carrier
             route add {pool4} via 192.0.2.2
             route add {pool6} via 2001:db8::2"
        ))?;

        let ports = "uplinks = ['trunk:10']\ncustomer_ports = ['trunk:100-199']\ninstall_routes = true";
        let size = "max_machines = 16\nflows_per_machine = 256";
        let mut daemon = Daemon::new(&router, &Lab::config(&format!("{ports}\n{size}\n{keys}")))?;
        daemon.start()?;
        let operator = daemon.operator(Lab::API)?;
        create_site(&operator, "ams", (GATEWAY4.into(), "fe80::1".parse()?), &POOLS.map(str::to_owned))?;
        operator.create_customer("acme")?;
        operator.create_machine("n1", "ams", json!({"vlan": 101}))?;
        let lease = operator.create_lease("n1", "acme")?;
        let [address4, address6] = lease.addresses();
        port.host.ip(&format!(
            "address add {address4}/32 dev eth0
             address add {address6}/64 dev eth0
             route add default via {GATEWAY4} dev eth0 onlink
             route add default via fe80::1 dev eth0"
        ))?;

        let machine = Machine {
            host: port.host.clone(),
            port,
            switch_port: ends.switch.clone(),
            next_hop6: lease.ipv6.hosts().nth(1).context("the lease has an empty prefix")?,
        };
        let trunk = Self { ends, daemon, operator, internet, carrier, uplink, machine, lease };
        trunk.wait_until_connected()?;
        Ok(trunk)
    }

    /// Waits until the machine can connect to the internet, over both families.
    pub(super) fn wait_until_connected(&self) -> Result<()> {
        let _server = Greeter::new(&self.internet.host, 80)?;
        // A connection fails with an error until the link is up and the neighbours have found each other.
        self.lease.addresses().into_iter().try_for_each(|address| {
            wait_until(&format!("{address} to reach the internet"), || {
                Ok(self.machine.dial(address, 80).is_ok_and(|ending| ending == Greeted))
            })
        })
    }

    /// Port 25 is refused with nothing reaching the internet, then opens, and then closes again.
    pub(super) fn try_port_25(&self) -> Result<()> {
        let _server = Greeter::new(&self.internet.host, 25)?;
        for address in self.lease.addresses() {
            let family = if address.is_ipv4() { "ip" } else { "ip6" };
            let leaked = Counter::inbound(&self.carrier, &format!("{family} saddr {address} tcp dport 25"))?;
            assert_eq!(self.machine.dial(address, 25)?, Refused, "from {address}");
            assert_eq!(leaked.read()?.packets, 0, "from {address}");
            self.operator.set_smtp(address, true)?;
            self.machine.wait_for_dial(address, 25, Greeted)?;
            assert!(leaked.read()?.packets > 0, "the counter misses the mail from {address}");
            self.operator.set_smtp(address, false)?;
            self.machine.wait_for_dial(address, 25, Refused)?;
        }
        Ok(())
    }
}

impl Drop for Trunk {
    fn drop(&mut self) {
        // A guest's output is shown only if its test fails.
        eprintln!("glacis serve wrote:\n{}", self.daemon.log());
    }
}
