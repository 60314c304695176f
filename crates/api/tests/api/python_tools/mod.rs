//! Other people's tools, against the OpenAPI document and this test's own API.

mod generated_client;
mod schemathesis;

use std::{env, path::Path};

use tokio::process::Command;

use crate::rig::Rig;

/// A program of `scripts/python-tools.txt`, to be run in the rig's folder.
fn tool(rig: &Rig, name: &str) -> Command {
    let folder = env::var("GLACIS_TEST_PYTHON_TOOLS").expect("GLACIS_TEST_PYTHON_TOOLS is the tools' folder");
    let mut command = Command::new(Path::new(&folder).join(name));
    let path = format!("{folder}:{}", env::var("PATH").unwrap());
    command.current_dir(rig.path("")).env("PATH", path).env("NO_PROXY", "*").kill_on_drop(true);
    command
}

async fn succeed(command: &mut Command) {
    let output = command.output().await.unwrap();
    println!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{:?} failed", command.as_std().get_program());
}
