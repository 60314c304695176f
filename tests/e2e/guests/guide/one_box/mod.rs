//! The guide's "One box", followed word for word on a guest that runs systemd, from the Debian package.

mod machine;
mod mail;
mod site;
mod vlan;

use std::{fs, iter, thread, time::Duration};

use anyhow::{Context, Result};
use glacis_lab::{
    Connection::{Greeted, Refused},
    Counter, Dig, Greeter, Guest, Host, Internet, Lease, Pace, Packet, Wire,
};
use tempfile::TempDir;

use self::{
    machine::Machine,
    site::{Site, UPLINK, wait_for_guest},
};
use super::blocks;
use crate::deploy::build_packages;

const FORWARDING: &str = "echo $(sysctl --values net.ipv4.ip_forward net.ipv6.conf.all.forwarding)";

#[test]
#[ignore = "needs root and GLACIS_TEST_GUESTS"]
fn the_guide_ends_in_a_ping_and_a_reboot_never_opens_port_25() -> Result<()> {
    let [network, services, enforce, lease, on_the_machine, diagnose] = blocks("One box")?;
    let (site, folder) = (Site::new()?, TempDir::new()?);
    build_packages(&Host::local()?, folder.path())?;
    let packages: Vec<_> = fs::read_dir(&folder)?.map(|file| Ok(file?.path())).collect::<Result<_>>()?;
    let (mut router, mut first) = thread::scope(|scope| -> Result<_> {
        let machine = scope.spawn(|| site.first_machine());
        Ok((site.router(&packages)?, machine.join().expect("booting does not panic")?))
    })?;

    let mut steps = || -> Result<()> {
        router.run(&network)?;
        assert_eq!(router.run(FORWARDING)?.trim(), "0 0", "the router forwards with no filter");
        router.run(&services)?;

        // A machine that is there before the filter enforces shows what the reload changes.
        let mailer = Machine::lease(&site, &mut router, "networkd")?;
        let _server = Greeter::new(&site.internet.host, 25)?;
        mailer.wait_for_mail(mailer.lease.address4(), Greeted)?;
        let daemon = "systemctl show --property MainPID glacis-filter";
        let before = router.run(daemon)?;
        router.run(&enforce)?;
        mailer.wait_for_mail(mailer.lease.address4(), Refused)?;
        assert_eq!(router.run(daemon)?, before, "the reload has restarted the daemon");

        router.run(&lease)?;
        let guides = Lease::parse(&serde_json::from_str(&router.run("glacis lease show $LEASE --json")?)?)?;
        assert!(!site.answers_ping(guides.address4())?, "something else has the machine's address");
        let file = router.run("cat ~/50-glacis.yaml")?;
        first.run(&format!("cd; cat >50-glacis.yaml <<'END'\n{file}END"))?;
        first.run(&on_the_machine)?;
        site.wait_for_pings(&guides.addresses())?;
        let findings = router.run(&diagnose)?;
        assert!(findings.contains(&format!("{} dev cust0", guides.address4())), "{findings}");

        let third = Machine::lease(&site, &mut router, "cloud-init")?;
        let addresses = [&guides, &mailer.lease, &third.lease].map(Lease::addresses).concat();
        the_pools_do_not_loop(&site)?;
        the_units_do_their_work(&site, &mut router, &mailer)?;

        mail::never_passes(&site, &mailer, || {
            router.reboot()?;
            site.wait_for_pings(&addresses)
        })?;
        let failed = router.run("systemctl is-system-running --wait || systemctl --failed")?;
        assert_eq!(failed.trim(), "running");

        vlan::both_formats_work(&site, &mut router, &mut first, &guides)?;

        let removal = router.run("dpkg --no-triggers --purge glacis")?;
        assert!(removal.contains("stays in the kernel"), "{removal}");
        mailer.wait_for_mail(mailer.lease.address6(), Refused)
    };
    steps().with_context(|| {
        let log = "journalctl --no-pager --lines 60 --unit 'glacis-*'; ip address; ip route; ip -6 route";
        router.run(log).unwrap_or_default()
    })
}

/// What is sent to an address that nobody holds does not come back out of the uplink.
fn the_pools_do_not_loop(site: &Site) -> Result<()> {
    for (family, vacant) in [("ip", "203.0.113.250"), ("ip6", "2001:db8:100:ffff::1")] {
        let returned = Counter::inbound(&site.carrier, &format!("{family} daddr {vacant}"))?;
        assert!(!site.answers_ping(vacant.parse()?)?);
        assert_eq!(returned.read()?.packets, 0, "{vacant}");
    }
    Ok(())
}

/// Each role works with only its unit's privileges, and survives a reload; the filter's also a restart.
fn the_units_do_their_work(site: &Site, router: &mut Guest, machine: &Machine) -> Result<()> {
    let address = machine.lease.address4();
    let daemons = "systemctl show --property MainPID glacis-api glacis-dns";
    let program = "ip -json link show cust0 | jq --exit-status .[0].xdp.prog.id";
    let before = router.run(&format!("{daemons}; {program}"))?;
    router.run("systemctl reload glacis-api glacis-dns; systemctl restart glacis-filter")?;

    router.run(&format!("glacis ptr set {address} mail.example.org"))?;
    let dig = Dig::new(&site.internet.host, "192.0.2.2:53".parse()?);
    dig.wait_for_ptr(address, "mail.example.org")?;
    let console = router
        .run("curl --silent --output /dev/null --write-out '%{content_type}' 127.0.0.1:8080/console/")?;
    assert!(console.starts_with("text/html"), "{console}");
    router.run(&format!("glacis smtp open {address} --reason 'mail server'"))?;
    machine.wait_for_mail(address, Greeted)?;
    router.run(&format!("glacis smtp close {address}"))?;
    machine.wait_for_mail(address, Refused)?;

    // Stray fragments are a flood from 1,000 a second, which an emulated router can take.
    let wire = Wire::to_mac(&site.carrier, UPLINK)?;
    let datagram = Packet::udp((Internet::V4, 5000).into(), (address, 5000).into(), &[7; 64]);
    let frame = wire.ethernet.frame(&datagram.fragments(1, &[32])[1]);
    wait_for_guest("the detector to act", || {
        wire.flood(
            Pace { packets_per_second: 4000, duration: Duration::from_secs(2) },
            iter::repeat(&frame),
        )?;
        Ok(router.run(&format!("glacis explain {address}"))?.contains("ALARM"))
    })?;
    assert_eq!(router.run(&format!("{daemons}; {program}"))?, before);
    Ok(())
}
