//! Replacing the filter while it works.

use std::{
    io::{self, Read},
    iter,
    net::{TcpListener, TcpStream},
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    thread,
    time::Duration,
};

use anyhow::Result;
use glacis_lab::{Counter, DEADLINE, Internet, Lab, Pace, Packet, Segment, Site, Tenant, Wire, wait_until};

use crate::{floods::turn, smtp::syn};

const UPGRADES: u32 = 20;
const SERVER_PORT: u16 = 443;

/// The flood has an uplink to itself, so that every drop on the other is the download's.
fn filter(max_machines: u32) -> String {
    format!("uplinks = ['up0', 'up1']\ncustomer_ports = ['cust0']\nmax_machines = {max_machines}")
}

#[test]
#[ignore = "needs root"]
fn twenty_upgrades_under_a_flood_let_no_mail_out_and_drop_nothing_of_a_download() -> Result<()> {
    let _turn = turn();
    let internet = Internet::new()?;
    let site = Site::new(&internet, "ams", 0, 1)?;
    let (flooded, carrier) = (site.routers[0].host.link("up1"), internet.host.link("flood"));
    flooded.cable(&carrier)?;
    // The machine is spared what passes of the flood.
    flooded.shed("")?;
    let mut lab = Lab::on(internet, site, &filter(100))?;
    let Tenant { machine, lease, .. } = lab.tenant("acme")?;
    machine.switch_port.shape(100)?;
    let (uplink, port) = (lab.router().uplink.clone(), lab.router().customer_port.clone());
    let mail = Counter::inbound(&port, "tcp dport 25")?;

    let listener = lab.internet.host.enter(|| Ok(TcpListener::bind((Internet::V4, SERVER_PORT))?))?;
    let mut client = machine.host.enter(|| Ok(TcpStream::connect((Internet::V4, SERVER_PORT))?))?;
    let (mut server, victim) = listener.accept()?;
    client.set_read_timeout(Some(DEADLINE))?;

    // Half of the flood differs from the download only in its source address.
    let (inbound, outbound) = (Wire::new(&carrier, &flooded)?, lab.outbound_wire(&machine)?);
    let attack = (2..250).flat_map(|host| {
        let from = |port| ([198, 51, 100, host], port).into();
        [
            Packet::tcp(from(SERVER_PORT), victim, Segment::new(Segment::ACK)),
            Packet::udp(from(123), victim, &[0xd7; 48]),
        ]
    });
    let attack: Vec<_> = attack.map(|packet| inbound.ethernet.frame(&packet)).collect();
    let syns = Vec::from(lease.addresses().map(|from| outbound.ethernet.frame(&syn(from, 25))));

    let (done, downloaded) = (AtomicBool::new(false), AtomicU64::new(0));
    let send = |wire: &Wire, frames: &[Vec<u8>], packets_per_second| {
        let frames = iter::repeat(frames).take_while(|_| !done.load(Relaxed)).flatten();
        wire.flood(Pace { packets_per_second, duration: Duration::from_secs(600) }, frames)
    };
    let mut upgrade = |round: u32| -> Result<()> {
        let (program, bytes, dropped) =
            (port.xdp_program()?, downloaded.load(Relaxed), flooded.xdp_counts()?.dropped);
        if round.is_multiple_of(3) { lab.daemon.kill() } else { lab.daemon.stop() }?;
        // Every upgrade needs maps of another size, and so a new program.
        lab.daemon.configure(&Lab::config(&filter(101 + round)))?;
        lab.restart()?;
        wait_until("a new program, more of the download and more of the flood", || {
            let moved = downloaded.load(Relaxed) > bytes && flooded.xdp_counts()?.dropped > dropped;
            Ok(moved && port.xdp_program()? != program)
        })
    };
    let sent = thread::scope(|scope| {
        scope.spawn(move || io::copy(&mut io::repeat(0), &mut server));
        let (done, downloaded) = (&done, &downloaded);
        let download = scope.spawn(move || -> Result<()> {
            let mut piece = vec![0; 1 << 16];
            while !done.load(Relaxed) {
                client.read_exact(&mut piece)?;
                downloaded.fetch_add(piece.len() as u64, Relaxed);
            }
            Ok(())
        });
        let senders =
            [scope.spawn(|| send(&inbound, &attack, 80_000)), scope.spawn(|| send(&outbound, &syns, 4000))];
        let upgraded = (0..UPGRADES).try_for_each(&mut upgrade).and_then(|()| {
            // Before the download's end, after which its packets are strangers.
            Ok([uplink.xdp_counts()?.dropped, port.xdp_counts()?.dropped])
        });
        done.store(true, Relaxed);
        download.join().expect("the download panicked")?;
        let [flood, syns] = senders.map(|sender| sender.join().expect("a sender panicked"));
        anyhow::Ok((upgraded?, flood?, syns?))
    });
    let (dropped, flood, syns) = sent?;
    println!("{flood:?} of the flood, {syns:?} to port 25, {downloaded:?} bytes of the download");
    assert_eq!(mail.read()?.packets, 0, "of {syns:?}");
    assert_eq!(dropped, [0, 0], "drops of the download, in and out");
    Ok(())
}
