//! Reports of real floods: in the API, as a capture, and at a webhook.

use std::{
    collections::HashMap,
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{IpAddr, Ipv4Addr, TcpListener},
};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use glacis_lab::{DEADLINE, Lab, Packet, Tenant, glacis_binary, text, wait_for};
use ring::hmac;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{cli, during_flood, during_reflection, wait_for_attack, wait_for_share};

const SECRET: &[u8] = b"twenty-four bytes or more";

/// Answers one call of the webhook with `status`, checks its signature, and gives its id and body.
fn receive(listener: &TcpListener, status: u16) -> Result<(String, Value)> {
    listener.set_nonblocking(true)?;
    let (stream, _) = wait_for("a call of the webhook", || Ok(listener.accept().ok()))?;
    stream.set_read_timeout(Some(DEADLINE))?;
    let mut reader = BufReader::new(&stream);
    let lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let headers: HashMap<_, _> = lines
        .filter_map(|line| line.split_once(": ").map(|(name, value)| (name.to_owned(), value.to_owned())))
        .collect();
    let mut body = String::new();
    reader.take(headers["content-length"].parse()?).read_to_string(&mut body)?;
    write!(&stream, "HTTP/1.1 {status} Done\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")?;

    let signed = format!("{}.{}.{body}", headers["webhook-id"], headers["webhook-timestamp"]);
    let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, SECRET), signed.as_bytes());
    assert_eq!(headers["webhook-signature"], format!("v1,{}", BASE64_STANDARD.encode(signature)));
    Ok((headers["webhook-id"].clone(), serde_json::from_str(&body)?))
}

#[test]
#[ignore = "needs root"]
fn a_flood_is_reported_with_a_sample_and_sent_to_the_webhook() -> Result<()> {
    let (secret, sample) = (NamedTempFile::new()?, NamedTempFile::new()?);
    fs::write(&secret, BASE64_STANDARD.encode(SECRET))?;
    let webhook = format!("[api.webhook]\nurl = 'http://127.0.0.1:9999/'\nsecret_file = {:?}", secret.path());
    let lab = Lab::with_filter(&format!("{}\nstand_down_seconds = 3\n{webhook}", Lab::PORTS))?;
    let host = &lab.router().host;
    let listener = host.enter(|| Ok(TcpListener::bind("127.0.0.1:9999")?))?;
    let Tenant { lease, api, machine: _machine } = lab.tenant("acme")?;

    let start = during_reflection(&lab, lease.address4(), || {
        wait_for_share(&lab, 0.0..0.02)?;
        receive(&listener, 503)
    })?;
    assert_eq!((&start.1["type"], &start.1["data"]["lease"]), (&json!("attack.start"), &json!(lease.id)));
    assert_eq!(receive(&listener, 200)?, start);
    let (_, end) = receive(&listener, 200)?;
    assert_eq!((&end["type"], &end["data"]["id"]), (&json!("attack.end"), &start.1["data"]["id"]));

    let id = text(&end["data"]["id"])?;
    let attack = cli(&lab, &api, &format!("attack show {id}"))?;
    assert_eq!(attack["vectors"], json!(["ntp_reflection"]));
    assert!(text(&attack["rules"][0]["text"])?.contains("port 123"), "{attack}");
    let figure = |name| attack[name].as_u64().context("a figure is missing");
    assert!(
        figure("peak_packets_per_second")? > 5000 && figure("peak_bits_per_second")? > 20_000_000,
        "{attack}"
    );
    // What the ceiling dropped before the alarm is not counted.
    assert!((1000..=lab.dropped()?).contains(&figure("dropped_packets")?), "{attack}");
    assert_eq!(
        (&attack["mode"], figure("dropped_bytes")?),
        (&json!("enforce"), figure("dropped_packets")? * 482)
    );
    assert_eq!(attack["addresses"][0]["prefix"], format!("{}/32", lease.address4()));
    let ports = [&attack["top_source_ports"][0]["port"], &attack["top_destination_ports"][0]["port"]];
    assert_eq!(ports, [123, 4444]);
    assert_eq!(end["data"]["addresses"], attack["addresses"]);

    let sample = sample.path().display();
    cli(&lab, &api, &format!("attack sample {id} --output {sample}"))?;
    let listing = host.run(&format!("tcpdump -n -q -Z root -r {sample}"))?;
    let expected = format!(".123 > {}.4444: UDP, length 440", lease.address4());
    assert!(
        listing.lines().count() >= 10 && listing.lines().all(|line| line.contains(&expected)),
        "{listing}"
    );

    let replay = format!("setpriv --bounding-set -all {} replay {sample} --json", glacis_binary()?.display());
    let replayed: Value = serde_json::from_str(&host.run(&replay)?)?;
    assert_eq!(replayed["machine"]["addresses"], json!([format!("{}/32", lease.address4())]));
    assert_eq!(replayed["summary"]["passed"], listing.lines().count());
    Ok(())
}

/// The machine sends `packet` for each number, over and over, and the operator and its customer hear of it.
fn raises_an_alert(vector: &str, rate: u32, packet: impl Fn(IpAddr, u16) -> Packet) -> Result<()> {
    let lab = Lab::start()?;
    let tenant = lab.tenant("acme")?;
    let packets: Vec<_> = (1024..=u16::MAX).map(|number| packet(tenant.lease.address4(), number)).collect();
    let alert = during_flood(&lab.outbound_wire(&tenant.machine)?, rate, &packets, || {
        // The datagrams soon repeat their flows, and only a flow's first one is limited.
        let least = u64::from(vector != "udp");
        let has_drops = |attack: &Value| attack["dropped_packets"].as_u64() >= Some(least);
        wait_for_attack(&lab.operator, "/v1/attacks?direction=outbound&ongoing=true", has_drops)
    })?;
    assert_eq!((&alert["lease"], &alert["vectors"]), (&json!(tenant.lease.id), &json!([vector])));
    assert_eq!(
        lab.operator.get("/v1/events?action=outbound_flood.start")?["items"][0]["subject"],
        alert["id"]
    );
    assert_eq!(tenant.api.get("/v1/attacks")?["items"][0]["id"], alert["id"]);
    assert_eq!(tenant.api.get("/v1/events")?["items"][0]["subject"], alert["id"]);
    assert!(alert["dropped_packets"].as_u64() <= Some(lab.dropped()?), "{alert}");
    assert_eq!(tenant.attacks()?, 0);
    Ok(())
}

/// The lab's internet discards what is sent to these addresses.
fn silent(number: u16) -> IpAddr {
    Ipv4Addr::from_bits(0x6440_0000 + u32::from(number)).into()
}

#[test]
#[ignore = "needs root"]
fn an_outbound_syn_flood_raises_an_alert() -> Result<()> {
    raises_an_alert("syn", 25_000, |own, number| Packet::syn((own, number).into(), (silent(1), 443).into()))
}

#[test]
#[ignore = "needs root"]
fn an_outbound_udp_flood_raises_an_alert() -> Result<()> {
    raises_an_alert("udp", 100_000, |own, number| {
        Packet::udp((own, number).into(), (silent(1), 27_015).into(), &[0; 32])
    })
}

#[test]
#[ignore = "needs root"]
fn an_outbound_scan_raises_an_alert() -> Result<()> {
    raises_an_alert("scan", 4000, |own, number| {
        Packet::syn((own, 40_000).into(), (silent(number), 22).into())
    })
}
