//! A bad config gets one clear message, and changes nothing.

use std::{fs, os::unix::fs::MetadataExt};

use nix::sys::signal::Signal;

use crate::rig::{Install, complaint, glacis};

#[test]
fn each_mistake_is_named() {
    let install = Install::new();
    let good = install.node_config("127.0.0.1:0");
    for (config, expected) in [
        (
            format!("{good}rate_limt = 5"),
            "line 7: unknown key `rate_limt`; the nearest known key is `rate_limit`",
        ),
        (format!("{good}[metrcs]"), "line 7: unknown key `metrcs`; the nearest known key is `metrics`"),
        (
            good.replace("state_dir", "StateDir"),
            "line 1: unknown key `StateDir`; the nearest known key is `state_dir`",
        ),
        (format!("{good}rate_limit = 'many'"), "line 7, in `rate_limit`: invalid type"),
        (format!("{good}listen = []"), "line 7: duplicate key"),
        (format!("{good}[metrics]"), "line 7: this table needs the key `listen`"),
        (format!("{good}x = 'password"), "line 7"),
        (good.replace("127.0.0.1:0", "localhost"), "line 6, in `listen`: expected an IP address and a port"),
        (good.replace("http://", ""), "[control] cannot be used"),
        (good.replace("node.token", "lost.token"), "could not read the token_file"),
        (good.replace("'state'", "'node.token/state'"), "node.token is not a folder"),
        (format!("node_name = 'a b'\n{good}"), "node_name is \"a b\""),
        ("[dns]\nlisten = ['127.0.0.1:0']".to_owned(), "add [api] to run it here, or [control]"),
        (format!("{good}nsid =\u{a0}'a'"), "has a no-break"),
        (format!("{good}nsid = “a”"), "has curly quotes"),
        (String::new(), "there is nothing to run"),
        ("\0\0\0".to_owned(), "is not text"),
        ("#".repeat(2 << 20), "longer than 1 MiB"),
    ] {
        let message = install.write(config).refusal();
        assert!(message.contains(expected) && !message.contains("password"), "{message}");
    }
    fs::remove_file(install.path("glacis.toml")).unwrap();
    assert!(install.refusal().contains("glacis.toml: No such file"));
}

#[test]
fn a_file_from_windows_reads_the_same() {
    let install = Install::new();
    let good = format!("\u{feff}{}", install.node_config("127.0.0.1:0").replace('\n', "\r\n"));
    let encodings: [fn(&str) -> Vec<u8>; 2] =
        [|text| text.into(), |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect()];
    for encode in encodings {
        assert!(install.write(encode(&good)).run("check").status.success());
        assert!(install.write(encode(&format!("{good}lisen = 1"))).refusal().contains("line 7: unknown key"));
    }
}

#[test]
fn init_keeps_a_config_that_exists() {
    let install = Install::new();
    install.write("mine");
    let output = glacis().args(["init", "--dir"]).arg(install.path("")).output().unwrap();
    assert!(complaint(output).contains("exists already"));
    assert_eq!(fs::read_to_string(install.path("glacis.toml")).unwrap(), "mine");
}

#[test]
fn what_init_writes_runs() {
    let install = Install::new();
    assert!(glacis().args(["init", "--dir"]).arg(install.path("")).output().unwrap().status.success());
    // Other tests run at the same time, so the kernel chooses the ports.
    let config = fs::read_to_string(install.path("glacis.toml")).unwrap();
    install.write(config.replace(":8080", ":0").replace(":8053", ":0"));
    assert!(install.run("check").status.success() && !install.path("state").exists());
    let serving = install.serve();
    assert_eq!(fs::metadata(install.path("state/operator.token")).unwrap().mode() & 0o777, 0o600);
    serving.stop(Signal::SIGTERM);
}

#[test]
fn the_example_of_a_name_server_passes_the_check() {
    let config = include_str!("../../../../config/name-server.toml")
        .replace("/var/lib/glacis", "state")
        .replace("/etc/glacis/", "")
        .replace(r#""0.0.0.0:53", "[::]:53""#, r#""127.0.0.1:0""#)
        .replace(":9153", ":0");
    let output = Install::new().write(config).run("check");
    assert!(output.status.success(), "{output:?}");
}
