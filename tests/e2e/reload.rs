//! SIGHUP.

use std::fs;

use anyhow::Result;
use glacis_lab::{
    Connection::{Greeted, Refused},
    Daemon, Greeter, Lab, Tenant, text, wait_for, wait_until,
};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::json;

use crate::interfaces::wait_for_metric;

/// Sends SIGHUP, waits until the daemon has logged `words`, and returns all that it has logged since the signal.
pub(crate) fn hang_up(daemon: &Daemon, words: &str) -> Result<String> {
    let before = daemon.log().len();
    kill(Pid::from_raw(daemon.id()?.try_into()?), Signal::SIGHUP)?;
    wait_for(&format!("the log to say {words:?}"), || {
        Ok(Some(daemon.log().split_off(before)).filter(|log| log.contains(words)))
    })
}

#[test]
#[ignore = "needs root"]
fn a_reload_takes_what_it_can_and_names_what_needs_a_restart() -> Result<()> {
    let lab = Lab::with_filter(&format!("{}\nmode = 'monitor'", Lab::PORTS))?;
    let Tenant { machine, lease, .. } = lab.tenant("acme")?;
    let _server = Greeter::new(&lab.internet.host, 25)?;
    let (router, address) = (lab.router(), lease.address4());
    let program = router.customer_port.xdp_program()?;
    assert_eq!(machine.dial(address, 25)?, Greeted);
    assert!(lab.daemon.run(&format!("explain {address}"))?.stdout.contains("but mail passes"));
    wait_for_metric(&lab, r#"glacis_filter_enforcing{job_name="smtp"} 0"#)?;

    router.host.ip("link add name up1 type veth peer name far1")?;
    let keys = "uplinks = ['up1']\ncustomer_ports = ['cust0']\nbogons = ['10.0.0.0/8']\nmax_machines = 7";
    lab.daemon.configure(&Lab::config(keys).replace("[dns]", "ttl = 5\n[dns]"))?;
    let log = hang_up(&lab.daemon, "a restart is needed for: api.ttl, filter.max_machines")?;
    assert!(log.contains("changed: filter.bogons, filter.mode, filter.uplinks"), "{log}");
    assert_eq!(machine.dial(address, 25)?, Refused);
    assert_eq!(lab.explain([10, 0, 0, 1].into())?["holder"], "bogon");
    assert_eq!(
        router.customer_port.xdp_program()?,
        program,
        "a port whose role is unchanged keeps its program"
    );
    assert!(router.uplink.xdp_program()?.is_none() && router.host.link("up1").xdp_program()?.is_some());
    wait_for_metric(&lab, r#"glacis_filter_enforcing{job_name="smtp"} 1"#)?;

    // The keys that are still waiting are named again. A port that is gone does not keep the mode from changing.
    router.host.ip("link delete up1")?;
    lab.daemon.configure(&Lab::config(&format!("{keys}\nmode = 'monitor'")))?;
    hang_up(&lab.daemon, "a restart is needed for: filter.max_machines")?;
    assert_eq!(machine.dial(address, 25)?, Greeted);
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_bad_config_changes_nothing() -> Result<()> {
    let mut lab = Lab::start()?;
    let Tenant { machine, lease, .. } = lab.tenant("acme")?;
    let _server = Greeter::new(&lab.internet.host, 25)?;
    let links = lab.router().host.run("ip link show")?;
    for (keys, cause) in [
        ("uplniks = ['up0']", "unknown key `uplniks`"),
        ("uplinks = ['cust0']\ncustomer_ports = ['up9']", "no interface called up9"),
        ("uplinks = ['up0']\nmax_machines = 0", "max_machines takes"),
    ] {
        lab.daemon.configure(&Lab::config(&format!("mode = 'monitor'\n{keys}")))?;
        assert!(hang_up(&lab.daemon, cause)?.contains("the old one stays in effect"));
        assert_eq!(machine.dial(lease.address4(), 25)?, Refused);
        assert_eq!(lab.router().host.run("ip link show")?, links);
    }
    fs::remove_file(lab.daemon.config())?;
    hang_up(&lab.daemon, "could not read the config")?;
    lab.daemon.check_running()
}

#[test]
#[ignore = "needs root"]
fn a_node_takes_a_new_token_and_keeps_its_old_one_if_the_file_is_empty() -> Result<()> {
    let lab = Lab::start()?;
    let control =
        format!("node_name = 'second'\n[control]\nurls = ['http://{}']\ntoken_file = 'token'", Lab::API);
    let mut node =
        Daemon::new(&lab.router().host, &format!("{control}\n[dns]\nlisten = ['127.0.0.1:5353']"))?;
    let token_file = node.folder().join("token");
    fs::write(&token_file, "no-such-token")?;
    node.start()?;
    wait_until("the token to be refused", || Ok(node.log().contains("cannot follow the API")))?;

    let issued = lab.operator.post("/v1/tokens", json!({"role": "node", "site": "ams"}))?;
    fs::write(&token_file, text(&issued["token"])?)?;
    hang_up(&node, "reloaded the config and the token")?;
    wait_until("the node to follow the API", || Ok(node.log().contains("following the API")))?;

    fs::write(&token_file, "")?;
    hang_up(&node, "the token is empty")?;
    let address = lab.tenant("acme")?.lease.address4();
    lab.operator.set_ptr(address, "mail.example.org")?;
    glacis_lab::Dig::new(&lab.router().host, ([127, 0, 0, 1], 5353).into())
        .wait_for_ptr(address, "mail.example.org")
}

#[test]
#[ignore = "needs root"]
fn a_renamed_interface_keeps_the_filter_under_its_new_name() -> Result<()> {
    let lab = Lab::start()?;
    let router = lab.router();
    router.host.ip("link set cust0 down\nlink set cust0 name cust1\nlink set cust1 up")?;

    lab.daemon.configure(&Lab::config("uplinks = ['up0']\ncustomer_ports = ['cust0', 'cust1']"))?;
    hang_up(&lab.daemon, "cust1 was called cust0")?;

    lab.daemon.configure(&Lab::config("uplinks = ['up0']\ncustomer_ports = ['cust1']"))?;
    lab.daemon.run("check")?.success()?;
    let log = hang_up(&lab.daemon, "changed: filter.customer_ports")?;
    assert!(!log.contains("the filter is off"), "{log}");
    wait_for_metric(&lab, r#"glacis_filter_attached{interface="cust1"} 1"#)?;
    assert!(router.host.link("cust1").xdp_program()?.is_some());
    assert!(!router.pins()?.contains("cust0"));
    Ok(())
}
