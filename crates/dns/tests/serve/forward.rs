//! Wildcards, aliases, and the types that mail and services need.

use hickory_proto::rr::RecordType::{self, A, AAAA, ANY, CAA, CNAME, MX, NS, SRV, TXT};

use crate::rig::{Rig, query, records};

/// The code and each record, as the fast path and the handler both give them. Names are shown without the domain.
fn ask(rig: &Rig, label: &str, kind: RecordType) -> String {
    let question = query(&format!("{label}.gpu.example.net").replace("@.", ""), kind);
    let response = rig.udp(&question);
    assert!(response == rig.tcp(&question) && response.metadata.authoritative, "{response}");
    let answers = response.answers.iter().map(|record| format!("{} {}", record.name, record.data));
    let denial = response.authorities.iter().map(|record| record.record_type().to_string());
    let all = [format!("{:?}", response.metadata.response_code)].into_iter().chain(answers).chain(denial);
    Vec::from_iter(all).join(", ").replace(".gpu.example.net.", "")
}

/// The names of RFC 4592, 2.2.1, under `acme`.
#[test]
fn a_wildcard_answers_only_below_the_closest_name_that_exists() {
    let mut rig = Rig::new();
    let entries = [
        records("*.acme", &["TXT this is a wildcard", "MX 10 host1.example.org"]),
        records("host1.acme", &["A 192.0.2.1"]),
        records("_ssh._tcp.host1.acme", &["SRV 0 0 22 host1.example.org"]),
        records("_ssh._tcp.host2.acme", &["SRV 0 0 22 host2.example.org"]),
        records("*", &["A 192.0.2.80"]),
    ];
    rig.apply(false, entries, []);
    for (label, kind, expected) in [
        ("host3.acme", MX, "NoError, host3.acme 10 host1.example.org."),
        ("host3.acme", A, "NoError, SOA"),
        ("foo.bar.acme", TXT, "NoError, foo.bar.acme this is a wildcard"),
        ("host1.acme", MX, "NoError, SOA"),
        ("host2.acme", MX, "NoError, SOA"),
        ("_telnet._tcp.host1.acme", SRV, "NXDomain, SOA"),
        ("ghost.*.acme", MX, "NXDomain, SOA"),
        ("*.acme", TXT, "NoError, *.acme this is a wildcard"),
        ("acme", A, "NoError, SOA"),
        ("a.b.other", A, "NoError, a.b.other 192.0.2.80"),
        ("203-0-113-10", A, "NoError, 203-0-113-10 203.0.113.10"),
        ("x.203-0-113-10", A, "NXDomain, SOA"),
        ("203-0-113-200", A, "NoError, 203-0-113-200 192.0.2.80"),
    ] {
        assert_eq!(ask(&rig, label, kind), expected, "{label} {kind}");
    }
}

#[test]
fn an_alias_is_followed_inside_the_zone_and_a_loop_ends() {
    let mut rig = Rig::new();
    let inside =
        [("a", "b"), ("b", "www.acme"), ("gone", "nowhere"), ("x", "y"), ("y", "x"), ("*.w", "self.w")];
    let chain = (0..20).map(|link| (format!("c{link}"), format!("c{}", link + 1)));
    let aliases = inside.into_iter().map(|(from, to)| (from.to_owned(), to.to_owned())).chain(chain);
    rig.apply(false, aliases.map(|(from, to)| records(&from, &[&format!("CNAME {to}.gpu.example.net")])), []);
    rig.apply(false, [records("out", &["CNAME cdn.example.org"])], []);
    for (label, kind, expected) in [
        ("a", AAAA, "NoError, a b, b www.acme, www.acme 2001:db8::1"),
        ("a", MX, "NoError, a b, b www.acme, SOA"),
        ("a", CNAME, "NoError, a b"),
        ("a", ANY, "NoError, a b"),
        ("out", A, "NoError, out cdn.example.org."),
        ("gone", A, "NXDomain, gone nowhere, SOA"),
        ("x", A, "NoError, x y, y x"),
        ("any.w", A, "NoError, any.w self.w, self.w self.w"),
    ] {
        assert_eq!(ask(&rig, label, kind), expected, "{label} {kind}");
    }
    assert_eq!(rig.udp(&query("c0.gpu.example.net", A)).answers.len(), 8);
}

#[test]
fn the_domain_itself_has_records_beside_its_soa_and_the_zone_file_has_them_all() {
    let mut rig = Rig::new();
    let entries = [
        records("@", &["MX 10 mail.example.org", "CAA 128 issue ca.example; a=b"]),
        records("*.acme", &["MX 0 .", "SRV 1 2 3 sip.example.org"]),
        records("alias", &["CNAME _x.example.org"]),
    ];
    rig.apply(false, entries, []);
    assert_eq!(ask(&rig, "@", MX), "NoError, gpu.example.net. 10 mail.example.org.");
    assert_eq!(ask(&rig, "@", CAA), "NoError, gpu.example.net. 128 issue \"ca.example; a=b\"");
    assert_eq!(rig.ask("gpu.example.net", NS), "ns1.example.net. ns2.example.net.");
    let file = rig.replica.zone_file("gpu.example.net").unwrap().to_string().replace("\t30\tIN\t", " ");
    for line in [
        "gpu.example.net. MX\t10 mail.example.org.",
        "gpu.example.net. CAA\t128 issue \"ca.example; a=b\"",
        "*.acme.gpu.example.net. MX\t0 .",
        "*.acme.gpu.example.net. SRV\t1 2 3 sip.example.org.",
        "alias.gpu.example.net. CNAME\t_x.example.org.",
    ] {
        assert!(file.lines().any(|it| it == line), "{line} is not in\n{file}");
    }
}
