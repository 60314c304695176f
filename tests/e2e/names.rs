//! What is set through the API is what `dig` sees from the internet.

use std::net::IpAddr;

use anyhow::Result;
use glacis_lab::{DOMAIN, Dig, Lab, Tenant};
use serde_json::{Value, json};

#[test]
#[ignore = "needs root"]
fn ptrs_are_answered_for_ipv4_and_both_ends_of_the_64_in_any_spelling() -> Result<()> {
    let lab = Lab::start()?;
    let Tenant { lease, api, .. } = lab.tenant("acme")?;
    let default_name = format!("{}.{DOMAIN}", lease.address4().to_string().replace('.', "-"));
    lab.dig.wait_for_ptr(lease.address4(), &default_name)?;
    lab.dig.wait_for(&format!("{default_name} A"), &[&lease.address4().to_string()])?;

    let mut spellings = vec![lease.address4().to_string()];
    for end in [lease.ipv6.network(), lease.ipv6.broadcast()] {
        let groups = end.segments().map(|group| format!("{group:04X}"));
        let [.., a, b, c, d] = end.octets();
        let dotted = format!("{}:{a}.{b}.{c}.{d}", groups[..6].join(":"));
        spellings.extend([end.to_string(), groups.join(":"), dotted]);
    }
    for (number, spelling) in spellings.iter().enumerate() {
        let name = format!("host{number}.example.org");
        api.put(&format!("/v1/addresses/{spelling}/ptr"), json!({"name": name}))?;
        lab.dig.wait_for_ptr(spelling.parse()?, &name)?;
    }

    let over_ipv6 = Dig::new(&lab.internet.host, (lab.router().address6, 53).into());
    for (dig, transport) in [(&lab.dig, "+tcp"), (&over_ipv6, "+tcp"), (&over_ipv6, "+notcp")] {
        dig.wait_for(&format!("{transport} -x {}", lease.address4()), &["host0.example.org."])?;
    }

    for address in [lease.address4(), lease.last_address6()] {
        api.delete(&format!("/v1/addresses/{address}/ptr"))?;
    }
    lab.dig.wait_for_ptr(lease.address4(), &default_name)?;
    lab.dig.wait_for(&format!("-x {}", lease.last_address6()), &[])?;
    lab.dig.wait_for_ptr(lease.ipv6.network().into(), "host3.example.org")
}

#[test]
#[ignore = "needs root"]
fn a_forward_record_is_answered_until_it_is_deleted() -> Result<()> {
    let lab = Lab::start()?;
    let Tenant { lease, api, .. } = lab.tenant("acme")?;
    let (path, name) = ("/v1/customers/acme/records/www", format!("www.acme.{DOMAIN}"));
    let addresses: [IpAddr; 3] = [lease.address4(), lease.ipv6.network().into(), lease.last_address6()];
    assert_eq!(api.put(path, json!({"addresses": addresses}))?["name"], name.as_str());

    let [ipv4, first, last] = addresses.map(|address| address.to_string());
    lab.dig.wait_for(&format!("{name} A"), &[&ipv4])?;
    lab.dig.wait_for(&format!("{name} AAAA"), &[&first, &last])?;
    api.delete(path)?;
    lab.dig.wait_for(&format!("{name} A"), &[])?;
    assert_eq!(lab.dig.ask(&format!("{name} A"))?.status, "NXDOMAIN");
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn names_are_normalised_or_refused() -> Result<()> {
    let lab = Lab::start()?;
    let Tenant { lease, api, .. } = lab.tenant("acme")?;
    let address = lease.address4();
    for (given, served) in [
        ("MAIL.Example.ORG", "mail.example.org"),
        ("dot.example.org.", "dot.example.org"),
        ("bücher.example.org", "xn--bcher-kva.example.org"),
    ] {
        api.set_ptr(address, given)?;
        lab.dig.wait_for_ptr(address, served)?;
    }

    let (long_label, long_name) =
        (format!("{}.org", "a".repeat(64)), format!("{}org", "abcdefghi.".repeat(26)));
    for name in
        ["", "two words.org", "a..org", "-a.org", "*.example.org", "a.org\nb.org", &long_label, &long_name]
    {
        let reply = api.request("PUT", &format!("/v1/addresses/{address}/ptr"), json!({"name": name}))?;
        assert!(reply.problem(400).or(reply.problem(422)).is_ok(), "{name:?} got {reply:?}");
    }
    lab.dig.wait_for_ptr(address, "xn--bcher-kva.example.org")
}

#[test]
#[ignore = "needs root"]
fn another_customers_addresses_and_names_are_out_of_reach() -> Result<()> {
    let lab = Lab::start()?;
    let (acme, other) = (lab.tenant("acme")?, lab.tenant("other")?);
    for address in other.lease.addresses() {
        other.api.set_ptr(address, "other.example.org")?;
        let path = format!("/v1/addresses/{address}");
        acme.api.request("GET", &path, Value::Null)?.problem(404)?;
        acme.api.request("PUT", &format!("{path}/ptr"), json!({"name": "acme.example.org"}))?.problem(404)?;
        acme.api.request("DELETE", &format!("{path}/ptr"), Value::Null)?.problem(404)?;
    }

    let own = acme.lease.address4();
    for name in [format!("www.other.{DOMAIN}"), format!("WWW.Other.{DOMAIN}."), format!("other.{DOMAIN}")] {
        let reply = acme.api.request("PUT", &format!("/v1/addresses/{own}/ptr"), json!({"name": name}))?;
        assert!((400..500).contains(&reply.status), "{name} got {reply:?}");
    }
    let name = format!("www.acme.{DOMAIN}");
    acme.api.set_ptr(own, &name)?;
    lab.dig.wait_for_ptr(own, &name)?;
    other
        .lease
        .addresses()
        .into_iter()
        .try_for_each(|address| lab.dig.wait_for_ptr(address, "other.example.org"))
}
