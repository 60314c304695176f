//! What each name answers.

use glacis_wire::{dns_state::DnsKey, feed::Entry};
use hickory_proto::rr::RecordType::{A, AAAA, ANY, AXFR, DS, MX, NS, PTR, SOA, TXT};

use crate::rig::{Rig, delegation, pool, ptr, query, record, reverse, settings, site, text, zone};

const NO_NAME4: &str = "NXDOMAIN in 113.0.203.in-addr.arpa.";
const NO_NAME6: &str = "NXDOMAIN in 8.b.d.0.1.0.0.2.ip6.arpa.";
const NO_NAME: &str = "NXDOMAIN in gpu.example.net.";
const NO_DATA: &str = "NODATA in gpu.example.net.";

#[test]
fn each_kind_of_name_gets_its_answer() {
    let soa = "ns1.example.net. hostmaster.example.net. 7 3600 600 1209600 30";
    let rig = Rig::new();
    for (name, kind, expected) in [
        ("gpu.example.net", SOA, soa),
        ("gpu.example.net", ANY, soa),
        ("gpu.example.net", A, NO_DATA),
        ("113.0.203.in-addr.arpa", NS, "ns1.example.net. ns2.example.net."),
        ("10.113.0.203.in-addr.arpa", PTR, "203-0-113-10.gpu.example.net."),
        ("0.113.0.203.in-addr.arpa", PTR, "203-0-113-0.gpu.example.net."),
        ("11.113.0.203.in-addr.arpa", PTR, "mail.example.org."),
        ("11.113.0.203.in-addr.arpa", NS, "NODATA in 113.0.203.in-addr.arpa."),
        ("128.113.0.203.in-addr.arpa", PTR, NO_NAME4),
        ("010.113.0.203.in-addr.arpa", PTR, NO_NAME4),
        ("266.113.0.203.in-addr.arpa", PTR, NO_NAME4),
        ("1.10.113.0.203.in-addr.arpa", PTR, NO_NAME4),
        ("203-0-113-10.gpu.example.net", A, "203.0.113.10"),
        ("203-0-113-11.gpu.example.net", A, "203.0.113.11"),
        ("203-0-113-10.gpu.example.net", AAAA, NO_DATA),
        ("203-0-113-128.gpu.example.net", A, NO_NAME),
        ("203-0-113-010.gpu.example.net", A, NO_NAME),
        ("203-0-113-10-1.gpu.example.net", A, NO_NAME),
        ("x.203-0-113-10.gpu.example.net", A, NO_NAME),
        ("www.acme.gpu.example.net", A, "203.0.113.11"),
        ("www.acme.gpu.example.net", AAAA, "2001:db8::1"),
        ("www.acme.gpu.example.net", ANY, "203.0.113.11"),
        ("www.acme.gpu.example.net", MX, NO_DATA),
        ("acme.gpu.example.net", A, NO_DATA),
        ("acm.gpu.example.net", A, NO_NAME),
        ("x.www.acme.gpu.example.net", A, NO_NAME),
        ("example.net", SOA, "REFUSED"),
        ("xgpu.example.net", A, "REFUSED"),
        ("10.114.0.203.in-addr.arpa", PTR, "REFUSED"),
        ("catalog.glacis.invalid", SOA, "REFUSED"),
        (".", NS, "REFUSED"),
        ("gpu.example.net", AXFR, "REFUSED"),
    ] {
        assert_eq!(rig.ask(name, kind), expected, "{name} {kind}");
    }
}

#[test]
fn every_ancestor_of_an_ipv6_ptr_exists_until_it_is_deleted() {
    let mut rig = Rig::new();
    for address in ["2001:db8:0:7::", "2001:db8:0:7:ffff:ffff:ffff:ffff"] {
        let (entry, name) = (ptr(address, "v6.example.org"), reverse(address));
        let ancestors = || (1..24).map(|labels| &name[2 * labels..]);
        rig.apply(false, [entry.clone()], []);
        assert_eq!(rig.ask(&name.to_uppercase(), PTR), "v6.example.org.");
        assert_eq!(rig.ask(&format!("0.{name}"), PTR), NO_NAME6);
        assert!(ancestors().all(|name| rig.ask(name, A) == "NODATA in 8.b.d.0.1.0.0.2.ip6.arpa."));
        rig.apply(false, [], [entry.key()]);
        assert!(ancestors().chain([&*name]).all(|name| rig.ask(name, PTR) == NO_NAME6));
    }
}

#[test]
fn zones_larger_and_smaller_than_a_24_work() {
    let mut rig = Rig::new();
    let zones = [
        zone("18.198.in-addr.arpa", Some("198.18.0.0/16")),
        zone("64/26.2.0.192.in-addr.arpa", Some("192.0.2.64/26")),
    ];
    rig.apply(false, zones.into_iter().chain(["198.18.4.128/25", "192.0.2.0/24"].map(pool)), []);
    assert_eq!(rig.ask("4.18.198.in-addr.arpa", PTR), "NODATA in 18.198.in-addr.arpa.");
    assert_eq!(rig.ask("5.18.198.in-addr.arpa", PTR), "NXDOMAIN in 18.198.in-addr.arpa.");
    assert_eq!(rig.ask(&reverse("198.18.4.255"), PTR), "198-18-4-255.gpu.example.net.");
    assert_eq!(rig.ask("70.64/26.2.0.192.in-addr.arpa", PTR), "192-0-2-70.gpu.example.net.");
    assert!(rig.ask("10.64/26.2.0.192.in-addr.arpa", PTR).starts_with("NXDOMAIN"));
}

#[test]
fn the_letter_case_of_the_question_is_kept() {
    let response = Rig::new().udp(&query("wWw.AcMe.GPU.example.NET", A));
    assert_eq!(response.queries[0].name.to_ascii(), "wWw.AcMe.GPU.example.NET.");
    assert_eq!(response.answers[0].name.to_ascii(), "wWw.AcMe.GPU.example.NET.");
    assert_eq!(response.answers[0].ttl, 30);
}

#[test]
fn a_batch_shows_only_once_it_is_committed() {
    let (mut rig, name) = (Rig::empty(""), reverse("203.0.113.11"));
    rig.stage(true, site());
    assert_eq!(rig.ask(&name, PTR), "SERVFAIL");
    rig.commit();
    rig.stage(false, [ptr("203.0.113.11", "new.example.org")]);
    assert_eq!(rig.ask(&name, PTR), "mail.example.org.");
    rig.commit();
    assert_eq!(rig.ask(&name, PTR), "new.example.org.");

    rig.apply(false, [], [DnsKey::Ptr("203.0.113.11".parse().unwrap())]);
    assert_eq!(rig.ask(&name, PTR), "203-0-113-11.gpu.example.net.");
    rig.apply(true, site().into_iter().take(2), []);
    assert_eq!((rig.ask(&name, PTR), rig.ask("acme.gpu.example.net", A)), ("REFUSED".into(), NO_NAME.into()));
}

#[test]
fn an_entry_with_a_bad_name_does_not_hold_up_its_batch() {
    let mut rig = Rig::new();
    let long = format!("{}.gpu.example.net", "x".repeat(64));
    rig.apply(
        false,
        [ptr("203.0.113.11", "a..b"), record(&long, &[]), ptr("203.0.113.12", "ok.example")],
        [],
    );
    assert_eq!(rig.ask(&reverse("203.0.113.11"), PTR), "203-0-113-11.gpu.example.net.");
    assert_eq!(rig.ask(&reverse("203.0.113.12"), PTR), "ok.example.");
}

#[test]
fn a_large_batch_also_shows_all_at_once() {
    let mut rig = Rig::new();
    rig.stage(false, (0..3000).map(|host| ptr(&format!("2001:db8::{host}"), "bulk.example")));
    assert_eq!(rig.ask(&reverse("2001:db8::0"), PTR), NO_NAME6);
    rig.commit();
    assert_eq!(rig.metric("ptrs"), 3001);
    assert_eq!(rig.ask(&reverse("2001:db8::2999"), PTR), "bulk.example.");
}

#[test]
fn a_delegated_64_gets_referrals_and_hides_its_ptrs() {
    let (mut rig, name, entry) = (Rig::new(), reverse("2001:db8:0:7::1"), delegation("2001:db8:0:7::/64"));
    let (cut, no_data) = (&name[32..], "NODATA in 8.b.d.0.1.0.0.2.ip6.arpa.");
    rig.apply(false, [entry.clone()], []);
    assert!((1..8).all(|labels| rig.ask(&cut[2 * labels..], NS) == no_data));
    rig.apply(false, [ptr("2001:db8:0:7::1", "hidden.example")], []);
    for below in [cut, &name, &format!("any.{cut}"), &format!("0.{name}")] {
        assert_eq!(rig.ask(below, PTR), format!("{cut} is at ns.acme.example."));
    }
    assert_eq!(rig.ask(cut, DS), no_data);
    assert_eq!(rig.ask(&format!("x.{}", &cut[2..]), PTR), NO_NAME6);
    assert_eq!(rig.ask(&reverse("2001:db8:0:8::"), PTR), NO_NAME6);
    rig.apply(false, [], [entry.key()]);
    assert_eq!(rig.ask(&name, PTR), "hidden.example.");
}

#[test]
fn the_parent_of_one_of_our_zones_denies_its_ds() {
    let (mut rig, child) = (Rig::new(), "0-25.113.0.203.in-addr.arpa");
    rig.apply(false, [zone(child, Some("203.0.113.0/25"))], []);
    assert_eq!(rig.ask(child, DS), "NODATA in 113.0.203.in-addr.arpa.");
    assert_eq!(rig.ask(child, A), format!("NODATA in {child}."));
}

#[test]
fn a_long_text_is_one_record_of_several_strings() {
    let (mut rig, name, key) = (Rig::new(), "s1._domainkey.acme.gpu.example.net", "k".repeat(600));
    rig.apply(false, [text(name, &[&key, &key])], []);
    let response = rig.tcp(&query(name, TXT));
    let [record] = &response.answers[..] else { panic!("{response}") };
    assert_eq!(record.data.to_string(), key);
    assert_eq!([rig.ask(name, A), rig.ask(&name[3..], TXT)], [NO_DATA; 2]);
}

#[test]
fn a_name_server_inside_the_domain_has_glue_until_the_settings_change() {
    let (mut rig, name) = (Rig::new(), "a.ns.gpu.example.net");
    rig.apply(false, [settings(&[(name, &["192.0.2.53", "2001:db8::53"]), ("ns2.example.net", &[])])], []);
    assert_eq!(rig.ask(name, AAAA), "2001:db8::53");
    let glue = rig.udp(&query("gpu.example.net", NS)).additionals;
    let glue: Vec<_> = glue.iter().map(|record| format!("{} {}", record.name, record.data)).collect();
    assert_eq!(glue, [format!("{name}. 192.0.2.53"), format!("{name}. 2001:db8::53")]);
    rig.apply(false, site().into_iter().take(1), []);
    assert_eq!(rig.ask(name, A), NO_NAME);
}
