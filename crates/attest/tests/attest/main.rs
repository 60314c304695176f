//! The `glacis-attest` binary, on a fake driver and on real saved output.

mod cards;
mod chassis;
mod corpus;
mod faults;
mod live;
mod rig;
mod saved;
mod submit;
mod uplink;
mod usage;

use std::{path::Path, process::Command};

use rig::{Machine, Run};

const BINARY: &str = env!("CARGO_BIN_EXE_glacis-attest");

/// Runs the binary on a fake machine. `arguments` are separated by spaces.
fn on(machine: &Machine, settings: &str, arguments: &str) -> Run {
    Run::of(machine.command(Path::new(BINARY), settings).args(arguments.split(' ')).args(["--sysfs", "sys"]))
}

/// Runs the binary with no driver, in `directory`.
fn in_directory(directory: &Path, arguments: &str) -> Run {
    Run::of(Command::new(BINARY).current_dir(directory).args(arguments.split_whitespace()))
}
