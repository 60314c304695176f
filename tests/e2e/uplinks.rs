//! What the uplinks carry is counted, and a flood that fills one is an event and calls the operator's hook.

use std::{fs, net::IpAddr};

use anyhow::{Context, Result};
use glacis_lab::{Internet, Lab, Packet, glacis_binary, text, wait_for, wait_until};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::ddos::during_reflection;

/// The router's status, as the API has it.
pub(crate) fn status(lab: &Lab) -> Result<Value> {
    let nodes = lab.operator.get("/v1/nodes")?;
    let router = nodes["items"].as_array().context("no nodes")?.iter().find(|node| node["site"] == "ams");
    Ok(router.map_or(Value::Null, |router| router["status"].clone()))
}

/// The value of one of the filter's metrics, which is named with its labels.
fn metric(lab: &Lab, name: &str) -> Result<Option<u64>> {
    let (page, start) = (lab.operator.get("/metrics")?, format!("glacis_filter_{name} "));
    Ok(text(&page)?.lines().find_map(|line| line.strip_prefix(&start)?.parse().ok()))
}

#[test]
#[ignore = "needs root"]
fn each_vlan_of_a_trunk_counts_all_that_arrives_on_it() -> Result<()> {
    let lab = Lab::with_filter("uplinks = [\"up0:10,20\"]\ncustomer_ports = [\"up0:100-199\"]")?;
    let arrived =
        |vlan| metric(&lab, &format!("uplink_bytes_total{{uplink=\"up0:{vlan}\",direction=\"inbound\"}}"));
    wait_until("the first reading", || Ok(arrived(10)? == Some(0)))?;
    let (wire, router) = (lab.inbound_wire()?, IpAddr::from(lab.router().address4));
    let datagram = |from: IpAddr| Packet::udp((from, 9).into(), (router, 9).into(), &[0; 100]);
    let (sound, martian) = (datagram(Internet::V4.into()), datagram([127, 0, 0, 1].into()));
    let on = |vlan, packet| wire.ethernet.tagged(vlan).frame(packet);
    let not_ip = wire.ethernet.tagged(20).raw(0x88b5, &[0; 200]);
    assert!(!wire.passes(&on(10, &martian))?);
    for frame in [&on(15, &sound), &on(100, &sound), &wire.ethernet.frame(&sound), &on(10, &sound), &not_ip] {
        wire.send(frame)?;
    }
    let expected = [2 * on(10, &sound).len(), not_ip.len()].map(|bytes| Some(bytes as u64));
    wait_until("the counts", || Ok([arrived(10)?, arrived(20)?] == expected))?;
    assert_eq!(
        metric(&lab, "uplink_capacity_bps{uplink=\"up0:10\"}")?,
        Some(10_000_000_000),
        "a veth's speed"
    );
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_flood_that_fills_an_uplink_is_an_event_and_is_diverted_until_the_daemon_stops() -> Result<()> {
    let calls = NamedTempFile::new()?;
    let command = json!(["/bin/sh", "-c", "echo $1 $2 $GLACIS_SITE >> $0", calls.path()]);
    let mut lab = Lab::with_filter(&format!(
        "{}\nstand_down_seconds = 1\nuplink_gbps = {{ up0 = 0.01 }}\n[filter.divert]\ncommand = {command}\nafter_seconds = 0",
        Lab::PORTS
    ))?;
    let tenant = lab.tenant("acme")?;
    let event = |action: &str| {
        let path = format!("/v1/events?action={action}");
        wait_for(action, || Ok(lab.operator.get(&path)?["items"].get(0).cloned()))
    };
    let saturated = during_reflection(&lab, tenant.lease.address4(), || {
        wait_until("the diversion", || Ok(status(&lab)?["diversion"]["pools"] == json!(["203.0.113.0/24"])))?;
        event("uplink.saturated")
    })?;
    assert_eq!(
        (&saturated["detail"]["name"], &saturated["detail"]["capacity_bps"]),
        (&json!("up0"), &json!(10_000_000))
    );
    event("uplink.normal")?;

    // The driver's counts owe nothing to the filter's.
    let router = lab.router();
    let totals = lab.operator.get("/v1/sites/ams/traffic")?["uplinks"]["totals"].take();
    let [arrived, left] = ["in_packets", "out_packets"].map(|field| totals[field].as_u64().unwrap_or(0));
    let (seen, sent) =
        (router.uplink.xdp_counts()?, router.host.run("cat /sys/class/net/up0/statistics/tx_packets")?);
    assert!(
        seen.dropped > 5000 && (seen.seen - 20..=seen.seen).contains(&arrived),
        "{totals} against {seen:?}"
    );
    assert!((1..=sent.trim().parse()?).contains(&left), "{totals} against {sent}");
    let glacis = format!("env GLACIS_TOKEN={} {}", lab.operator.token, glacis_binary()?.display());
    let shown = router.host.run(&format!("{glacis} traffic site ams"))?;
    assert!(shown.contains("PEAK IN") && shown.contains(" up0 "), "{shown}");

    assert_eq!(fs::read_to_string(&calls)?, "start 203.0.113.0/24 ams\n");
    lab.daemon.stop()?;
    assert_eq!(fs::read_to_string(&calls)?, "start 203.0.113.0/24 ams\nstop 203.0.113.0/24 ams\n");
    Ok(())
}
