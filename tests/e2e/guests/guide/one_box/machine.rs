//! A further machine: a namespace whose NIC is configured by Debian's systemd-networkd.

use std::net::IpAddr;

use anyhow::{Context, Result};
use glacis_lab::{Connection, Debian, Guest, Internet, Lease, Link, Process, connect};

use super::site::{Site, wait_for_guest};

pub(super) struct Machine {
    pub nic: Link,
    pub lease: Lease,
    _networkd: Process,
}

impl Machine {
    /// Leases a machine, gives it nothing but `lease network` in this format, and waits until it answers pings.
    pub(super) fn lease(site: &Site, router: &mut Guest, format: &str) -> Result<Self> {
        let nic = site.machine(format)?;
        let lease = router.run(&format!(
            "glacis machine create {format} --site ams --sku 1x-l40s >/dev/null
             glacis customer create {format} >/dev/null
             glacis lease create --machine {format} --customer {format} --json"
        ))?;
        let lease = Lease::parse(&serde_json::from_str(&lease)?)?;
        let config = router.run(&format!("glacis lease network {} --format {format}", lease.id))?;

        let debian = Debian::mount(&nic.host)?;
        if format == "networkd" {
            debian.write("/etc/systemd/network/50-glacis.network", &config)?;
        } else {
            debian.write("/network-config", &config)?;
            debian.run(
                "cloud-init devel net-convert --network-data /network-config --kind yaml --distro debian \
                     --output-kind netplan --directory /
                 /lib/netplan/generate",
            )?;
        }
        let networkd = debian.spawn("/lib/systemd/systemd-networkd")?;
        site.wait_for_pings(&lease.addresses())
            .with_context(|| config + &networkd.log().unwrap_or_default())?;
        Ok(Self { nic, lease, _networkd: networkd })
    }

    pub(super) fn wait_for_mail(&self, from: IpAddr, expected: Connection) -> Result<()> {
        wait_for_guest(&format!("mail from {from} to be {expected:?}"), || {
            Ok(connect(&self.nic.host, from, (Internet::facing(from), 25).into())? == expected)
        })
    }
}
