//! `glacis lease network`.

use std::fs;

use crate::client::Session;

#[test]
fn the_files_are_printed_as_they_are_or_written_apart() {
    let session = Session::start();
    let lease = session.json("lease create --machine n1 --customer acme");
    let command = format!("lease network {}", lease["id"].as_str().unwrap());
    let netplan = session.text(&format!("{command} --untagged --interface eno1"));
    assert!(netplan.starts_with("# File: /etc/netplan/50-glacis.yaml\n"), "{netplan}");
    assert!(netplan.contains("\n    \"eno1\":\n") && !netplan.contains("vlans:"), "{netplan}");

    let (networkd, dir) = (format!("{command} --format networkd"), session.install.path("network"));
    let written = session.text(&format!("{networkd} --dir {}", dir.display()));
    let paths =
        ["50-glacis.network", "50-glacis-vlan.netdev", "50-glacis-vlan.network"].map(|name| dir.join(name));
    assert_eq!(Vec::from_iter(written.lines()), paths.each_ref().map(|path| path.to_str().unwrap()));
    let texts = paths.map(|path| fs::read_to_string(path).unwrap());
    assert_eq!(texts.concat(), session.text(&networkd));
    let netdev = &session.json(&networkd)["files"][1];
    assert_eq!(netdev["path"], "/etc/systemd/network/50-glacis-vlan.netdev");
    assert_eq!(netdev["text"], texts[1]);
}
