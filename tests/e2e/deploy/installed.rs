//! A lab host on which the packages are installed, and a stand-in for systemd that runs their units.

use std::{collections::HashMap, fs, os::unix::net::UnixDatagram, path::Path};

use anyhow::{Context, Result, ensure};
use glacis_lab::{Host, Process, glacis_binary, wait_for};

use super::deploy;

/// Builds both packages and installs them with dpkg. Only the host sees that: it gets a layer of its own over
/// the computer's system folders, and an empty `/run`, so that no script finds the computer's systemd.
pub(super) fn install(host: &Host) -> Result<()> {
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
    let (script, binary) = (deploy("package.sh"), glacis_binary()?);
    let binaries = binary.parent().context("the binary is in no folder")?;
    host.output(["env".as_ref(), "GZIP_LEVEL=0".as_ref(), script.as_path(), binaries, "/run/debs".as_ref()])?
        .success()?;
    host.run("dpkg --force-unsafe-io --no-triggers --install --recursive /run/debs").map(drop)
}

/// Starts an installed unit as its `User`, with its capabilities and no others, and waits until it says that it
/// is ready.
pub(super) fn start(host: &Host, unit: &str) -> Result<Process> {
    let text = host.run(&format!("cat /lib/systemd/system/{unit}.service"))?;
    let keys: HashMap<_, _> = text.lines().filter_map(|line| line.split_once('=')).collect();
    let capabilities = |key| {
        let names = keys.get(key).into_iter().flat_map(|names| names.split_whitespace());
        names.fold("-all".to_owned(), |list, name| list + &name.replace("CAP_", ",+").to_lowercase())
    };
    let (bounding, ambient) = (capabilities("CapabilityBoundingSet"), capabilities("AmbientCapabilities"));
    let user = keys.get("User").unwrap_or(&"root");
    let setpriv = format!(
        "--reuid {user} --regid {user} --init-groups --no-new-privs \
         --bounding-set {bounding} --inh-caps {ambient} --ambient-caps {ambient}"
    );
    host.run(&format!("install -d -m 700 -o {user} -g {user} /var/lib/{}", keys["StateDirectory"]))?;

    ensure!(keys["Type"] == "notify", "{unit} does not wait for readiness");
    let path = format!("/run/{unit}.notify");
    let socket = host.enter(|| {
        let _ = fs::remove_file(&path);
        Ok(UnixDatagram::bind(&path)?)
    })?;
    host.run(&format!("chown {user} {path}"))?;
    socket.set_nonblocking(true)?;

    let command = format!("env --chdir / NOTIFY_SOCKET={path} {}", keys["ExecStart"]);
    let mut process = host.spawn_with(&setpriv.split_whitespace().collect::<Vec<_>>(), command.split(' '))?;
    let mut message = [0; 64];
    let size = wait_for(&format!("{unit} to be ready"), || {
        process.check_running()?;
        Ok(socket.recv(&mut message).ok())
    })?;
    ensure!(message[..size].starts_with(b"READY=1"), "{unit} sent {}", message[..size].escape_ascii());
    Ok(process)
}
