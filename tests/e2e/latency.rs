//! Latency between two sites and a city, each at the end of a cable with a known delay.

use std::{fs, net::SocketAddr, time::Duration};

use anyhow::{Context, Result};
use glacis_lab::{Api, Daemon, DelayLine, Host, Internet, Lab, api_config, text, wait_until};
use serde_json::{Value, json};

/// Each place, and its distance from the internet's host in milliseconds, one way.
const PLACES: [(&str, u64); 3] = [("ams", 15), ("fra", 30), ("london", 50)];
/// How much longer than the cables a median may be, for the threads that delay the frames.
const SLACK: f64 = 1.05;

fn connect(internet: &Internet, number: usize) -> Result<(Host, DelayLine)> {
    let (name, delay) = PLACES[number];
    let host = Host::new(name)?;
    let (uplink, carrier) = (host.link("up0"), internet.host.link(name));
    let line = DelayLine::between(&uplink, &carrier, Duration::from_millis(delay))?;
    for (link, end) in [(&carrier, 1), (&uplink, 2)] {
        link.add_address(&format!("192.0.2.{}/30", number * 4 + end))?;
        link.add_address(&format!("2001:db8:{number}::{end}/64"))?;
    }
    host.ip(&format!(
        "route add default via 192.0.2.{}\nroute add default via 2001:db8:{number}::1",
        number * 4 + 1
    ))?;
    Ok((host, line))
}

fn start_router(host: &Host, operator: &Api, api: SocketAddr) -> Result<Daemon> {
    let site = host.name();
    operator.post("/v1/sites", json!({"id": site, "country": "NL", "city": site.to_uppercase()}))?;
    host.link("cust0").cable(&host.link("switch"))?;
    let config = format!(
        "node_name = 'r1'\n[control]\nurls = ['http://{api}']\ntoken_file = 'node.token'\n[filter]\nsite = '{site}'\nmax_machines = 128\n{}",
        Lab::PORTS
    );
    let mut router = Daemon::new(host, &config)?;
    let token = operator.post("/v1/tokens", json!({"role": "node", "site": site}))?;
    fs::write(router.folder().join("node.token"), text(&token["token"])?)?;
    router.start().map(|()| router)
}

fn round_trip_ms(item: &Value) -> f64 {
    let ends = PLACES.iter().filter(|(name, _)| item["site"] == *name || item["target"] == *name);
    ends.map(|(_, delay)| 2.0 * *delay as f64).sum()
}

#[test]
#[ignore = "needs root"]
fn medians_match_the_cables_and_a_target_that_falls_silent_loses_its_figure() -> Result<()> {
    let (internet, address) = (Internet::new()?, SocketAddr::from((Internet::V4, 8080)));
    let mut api = Daemon::new(
        &internet.host,
        &(api_config(address) + "[api.latency]\npublic = true\ninterval = '200ms'"),
    )?;
    api.start()?;
    let operator = api.operator(address)?;
    let [ams, fra, london] = [connect(&internet, 0)?, connect(&internet, 1)?, connect(&internet, 2)?];
    operator.put(
        "/v1/latency/targets/london",
        json!({"city": "London", "ipv4": "192.0.2.10", "ipv6": "2001:db8:2::2"}),
    )?;
    let _routers = [start_router(&ams.0, &operator, address)?, start_router(&fra.0, &operator, address)?];

    let mut items = Vec::new();
    let mut wait = |what: &str, holds: &dyn Fn(&Value) -> bool| {
        let waited = wait_until(what, || {
            let page = internet.host.run(&format!("curl -sSf --noproxy * http://{address}/v1/latency"))?;
            items = serde_json::from_value(serde_json::from_str::<Value>(&page)?["items"].take())?;
            Ok(items.len() == 8 && items.iter().all(holds))
        });
        eprintln!("{}", json!(items));
        waited.context("see the matrix above")
    };
    let matches = |item: &Value| {
        let range = round_trip_ms(item) * 0.995..round_trip_ms(item) * SLACK;
        item["median_ms"].as_f64().is_some_and(|median| range.contains(&median))
            && item["samples"].as_u64() >= Some(12)
    };
    wait("each median to match its cables", &matches)?;

    london.0.ip("-6 route delete default")?;
    wait("London to be unreachable over IPv6 alone", &|item| {
        if item["target"] == "london" && item["family"] == 6 {
            item["state"] == "unreachable" && item["median_ms"].is_null() && item["loss"].as_f64() > Some(0.0)
        } else {
            matches(item)
        }
    })
}
