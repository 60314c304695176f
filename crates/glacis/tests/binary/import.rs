//! `glacis import` and `glacis export`.

use std::{
    collections::BTreeMap,
    env, fs,
    path::PathBuf,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use tempfile::TempDir;

use crate::{
    client::Session,
    rig::{Install, glacis},
};

const LEASES: &str = "Machines in Amsterdam;;\r\n\r\nSite;Machine;SKU;Customer;Customer name;Address;PTR;Port 25\r\n\
    ams;n2;2x-l40s;acme;=HYPERLINK(\"x\");203.0.113.7;mail.example.org;open\r\n\
    ams;n2;;;;2001:db8:0:7::/64;;\r\n";

fn file(folder: &TempDir, name: &str, text: &str) -> String {
    fs::write(folder.path().join(name), text).unwrap();
    folder.path().join(name).display().to_string()
}

#[test]
fn files_of_each_kind_import_together_and_the_export_round_trips() {
    let (session, folder) = (Session::start(), TempDir::new().unwrap());
    let files = [
        file(
            &folder,
            "addresses.csv",
            "IP Address,Status,Tenant,DNS name\n198.51.100.2/29,Active,,sw.example.net\n",
        ),
        file(&folder, "prefixes.csv", "Prefix,Status,Scope\n198.51.100.0/29,Active,Amsterdam\n"),
        file(&folder, "leases.csv", LEASES),
        file(&folder, "113.0.203.in-addr.arpa.zone", "3 PTR a.example.\n7 PTR old.example.\n"),
    ]
    .join(" ");
    let before = session.text("export");
    let rehearsal = session.text(&format!("import --dry-run {files}"));
    assert!(
        rehearsal.contains("arpa.zone, line 2, column 7: ptr: 203.0.113.7 keeps its first PTR"),
        "{rehearsal}"
    );
    assert_eq!(session.text("export"), before);
    let report = session.json(&format!("import {files}"));
    assert_eq!((&report["applied"], &report["counts"]["ptrs"]["created"]), (&true.into(), &3.into()));

    let export = session.text("export");
    assert!(export.contains(",\"'=HYPERLINK(\"\"x\"\")\","), "{export}");
    let copy = Session::start();
    copy.text(&format!("import {}", file(&folder, "export.csv", &export)));
    assert_eq!(copy.text("export"), export);
    assert_eq!(copy.json("customer show acme")["name"], "=HYPERLINK(\"x\")");
}

#[test]
fn a_fault_is_shown_at_its_place_in_its_file() {
    let (session, folder) = (Session::start(), TempDir::new().unwrap());
    let good = file(&folder, "good.csv", "customer,customer name\nrival,Rival\n");
    for (from, to, fault) in [
        ("2x-l40s", "2x-l41", "line 4, column 3: sku: \"2x-l41\" is not a SKU"),
        ("203.0.113.7", "203.0.113.1", "line 4, column 6: address: 203.0.113.1 is reserved: the gateway"),
        ("open", "\x1b[2J", "line 4, column 8: smtp: \"\\u{1b}[2J\" is not one of"),
    ] {
        let bad = file(&folder, "bad.csv", &LEASES.replace(from, to));
        let output = session.command(&format!("import {good} {bad}")).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(
            said.starts_with(&format!("{bad}, {fault}")) && said.ends_with("because of 1 fault\n"),
            "{said}"
        );
        assert_eq!(output.status.code(), Some(1));
    }
    assert!(!session.text("customer list").contains("rival"));
}

#[test]
#[ignore = "needs GLACIS_CORPUS"]
fn the_corpus_zone_imports_and_dig_returns_every_ptr() {
    let zone = PathBuf::from(env::var_os("GLACIS_CORPUS").expect("GLACIS_CORPUS is not set"))
        .join("zones/226.229.169.in-addr.arpa.zone");
    // The first PTR of each address, and the later ones, read the obvious way.
    let (mut first, mut later) = (BTreeMap::new(), Vec::new());
    for line in fs::read_to_string(&zone).unwrap().to_lowercase().lines() {
        if let [octet, "in", "ptr", name] = line.split_whitespace().collect::<Vec<_>>()[..] {
            let kept = first.entry(octet.parse::<u8>().unwrap()).or_insert(name.to_owned());
            later.extend((kept != name).then(|| name.trim_end_matches('.').to_owned()));
        }
    }
    assert!(first.len() > 200 && !later.is_empty());

    let install = Install::new();
    install.write(
        "state_dir = 's'\n[api]\nlisten = '127.0.0.1:0'\ndomain = 'gpu.test'\nnameservers = ['ns.test']\n\
         [dns]\nlisten = ['127.0.0.1:0']\nrate_limit = 0",
    );
    let mut serving = install.serve();
    let port = serving.address_after("DNS is on ").port().to_string();
    let url = format!("http://{}", serving.address_after("the API is on http://"));
    let run = |line: &str| {
        let mut command = glacis();
        command
            .args(line.split(' '))
            .args(["--url", &url, "--token-file"])
            .arg(install.path("s/operator.token"));
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    run("site create ocf --country US --city Berkeley");
    run("pool create 169.229.226.0/24 --site ocf");
    let report = run(&format!("import {}", zone.display()));
    assert!(later.iter().all(|name| report.contains(&format!("{name} is left out"))), "{report}");

    let dig = |questions: &[String]| {
        let mut command = Command::new("dig");
        // From 127.0.0.1, dig now and then draws the server's own port, and hears its own query.
        let output = command
            .args(["-r", "+short", "-b", "127.0.0.2", "@127.0.0.1", "-p", &port])
            .args(questions)
            .output();
        String::from_utf8(output.expect("this test needs dig").stdout).unwrap()
    };
    let (started, soa) = (Instant::now(), ["226.229.169.in-addr.arpa", "SOA"].map(String::from));
    while !dig(&soa).contains(" 2026052601 ") {
        assert!(started.elapsed() < Duration::from_secs(60), "the SOA is {}", dig(&soa));
        thread::sleep(Duration::from_millis(50));
    }
    let questions: Vec<String> =
        (0..=255).flat_map(|octet| ["-x".to_owned(), format!("169.229.226.{octet}")]).collect();
    let name = |octet| first.get(&octet).cloned().unwrap_or(format!("169-229-226-{octet}.gpu.test."));
    assert_eq!(dig(&questions).lines().collect::<Vec<_>>(), (0..=255).map(name).collect::<Vec<_>>());
}
