//! The Debian packages, installed with dpkg. The tests in `guests` run them under systemd.

use std::{fs, path::Path};

use anyhow::Result;
use glacis_lab::Host;

use super::{build_packages, deploy};

#[test]
#[ignore = "needs root"]
fn the_packages_have_sound_units_and_examples() -> Result<()> {
    let host = &Host::new("router")?;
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
    host.run("dpkg --no-triggers --purge glacis glacis-attest").map(drop)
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

/// Builds both packages and installs them with dpkg. Only the host sees that: it gets a layer of its own over
/// the computer's system folders, and an empty `/run`, so that no script finds the computer's systemd.
fn install(host: &Host) -> Result<()> {
    host.run("mount -t tmpfs tmpfs /run")?;
    for folder in
        ["etc", "lib", "usr", "var"].into_iter().filter(|name| !Path::new("/").join(name).is_symlink())
    {
        let (upper, work) = (format!("/run/layers/{folder}"), format!("/run/layers/{folder}-work"));
        host.run(&format!("mkdir -p {upper} {work}"))?;
        host.run(&format!(
            "mount -t overlay overlay -o lowerdir=/{folder},upperdir={upper},workdir={work} /{folder}"
        ))?;
    }
    build_packages(host, "/run/debs".as_ref())?;
    host.run("dpkg --force-unsafe-io --no-triggers --install --recursive /run/debs").map(drop)
}
