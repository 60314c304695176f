//! The Debian packages, installed and run as docs/deploying.md says.

use std::fs;

use anyhow::{Context, Result};
use glacis_lab::{
    Api,
    Connection::{Greeted, Refused},
    Dig, Greeter, Host, Internet, Lab, Site, wait_until,
};
use nix::sys::signal::Signal;
use serde_json::json;

use super::{
    deploy,
    installed::{install, start},
};

#[test]
#[ignore = "needs root"]
fn one_box_runs_from_the_packages_with_only_the_units_privileges() -> Result<()> {
    let internet = Internet::new()?;
    let site = Site::new(&internet, "ams", 0, 1)?;
    let (router, host) = (&site.routers[0], &site.routers[0].host);
    install(host)?;
    for unit in fs::read_dir(deploy("systemd"))? {
        let unit = unit?.file_name();
        let output =
            host.output(["systemd-analyze".as_ref(), "verify".as_ref(), "--man=no".as_ref(), &*unit])?;
        let complaints: Vec<_> = output.stderr.lines().filter(|line| line.contains("glacis")).collect();
        assert!(output.status.success() && complaints.is_empty(), "{output:?}");
    }
    host.run("ls /usr/share/bash-completion/completions/glacis /usr/share/glacis/prometheus/alerts.yml")?;
    assert!(host.run("glacis-attest skus")?.contains("8x-h100-sxm5"));

    check_six_sites(host)?;

    // The guide's own commands, with systemctl left to the stand-in.
    let guide = fs::read_to_string(deploy("../docs/deploying.md"))?;
    let section =
        guide.split("\n## ").find(|section| section.starts_with("One box")).context("no section")?;
    let (mut units, mut script) = (Vec::new(), "set -e\n".to_owned());
    for line in section.split("```").skip(1).step_by(2).flat_map(|block| block.lines().skip(1)) {
        match line.strip_prefix("systemctl enable --now ") {
            None => script += &format!("{line}\n"),
            Some(names) => {
                host.output(["sh", "-c", &script])?.success()?;
                script = "set -e\n".to_owned();
                units.extend(names.split(' ').map(|unit| start(host, unit)).collect::<Result<Vec<_>>>()?);
            }
        }
    }
    let filter = units.pop().filter(|_| units.len() == 2).context("the guide starts three units")?;

    let operator = Api::new(host, Lab::API, host.run("cat /var/lib/glacis-api/operator.token")?.trim());
    let machine = site.machine("n1")?;
    let customer = operator.create_customer("acme")?;
    operator.create_machine("n1", "ams", json!({}))?;
    let lease = operator.create_lease("n1", "acme")?;
    site.configure(&machine, &lease)?;
    let address = lease.address4();
    customer.set_ptr(address, "mail.example.org")?;
    Dig::new(&internet.host, (router.address4, 53).into()).wait_for_ptr(address, "mail.example.org")?;
    assert_eq!(operator.send("GET", "/console/", &[])?.content_type, "text/html");

    // From monitoring to enforcing: the restart swaps a program that is in place.
    let _server = Greeter::new(&internet.host, 25)?;
    assert_eq!(machine.dial(address, 25)?, Greeted);
    host.run("sed -i /^mode/d /etc/glacis/glacis.toml")?;
    filter.end(Signal::SIGTERM)?.success()?;
    let _filter = start(host, "glacis-filter")?;
    machine.wait_for_dial(address, 25, Refused)?;
    operator.set_smtp(address, true)?;
    machine.wait_for_dial(address, 25, Greeted)?;
    wait_until("the detector to act", || {
        router.reflect(address, 48)?;
        Ok(host.run(&format!("glacis explain {address}"))?.contains("ALARM"))
    })?;

    let removal = host.output("dpkg --no-triggers --purge glacis glacis-attest".split(' '))?;
    assert!(removal.status.success() && removal.stderr.contains("stays in the kernel"), "{removal:?}");
    assert_eq!(machine.dial(lease.address6(), 25)?, Refused);
    Ok(())
}

fn check_six_sites(host: &Host) -> Result<()> {
    host.link("bond0").cable(&host.link("trunk"))?;
    host.enter(|| Ok(fs::write("/etc/glacis/node.token", "unused")?))?;
    let check = |name| format!("glacis check --config /usr/share/glacis/examples/six-sites/{name}.toml");
    host.run(&check("glacis"))?;
    host.run(&check("dns"))?;
    // The section is read and found sound before its files are opened.
    let api = host.output(check("api").split(' '))?;
    assert!(api.stderr.contains("/etc/glacis/api.pem"), "{api:?}");
    Ok(())
}
