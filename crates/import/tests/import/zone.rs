use glacis_import::{Hints, Parsed};
use serde_json::json;

use crate::{assert_faults, parse, shown};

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
    parsed.rows.iter().map(|row| format!("{} {}", row.address.unwrap(), row.ptr.as_ref().unwrap())).collect()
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
        "14:19 a delegation is left out; Glacis answers for all of a pool itself",
        "15:1 \"*.113.0.203.in-addr.arpa\" names no one address, and is left out",
    ];
    assert_eq!(shown(&parsed.notes), notes);
    assert_eq!(ptrs(&parse(&ZONE.replace('\n', "\r\n\r\n").replace(' ', "\t"))), expected);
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
        ("1 PTR a_b.example.", "3:7 \"a_b.example.\" is not a host name"),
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
