//! What the guide takes for granted: a router with a working uplink, a switch, and machines with no addresses.
//!
//! ```text
//! internet ── up0 router cust0 ── switch ── machines
//! ```

use std::{net::IpAddr, path::PathBuf, time::Duration};

use anyhow::Result;
use glacis_lab::{Guest, Host, Internet, Kernel, Link, Mac, wait_within};

pub(super) const UPLINK: Mac = Mac([0x52, 0x54, 0, 0, 0, 1]);
pub(super) const CUSTOMER_PORT: Mac = Mac([0x52, 0x54, 0, 0, 0, 2]);
/// The first machine's, as the guide has it.
const MACHINE: Mac = Mac([0x52, 0x54, 0, 0x12, 0x34, 0x56]);

pub(super) struct Site {
    pub internet: Internet,
    /// The internet's end of the uplink.
    pub carrier: Link,
    switch: Host,
}

impl Site {
    pub(super) fn new() -> Result<Self> {
        let (internet, switch) = (Internet::new()?, Host::new("switch")?);
        switch.ip("link add name bridge type bridge mcast_snooping 0\nlink set dev bridge up")?;
        Ok(Self { carrier: internet.host.link("carrier"), internet, switch })
    }

    /// Boots the router, whose uplink is ifupdown's as on a new Debian system. Its shell starts beside `packages`.
    pub(super) fn router(&self, packages: &[PathBuf]) -> Result<Guest> {
        let host = Host::new("router-qemu")?;
        let mut router = Guest::boot(
            &host,
            Kernel::Linux6_1,
            packages,
            &[(UPLINK, "carrier"), (CUSTOMER_PORT, "router")],
        )?;
        self.take_tap(&host, "router")?;
        host.link("carrier").set(&format!("netns {}", self.internet.host.id()))?;
        self.internet.host.ip(&format!(
            "link set dev carrier up
             address add 192.0.2.1/30 dev carrier
             address add 2001:db8::1/64 dev carrier
             route add 203.0.113.0/24 via 192.0.2.2 src {}
             route add 2001:db8:100::/48 via 2001:db8::2 src {}",
            Internet::V4,
            Internet::V6
        ))?;
        for (mac, name) in [(UPLINK, "up0"), (CUSTOMER_PORT, "cust0")] {
            router.run(&format!(
                "printf '[Match]\\nMACAddress={mac}\\n[Link]\\nName={name}\\n' >/etc/systemd/network/10-{name}.link"
            ))?;
        }
        router.run(
            "udevadm settle
             udevadm control --reload
             udevadm trigger --action add --subsystem-match net
             udevadm settle
             printf '%s\\n' 'auto up0' \
                 'iface up0 inet static' 'address 192.0.2.2/30' 'gateway 192.0.2.1' \
                 'iface up0 inet6 static' 'address 2001:db8::2/64' 'gateway 2001:db8::1' >/etc/network/interfaces
             ifup up0
             cd /mnt",
        )?;
        Ok(router)
    }

    /// Boots the guide's machine.
    pub(super) fn first_machine(&self) -> Result<Guest> {
        let host = Host::new("machine-qemu")?;
        let machine = Guest::boot(&host, Kernel::Linux6_12, &[], &[(MACHINE, "n1")])?;
        self.take_tap(&host, "n1")?;
        Ok(machine)
    }

    /// Plugs in a machine that is a namespace, and returns its NIC.
    pub(super) fn machine(&self, id: &str) -> Result<Link> {
        let nic = Host::new(id)?.link("eth0");
        nic.cable(&self.switch.link(id))?;
        self.switch.link(id).set("master bridge")?;
        Ok(nic)
    }

    fn take_tap(&self, host: &Host, tap: &str) -> Result<()> {
        host.link(tap).set(&format!("netns {}", self.switch.id()))?;
        self.switch.link(tap).set("master bridge up")
    }

    /// Waits until each address answers a ping from the internet.
    pub(super) fn wait_for_pings(&self, addresses: &[IpAddr]) -> Result<()> {
        addresses.iter().try_for_each(|address| {
            wait_for_guest(&format!("{address} to answer a ping"), || self.answers_ping(*address))
        })
    }

    pub(super) fn answers_ping(&self, address: IpAddr) -> Result<bool> {
        Ok(self.internet.host.output(format!("ping -n -c 1 -W 1 {address}").split(' '))?.status.success())
    }
}

/// As `wait_until`, for what an emulated processor must do.
pub(super) fn wait_for_guest(what: &str, mut probe: impl FnMut() -> Result<bool>) -> Result<()> {
    wait_within(Duration::from_secs(240), what, || Ok(probe()?.then_some(())))
}
