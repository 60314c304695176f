//! Rules and overrides from the command line.

use std::fs;

use serde_json::json;
use tempfile::TempDir;

use crate::{client::Session, rig::complaint};

#[test]
fn rules_and_overrides_are_set_from_the_command_line() {
    let session = Session::start();
    let lease = session.json("lease create --machine n1 --customer acme");
    let lease = lease["id"].as_str().unwrap();
    for (line, expected) in [
        (
            "rule create drop --site ams --protocol UDP --source-ports 11211 --lengths 1000-1500 --expires 2h",
            "drop unsolicited inbound udp from port 11211 of 1000-1500 bytes",
        ),
        (
            "rule create limit --lease LEASE --outbound --protocol 47 --rate 2kpps,1.5mbps --note tunnels",
            "limit outbound gre to 2000 packets and 1500000 bits a second",
        ),
        (
            "rule create allow --lease LEASE --prefix 192.0.2.7,2001:db8:f::/48",
            "allow inbound traffic from 192.0.2.7/32 and 1 more",
        ),
        ("rule list --site ams", "port 11211"),
        ("rule list --lease LEASE", "tunnels"),
        ("rule lifts", "UNTIL"),
        ("lease ceilings LEASE udp=400kpps icmp-error=1mbps", "packets_per_second=400000"),
        ("lease outbound-limit LEASE 54321", "54321"),
        ("lease outbound-limit LEASE --default", "no outbound limit of its own"),
        ("site outbound-limit ams 12345", "12345"),
        ("lease suspend LEASE --reason scanning", "scanning"),
        ("lease resume LEASE", "can send again"),
        ("attack list --lease LEASE --ongoing --from 7d", "VECTORS"),
    ] {
        let answer = session.text(&line.replace("LEASE", lease));
        assert!(answer.contains(expected), "{line}: {answer}");
    }
    assert_eq!(session.json(&format!("lease ceilings {lease} --defaults"))["ceilings"], json!({}));
    for (line, expected) in [
        ("rule create drop --site ams", "would match every packet"),
        ("rule create drop --site ams --destination-ports 53", "ports need the protocol"),
        ("site outbound-limit ams 0", "expected 10 to"),
        ("rule lift auto-0", "no attack report with the automatic rule auto-0"),
        ("attack sample attack_0", "there is no attack"),
    ] {
        let said = complaint(session.command(line).output().unwrap());
        assert!(said.contains(expected), "{line}: {said}");
    }
}

#[test]
fn a_list_saved_on_windows_comes_back_as_it_was_meant() {
    let (session, folder) = (Session::start(), TempDir::new().unwrap());
    let file = folder.path().join("list.txt");
    let saved = "\u{feff}# Büro\r\n192.0.2.0/24\r\n2001:db8:f::1 ; scanner\r\n";
    fs::write(&file, Vec::from_iter(saved.encode_utf16().flat_map(u16::to_le_bytes))).unwrap();
    let rule = session.json(&format!("rule create drop --site ams --prefix-file {}", file.display()));
    let id = rule["id"].as_str().unwrap();
    assert_eq!(session.text(&format!("rule prefixes {id}")), "192.0.2.0/24\n2001:db8:f::1/128\n");
    session.text(&format!("rule delete {id}"));
    assert_eq!(session.json("rule list")["items"], json!([]));
}
