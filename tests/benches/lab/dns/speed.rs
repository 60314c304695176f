//! Right answers for each second of processor time. Every server has one UDP thread on the first processor
//! and the same zones, and they take turns, so that a slow spell of the computer falls on all.

use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Result, ensure};
use glacis_lab::{Dig, DnsLab, Lab, Peer};
use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};

use super::{
    dnsperf::{Questions, Report, cpu_time, pin},
    seed,
};

const PTRS: usize = 65_536;
const ROUNDS: usize = 5;
const KNOT: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 54);
const NSD: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 55);

pub(super) fn run() -> Result<()> {
    let mut lab = DnsLab::start("", "rate_limit = 0\nudp_threads = 1", &["198.18.0.0/16", seed::POOL])?;
    let leases = seed::leases(&lab)?;
    let (hits, misses) = (seed::addresses(&leases, PTRS, 1), seed::addresses(&leases, PTRS, 2));
    let mut defaults =
        Vec::from_iter((0..=u16::MAX).map(u16::to_be_bytes).map(|[c, d]| IpAddr::from([198, 18, c, d])));
    defaults.shuffle(&mut StdRng::seed_from_u64(3));
    lab.daemon.stop()?;
    seed::add_ptrs(&lab, &hits)?;
    lab.daemon.start()?;
    lab.daemon.operator(Lab::API)?;
    lab.dig.wait_for_ptr(hits[0], &seed::name(0))?;

    let export = |zone: &str| Ok((zone.to_owned(), lab.glacis(&format!("zone export {zone}"))?));
    let zones = ["18.198.in-addr.arpa", seed::ZONE].map(export).into_iter().collect::<Result<Vec<_>>>()?;
    let nsd = Peer::nsd(&lab.host, NSD, &zones, "")?;
    let knot = Peer::knot(&lab.host, KNOT, &zones, &format!("server:\n  listen: {KNOT}@53\n"))?;
    let servers = [
        (DnsLab::SERVER, lab.daemon.id()?),
        (nsd.address, nsd.process.id()),
        (knot.address, knot.process.id()),
    ];
    for (address, process) in servers {
        let dig = Dig::new(&lab.host, address);
        dig.wait_for_ptr(hits[PTRS - 1], &seed::name(PTRS - 1))?;
        dig.wait_for("-x 198.18.7.9", &["198-18-7-9.gpu.example.net."])?;
        pin(&lab.host, process, "0")?;
    }

    println!(
        "| Right answers a CPU-second | Glacis | NSD | Knot | Glacis to the better |\n|---|--:|--:|--:|--:|"
    );
    let mut worst = f64::INFINITY;
    for (title, addresses, right) in [
        ("in-addr.arpa hits", defaults, "NOERROR"),
        ("ip6.arpa hits", hits, "NOERROR"),
        ("ip6.arpa misses", misses, "NXDOMAIN"),
    ] {
        let (questions, mut rates) = (Questions::new(&addresses)?, [const { Vec::new() }; 3]);
        for _ in 0..ROUNDS {
            for ((address, process), rates) in servers.into_iter().zip(&mut rates) {
                let before = cpu_time(process)?;
                let report = Report::of(questions.send(&lab.host, address, "-l 1.5")?)?;
                rates.push(report.count(right)? as f64 / (cpu_time(process)? - before).as_secs_f64());
            }
        }
        let [ours, nsd, knot] = rates.map(|mut rates| {
            rates.sort_by(f64::total_cmp);
            rates[ROUNDS / 2]
        });
        let ratio = ours / nsd.max(knot);
        println!("| {title} | {ours:.0} | {nsd:.0} | {knot:.0} | {ratio:.2} |");
        worst = worst.min(ratio);
    }
    ensure!(worst >= 1.0, "Glacis has {worst:.2} times the better peer's rate, and the target is 1.0");
    Ok(())
}
