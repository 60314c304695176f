//! The lab itself, with plain routing and no Glacis.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    net::{SocketAddr, UdpSocket},
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use glacis_lab::{
    Connection, Counter, DEADLINE, Download, Extension, Greeter, Host, Internet, Lease, Machine, Pace,
    Packet, Site, Wire, connect, wait_until,
};

/// A machine with the tenth addresses of the site's pools.
fn machine(site: &Site) -> Result<(Machine, Lease)> {
    let lease = Lease {
        id: String::new(),
        ipv4: site.pool4.hosts().skip(9).take(1).collect(),
        ipv6: site.pool6.subnets(64)?.nth(10).context("the pool is too small")?,
        gateway4: site.routers[0].gateway4,
        gateway6: site.routers[0].gateway6,
    };
    let machine = site.machine("n1")?;
    site.configure(&machine, &lease)?;
    Ok((machine, lease))
}

pub(crate) fn plain() -> Result<(Internet, Site, Machine, Lease)> {
    let internet = Internet::new()?;
    let site = Site::new(&internet, "ams", 0, 1)?;
    let (machine, lease) = machine(&site)?;
    Ok((internet, site, machine, lease))
}

#[test]
#[ignore = "needs root"]
fn two_sites_reach_each_other_over_asymmetric_routes() -> Result<()> {
    let internet = Internet::new()?;
    let (ams, osl) = (Site::new(&internet, "ams", 0, 2)?, Site::new(&internet, "osl", 1, 1)?);
    let ((near, near_lease), (far, far_lease)) = (machine(&ams)?, machine(&osl)?);
    near.route_outbound(&ams.routers[1])?;
    let seen = |router: usize, expression| Counter::inbound(&ams.routers[router].customer_port, expression);
    let (first, second) = (seen(0, "tcp dport 80")?, seen(1, "tcp dport 80")?);
    let _server = Greeter::new(&far.host, 80)?;

    for (from, to) in near_lease.addresses().into_iter().zip(far_lease.addresses()) {
        assert_eq!(connect(&near.host, from, (to, 80).into())?, Connection::Greeted);
        assert_eq!(connect(&near.host, from, (to, 81).into())?, Connection::Refused);
    }
    assert_eq!(first.read()?.packets, 0);
    assert!(second.read()?.packets >= 4);
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn the_kernel_accepts_hand_built_packets() -> Result<()> {
    let (_internet, site, machine, lease) = plain()?;
    let wire = Wire::new(&site.routers[0].carrier, &site.routers[0].uplink)?;
    let _server = Greeter::new(&machine.host, 80)?;
    let accepted = Counter::outbound(&machine.port, "tcp flags syn,ack / syn,ack tcp ackseq 1001")?;
    let payload = [7; 101];

    for address in lease.addresses() {
        let (from, to) = (SocketAddr::new(Internet::facing(address), 5000), SocketAddr::new(address, 80));
        let socket = machine.host.enter(|| Ok(UdpSocket::bind(to)?))?;
        socket.set_read_timeout(Some(DEADLINE))?;
        let datagram = Packet::udp(from, to, &payload);
        let dressed = if address.is_ipv4() {
            datagram.with_options(&[1; 8])
        } else {
            let inner = datagram.behind(Extension::DestinationOptions, 16).behind(Extension::Routing, 8);
            inner.behind(Extension::HopByHop, 8)
        };
        for packets in [vec![dressed], datagram.fragments(1, &[16, 64]), vec![datagram]] {
            packets.iter().try_for_each(|packet| wire.send(&wire.ethernet.frame(packet)))?;
            let mut received = [0; 200];
            let size = socket.recv(&mut received)?;
            assert_eq!(received[..size], payload);
        }
        let before = accepted.read()?.packets;
        wire.send(&wire.ethernet.frame(&Packet::syn(from, to)))?;
        wait_until("a SYN-ACK", || Ok(accepted.read()?.packets > before))?;
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_flood_keeps_its_pace_and_its_bounds() -> Result<()> {
    let (_internet, site, _machine, lease) = plain()?;
    let router = &site.routers[0];
    let wire = Wire::new(&router.carrier, &router.uplink)?;
    let counter = Counter::inbound(&router.uplink, "udp sport 123")?;
    let packet = Packet::udp((Internet::V4, 123).into(), (lease.address4(), 9).into(), &[0; 20]);
    let frame = wire.ethernet.frame(&packet);

    let pace = Pace { packets_per_second: 10_000, duration: Duration::from_millis(500) };
    let sent = wire.flood(pace, std::iter::repeat(&frame))?;
    assert!((1..=5000).contains(&sent.packets), "{sent:?}");
    assert!(sent.elapsed >= Duration::from_millis(499), "{sent:?}");
    wait_until("every packet to be counted", || Ok(counter.read()?.packets == sent.packets))
}

#[test]
#[ignore = "needs root"]
fn a_shaped_port_limits_a_download() -> Result<()> {
    let (internet, _site, machine, lease) = plain()?;
    machine.switch_port.shape(50)?;
    let received = Download::start(&internet, 5201, &machine, lease.address6(), "--time 1")?.finish()?;
    assert!(received.bytes > 0 && received.bits_per_second < 55e6, "{received:?}");
    Ok(())
}

#[test]
fn the_computers_own_network_is_off_limits() -> Result<()> {
    let refusal = Host::local()?.ip("link show lo").expect_err("only namespaces are configured");
    assert!(refusal.to_string().contains("own network"), "{refusal}");
    Ok(())
}

/// How many threads, of any process, are in the namespace that `/proc` names so.
fn threads_in(namespace: &str) -> Result<usize> {
    let processes = fs::read_dir("/proc")?.flatten();
    let threads = processes.filter_map(|process| fs::read_dir(process.path().join("task")).ok()).flatten();
    let links = threads.flatten().filter_map(|thread| fs::read_link(thread.path().join("ns/net")).ok());
    Ok(links.filter(|link| link.as_os_str() == namespace).count())
}

#[test]
#[ignore = "needs root"]
fn nothing_outlives_a_lab_that_is_killed() -> Result<()> {
    const VICTIM: &str = "GLACIS_LAB_VICTIM";
    if env::var_os(VICTIM).is_some() {
        let host = Host::new("doomed")?;
        let program = host.spawn(["sh", "-c", "echo started; exec sleep 600"])?;
        wait_until("the program to start", || Ok(program.log()?.contains("started")))?;
        eprintln!("{}", host.run("readlink /proc/self/ns/net")?);
        thread::sleep(DEADLINE);
        return Ok(());
    }
    let mut victim = Command::new(env::current_exe()?)
        .args(["--ignored", "--nocapture", "--exact", "harness::nothing_outlives_a_lab_that_is_killed"])
        .env(VICTIM, "1")
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()?;
    let mut messages = BufReader::new(victim.stderr.take().context("no pipe")?).lines();
    let namespace = messages.next().context("the lab did not start")??;
    // The kernel gives a freed namespace's number to the next, which may be another test's.
    let held = fs::read_dir(format!("/proc/{}/task", victim.id()))?
        .flatten()
        .map(|thread| thread.path().join("ns/net"))
        .find(|path| fs::read_link(path).is_ok_and(|link| link.as_os_str() == namespace.as_str()));
    let _held = fs::File::open(held.context("no thread holds the namespace")?)?;
    assert_eq!(threads_in(&namespace)?, 2);

    victim.kill()?;
    victim.wait()?;
    wait_until("the namespace to be empty", || Ok(threads_in(&namespace)? == 0))
}
