//! `glacis lease network`: the configuration files of a lease's machine.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::Args;
use glacis_wire::network_config::{ConfigFile, split};
use serde_json::{Value, json};

use super::{Plan, table::printable};

#[derive(Args)]
pub(crate) struct Network {
    id: String,
    /// The program that configures the machine's network
    #[arg(long, default_value = "netplan", value_parser = ["netplan", "cloud-init", "networkd"])]
    format: String,
    /// The NIC to configure, in place of the one with the machine's first MAC address
    #[arg(long, value_name = "NAME")]
    interface: Option<String>,
    /// Make no VLAN interface: the machine is on an access port, and the switch adds the tag
    #[arg(long)]
    untagged: bool,
    /// Write the files into this folder; networkd has three for a VLAN
    #[arg(long)]
    dir: Option<PathBuf>,
}

impl From<Network> for Plan {
    fn from(Network { id, format, interface, untagged, dir }: Network) -> Self {
        Self::config_files(&["leases", &id, "network"], dir)
            .query("format", Some(format))
            .query("interface", interface)
            .query("untagged", untagged.then_some(true))
    }
}

/// Writes the API's files into `dir`, if there is one. Gives what to print for people, and for programs.
pub(super) fn deliver(text: &str, dir: Option<&Path>) -> Result<(String, Value)> {
    let mut files = split(text);
    let Some(dir) = dir else {
        return Ok((text.lines().map(|line| printable(line) + "\n").collect(), json!({"files": files})));
    };
    for ConfigFile { path, text } in &mut files {
        // Only the last part of the path is used, so nothing is written outside `dir`.
        let target = dir.join(Path::new(path).file_name().context("the API gave a file with no name")?);
        fs::create_dir_all(dir)
            .and_then(|()| fs::write(&target, text))
            .with_context(|| format!("could not write {}", target.display()))?;
        *path = target.display().to_string();
    }
    Ok((files.iter().map(|file| printable(&file.path) + "\n").collect(), json!({"files": files})))
}
