//! The example config for FlowSpec, in a BIRD beside the filter, with a second BIRD as the carrier.

use std::{
    collections::BTreeSet,
    fs,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use anyhow::{Context, Result};
use glacis_lab::{Debian, Lab, Packet, Segment, text, wait_for, wait_until};
use serde_json::Value;

use crate::{ddos::during_flood, deploy::deploy, uplinks::status};

const CARRIER: &str = "
    router id 192.0.2.1;
    flow4 table flows4;
    flow6 table flows6;
    protocol device {}
    template bgp site { local as 64511; connect delay time 1; connect retry time 1; error wait time 1, 1; }
    protocol bgp from site { neighbor 192.0.2.2 as 64496; flow4 { import all; export none; }; }
    protocol bgp from site { neighbor 2001:db8::2 as 64496; flow6 { import all; export none; }; }
";
const BIRD: &str = "mkdir -p /run/bird; bird -f";

fn keys(hold_seconds: u32) -> String {
    let flowspec = format!("[filter.flowspec]\nbird = '127.0.0.1:1179'\nhold_seconds = {hold_seconds}");
    format!("{}\nstand_down_seconds = 1\nuplink_gbps = {{ up0 = 0.01 }}\n{flowspec}", Lab::PORTS)
}

fn reflector(number: u16, target: IpAddr) -> IpAddr {
    match target {
        IpAddr::V4(_) => Ipv4Addr::from_bits(0x6440_0000 + u32::from(number) * 4099).into(),
        IpAddr::V6(_) => Ipv6Addr::new(0x2001, 0xdb8, 0x8000 + number, 0, 0, 0, 0, 1).into(),
    }
}

fn reply(number: u16, port: u16, target: IpAddr, bytes: usize) -> Packet {
    Packet::udp((reflector(number, target), port).into(), (target, 1024 + number).into(), &vec![0xd7; bytes])
}

/// The carrier's routes that say to drop, as its BIRD writes them.
fn received(carrier: &Debian) -> Result<BTreeSet<String>> {
    let table = carrier
        .run("birdc 'show route table all where (generic, 0x80060000, 0) ~ bgp_ext_community' || true")?;
    let routes =
        table.lines().filter(|line| line.starts_with("flow")).filter_map(|line| line.split_once('}'));
    Ok(routes.map(|(route, _)| format!("{route}}}")).collect())
}

fn wait_for_routes(carrier: &Debian, expected: &BTreeSet<String>) -> Result<()> {
    wait_until("the carrier's routes", || Ok(received(carrier)? == *expected))
        .with_context(|| format!("expected {expected:#?}, and the carrier has {:#?}", received(carrier)))
}

#[test]
#[ignore = "needs root and GLACIS_TEST_GUESTS"]
fn the_carrier_receives_the_routes_and_then_loses_them() -> Result<()> {
    let mut lab = Lab::with_filter(&keys(3600))?;
    let tenant = lab.tenant("acme")?;
    let problem =
        wait_for("a problem", || Ok(status(&lab)?["flowspec"]["problem"].as_str().map(str::to_owned)))?;
    assert!(problem.contains("no BGP session with BIRD at 127.0.0.1:1179"), "{problem}");

    let (carrier, router) = (Debian::mount(&lab.internet.host)?, Debian::mount(&lab.router().host)?);
    carrier.write("/etc/bird/bird.conf", CARRIER)?;
    router.write("/etc/bird/bird.conf", &fs::read_to_string(deploy("examples/bgp/bird-flowspec.conf"))?)?;
    let _birds = (carrier.spawn(BIRD)?, router.spawn(BIRD)?);

    let ([v4, v6], net6) = (tenant.lease.addresses(), tenant.lease.ipv6);
    let ntp = |number| vec![reply(number, 123, v4, 440), reply(number, 123, v6, 440)];
    // Each family has one vector in each class, since the detector may answer a mixture with one rule that limits.
    let all_kinds = |number| {
        let syn = Segment { sequence: u32::from(number) * 7919, ..Segment::new(Segment::SYN) };
        let syn = Packet::tcp((reflector(number, v4), 1024 + number).into(), (v4, 443).into(), syn);
        [reply(number, 53, v6, 2000).fragments(number, &[1448]), vec![reply(number, 123, v4, 440), syn]]
            .concat()
    };
    let ntp_routes = [
        format!("flow4 {{ dst {v4}/32; proto 17; sport 123; length 468; }}"),
        format!("flow6 {{ dst {net6}; next header 17; sport 123; length 488; }}"),
    ];
    let mut routes = BTreeSet::from([ntp_routes[0].clone()]);
    routes.extend([
        format!("flow4 {{ dst {v4}/32; proto 6; dport 443; tcp flags 0x2/0x2 && 0x0/0x10; length 40; }}"),
        format!("flow6 {{ dst {net6}; next header 17; sport 53; length 1496; fragment first_fragment; }}"),
        format!("flow6 {{ dst {net6}; next header 17; length 608; fragment is_fragment; }}"),
    ]);
    let (wire, packets) = (lab.inbound_wire()?, Vec::from_iter((0..1000).flat_map(all_kinds)));
    during_flood(&wire, 36_000, &packets, || wait_for_routes(&carrier, &routes))?;

    // The flood has gone, as it does when a carrier drops it. The routes outlast the rules, and can still be lifted.
    wait_until("the rules to go", || Ok(lab.explain(v4)?["rules"] == Value::Array(Vec::new())))?;
    assert_eq!(received(&carrier)?, routes);
    let rule = wait_for("the route in the router's status", || {
        let listed = status(&lab)?["flowspec"]["routes"].take();
        let wanted = format!("UDP from port 123 to {v4}/32, 468 bytes long");
        Ok(listed
            .as_array()
            .into_iter()
            .flatten()
            .find(|route| route["text"] == wanted)
            .map(|route| route["rule"].clone()))
    })?;
    lab.daemon.run(&format!("lift {}", text(&rule)?))?.success()?;
    routes.remove(&ntp_routes[0]);
    wait_for_routes(&carrier, &routes)?;

    lab.daemon.kill()?;
    wait_for_routes(&carrier, &BTreeSet::new())?;

    lab.daemon.configure(&Lab::config(&keys(2)))?;
    lab.restart()?;
    let packets = Vec::from_iter((0..1000).flat_map(ntp));
    during_flood(&wire, 15_000, &packets, || wait_for_routes(&carrier, &ntp_routes.into()))?;
    wait_for_routes(&carrier, &BTreeSet::new())?;
    lab.daemon.check_running()
}
