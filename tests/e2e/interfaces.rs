//! The daemon follows its interfaces while it runs, and says so when one is not filtered.

use anyhow::Result;
use glacis_lab::{
    Api,
    Connection::{Greeted, Refused},
    Greeter, Internet, Lab, Reply, Site, Tenant, text, wait_for, wait_until,
};
use serde_json::Value;

use crate::reload::hang_up;

/// Keys for the end of `[filter]`, which add a listener for the node's own `/readyz`.
const WITH_LISTENER: &str = "[metrics]\nlisten = '127.0.0.1:8082'";

pub(crate) fn wait_for_metric(lab: &Lab, line: &str) -> Result<()> {
    wait_until(line, || Ok(text(&lab.operator.get("/metrics")?)?.lines().any(|metric| metric == line)))
}

/// Waits until both listeners answer `/readyz` with `status`, and returns what the node's says.
fn wait_for_readiness(lab: &Lab, status: u16) -> Result<Reply> {
    let node = Api::new(&lab.router().host, ([127, 0, 0, 1], 8082).into(), "none");
    wait_for(&format!("/readyz to be {status}"), || {
        let [api, node] =
            [&lab.operator, &node].map(|listener| listener.request("GET", "/readyz", Value::Null));
        let (api, node) = (api?, node?);
        Ok(((api.status, node.status) == (status, status)).then_some(node))
    })
}

/// A lab with a second customer port, `cust1`, that leads nowhere.
fn lab_with_a_spare_port() -> Result<Lab> {
    let internet = Internet::new()?;
    let site = Site::new(&internet, "ams", 0, 1)?;
    site.routers[0].host.ip("link add name cust1 type veth peer name far1")?;
    Lab::on(
        internet,
        site,
        &format!("uplinks = ['up0']\ncustomer_ports = ['cust0', 'cust1:100']\n{WITH_LISTENER}"),
    )
}

#[test]
#[ignore = "needs root"]
fn an_interface_that_is_made_anew_is_filtered_again_and_is_reported_until_then() -> Result<()> {
    let lab = lab_with_a_spare_port()?;
    let (router, port) = (&lab.router().host, lab.router().host.link("cust1"));
    let program = port.xdp_program()?;
    wait_for_readiness(&lab, 200)?;

    router.ip("link delete cust1")?;
    let problems = wait_for_readiness(&lab, 503)?.body["problems"].to_string();
    assert!(problems.contains("there is no interface called cust1"), "{problems}");
    wait_for_metric(&lab, r#"glacis_filter_attached{interface="cust1"} 0"#)?;
    wait_for_metric(&lab, r#"glacis_filter_attached{interface="cust0"} 1"#)?;

    router.ip("link add name cust1 type veth peer name far1")?;
    wait_for_readiness(&lab, 200)?;
    assert!(
        program.is_some() && port.xdp_program()? == program,
        "the program is the one that was loaded already"
    );
    wait_for_metric(&lab, r#"glacis_filter_attached{interface="cust1"} 1"#)
}

#[test]
#[ignore = "needs root"]
fn the_kernels_refusal_is_reported_in_its_own_words_and_tried_again() -> Result<()> {
    let lab = lab_with_a_spare_port()?;
    let router = &lab.router().host;
    // The kernel attaches no program under a device that has one.
    router.ip("link add name br0 type bridge")?;
    router.run("xdp-filter load --mode skb --features udp br0")?;
    router.ip("link delete cust1
         link add name new1 master br0 type veth peer name far1
         link set new1 name cust1")?;
    wait_until("the kernel's reason", || {
        Ok(wait_for_readiness(&lab, 503)?.body["problems"].to_string().contains("upper device"))
    })?;
    router.ip("link set cust1 nomaster")?;
    wait_for_readiness(&lab, 200).map(drop)
}

#[test]
#[ignore = "needs root"]
fn vlan_offload_is_named_by_check_and_is_turned_off_whenever_it_is_on() -> Result<()> {
    let mut lab = lab_with_a_spare_port()?;
    let (router, port) = (lab.router().host.clone(), lab.router().host.link("cust1"));
    let is_off = || Ok(router.run("ethtool -k cust1")?.contains("rx-vlan-offload: off"));
    assert!(is_off()?, "it is on by default, and off once the daemon is ready");
    port.features("rxvlan on")?;
    wait_until("the daemon to turn it off", is_off)?;

    lab.daemon.stop()?;
    port.features("rxvlan on")?;
    let check = lab.daemon.run("check")?;
    assert!(check.status.success() && check.stderr.contains("ethtool -K cust1 rxvlan off"), "{check:?}");
    assert!(!is_off()?, "check changed the interface");
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_running_daemon_does_not_undo_glacis_detach_until_it_is_reloaded() -> Result<()> {
    let lab = Lab::with_filter(&format!("{}\n{WITH_LISTENER}", Lab::PORTS))?;
    let Tenant { machine, lease, .. } = lab.tenant("acme")?;
    let _server = Greeter::new(&lab.internet.host, 25)?;

    lab.daemon.run("detach")?.success()?;
    let problems = wait_for_readiness(&lab, 503)?.body["problems"].to_string();
    assert!(problems.contains("glacis detach"), "{problems}");
    assert_eq!(machine.dial(lease.address4(), 25)?, Greeted);
    let explanation = lab.daemon.run(&format!("explain {}", lease.address4()))?.success()?;
    assert!(explanation.contains("THE FILTER IS NOT ON cust0"), "{explanation}");

    hang_up(&lab.daemon, "reloaded")?;
    wait_for_readiness(&lab, 200)?;
    assert_eq!(machine.dial(lease.address4(), 25)?, Refused);
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_bridge_is_filtered_in_generic_mode() -> Result<()> {
    let internet = Internet::new()?;
    let site = Site::new(&internet, "ams", 0, 1)?;
    let router = site.routers[0].host.clone();
    router.ip("link add name br0 type bridge")?;
    let lab = Lab::on(internet, site, "uplinks = ['up0']\ncustomer_ports = ['br0']\ngeneric_xdp = true")?;
    assert!(router.run("ip link show br0")?.contains("xdpgeneric"));
    assert!(lab.router().uplink.xdp_program()?.is_some(), "an interface that has native XDP keeps it");
    assert!(lab.daemon.log().contains("a machine's vlan is not checked there"));
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_config_that_the_next_boot_would_refuse_is_refused_while_the_filter_is_attached() -> Result<()> {
    let internet = Internet::new()?;
    let site = Site::new(&internet, "ams", 0, 1)?;
    let router = site.routers[0].host.clone();
    router.ip("link add name br0 type bridge")?;
    let ports = "uplinks = ['up0']\ncustomer_ports = ['br0']";
    let mut lab = Lab::on(internet, site, &format!("{ports}\ngeneric_xdp = true"))?;
    let program = router.link("br0").xdp_program()?;
    lab.daemon.run("check")?.success()?;

    lab.daemon.configure(&Lab::config(ports))?;
    let check = lab.daemon.run("check")?;
    assert!(!check.status.success() && check.stderr.contains("br0 has no native XDP"), "{check:?}");
    assert!(hang_up(&lab.daemon, "br0 has no native XDP")?.contains("the old one stays in effect"));

    lab.daemon.stop()?;
    lab.restart()?;
    assert!(lab.daemon.log().contains("after a reboot, the filter will not attach to br0"));
    // A problem that the running config has too holds up no other change.
    lab.daemon.configure(&Lab::config(&format!("{ports}\nmode = 'monitor'")))?;
    hang_up(&lab.daemon, "changed: filter.mode")?;
    assert_eq!(router.link("br0").xdp_program()?, program);
    Ok(())
}
