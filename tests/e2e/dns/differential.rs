//! NSD and Glacis, asked the same questions. NSD's zone files are written here, from what was sent to the
//! API, and owe nothing to Glacis but their SOA.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
};

use anyhow::{Context, Result};
use glacis_lab::{DEADLINE, DOMAIN, DnsLab, Peer};
use hickory_proto::{
    op::{Edns, Message, Query},
    rr::{DNSClass, Name, Record, RecordType},
};
use ipnet::Ipv4Net;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::json;

const QUESTIONS: usize = 10_000;
const CLASSLESS: &str = "64-127.0.19.198.in-addr.arpa";
const ZONES: [&str; 7] = [
    DOMAIN,
    "113.0.203.in-addr.arpa",
    "0.18.198.in-addr.arpa",
    "1.18.198.in-addr.arpa",
    CLASSLESS,
    "0.0.1.0.8.b.d.0.1.0.0.2.ip6.arpa",
    "1.0.1.0.8.b.d.0.1.0.0.2.ip6.arpa",
];

/// By owner, the rest of each line of a zone file.
type Records = BTreeMap<String, Vec<String>>;

fn reverse(address: IpAddr) -> String {
    Name::from(address).to_ascii().replace(".0.19.198.in-addr.arpa", &format!(".{CLASSLESS}"))
}

fn populate(lab: &DnsLab, random: &mut StdRng) -> Result<Records> {
    let mut records = Records::new();
    for pool in ["203.0.113.0/26", "203.0.113.128/27", "198.18.0.0/23", "198.19.0.64/26"] {
        let zone = pool.starts_with("198.19.").then_some(CLASSLESS);
        lab.operator.post("/v1/pools", json!({"site": "ams", "prefix": pool, "reverse_zone": zone}))?;
        for host in pool.parse::<Ipv4Net>()?.subnets(32)?.map(|net| net.addr()) {
            let name = format!("{}.{DOMAIN}.", host.to_string().replace('.', "-"));
            records.insert(reverse(host.into()), vec![format!("PTR {name}")]);
            records.insert(name, vec![format!("A {host}")]);
        }
    }
    records.insert(format!("ns1.{DOMAIN}."), vec!["A 192.0.2.53".into(), "AAAA 2001:db8:53::1".into()]);
    records.insert(format!("ns2.{DOMAIN}."), vec!["A 198.51.100.53".into(), "AAAA 2001:db8:54::1".into()]);

    lab.operator.put("/v1/records/*", json!({"txt": ["any"]}))?;
    records.insert(format!("*.{DOMAIN}."), vec!["TXT any".into()]);

    for customer in ["a", "acme", "b-2", "delegated"] {
        let (api, lease) = lab.tenant(customer)?;
        let network = lease.ipv6.network().to_bits();
        let hosts = (0..20).map(|_| random.random::<u64>() & 0x1000_0000_0010_0113).chain([0, u64::MAX]);
        let addresses = hosts.map(|host| Ipv6Addr::from_bits(network | u128::from(host)).into());
        for (index, address) in addresses.chain([lease.address4()]).enumerate() {
            api.set_ptr(address, &format!("h{index}.{customer}.example"))?;
            records.insert(reverse(address), vec![format!("PTR h{index}.{customer}.example.")]);
        }
        let [v4, v6] = lease.addresses();
        for (label, body, data) in [
            ("www", json!({"addresses": [v4, v6]}), vec![format!("A {v4}"), format!("AAAA {v6}")]),
            ("six", json!({"addresses": [v6], "txt": ["x"]}), vec![format!("AAAA {v6}"), "TXT x".into()]),
            ("k._domainkey.www", json!({"txt": ["a b", "c"]}), vec!["TXT \"a b\"".into(), "TXT c".into()]),
            ("_s._tcp", json!({"srv": ["1 2 3 a.example"]}), vec!["SRV 1 2 3 a.example.".into()]),
            (
                "*.eu",
                json!({"mx": ["1 a.example"], "caa": ["0 issue ;"]}),
                vec!["MX 1 a.example.".into(), "CAA 0 issue \";\"".into()],
            ),
            (
                "x.api.eu",
                json!({"cname": format!("www.{customer}.{DOMAIN}")}),
                vec![format!("CNAME www.{customer}.{DOMAIN}.")],
            ),
            ("*.out", json!({"cname": "a.example"}), vec!["CNAME a.example.".into()]),
            ("big", json!({"txt": ["k".repeat(765)]}), vec![format!("TXT {0} {0} {0}", "k".repeat(255))]),
        ] {
            api.put(&format!("/v1/customers/{customer}/records/{label}"), body)?;
            records.insert(format!("{label}.{customer}.{DOMAIN}."), data);
        }
        if customer == "delegated" {
            api.put(
                &format!("/v1/addresses/{v6}/delegation"),
                json!({"nameservers": ["a.example", "b.example"]}),
            )?;
            records
                .insert(reverse(v6)[32..].to_owned(), vec!["NS a.example.".into(), "NS b.example.".into()]);
        }
    }
    lab.settle()?;
    for zone in ZONES {
        let soa = lab.dig.ask(&format!("{zone} SOA"))?.data.concat();
        let apex = vec![format!("SOA {soa}"), format!("NS ns1.{DOMAIN}."), format!("NS ns2.{DOMAIN}.")];
        records.insert(format!("{zone}."), apex);
    }
    Ok(records)
}

fn zone_file(records: &Records, zone: &str) -> String {
    let apex = format!("{zone}.");
    let below = records.iter().filter(|(owner, _)| owner.ends_with(&format!(".{apex}")));
    let all = records.get_key_value(&apex).into_iter().chain(below);
    all.flat_map(|(owner, lines)| lines.iter().map(move |line| format!("{owner} 30 {line}\n"))).collect()
}

/// About a name that exists, or its ancestor, sibling or child.
fn question(random: &mut StdRng, owners: &[Vec<&String>]) -> Option<Message> {
    const STRANGERS: [&str; 12] =
        ["0", "1", "f", "g", "00", "64", "200", "256", "*", "www", "203-0-113-99", "_x"];
    let mut labels = Vec::from_iter(owners.choose(random)?.choose(random)?.split_terminator('.'));
    let at = random.random_range(0..labels.len());
    match random.random_range(0..6) {
        0 => drop(labels.drain(..at)),
        1 => labels[0] = STRANGERS.choose(random)?,
        2 => labels[at] = STRANGERS.choose(random)?,
        3 => labels.insert(0, STRANGERS.choose(random)?),
        _ => {}
    }
    let mut mixed = |byte: u8| if random.random() { byte.to_ascii_uppercase() } else { byte };
    let labels = Vec::from_iter(labels.iter().map(|label| Vec::from_iter(label.bytes().map(&mut mixed))));
    let kind = RecordType::from(
        *[1, 1, 2, 5, 6, 12, 12, 12, 15, 16, 16, 28, 33, 43, 48, 65, 255, 257, 999].choose(random)?,
    );
    let mut query = Query::query(Name::from_labels(labels).ok()?, kind);
    query.query_class =
        *[DNSClass::ANY, DNSClass::HS].get(random.random_range(0..40)).unwrap_or(&DNSClass::IN);

    let mut message = Message::query();
    message.add_query(query);
    let flags = &mut message.metadata;
    (flags.recursion_desired, flags.authentic_data, flags.checking_disabled) = random.random();
    if random.random() {
        let mut edns = Edns::new();
        edns.set_max_payload(*[512, 1232, 4096].choose(random)?).set_dnssec_ok(random.random());
        message.set_edns(edns);
    }
    Some(message)
}

fn ask(socket: &UdpSocket, server: SocketAddr, question: &Message) -> Result<Message> {
    let mut bytes = [0; 4096];
    socket.send_to(&question.to_vec()?, server)?;
    let length = socket.recv(&mut bytes)?;
    let mut response = Message::from_vec(&bytes[..length])?;
    for section in [&mut response.answers, &mut response.authorities] {
        section.sort();
    }
    Ok(response)
}

/// All but the question, which NSD leaves out of some refusals, and the additional section, where it also
/// puts addresses from other zones.
fn essence(response: &Message) -> impl PartialEq + std::fmt::Debug {
    let lines =
        |records: &[Record]| Vec::from_iter(records.iter().map(|record| record.to_string().to_lowercase()));
    let edns = response.edns.as_ref().map(|edns| (edns.max_payload(), *edns.flags()));
    // NSD denies a question of class ANY without the SOA.
    let authorities = response.metadata.authoritative
        || response.authorities.iter().any(|it| it.record_type() == RecordType::NS);
    (response.metadata, lines(&response.answers), authorities.then(|| lines(&response.authorities)), edns)
}

#[test]
#[ignore = "needs root"]
fn nsd_gives_the_same_answers() -> Result<()> {
    let (lab, mut random) =
        (DnsLab::start("", "rate_limit = 0", &["2001:db8:100::/47"])?, StdRng::seed_from_u64(53));
    let records = populate(&lab, &mut random)?;
    let zones = ZONES.map(|zone| (zone.to_owned(), zone_file(&records, zone)));
    let nsd = Peer::nsd(&lab.host, Ipv4Addr::new(192, 0, 2, 55), &zones, "")?;
    let socket = lab.host.enter(|| Ok(UdpSocket::bind("127.0.0.1:0")?))?;
    socket.set_read_timeout(Some(DEADLINE))?;

    // Grouped, so that the many default names do not crowd out the rest.
    let mut owners = BTreeMap::<_, Vec<_>>::new();
    for (owner, lines) in &records {
        owners.entry((owner.matches('.').count(), lines.len(), &lines[0][..2])).or_default().push(owner);
    }
    let (owners, mut outcomes) = (Vec::from_iter(owners.into_values()), BTreeMap::<_, usize>::new());
    for _ in 0..QUESTIONS {
        let question = question(&mut random, &owners).context("no question")?;
        let (ours, theirs) =
            (ask(&socket, DnsLab::SERVER, &question)?, ask(&socket, nsd.address, &question)?);
        assert_eq!(essence(&ours), essence(&theirs), "{question}");
        assert_eq!(ours.queries[0].to_string(), question.queries[0].to_string());
        let (flags, first) = (ours.metadata, ours.authorities.first().map(Record::record_type));
        *outcomes.entry((u16::from(flags.response_code), flags.truncation, first)).or_default() += 1;
    }
    // Data, no data, a referral, a truncation, NXDOMAIN and REFUSED.
    assert!(outcomes.len() == 6 && outcomes.values().all(|&count| count >= 10), "{outcomes:?}");
    Ok(())
}
