//! What the world sees, from the root down. The root's delegations are those that `glacis` prints.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use anyhow::Result;
use glacis_lab::{DOMAIN, DnsLab, Peer, wait_until};
use hickory_proto::rr::Name;
use serde_json::{Value, json};

const POOLS: [&str; 2] = ["203.0.113.0/24", "2001:db8:100::/48"];
const RESOLVER: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 2);

fn root(lab: &DnsLab, more: &str) -> Result<Peer> {
    lab.settle()?;
    Peer::root(&lab.host, &(lab.glacis("zone delegations")? + more))
}

/// The PTR that the resolver gives, or else its response code.
fn resolve(unbound: &Peer, address: IpAddr) -> Result<String> {
    let mut answer = unbound.dig.ask(&format!("+recurse -x {address}"))?;
    answer.data.retain(|name| !name.ends_with(".arpa."));
    Ok(answer.data.pop().unwrap_or(answer.status))
}

/// It lasts as long as the default TTL. The lab's deadline is within the promised minute.
#[test]
#[ignore = "needs root"]
fn unbound_with_a_warm_cache_sees_changes_within_a_minute() -> Result<()> {
    let lab = DnsLab::start("", "", &POOLS)?;
    let (api, lease) = lab.tenant("acme")?;
    // The first new name is beside an old one. For the second, some ancestors are new too.
    let beside = Ipv6Addr::from_bits(lease.ipv6.network().to_bits() + 2).into();
    let addresses = [lease.address4(), lease.address6(), beside, lease.last_address6()];
    addresses[..2].iter().try_for_each(|&address| api.set_ptr(address, "old.example.org").map(drop))?;
    let root = root(&lab, "")?;
    let strict = Peer::unbound(&lab.host, RESOLVER, &root, true)?;
    // Strict, Unbound 1.17 caches no NXDOMAIN, whoever sends it. So one that is not strict is asked too.
    let relaxed = Peer::unbound(&lab.host, Ipv4Addr::new(192, 0, 2, 3), &root, false)?;
    let seen = |unbound| addresses.into_iter().map(|ip| resolve(unbound, ip)).collect::<Result<Vec<_>>>();
    let before = ["old.example.org.", "old.example.org.", "NXDOMAIN", "NXDOMAIN"];
    assert_eq!([seen(&strict)?, seen(&relaxed)?], [before; 2]);

    addresses.into_iter().try_for_each(|address| api.set_ptr(address, "new.example.org").map(drop))?;
    lab.settle()?;
    assert_eq!(seen(&strict)?[..2], before[..2], "the cache was not warm");
    assert_eq!(seen(&relaxed)?, before, "the cache was not warm");
    const { assert!(glacis_lab::DEADLINE.as_secs() < 60) };
    let after = [["new.example.org."; 4]; 2];
    wait_until("the resolvers to see the changes", || Ok([seen(&strict)?, seen(&relaxed)?] == after))
}

#[test]
#[ignore = "needs root"]
fn unbound_follows_a_classless_zone_and_a_customers_delegation() -> Result<()> {
    let lab = DnsLab::start("", "", &POOLS)?;
    let classless =
        json!({"site": "ams", "prefix": "198.18.7.64/26", "reverse_zone": "64/26.7.18.198.in-addr.arpa"});
    let (api, lease) = lab.tenant("acme")?;
    lab.operator.post("/v1/pools", classless)?;
    let address = lease.address6();
    api.put(&format!("/v1/addresses/{address}/delegation"), json!({"nameservers": ["ns.acme.example"]}))?;

    let name = Name::from(address).to_ascii();
    let zone = format!(
        "$TTL 30\n@ SOA ns.acme.example. x. 1 1 1 1 1\n@ NS ns.acme.example.\n{name} PTR own.example.\n"
    );
    let _theirs = Peer::nsd(&lab.host, Ipv4Addr::new(192, 0, 2, 3), &[(name[32..].to_owned(), zone)], "")?;
    let root = root(&lab, "ns.acme.example. A 192.0.2.3\n")?;
    let unbound = Peer::unbound(&lab.host, RESOLVER, &root, true)?;
    assert_eq!(resolve(&unbound, address)?, "own.example.");
    assert_eq!(resolve(&unbound, "198.18.7.70".parse()?)?, format!("198-18-7-70.{DOMAIN}."));
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn zonemaster_finds_no_error_of_ours() -> Result<()> {
    let lab = DnsLab::start("", "", &POOLS)?;
    let root = root(&lab, "")?;
    let hints = root.path("hints");
    for zone in [DOMAIN, "113.0.203.in-addr.arpa", "0.0.1.0.8.b.d.0.1.0.0.2.ip6.arpa"] {
        let report = lab
            .host
            .run(&format!("zonemaster-cli --json --level INFO --hints {} {zone}", hints.display()))?;
        let report: Vec<Value> = serde_json::from_str(&report)?;
        assert!(report.iter().any(|entry| entry["tag"] == "AXFR_FAILURE"), "it stopped early: {report:?}");
        let errors = report.iter().filter(|entry| entry["level"] == "ERROR" || entry["level"] == "CRITICAL");
        // The lab's addresses are from the ranges for documentation.
        let ours = Vec::from_iter(errors.filter(|entry| entry["tag"] != "NAMESERVER_IP_PRIVATE_NETWORK"));
        assert!(ours.is_empty(), "{zone}: {ours:#?}");
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_ptr_shows_whether_it_resolves_back_and_that_can_be_required() -> Result<()> {
    for strict in [false, true] {
        let lab = DnsLab::start(
            &format!("resolver = '{RESOLVER}:53'\nrequire_confirmed_ptr = {strict}"),
            "",
            &POOLS,
        )?;
        let (api, lease) = lab.tenant("acme")?;
        let [v4, v6] = lease.addresses();
        let path = format!("/v1/addresses/{v6}/ptr");
        let outcome = |name: &str| -> Result<Value> {
            let mut reply = api.request("PUT", &path, json!({"name": name}))?;
            Ok(if reply.status == 200 { reply.body["confirmation"].take() } else { reply.status.into() })
        };
        let or_refused = |confirmation| if strict { json!(422) } else { json!(confirmation) };

        // The resolver is not running yet, and the domain's own names do not need it.
        api.put("/v1/customers/acme/records/www", json!({"addresses": [v6]}))?;
        assert_eq!(outcome(&format!("www.acme.{DOMAIN}"))?, "confirmed");
        assert_eq!(outcome(&format!("ftp.acme.{DOMAIN}"))?, or_refused("unconfirmed"));
        assert_eq!(outcome("mail.example")?, or_refused("unknown"));

        let root = root(&lab, &format!("mail.example. AAAA {v6}\nfour.example. A {v4}\n"))?;
        let _unbound = Peer::unbound(&lab.host, RESOLVER, &root, true)?;
        assert_eq!(outcome("four.example")?, or_refused("unconfirmed"));
        assert_eq!(outcome("none.example")?, or_refused("unconfirmed"));
        assert_eq!(api.get(&path)?["name"] == "none.example", !strict);
        assert_eq!(outcome("mail.example")?, "confirmed");
        assert_eq!(api.get(&format!("{path}s"))?["items"][0]["confirmation"], "confirmed");
    }
    Ok(())
}
