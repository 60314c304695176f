//! The name server over veth, through its sockets and over AF_XDP, beside NSD, with one thread and with two.
//!
//! One process serves both paths, since only one of its two interfaces is in `xdp`. The paths take turns, so that a slow
//! spell of the computer falls on all.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    thread,
};

use anyhow::{Result, ensure};
use glacis_lab::{Dig, DnsLab, Host, Peer, wait_until};
use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};

use super::dnsperf::{Questions, Report, cpu_time, pin};

const ROUNDS: usize = 5;
const SECONDS: f64 = 2.0;
const TARGET: f64 = 3.0;
const NSD: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 55);
const ZONE: &str = "18.198.in-addr.arpa";

/// Right answers for each second of the server's processor time, and for each second.
type Rates = [f64; 2];

struct Path<'a> {
    title: &'static str,
    client: &'a Host,
    server: SocketAddr,
    process: u32,
}

pub(super) fn run() -> Result<()> {
    let mut lab = DnsLab::start("", "rate_limit = 0", &["198.18.0.0/16"])?;
    let (plain, fast) = (DnsLab::client(&lab.host, "plain0", 1)?, DnsLab::client(&lab.host, "xdp0", 2)?);
    for (client, name) in [(&plain, "plain0"), (&fast, "xdp0")] {
        client
            .host
            .run("ethtool -L eth0 rx 2 tx 2")
            .and(lab.host.run(&format!("ethtool -L {name} rx 2 tx 2")))?;
        // Over veth, a sender's core also runs the receiver's network stack. That is the client's work, and would be half
        // of the server's time.
        client.steer_to(thread::available_parallelism()?.get().min(4) - 1)?;
    }
    let mut addresses =
        Vec::from_iter((0..=u16::MAX).map(u16::to_be_bytes).map(|[c, d]| IpAddr::from([198, 18, c, d])));
    addresses.shuffle(&mut StdRng::seed_from_u64(3));
    let (questions, zones) =
        (Questions::new(&addresses)?, [(ZONE.to_owned(), lab.glacis(&format!("zone export {ZONE}"))?)]);
    let base = std::fs::read_to_string(lab.daemon.config())?;

    let mut rows = Vec::new();
    for threads in [1, 2] {
        lab.restart_with(|_| format!("{base}xdp = ['xdp0']\nudp_threads = {threads}\n"))?;
        wait_until(
            "AF_XDP",
            || Ok(lab.operator.metric("glacis_dns_xdp_queues{interface=\"xdp0\"}")? == 2.0),
        )?;
        let nsd = Peer::nsd(
            &lab.host,
            NSD,
            &zones,
            &format!("server:\n server-count: {threads}\n reuseport: yes\n"),
        )?;
        let (glacis, server) = (lab.daemon.id()?, DnsLab::SERVER);
        let paths = [
            Path { title: "Glacis over AF_XDP", client: &fast.host, server, process: glacis },
            Path { title: "Glacis through sockets", client: &plain.host, server, process: glacis },
            Path { title: "NSD", client: &plain.host, server: nsd.address, process: nsd.process.id() },
        ];
        let rates = measure(&lab.host, &paths, &questions, threads)?;
        rows.push(Vec::from_iter(paths.iter().map(|path| path.title).zip(rates)));
    }

    println!(
        "| Over veth | Answers a CPU-second, 1 thread | To NSD | 2 threads | To NSD | Answers a second, 1 thread | 2 threads |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    let nsd = [rows[0][2].1[0], rows[1][2].1[0]];
    for ((title, [one, one_rate]), (_, [two, two_rate])) in rows[0].iter().zip(&rows[1]) {
        let (first, second) = (one / nsd[0], two / nsd[1]);
        println!(
            "| {title} | {one:.0} | {first:.2} | {two:.0} | {second:.2} | {one_rate:.0} | {two_rate:.0} |"
        );
    }
    println!();
    let ratio = rows[0][0].1[0] / nsd[0];
    ensure!(
        ratio >= TARGET,
        "over AF_XDP Glacis has {ratio:.2} times NSD's rate, and the target is {TARGET}"
    );
    Ok(())
}

/// The medians of each path. dnsperf has as many cores as the server, and shares the server's if there are too few.
fn measure(host: &Host, paths: &[Path<'_>], questions: &Questions, threads: usize) -> Result<Vec<Rates>> {
    let (server_cores, client_cores) = match threads {
        1 => ("0", "1"),
        _ if thread::available_parallelism()?.get() >= 4 => ("0,1", "2,3"),
        _ => ("0,1", "0,1"),
    };
    for path in paths {
        Dig::new(path.client, path.server).wait_for("-x 198.18.7.9", &["198-18-7-9.gpu.example.net."])?;
        pin(host, path.process, server_cores)?;
    }
    let options = format!("-l {SECONDS} -c 16 -T {threads} -q 200 -t 1");
    let mut samples = vec![Vec::new(); paths.len()];
    for _ in 0..ROUNDS {
        for (path, samples) in paths.iter().zip(&mut samples) {
            let before = cpu_time(path.process)?;
            let right = Report::of(questions.send_from(client_cores, path.client, path.server, &options)?)?
                .count("NOERROR")? as f64;
            samples.push([right / (cpu_time(path.process)? - before).as_secs_f64(), right / SECONDS]);
        }
    }
    let median = |samples: &[Rates], column: usize| {
        let mut values = Vec::from_iter(samples.iter().map(|rates| rates[column]));
        values.sort_by(f64::total_cmp);
        values[ROUNDS / 2]
    };
    Ok(samples.iter().map(|samples| [median(samples, 0), median(samples, 1)]).collect())
}
