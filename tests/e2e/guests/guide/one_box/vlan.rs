//! The guide's machine, moved to a VLAN.

use anyhow::Result;
use glacis_lab::{Guest, Lease};

use super::site::{Site, wait_for_guest};

/// Each format gets a VLAN of its own, so that a ping cannot be answered through the config before it.
pub(super) fn both_formats_work(
    site: &Site,
    router: &mut Guest,
    machine: &mut Guest,
    lease: &Lease,
) -> Result<()> {
    router.run("export GLACIS_TOKEN=$(cat /var/lib/glacis-api/operator.token)")?;
    for (format, vlan, folder, apply) in [
        ("netplan", 101, "/etc/netplan", "netplan apply"),
        (
            "networkd",
            102,
            "/etc/systemd/network",
            "rm /etc/netplan/* /run/systemd/network/*; ip link delete vlan101; systemctl restart systemd-networkd",
        ),
    ] {
        let archive = router.run(&format!(
            "ip link add link cust0 name cust0.{vlan} up type vlan id {vlan}
             ip address add 192.0.2.129/32 dev cust0.{vlan}
             ip address add fe80::1/64 dev cust0.{vlan}
             glacis machine update n1 --vlan {vlan} >/dev/null
             glacis lease network {} --format {format} --dir /tmp/{format} >/dev/null
             tar -cz -C /tmp/{format} . | base64 --wrap 0",
            lease.id
        ))?;
        machine.run(&format!("echo {archive} | base64 --decode | tar -xz -C {folder}\n{apply}"))?;
        let routes =
            format!("ip route show {} proto 199; ip -6 route show {} proto 199", lease.ipv4[0], lease.ipv6);
        wait_for_guest("the routes to move to the VLAN", || {
            Ok(router.run(&routes)?.matches(&format!("dev cust0.{vlan}")).count() == 2)
        })?;
        site.wait_for_pings(&lease.addresses())?;
    }
    Ok(())
}
