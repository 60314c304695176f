//! Knot and NSD as secondaries, over TSIG.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use glacis_lab::{DOMAIN, Daemon, Dig, DnsLab, Lab, Peer, text};
use serde_json::json;

const RECIPE: &str = include_str!("../../../config/knot-secondary.conf");
const SECRET: &str = "ZXhhbXBsZSBzZWNyZXQ6IG1ha2UgeW91ciBvd24hISE=";
const KNOT: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 54);
const NSD: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 55);
const ZONE6: &str = "0.0.1.0.8.b.d.0.1.0.0.2.ip6.arpa";

fn secondary(address: Ipv4Addr, key: &str, algorithm: &str) -> String {
    format!(
        "[[dns.secondaries]]\nallow = ['{address}']\nnotify = ['{address}']\n\
         key = {{ name = '{key}', algorithm = '{algorithm}', secret = '{SECRET}' }}\n"
    )
}

#[test]
#[ignore = "needs root"]
fn knot_and_nsd_take_a_large_zone_and_follow_changes() -> Result<()> {
    let keys = secondary(KNOT, "transfer", "hmac-sha256") + &secondary(NSD, "other", "hmac-sha512");
    let lab = DnsLab::start("", &keys, &["198.18.0.0/16", "2001:db8:100::/48"])?;
    let (api, lease) = lab.tenant("acme")?;
    lab.settle()?;
    let knot = Peer::knot(&lab.host, KNOT, &[], &RECIPE.replace("dnssec-signing: on", ""))?;
    let mut config = format!("key:\n name: other\n algorithm: hmac-sha512\n secret: {SECRET}\n");
    for zone in ["18.198.in-addr.arpa", ZONE6, DOMAIN] {
        config += &format!(
            "zone:\n name: {zone}\n request-xfr: {0} other\n allow-notify: {0} other\n outgoing-interface: {NSD}\n",
            DnsLab::NS1
        );
    }
    let nsd = Peer::nsd(&lab.host, NSD, &[], &config)?;
    for peer in [&knot, &nsd] {
        peer.dig.wait_for_ptr("198.18.0.0".parse()?, &format!("198-18-0-0.{DOMAIN}"))?;
        peer.dig.wait_for_ptr("198.18.255.255".parse()?, &format!("198-18-255-255.{DOMAIN}"))?;
    }

    // The SOA's refresh is an hour, so only NOTIFY can bring these in time.
    for address in lease.addresses() {
        api.set_ptr(address, "mail.example.org")?;
        [&knot, &nsd].iter().try_for_each(|peer| peer.dig.wait_for_ptr(address, "mail.example.org"))?;
    }
    api.delete(&format!("/v1/addresses/{}/ptr", lease.address6()))?;
    [&knot, &nsd].iter().try_for_each(|peer| peer.dig.wait_for(&format!("-x {}", lease.address6()), &[]))?;

    lab.operator.put("/v1/records/@", json!({"mx": ["10 mail.example.org"]}))?;
    for (label, body) in [
        ("@", json!({"mx": ["0 ."], "caa": ["0 issue ca.example"]})),
        ("_sip._tcp", json!({"srv": ["0 5 5060 sip.example.org"]})),
        ("*.eu", json!({"cname": "cdn.example.org"})),
    ] {
        api.put(&format!("/v1/customers/acme/records/{label}"), body)?;
    }
    for (name, kind, data) in [
        ("", "MX", "10 mail.example.org."),
        ("acme.", "MX", "0 ."),
        ("acme.", "CAA", "0 issue \"ca.example\""),
        ("_sip._tcp.acme.", "SRV", "0 5 5060 sip.example.org."),
        ("a.b.eu.acme.", "A", "cdn.example.org."),
    ] {
        [&knot, &nsd]
            .iter()
            .try_for_each(|peer| peer.dig.wait_for(&format!("{name}{DOMAIN} {kind}"), &[data]))?;
    }

    lab.operator.post("/v1/pools", json!({"site": "ams", "prefix": "203.0.113.0/24"}))?;
    knot.dig.wait_for_ptr("203.0.113.9".parse()?, &format!("203-0-113-9.{DOMAIN}"))?;
    knot.dig.wait_for(&format!("203-0-113-9.{DOMAIN} A"), &["203.0.113.9"])
}

#[test]
#[ignore = "needs root"]
fn the_recipe_has_knot_sign_every_zone() -> Result<()> {
    let lab = DnsLab::start(
        "",
        &secondary(KNOT, "transfer", "hmac-sha256"),
        &["203.0.113.0/24", "2001:db8:100::/48"],
    )?;
    let ((api, lease), (other_api, other)) = (lab.tenant("acme")?, lab.tenant("zenith")?);
    other_api.put(
        &format!("/v1/addresses/{}/delegation", other.address6()),
        json!({"nameservers": ["ns.example"]}),
    )?;
    let knot = Peer::knot(&lab.host, KNOT, &[], RECIPE)?;
    knot.dig.wait_for(&format!("ns1.{DOMAIN} A"), &["192.0.2.53"])?;
    let record = json!({"addresses": lease.addresses(), "txt": ["v=spf1 a -all"], "ptr": true});
    api.put("/v1/customers/acme/records/mail", record)?;
    knot.dig.wait_for(&format!("mail.acme.{DOMAIN} TXT"), &["\"v=spf1 a -all\""])?;
    lease
        .addresses()
        .into_iter()
        .try_for_each(|ip| knot.dig.wait_for_ptr(ip, &format!("mail.acme.{DOMAIN}")))?;

    let (config, folder) = (knot.path("config"), knot.path(""));
    for zone in [DOMAIN, "113.0.203.in-addr.arpa", ZONE6] {
        lab.host.run(&format!(
            "knotc -c {} -b zone-flush {zone} +outdir {}",
            config.display(),
            folder.display()
        ))?;
        let verdict =
            lab.host.run(&format!("ldns-verify-zone {}", knot.path(&format!("{zone}.zone")).display()))?;
        assert!(verdict.contains("Zone is verified and complete"), "{verdict}");
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_transfer_needs_the_key_and_the_address_and_equals_the_export() -> Result<()> {
    let lab = DnsLab::start(
        "",
        &secondary(KNOT, "transfer", "hmac-sha256"),
        &["203.0.113.0/24", "2001:db8:100::/48"],
    )?;
    let (api, _) = lab.tenant("acme")?;
    api.put("/v1/customers/acme/records/odd", json!({"txt": ["say \"hi\"; \\ é", "k".repeat(300)]}))?;
    api.put(
        "/v1/customers/acme/records/*",
        json!({"mx": ["0 ."], "srv": ["1 2 3 a.example"], "caa": ["0 iodef mailto:a@b; c"]}),
    )?;
    lab.operator.put("/v1/records/www", json!({"cname": "_a.example"}))?;
    lab.settle()?;
    lab.host.link("lo").add_address(&KNOT.to_string())?;
    let transfer = |options: &str| -> Result<String> {
        let line = format!("dig -r @{} {DOMAIN} AXFR +comments {options}", DnsLab::NS1);
        Ok(lab.host.output(line.split_whitespace())?.stdout)
    };
    let key = format!("-y hmac-sha256:transfer:{SECRET}");
    for (options, expected) in [
        (format!("-b {KNOT}"), "REFUSED"),
        (key.clone(), "REFUSED"),
        (format!("-b {KNOT} {}", key.replace("ZXhh", "ZXhi")), "BADSIG"),
        (format!("-b {KNOT} {}", key.replace("transfer", "unknown")), "BADKEY"),
    ] {
        let output = transfer(&options)?;
        assert!(output.contains(expected) && !output.contains("203.0.113."), "{options}: {output}");
    }

    let canonical = |zone: String| {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, zone)?;
        lab.host.run(&format!("ldns-read-zone -z {}", file.path().display()))
    };
    let signed = transfer(&format!("-b {KNOT} {key} +onesoa"))?;
    assert!(signed.contains("NOERROR 0") && !signed.contains("verify"), "{signed}");
    let records = Vec::from_iter(signed.lines().filter(|line| !line.contains("TSIG"))).join("\n");
    assert_eq!(canonical(records)?, canonical(lab.glacis(&format!("zone export {DOMAIN}"))?)?);
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn serials_only_go_up_and_are_the_same_on_every_node() -> Result<()> {
    let lab = DnsLab::start("", "", &[])?;
    let token = tempfile::NamedTempFile::new()?;
    std::fs::write(
        &token,
        text(&lab.operator.post("/v1/tokens", json!({"role": "node", "site": "ams"}))?["token"])?,
    )?;
    let control = format!("[control]\nurls = ['http://{}']\ntoken_file = {:?}", Lab::API, token.path());
    let mut node = Daemon::new(&lab.host, &format!("{control}\n[dns]\nlisten = ['127.0.0.1:53']"))?;
    node.start()?;
    glacis_lab::wait_until("the second node to listen", || Ok(node.log().contains("DNS is on")))?;

    let (second, mut last) = (Dig::new(&lab.host, "127.0.0.1:53".parse()?), 0);
    for _ in 0..3 {
        let pool = lab.operator.post("/v1/pools", json!({"site": "ams", "prefix": "203.0.113.0/24"}))?;
        lab.settle()?;
        let soa = lab.dig.ask("113.0.203.in-addr.arpa SOA")?.data.concat();
        second.wait_for("113.0.203.in-addr.arpa SOA", &[&soa])?;
        let serial: u32 = soa.split(' ').nth(2).context("no serial")?.parse()?;
        assert!(serial > last, "{serial} came after {last}");
        last = serial;
        lab.operator.delete(&format!("/v1/pools/{}", text(&pool["id"])?))?;
    }
    Ok(())
}
