//! The commands of the README and of the customer's guide, run as they are written.

use std::{env, fs, path::Path, process::Command};

use tempfile::TempDir;

use crate::provider::{Provider, binaries, repository, succeed};

/// The blocks of a page that are marked `sh`.
fn blocks(page: &str) -> Vec<String> {
    let text = fs::read_to_string(repository().join(page)).unwrap();
    let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0.to_owned());
    let blocks = Vec::from_iter(blocks);
    assert!(!blocks.is_empty(), "{page} has no commands");
    blocks
}

/// Runs `script` in the shell that `command` starts, which stops at the first command that fails.
fn run(command: &mut Command, script: &str) -> String {
    let path = format!("{}:{}", binaries().display(), env::var("PATH").unwrap());
    succeed(command.args(["-euxo", "pipefail", "-c", script]).env("PATH", path).env("no_proxy", "*"))
}

#[test]
fn the_customers_guide_works_as_written() {
    let provider = Provider::start();
    let port = provider.dns_port;
    provider.report();
    let other = provider.operator.json("lease list --machine fra-gpu-04");
    provider.operator.text(&format!("lease end {}", other["items"][0]["id"].as_str().unwrap()));
    provider.operator.text("site update ams --gateway4 198.51.100.1 --gateway6 fe80::1");
    let token = provider.operator.json("token create --customer acme");
    // The guide's reader has a resolver, which finds the name server by its delegation.
    let resolver = format!("dig() {{ command dig @127.0.0.1 -p {port} \"$@\"; }}\n");
    let script = resolver + &blocks("docs/customers.md").concat();
    let printed = run(&mut provider.on_machine(Path::new("bash"), &token), &script);

    for words in ["mail.acme.gpu.example.net", "confirmed", "ntp_reflection", "PASS", "A genuine certificate"]
    {
        assert!(printed.contains(words), "{words} is not in:\n{printed}");
    }
    assert!(provider.operator.text("smtp queue").contains("Receipts for our shop"));
    for file in ["traffic.csv", "attack.pcap", "50-glacis.yaml", "network/50-glacis-vlan.netdev"] {
        assert!(fs::metadata(provider.machine.path(file)).unwrap().len() > 0);
    }
}

#[test]
#[ignore = "needs root"]
fn the_readme_works_as_written() {
    // `make test` is what runs this, and the tour that `make run` gives has a test of its own.
    let start = r#"
        ip link set lo up
        make() { command make --dry-run --directory "$REPOSITORY" "$@" >/dev/null; }
    "#;
    // A reader lets a server come up before typing on.
    let pause = r#"
        [ -z "$(jobs -r)" ] || curl -fs --retry 60 --retry-delay 1 --retry-all-errors 127.0.0.1:8080/readyz
    "#;
    let folder = TempDir::new().unwrap();
    // In these namespaces the usual ports are free, nothing else can be reached, and no process is left behind.
    let mut shell = Command::new("unshare");
    shell.args(["--net", "--pid", "--fork", "--kill-child", "--mount-proc", "bash"]).current_dir(&folder);
    let printed =
        run(shell.env("REPOSITORY", repository()), &(start.to_owned() + &blocks("README.md").join(pause)));
    assert!(printed.contains("mail.example.org.\n"), "{printed}");
}
