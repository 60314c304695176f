//! Whether this host can run the filter as configured. Changes nothing.

use std::{fs, path::Path};

use nix::sys::statfs::{BPF_FS_MAGIC, statfs};

use crate::{
    config::Config,
    error::{Doing, Error},
    kernel::{
        attachments::{plan_fresh_port, plan_port},
        object::Program,
        port::{Port, ethtool_command},
    },
};

/// What [`check`] has to say of a host that can run the filter.
#[derive(Debug, Default)]
pub struct Findings {
    /// Each interface, and how many instructions the verifier went through for its program.
    pub verified: Vec<(String, u32)>,
    /// What the daemon will change, and what will work less well than it could.
    pub warnings: Vec<String>,
}

/// Finds what is certain to stop a start, short of loading the program.
pub fn preflight(config: &Config) -> Result<(), Error> {
    plan_ports(config).map(drop)
}

/// Also fails on what is only likely to stop a start, and has the kernel verify each interface's program.
/// The config must do both for a restart, which keeps an attached filter's mode, and for a start after a reboot.
pub fn check(config: &Config) -> Result<Findings, Error> {
    let mut findings = Findings::default();
    for port in plan_ports(config)? {
        let fresh = plan_fresh_port(config, &port.device.name, &port.variant.roles)?;
        fresh.doubt.map_or(Ok(()), Err)?;
        if fresh.mode != port.mode {
            findings.warnings.push(format!(
                "the filter will change between native and generic mode on {} when it is next attached, as after a reboot",
                port.device.name
            ));
        }
        findings
            .verified
            .push((port.device.name.clone(), Program::trial(&port.variant)?.verified_instructions()?));
        findings.warnings.extend(port.offloads.iter().map(|(nic, offloads)| {
            let command = ethtool_command(nic, offloads);
            format!("{nic} has offloads on that get in XDP's way; glacis serve turns them off, as this would: {command}")
        }));
        findings.warnings.extend(port.warnings());
    }
    Ok(findings)
}

fn plan_ports(config: &Config) -> Result<Vec<Port>, Error> {
    config.validate()?;
    check_privileges()?;
    check_pin_dir(&config.pin_dir)?;
    config.interfaces()?.iter().map(|(name, roles)| plan_port(config, name, roles)).collect()
}

pub fn check_privileges() -> Result<(), Error> {
    // Without CAP_PERFMON the verifier allows no arithmetic on packet pointers.
    let missing = missing_capabilities(&["CAP_BPF", "CAP_NET_ADMIN", "CAP_PERFMON"])?;
    if missing.is_empty() { Ok(()) } else { Err(Error::Privileges(missing)) }
}

/// Those of `needed` that this process lacks, in words; empty if it has them all.
pub(crate) fn missing_capabilities(needed: &[&str]) -> Result<String, Error> {
    const SYS_ADMIN: u64 = 1 << 21;
    /// Each with the bits that grant it.
    const KNOWN: [(&str, u64); 5] = [
        ("CAP_BPF", 1 << 39 | SYS_ADMIN),
        ("CAP_NET_ADMIN", 1 << 12),
        ("CAP_PERFMON", 1 << 38 | SYS_ADMIN),
        ("CAP_NET_RAW", 1 << 13),
        ("CAP_IPC_LOCK", 1 << 14),
    ];
    let status =
        fs::read_to_string("/proc/self/status").doing(|| "read this process's capabilities".to_owned())?;
    let effective =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("CapEff:")?.trim(), 16).ok());
    let missing =
        KNOWN.into_iter().filter(|(name, bits)| needed.contains(name) && effective.unwrap_or(0) & bits == 0);
    Ok(Vec::from_iter(missing.map(|(name, _)| name)).join(" and "))
}

fn check_pin_dir(dir: &Path) -> Result<(), Error> {
    match dir.ancestors().find_map(|path| statfs(path).ok()) {
        Some(system) if system.filesystem_type() == BPF_FS_MAGIC => Ok(()),
        _ => Err(Error::NotBpffs { dir: dir.to_owned() }),
    }
}
