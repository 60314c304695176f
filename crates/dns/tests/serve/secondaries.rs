//! Transfers, NOTIFY and zone files. Signed transfers are tested against Knot and NSD in the lab.

use std::{
    io::Write,
    net::{TcpStream, UdpSocket},
    time::Duration,
};

use glacis_dns::Config;
use glacis_wire::dns_state::{CATALOG_ZONE, DnsEntry, DnsKey, Zone};
use hickory_proto::{
    op::{Message, OpCode, ResponseCode},
    rr::{
        Name, RData, Record,
        RecordType::{AXFR, IXFR, NS, PTR, SOA},
        rdata,
    },
};

use crate::rig::{Rig, delegation, framed, pool, ptr, query, read_framed, reverse, settings, text, zone};

const OPEN: &str = "[[secondaries]]\nallow = ['127.0.0.0/8']\n";
const KEY: &str = "key = { name = 'xfr', secret = 'MDEyMzQ1Njc4OWFiY2RlZg==' }\n";

/// Reads on until the closing SOA, which it leaves out.
fn rest_of_transfer(stream: &mut TcpStream, mut records: Vec<Record>) -> Vec<Record> {
    while records.len() < 2 || records[records.len() - 1] != records[0] {
        let message = read_framed(stream);
        assert!(message.metadata.authoritative && !message.answers.is_empty(), "{message}");
        records.extend(message.answers);
    }
    records.pop();
    records
}

fn transfer(rig: &Rig, question: &Message) -> Vec<Record> {
    let mut stream = rig.connect();
    stream.write_all(&framed(question)).unwrap();
    rest_of_transfer(&mut stream, Vec::new())
}

#[test]
fn transfers_are_closed_to_all_but_a_listed_address_with_its_key() {
    for config in [String::new(), OPEN.replace("127.0.0.0/8", "192.0.2.1"), format!("{OPEN}{KEY}")] {
        let rig = Rig::with(&config);
        for question in
            [query("gpu.example.net", AXFR), query("gpu.example.net", IXFR), query(CATALOG_ZONE, SOA)]
        {
            let response = rig.tcp(&question);
            assert_eq!((response.metadata.response_code, response.answers.len()), (ResponseCode::Refused, 0));
        }
        assert_eq!(rig.metric("transfers_refused_total"), 2);
    }
    let response = Rig::with(OPEN).tcp(&query("acme.gpu.example.net", AXFR));
    assert_eq!(response.metadata.response_code, ResponseCode::NotAuth);
}

#[test]
fn a_transfer_has_what_queries_get() {
    let mut rig = Rig::with(OPEN);
    let entries = [
        settings(&[("ns.gpu.example.net", &["192.0.2.53"])]),
        zone("128.113.0.203.in-addr.arpa", Some("203.0.113.128/30")),
        pool("203.0.113.128/30"),
        delegation("2001:db8:0:7::/64"),
        ptr("2001:db8:0:7::1", "hidden.example"),
        ptr("2001:db8:0:8::", "shown.example"),
        text("acme.gpu.example.net", &["v=spf1 -all"]),
    ];
    rig.apply(false, entries, []);
    for (name, count) in [
        ("gpu.example.net", 2 + 132 + 4),
        ("113.0.203.in-addr.arpa", 2 + 1 + 131),
        ("128.113.0.203.in-addr.arpa", 2 + 4),
        ("8.b.d.0.1.0.0.2.ip6.arpa", 2 + 2),
    ] {
        let records = transfer(&rig, &query(name, AXFR));
        assert_eq!(records.len(), count, "{name}");
        assert_eq!(rig.replica.zone_file(name).unwrap().to_string().lines().count(), 1 + count);
        for record in records {
            let response = rig.udp(&query(&record.name.to_ascii(), record.record_type()));
            let referred = record.record_type() == NS && response.authorities.contains(&record);
            assert!(response.answers.contains(&record) || referred, "{record}");
        }
    }
}

#[test]
fn a_large_zone_comes_as_it_was_when_the_transfer_began() {
    let (mut rig, name) = (Rig::with(OPEN), "8.b.d.0.1.0.0.2.ip6.arpa");
    let ptrs = |target| (0..20_000).map(move |host| ptr(&format!("2001:db8::{host:x}"), target));
    rig.apply(false, ptrs("old.example"), []);
    let mut stream = rig.connect();
    stream.write_all(&framed(&query(name, AXFR))).unwrap();
    let first = read_framed(&mut stream).answers;
    rig.apply(false, ptrs("new.example").skip(19_500), []);
    assert_eq!(rig.ask(&reverse("2001:db8::4e1f"), PTR), "new.example.");
    let records = rest_of_transfer(&mut stream, first);
    assert_eq!(records.iter().filter(|record| record.data.to_string() == "old.example.").count(), 20_000);
}

#[test]
fn ixfr_gets_the_zone_or_else_the_soa() {
    let rig = Rig::with(OPEN);
    let since = |serial| {
        let mut question = query("gpu.example.net", IXFR);
        let soa = rdata::SOA::new(Name::root(), Name::root(), serial, 0, 0, 0, 0);
        question.authorities.push(Record::from_rdata(question.queries[0].name.clone(), 0, RData::SOA(soa)));
        question
    };
    assert!([6, u32::MAX].into_iter().all(|serial| transfer(&rig, &since(serial)).len() == 133));
    for response in [rig.tcp(&since(7)), rig.tcp(&since(8)), rig.udp(&since(6))] {
        assert_eq!(Vec::from_iter(response.answers.iter().map(Record::record_type)), [SOA]);
    }
}

#[test]
fn the_catalog_lists_the_other_zones() {
    let mut rig = Rig::with(OPEN);
    rig.apply(false, [], [DnsKey::Zone("gpu.example.net".into())]);
    let records = transfer(&rig, &query(CATALOG_ZONE, AXFR));
    let data = Vec::from_iter(records[1..].iter().map(|record| record.data.to_string()));
    assert_eq!(data, ["invalid.", "2", "8.b.d.0.1.0.0.2.ip6.arpa.", "113.0.203.in-addr.arpa."]);
    assert!(records[3].name.to_ascii().ends_with(".zones.catalog.glacis.invalid."));
}

#[test]
fn notify_is_repeated_until_it_is_answered_and_follows_each_change() {
    let secondary = UdpSocket::bind("127.0.0.1:0").unwrap();
    secondary.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let mut rig = Rig::empty(&format!("{OPEN}notify = ['{}']", secondary.local_addr().unwrap()));
    let next_serial = |answer: bool| {
        let mut bytes = [0; 512];
        let (length, primary) = secondary.recv_from(&mut bytes).unwrap();
        let message = Message::from_vec(&bytes[..length]).unwrap();
        assert_eq!((message.metadata.op_code, message.queries[0].query_type), (OpCode::Notify, SOA));
        if answer {
            bytes[2] |= 0x80;
            secondary.send_to(&bytes[..length], primary).unwrap();
        }
        let RData::SOA(soa) = &message.answers[0].data else { panic!("{message}") };
        soa.serial
    };
    let at = |serial| DnsEntry::Zone(Zone { name: "gpu.example.net".into(), prefix: None, serial });
    rig.apply(true, [settings(&[("ns.example.net", &[])]), at(1)], []);
    assert_eq!([next_serial(false), next_serial(true)], [1, 1]);
    rig.apply(false, [at(2)], []);
    assert!((0..5).any(|_| next_serial(true) == 2));
}

#[test]
fn a_text_stays_text_in_a_zone_file() {
    let mut rig = Rig::new();
    rig.apply(false, [text("acme.gpu.example.net", &["a\"\n$INCLUDE x\\é"])], []);
    let file = rig.replica.zone_file("GPU.example.net.").unwrap().to_string();
    assert!(
        file.contains("\nacme.gpu.example.net.\t30\tIN\tTXT\t\"a\\034\\010$INCLUDE x\\092\\195\\169\"\n")
    );
    assert!(rig.replica.zone_file("example.net").is_none());
}

#[test]
fn a_bad_secondary_is_refused_without_showing_its_secret() {
    for (config, expected) in [
        (OPEN.replace("/8", "/33"), "neither an IP address nor a prefix"),
        (format!("{OPEN}notify = ['ns.example']"), "not an IP address"),
        (format!("{OPEN}notify = ['::1']\nnotify_from = '127.0.0.1'"), "cannot go from"),
        (format!("{OPEN}{}", KEY.replace("Zg==", "")), "not 16 bytes or more"),
        (format!("{OPEN}{}", KEY.replace("name", "algorithm = 'hmac-md5', name")), "not hmac-sha256"),
        (format!("{OPEN}{KEY}{OPEN}{}", KEY.replace("Zg", "Zw")), "two different keys have the name xfr."),
        ("cookie_secret = 'MDEy'".to_owned(), "32 hexadecimal digits"),
    ] {
        let error = toml::from_str::<Config>(&config).unwrap_err();
        assert!(error.message().contains(expected) && !error.message().contains("MDEy"), "{error}");
    }
}
