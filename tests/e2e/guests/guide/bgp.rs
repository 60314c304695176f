//! The guide's configs for BIRD and FRR, each run beside the filter with a BGP session to the lab's internet.

use std::{collections::BTreeSet, fs};

use anyhow::{Context, Result};
use glacis_lab::{Debian, Lab, wait_until};
use ipnet::IpNet;

use super::blocks;
use crate::deploy::deploy;

/// The carrier takes all that it is sent. It announces a prefix of its own, and one from within a pool.
const CARRIER: &str = "
    router id 192.0.2.1;
    protocol device {}
    protocol static { ipv4; route 198.18.0.0/15 blackhole; route 203.0.113.128/25 blackhole; }
    protocol static { ipv6; route 2001:db8:f000::/36 blackhole; route 2001:db8:100:8000::/49 blackhole; }
    template bgp site { local as 64511; connect delay time 1; connect retry time 1; error wait time 1, 1; }
    protocol bgp from site { neighbor 192.0.2.2 as 64496; ipv4 { import all; export all; }; }
    protocol bgp from site { neighbor 2001:db8::2 as 64496; ipv6 { import all; export all; }; }
";
const BIRD: &str = "mkdir -p /run/bird; bird -f";

#[test]
#[ignore = "needs root and GLACIS_TEST_GUESTS"]
fn bird_announces_the_pools_and_nothing_else() -> Result<()> {
    let [bird, _] = blocks("Announcing the pools")?;
    announces(&bird, "systemctl restart bird", BIRD)
}

#[test]
#[ignore = "needs root and GLACIS_TEST_GUESTS"]
fn frr_announces_the_pools_and_nothing_else() -> Result<()> {
    let [_, frr] = blocks("Announcing the pools")?;
    announces(&frr, "systemctl restart frr", "/usr/lib/frr/frrinit.sh start; sleep infinity")
}

/// Runs the guide's `commands`, with `start` in place of the last one, which needs systemd.
fn announces(commands: &str, last: &str, start: &str) -> Result<()> {
    let lab = Lab::with_filter(&format!("{}\ninstall_routes = true", Lab::PORTS))?;
    let _tenant = lab.tenant("acme")?;
    let host = &lab.router().host;
    let routes = |selector: &str| -> Result<String> {
        Ok(host.run(&format!("ip -4 route show {selector}"))?
            + &host.run(&format!("ip -6 route show {selector}"))?)
    };
    wait_until("the lease's routes", || Ok(routes("proto 199")?.lines().count() == 2))?;
    host.sysctl("ipv4/ip_forward", "0")?;
    host.sysctl("ipv6/conf/all/forwarding", "0")?;

    let (carrier, router) = (Debian::mount(&lab.internet.host)?, Debian::mount(host)?);
    carrier.write("/etc/bird/bird.conf", CARRIER)?;
    let mut peer = carrier.spawn(BIRD)?;
    for name in ["bird.conf", "frr.conf"] {
        let example = fs::read_to_string(deploy("examples/bgp").join(name))?;
        router.write(&format!("/usr/share/glacis/examples/bgp/{name}"), &example)?;
    }
    let setup =
        commands.trim().strip_suffix(last).with_context(|| format!("the guide does not end in {last}"))?;
    let mut daemon = router.spawn(&format!("{setup}{start}"))?;

    let pools = BTreeSet::from([IpNet::from(lab.site.pool4), lab.site.pool6.into()]);
    let received = || -> Result<BTreeSet<IpNet>> {
        let table = carrier.run("birdc 'show route where source = RTS_BGP' || true")?;
        Ok(table.lines().filter_map(|line| line.split(' ').next()?.parse().ok()).collect())
    };
    wait_until("both sides to have the other's routes", || {
        peer.check_running().and_then(|()| daemon.check_running())?;
        let kernel = routes("")?;
        Ok(received()?.is_superset(&pools)
            && kernel.contains("198.18.0.0/15")
            && kernel.contains("2001:db8:f000::/36"))
    })
    .with_context(|| daemon.log().unwrap_or_default())?;

    assert_eq!(received()?, pools);
    let kernel = routes("")?;
    assert!(
        !kernel.contains("/25") && !kernel.contains("/49"),
        "the carrier has taken part of a pool:\n{kernel}"
    );
    assert_eq!(routes("proto 199")?.lines().count(), 2, "{kernel}");
    assert_eq!(
        host.run("cat /proc/sys/net/ipv4/ip_forward /proc/sys/net/ipv6/conf/all/forwarding")?,
        "0\n0\n"
    );
    Ok(())
}
