//! The console, driven in Chromium by console/tests.

use std::process::Command;

use crate::provider::{Provider, repository, succeed};

#[test]
#[ignore = "needs Chromium and Node"]
fn the_console_works_in_a_browser() {
    let provider = Provider::start();
    provider.operator.json("machine create misbuilt --site fra --sku 4x-l40s");
    assert!(!provider.attest("misbuilt"));
    let mut node = Command::new("node");
    node.args(["--test-reporter=spec", "console/tests/main.js"]).current_dir(repository());
    println!("{}", succeed(node.envs(provider.operator.environment())));
}
