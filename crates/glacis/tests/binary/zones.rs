//! The commands for zones, delegations and TXT records.

use std::fs;

use crate::{client::Session, rig::complaint};

#[test]
fn what_the_commands_set_is_in_the_zone_files() {
    let session = Session::start();
    session.text("lease create --machine n1 --customer acme");
    for (line, expected) in [
        ("pool create 198.18.0.0/31 --site ams --reverse-zone 0-1", "0-1.0.18.198.in-addr.arpa"),
        ("pool reverse-zone 198.18.0.0/31 0/31", "0/31.0.18.198.in-addr.arpa"),
        ("record set acme mail 2001:db8::1 --ptr --txt -all", "-all"),
        ("ptr list 2001:db8::/64", "confirmed"),
        ("zone export 0.0.0.0.8.B.D.0.1.0.0.2.ip6.arpa.", "\tPTR\tmail.acme.gpu.test.\n"),
        ("ptr delegate 2001:db8::/64 ns.example", "0.0.0.0.0.0.0.0.8.b.d.0.1.0.0.2.ip6.arpa"),
        ("ptr delegation 2001:db8::7", "ns.example"),
        ("ptr undelegate 2001:db8::/64", "Ended"),
        ("zone export gpu.test", "\nmail.acme.gpu.test.\t30\tIN\tTXT\t\"-all\"\n"),
        ("zone list", "classless"),
        ("zone delegations", "\n1.0.18.198.in-addr.arpa. IN CNAME 1.0/31.0.18.198.in-addr.arpa.\n"),
    ] {
        let output = session.text(line);
        assert!(output.contains(expected), "{line}: {output}");
    }
    let folder = session.install.path("zones");
    assert_eq!(
        session.json(&format!("zone export --dir {}", folder.display()))["files"].as_array().unwrap().len(),
        5
    );
    let file = fs::read_to_string(folder.join("0%2F31.0.18.198.in-addr.arpa.zone")).unwrap();
    assert_eq!(session.json("zone export 0/31.0.18.198.in-addr.arpa")["text"], file);

    assert!(session.json("pool reverse-zone 198.18.0.0/31")["reverse_zone"].is_null());
    assert!(
        complaint(session.command("zone export example.org").output().unwrap()).contains("there is no zone")
    );
}
