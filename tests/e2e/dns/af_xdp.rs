//! Queries over AF_XDP, beside the same ones through the sockets and through hickory.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream, UdpSocket},
};

use anyhow::Result;
use glacis_lab::{Api, Connection, DEADLINE, DOMAIN, Dig, DnsLab, Greeter, Host, Lab, wait_until};
use hickory_proto::{
    op::{Edns, Message, Query},
    rr::{DNSClass, Name, rdata::opt::EdnsOption},
};
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::json;

use super::updates::Signer;

const SERVERS: [&str; 2] = ["192.0.2.53:53", "[2001:db8:53::1]:53"];

fn xdp_responses(operator: &Api) -> Result<f64> {
    operator.metric("glacis_dns_xdp_responses_total")
}

fn wait_for_queues(operator: &Api, interface: &str, queues: u32) -> Result<()> {
    let sample = format!("glacis_dns_xdp_queues{{interface=\"{interface}\"}}");
    wait_until(&format!("{sample} to be {queues}"), || Ok(operator.metric(&sample)? == f64::from(queues)))
}

/// A lab whose interface `xdp0` has two queues and answers over AF_XDP, and the client's host there.
fn start(dns_keys: &str) -> Result<(DnsLab, Host)> {
    let mut lab = DnsLab::start("", dns_keys, &["203.0.113.0/24", "2001:db8:100::/48"])?;
    let client = DnsLab::client(&lab.host, "xdp0", 1)?;
    client.host.run("ethtool -L eth0 rx 2 tx 2").and(lab.host.run("ethtool -L xdp0 rx 2 tx 2"))?;
    lab.restart_with(|config| config + "xdp = ['xdp0']\n")?;
    wait_for_queues(&lab.operator, "xdp0", 2)?;
    Ok((lab, client.host))
}

/// Each from a new port, so that both queues get their share.
fn over_udp(host: &Host, server: SocketAddr, query: &[u8]) -> Result<Vec<u8>> {
    let socket =
        host.enter(|| Ok(UdpSocket::bind(if server.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" })?))?;
    socket.set_read_timeout(Some(DEADLINE)).and(socket.connect(server)).and(socket.send(query))?;
    let mut response = vec![0; 4096];
    let length = socket.recv(&mut response)?;
    Ok(response[..length].to_vec())
}

fn over_tcp(mut stream: &TcpStream, query: &[u8]) -> Result<Message> {
    stream.write_all(&[&(query.len() as u16).to_be_bytes()[..], query].concat())?;
    let mut length = [0; 2];
    stream.read_exact(&mut length)?;
    let mut response = vec![0; u16::from_be_bytes(length).into()];
    stream.read_exact(&mut response)?;
    Ok(Message::from_vec(&response)?)
}

/// Over TCP every query goes to hickory.
#[test]
#[ignore = "needs root"]
fn af_xdp_the_sockets_and_hickory_give_the_same_answers() -> Result<()> {
    const CASES: u32 = 1500;
    let (lab, client) = start("rate_limit = 0\n")?;
    let (api, lease) = lab.tenant("acme")?;
    for (label, body) in [
        (
            "@",
            json!({"addresses": lease.addresses(), "mx": ["10 a.example"], "caa": ["0 issue a.example"], "ptr": true}),
        ),
        ("*.eu", json!({"cname": format!("acme.{DOMAIN}")})),
        ("_s._tcp", json!({"srv": Vec::from_iter((0..20).map(|port| format!("0 0 {port} a.example")))})),
        ("big", json!({"txt": ["k".repeat(1100)]})),
    ] {
        api.put(&format!("/v1/customers/acme/records/{label}"), body)?;
    }
    lab.settle()?;
    let forward = ["x.y.EU.acme", "_s._tcp.acme", "x.big.acme", "203-0-113-7"]
        .map(|label| format!("{label}.{DOMAIN}."));
    let names = [&forward[..], &lease.addresses().map(|address| Name::from(address).to_ascii())].concat();
    let kind =
        prop_oneof![9 => select(vec![1, 2, 5, 6, 12, 15, 16, 28, 33, 43, 255, 257]), 1 => 260..=u16::MAX];
    let options = vec(select(vec![(3, 0), (10, 8), (10, 3), (10, 24), (12, 5), (999, 1)]), 0..3);
    let edns = prop::option::of((
        select(vec![0, 600, 1232, 4096]),
        any::<bool>(),
        select(vec![0, 0, 0, 0, 1]),
        options,
    ));
    let class = select([vec![DNSClass::IN; 10], vec![DNSClass::CH, DNSClass::ANY]].concat());
    let name = (select(names), prop_oneof![4 => 0..3usize, 1 => 0..20usize]);
    let cases = (select(SERVERS.to_vec()), name, kind, class, any::<[bool; 3]>(), edns);

    let stream = client.enter(|| Ok(TcpStream::connect(DnsLab::SERVER)?))?;
    let config =
        Config { cases: CASES, rng_seed: RngSeed::Fixed(53), failure_persistence: None, ..Config::default() };
    let outcome =
        TestRunner::new(config).run(&cases, |(server, (name, stripped), kind, class, flags, edns)| {
            let labels = name.split_terminator('.').skip(stripped).map(str::as_bytes);
            let mut question = Query::query(Name::from_labels(labels).unwrap(), kind.into());
            question.query_class = class;
            let mut query = Message::query();
            query.add_query(question);
            let header = &mut query.metadata;
            [header.recursion_desired, header.authentic_data, header.checking_disabled] = flags;
            if let Some((payload, dnssec_ok, version, options)) = edns {
                let mut edns = Edns::new();
                edns.set_max_payload(payload).set_dnssec_ok(dnssec_ok).set_version(version);
                options.into_iter().for_each(|(code, length)| {
                    edns.options_mut().insert(EdnsOption::Unknown(code, vec![7; length]))
                });
                query.set_edns(edns);
            }
            let (bytes, server) = (query.to_vec().unwrap(), server.parse().unwrap());
            // A cookie holds the time and the client's address, so only its presence is compared.
            let comparable = |mut response: Message| {
                let options = response.edns.as_mut().map(|edns| edns.options_mut().as_mut());
                let cookies = options.into_iter().flatten().filter(|(code, _)| u16::from(*code) == 10);
                cookies.for_each(|(_, cookie)| *cookie = EdnsOption::Unknown(10, Vec::new()));
                response
            };
            let [xdp, socket] = [&client, &lab.host]
                .map(|host| comparable(Message::from_vec(&over_udp(host, server, &bytes).unwrap()).unwrap()));
            let hickory = comparable(over_tcp(&stream, &bytes).unwrap());
            prop_assert_eq!(&xdp, &socket);
            prop_assert_eq!(&xdp, &if xdp.metadata.truncation { hickory.truncate() } else { hickory });
            Ok(())
        });
    outcome.unwrap();
    assert_eq!(xdp_responses(&lab.operator)?, f64::from(CASES));
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn it_keeps_the_rate_limit_and_cookies_and_leaves_all_else_to_the_sockets() -> Result<()> {
    let (lab, client) = start("rate_limit = 5\n")?;
    let signer = Signer::new(&client, &lab.tenant("acme")?.0, "acme")?;
    lab.settle()?;
    assert_eq!(signer.update("", "add www.acme.~ TXT x")?, "NOERROR");
    let (dig, before) = (Dig::new(&client, DnsLab::SERVER), xdp_responses(&lab.operator)?);
    assert_eq!(dig.ask(&format!("www.acme.{DOMAIN} TXT +tcp"))?.data, ["\"x\""]);
    assert_eq!(dig.ask(&format!("{DOMAIN} SOA +opcode=2"))?.status, "NOTIMP");
    let other = lab.host.enter(|| Ok(UdpSocket::bind("198.19.1.1:53")?))?;
    let mut query = Message::query();
    query.add_query(Query::query(DOMAIN.parse()?, hickory_proto::rr::RecordType::SOA));
    let plain = query.to_vec()?;
    client.enter(|| Ok(UdpSocket::bind("0.0.0.0:0")?.send_to(&plain, other.local_addr()?)?))?;
    other.set_read_timeout(Some(DEADLINE))?;
    assert_eq!((other.recv(&mut [0; 512])?, xdp_responses(&lab.operator)?), (plain.len(), before));

    let ask = |query: &[u8]| anyhow::Ok(Message::from_vec(&over_udp(&client, DnsLab::SERVER, query)?)?);
    wait_until("the limit to truncate", || {
        Ok((0..20).map(|_| ask(&plain)).any(|it| it.is_ok_and(|it| it.metadata.truncation)))
    })?;
    let mut edns = Edns::new();
    edns.options_mut().insert(EdnsOption::Unknown(10, vec![7; 8]));
    let with_cookie = ask(&query.set_edns(edns).to_vec()?)?.edns.expect("a response with EDNS");
    let proven = query.set_edns(with_cookie).to_vec()?;
    for _ in 0..50 {
        assert_eq!(ask(&proven)?.answers.len(), 1);
    }
    assert!(xdp_responses(&lab.operator)? > before + 50.0);

    // An interface that is made anew is served again.
    lab.host.ip("link delete xdp0")?;
    wait_for_queues(&lab.operator, "xdp0", 0)?;
    let (client, before) = (DnsLab::client(&lab.host, "xdp0", 2)?, xdp_responses(&lab.operator)?);
    wait_until("answers over AF_XDP", || {
        over_udp(&client.host, DnsLab::SERVER, &plain)?;
        Ok(xdp_responses(&lab.operator)? > before)
    })
}

#[test]
#[ignore = "needs root"]
fn it_shares_an_interface_with_the_filter_and_a_restart_keeps_the_program() -> Result<()> {
    let mut lab = Lab::start()?;
    let tenant = lab.tenant("acme")?;
    let _greeter = Greeter::new(&lab.internet.host, 80)?;
    let mut programs = Vec::new();
    lab.daemon.configure(&Lab::config(Lab::PORTS).replace("[dns]", "[dns]\nxdp = ['up0']"))?;
    for _ in 0..2 {
        lab.daemon.kill()?;
        lab.restart()?;
        wait_until("an answer over AF_XDP", || {
            lab.dig.ask(&format!("-x {}", tenant.lease.address4()))?;
            Ok(xdp_responses(&lab.operator)? > 0.0)
        })?;
        tenant.machine.wait_for_dial(tenant.lease.address4(), 80, Connection::Greeted)?;
        programs.push(lab.router().uplink.xdp_program()?);
    }
    assert!(programs[0].is_some() && programs[0] == programs[1], "{programs:?}");
    Ok(())
}
