use glacis_import::{Hints, Parsed};
use serde_json::json;

use crate::{assert_faults, outline, parse, shown};

pub(crate) const ZONE: &str = "\
; site; machine list for the address block
$TTL 1d
$ORIGIN 113.0.203.IN-ADDR.ARPA.
@ IN SOA ns.example.net. hostmaster.example.net. ( ; a comment (
        2026052600 1d 30m
        4w 30m )
  IN NS ns.example.net.
  TXT \"a; \\\" (\"
1 PTR Gateway.Example.NET.
2 300 in ptr a.example.net.
  IN 1h PTR b.example.net.
3.113.0.203.in-addr.arpa. IN PTR c.example.net.
$GENERATE 10-14/4 $ IN PTR host-${-9,3,d}-${0,0,x}.example.net.
$GENERATE 200-210 $ CNAME $.192-223
* PTR unused.example.net.
$ORIGIN 128/26
130 PTR d.example.net.
";

fn ptrs(parsed: &Parsed) -> Vec<String> {
    assert_eq!(parsed.faults, []);
    parsed.rows.iter().filter_map(|row| Some(format!("{} {}", row.address?, row.ptr.as_ref()?))).collect()
}

#[test]
fn a_zone_reads_as_bind_reads_it() {
    let parsed = parse(ZONE);
    let expected = [
        "203.0.113.1 gateway.example.net",
        "203.0.113.2 a.example.net",
        "203.0.113.2 b.example.net",
        "203.0.113.3 c.example.net",
        "203.0.113.10 host-001-a.example.net",
        "203.0.113.14 host-005-e.example.net",
        "203.0.113.130 d.example.net",
    ];
    assert_eq!(ptrs(&parsed), expected);
    assert_eq!(json!(parsed.serials), json!([{"prefix": "203.0.113.0/24", "serial": 2026052600}]));
    let notes = [
        "8:3 TXT records are left out; the file has 1",
        "13:11 $GENERATE gives 2 addresses a filler name, which reserves those that have no lease; if they are unused, --free-generated leaves them free",
        "14:19 a delegation is left out, and its addresses are taken to be in use",
        "15:1 \"*.113.0.203.in-addr.arpa\" names no one address, and is left out",
    ];
    assert_eq!(shown(&parsed.notes), notes);
    assert_eq!(ptrs(&parse(&ZONE.replace('\n', "\r\n\r\n").replace(' ', "\t"))), expected);
}

const HEAD: &str = "$ORIGIN 2.0.192.in-addr.arpa.\n@ SOA a. b. 1 2 3 4 5\n";

#[test]
fn what_a_zone_shows_to_be_in_use_gets_a_row() {
    let wildcard = format!("*.5.{}8.b.d.0.1.0.0.2.ip6.arpa. PTR a.example.", "0.".repeat(7));
    for (lines, expected) in [
        ("8/29 NS a.example.\n NS b.example.", "192.0.2.8 192.0.2.15"),
        ("0-25 NS a.example.", "192.0.2.0 192.0.2.127"),
        ("0-31 NS a.example.", "192.0.2.0 192.0.2.31"),
        ("192-223 NS a.example.", "192.0.2.192 192.0.2.223"),
        ("acme NS a.example.\n7 CNAME 7.acme", "192.0.2.7 192.0.2.7"),
        ("7 PTR a_b.example.", "192.0.2.7"),
        (&wildcard, "2001:db8:0:5:: 2001:db8:0:5:ffff:ffff:ffff:ffff"),
    ] {
        let parsed = parse(&format!("{HEAD}{lines}"));
        assert_eq!(outline(&parsed), [expected]);
        assert_eq!(parsed.notes[0].line, Some(3), "{lines}");
    }
}

#[test]
fn filler_names_can_be_left_free() {
    let zone = format!(
        "{HEAD}$GENERATE 1-254 $ IN PTR host-$.example.\n7 PTR a.example.\n$GENERATE 8-8 $ CNAME $.acme"
    );
    let parsed =
        glacis_import::read("", zone.as_bytes(), &Hints { free_generated: true, ..Hints::default() });
    assert_eq!(outline(&parsed), ["192.0.2.7 a.example", "192.0.2.8 192.0.2.8"]);
    assert!(parsed.notes[0].detail.ends_with("the addresses stay free"));
}

#[test]
fn a_named_child_zone_and_windows_age_stamps_are_read() {
    for zone in [
        HEAD.replace("$ORIGIN ", "$ORIGIN Acme.") + "7 PTR a.example.",
        format!("{HEAD}7 [AGE:3634093] 1200 PTR a.example."),
    ] {
        let parsed = parse(&zone);
        assert_eq!(ptrs(&parsed), ["192.0.2.7 a.example"]);
        assert_eq!(json!(parsed.serials), json!([{"prefix": "192.0.2.0/24", "serial": 1}]));
    }
}

#[test]
fn the_pools_settle_which_way_round_a_file_name_is() {
    let hints = Hints { pools: vec!["192.0.2.0/25".parse().unwrap()], ..Hints::default() };
    for name in ["db.192.0.2", "zones/2.0.192.rev"] {
        assert_eq!(ptrs(&glacis_import::read(name, b"7 PTR a.example.", &hints)), ["192.0.2.7 a.example"]);
    }
    for name in ["db.198.51.100", "db.reverse"] {
        assert!(glacis_import::read(name, b"7 PTR a.example.", &hints).faults[0].detail.contains("--origin"));
    }
}

#[test]
fn ipv6_names_are_nibbles() {
    let origin = format!("{}8.b.d.0.1.0.0.2.ip6.arpa.", "0.".repeat(20));
    let parsed = parse(&format!(
        "$ORIGIN {origin}\nA.0.0.0 PTR a.example.\n$GENERATE 255-256 ${{0,7,n}} PTR h$.example.\n"
    ));
    assert_eq!(
        ptrs(&parsed),
        ["2001:db8::a a.example", "2001:db8::ff h255.example", "2001:db8::100 h256.example"]
    );
}

#[test]
fn the_origin_can_come_from_a_hint_or_the_file_name() {
    let hinted = Hints { origin: Some("0.203.in-addr.arpa.".into()), ..Hints::default() };
    for (name, hints) in [("db", hinted), ("/etc/bind/db.0.203.in-addr.arpa.zone", Hints::default())] {
        assert_eq!(
            ptrs(&glacis_import::read(name, b"7.113 PTR a.example.", &hints)),
            ["203.0.113.7 a.example"]
        );
    }
}

#[test]
fn a_fault_has_its_line_and_column() {
    assert_faults(&[
        ("1 PTR a.example.\n2 PTR b.example.", "1:1 the zone has no $ORIGIN"),
        ("example.org. SOA a. b. 1 2 3 4 5", "1:1 \"example.org\" is not a reverse zone"),
    ]);
    for (lines, fault) in [
        ("1 PTR a.example", "3:7 \"a.example\" lacks its final dot"),
        ("256 PTR a.example.", "3:1 \"256.2.0.192.in-addr.arpa\" is not the reverse name"),
        ("1O PTR a.example.", "3:1 \"1o.2.0.192.in-addr.arpa\" is not the reverse name"),
        ("1 IN PRT a.example.", "3:6 \"PRT\" is not a record type"),
        ("1 IN PTR", "3:6 this PTR has too few"),
        (" 1 IN PTR a.example.", "3:2 an indented record"),
        ("1 PTR ( a.example.\n2 PTR b.example.", "3:7 this parenthesis is never closed"),
        ("$INCLUDE /etc/passwd", "3:1 $INCLUDE is not followed"),
        ("$GENERATE 0-4000000000 $ PTR a.example.", "3:11 \"0-4000000000\" is not a rising range"),
        ("$GENERATE 1-2 $ PTR ${0,999999999}.example.", "3:21 \"0,999999999\" is not a modifier"),
    ] {
        assert_faults(&[(&format!("$ORIGIN 2.0.192.in-addr.arpa.\n@ SOA a. b. 1 2 3 4 5\n{lines}"), fault)]);
    }
}
