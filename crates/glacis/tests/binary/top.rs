//! `glacis top`.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Command, Stdio},
};

use crate::provider::{Provider, binaries};

#[test]
fn top_shows_an_attack_that_begins_while_it_runs() {
    let provider = Provider::start();
    let mut terminal = Command::new("timeout")
        .args(["120", "script", "--quiet", "--command", "./glacis top --interval 1", "/dev/null"])
        .current_dir(binaries())
        .envs(provider.operator.environment())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut screen = BufReader::new(terminal.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(screen.any(|line| line.contains("Attacks under way: 0.")));
    provider.report();
    assert!(screen.any(|line| line.contains("acme") && line.contains("4.00 Gbit/s  ntp_reflection")));
    terminal.stdin.take().unwrap().write_all(b"\x03").unwrap();
    terminal.wait().unwrap();

    let text = provider.operator.text("top");
    let port =
        Vec::from_iter(text.lines().find(|line| line.starts_with("ams-gpu-17")).unwrap().split_whitespace());
    assert!(!text.contains('\x1b') && port[2] == "acme", "{text}");
    // 1 Gbit/s was reported, up to a moment ago.
    let mbps = port[3].parse::<f64>().unwrap() * if port[4] == "Gbit/s" { 1000.0 } else { 1.0 };
    assert!((500.0..1020.0).contains(&mbps), "{text}");
    assert_eq!(provider.operator.json("top --site fra")["attacks"], serde_json::json!([]));
}
