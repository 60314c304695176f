//! Packets a second that one core sends through a veth pair and drops: by the filter, by `xdp-filter` and by an
//! nftables rule. The sender's work is part of each figure.

use std::{iter, net::IpAddr, time::Duration};

use anyhow::{Result, ensure};
use glacis_lab::{Counter, Internet, Lab, Pace, Packet};

const ROUNDS: usize = 5;

pub(crate) fn run() -> Result<()> {
    let mut lab = Lab::start()?;
    let targets = lab.tenant("acme")?.lease.addresses();
    println!("| Dropped by | IPv4, kpps | IPv6, kpps |\n|---|--:|--:|");
    row(&lab, "Glacis", targets)?;

    lab.daemon.stop()?;
    lab.daemon.run("detach")?.success()?;
    let router = &lab.router().host;
    router.run("xdp-filter load up0")?;
    router.run("xdp-filter port --mode src 123")?;
    row(&lab, "xdp-filter", targets)?;

    router.run("xdp-filter unload up0")?;
    lab.router().uplink.shed("udp sport 123")?;
    row(&lab, "nftables, at ingress", targets)
}

fn row(lab: &Lab, name: &str, [ipv4, ipv6]: [IpAddr; 2]) -> Result<()> {
    println!(
        "| {name} | {:.0} | {:.0} |",
        median_rate(lab, ipv4)? / 1000.0,
        median_rate(lab, ipv6)? / 1000.0
    );
    Ok(())
}

fn median_rate(lab: &Lab, target: IpAddr) -> Result<f64> {
    let wire = lab.inbound_wire()?;
    let packet = Packet::udp((Internet::facing(target), 123).into(), (target, 4000).into(), &[0xd7; 18]);
    let frame = wire.ethernet.frame(&packet);
    // No sender keeps this pace, so each round ends at its time limit of a second.
    let pace = Pace { packets_per_second: 20_000_000, duration: Duration::from_millis(500) };
    // The detector acts during this one.
    wire.flood(pace, iter::repeat(&frame))?;

    let passed = Counter::inbound(&lab.router().uplink, "udp sport 123")?;
    let (mut rates, mut packets) = (Vec::new(), 0);
    for _ in 0..ROUNDS {
        let sent = wire.flood(pace, iter::repeat(&frame))?;
        packets += sent.packets;
        rates.push(sent.packets as f64 / sent.elapsed.as_secs_f64());
    }
    ensure!(passed.read()?.packets * 50 < packets, "the flood was not dropped");
    rates.sort_by(f64::total_cmp);
    Ok(rates[ROUNDS / 2])
}
