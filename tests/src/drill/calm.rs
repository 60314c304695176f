//! Real traffic that looks alarming, and must raise no alarm.

use std::{
    fmt,
    io::{self, Write},
    iter,
    net::{IpAddr, SocketAddr, UdpSocket},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

use super::{DEFAULT_SIZE, Family, captures, dataset, join, sockets};
use crate::{Connection, Download, Greeter, Internet, Lab, Pace, Packet, Tenant, connect};

pub struct Calm {
    pub name: &'static str,
    traffic: fn(&Lab, &Tenant, IpAddr) -> Result<()>,
}

pub static CALM: &[Calm] = &[
    Calm { name: "Idle to full speed on 64 connections", traffic: parallel_download },
    Calm { name: "An upload", traffic: upload },
    Calm { name: "A burst of 20,000 DNS look-ups", traffic: look_ups },
    Calm { name: "3,000 connections from three proxies", traffic: proxies },
    Calm { name: "A QUIC-like download", traffic: quic_download },
    Calm { name: "A one-way UDP stream at 95% of the port", traffic: one_way_stream },
    Calm { name: Calm::DATASET, traffic: dataset::download },
    Calm { name: Calm::CAPTURES, traffic: captures::replay },
];

/// A row of the table.
#[derive(Debug)]
pub struct Quiet {
    name: &'static str,
    family: Family,
    inbound_packets: u64,
    seconds: f64,
    pub alarms: usize,
    pub dropped: u64,
}

impl Calm {
    /// The one that needs `GLACIS_CORPUS`.
    pub const CAPTURES: &str = "Real captures";
    /// The one that opens enough flows to need maps of the default size.
    pub const DATASET: &str = "A dataset: 5,000 URLs and 10,000 look-ups a second";

    /// Builds a lab, and sends the traffic to a machine in it whose port is not shaped.
    pub fn drill(&self, family: Family) -> Result<Quiet> {
        let size = if self.name == Self::DATASET { DEFAULT_SIZE } else { "" };
        let lab = Lab::with_filter(&format!("{}\n{size}", Lab::PORTS))?;
        let tenant = lab.tenant("acme")?;
        let start = Instant::now();
        (self.traffic)(&lab, &tenant, family.of(&tenant.lease))?;
        let seconds = start.elapsed().as_secs_f64();
        // No alarm is no event to wait for. This is several of the detector's rounds.
        thread::sleep(Duration::from_millis(500));
        let inbound_packets = lab.router().uplink.xdp_counts()?.seen;
        Ok(Quiet {
            name: self.name,
            family,
            inbound_packets,
            seconds,
            alarms: lab.alarms(&tenant)?,
            dropped: lab.dropped()?,
        })
    }
}

impl Quiet {
    pub const HEADER: &str =
        "| Real traffic | IP | Inbound packets | kpps | Alarms | Dropped |\n|---|---|--:|--:|--:|--:|";
}

impl fmt::Display for Quiet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, family, inbound_packets, seconds, alarms, dropped } = self;
        let rate = *inbound_packets as f64 / seconds / 1000.0;
        write!(f, "| {name} | {family} | {inbound_packets} | {rate:.0} | {alarms} | {dropped} |")
    }
}

fn parallel_download(lab: &Lab, tenant: &Tenant, address: IpAddr) -> Result<()> {
    Download::start(&lab.internet, 443, &tenant.machine, address, "--time 2 --parallel 64")?
        .finish()
        .map(drop)
}

fn upload(lab: &Lab, tenant: &Tenant, address: IpAddr) -> Result<()> {
    let (mut near, mut far) = sockets::tcp(
        (&tenant.machine.host, (address, 0).into()),
        (&lab.internet.host, (Internet::server(address, 0), 443).into()),
    )?;
    thread::scope(|scope| {
        let receiver = scope.spawn(move || io::copy(&mut far, &mut io::sink()));
        let (start, chunk) = (Instant::now(), vec![0; 1 << 18]);
        while start.elapsed() < Duration::from_millis(1500) {
            near.write_all(&chunk)?;
        }
        drop(near);
        Ok(join(receiver).map(drop)?)
    })
}

/// Each from a port of its own, a hundred at a time.
fn look_ups(lab: &Lab, tenant: &Tenant, address: IpAddr) -> Result<()> {
    let resolver = sockets::udp((&lab.internet.host, (Internet::server(address, 0), 53).into()), None)?;
    resolver.set_read_timeout(Some(sockets::PATIENCE))?;
    let mut message = [0; 300];
    tenant.machine.host.enter(|| {
        for _ in 0..200 {
            let ask = |_| -> Result<_> {
                let stub = UdpSocket::bind((address, 0))?;
                stub.set_read_timeout(Some(sockets::PATIENCE))?;
                stub.send_to(&[0; 40], resolver.local_addr()?)?;
                Ok(stub)
            };
            let stubs: Vec<_> = (0..100).map(ask).collect::<Result<_>>()?;
            for _ in &stubs {
                let (_, stub) = resolver.recv_from(&mut message)?;
                resolver.send_to(&message, stub)?;
            }
            stubs
                .iter()
                .try_for_each(|stub| stub.recv(&mut message).map(drop))
                .context("a look-up got no answer")?;
        }
        Ok(())
    })
}

fn proxies(lab: &Lab, tenant: &Tenant, address: IpAddr) -> Result<()> {
    let _origin = Greeter::new(&tenant.machine.host, 443)?;
    let proxy = |number| {
        (0..1000).try_for_each(|_| {
            let attempt =
                connect(&lab.internet.host, Internet::server(address, number), (address, 443).into())?;
            ensure!(attempt == Connection::Greeted, "a proxy's connection was {attempt:?}");
            Ok(())
        })
    };
    thread::scope(|scope| {
        [1, 2, 3].map(|number| scope.spawn(move || proxy(number))).into_iter().try_for_each(join)
    })
}

/// The machine asks, and then acknowledges every sixteenth of the datagrams that come from port 443.
fn quic_download(lab: &Lab, tenant: &Tenant, address: IpAddr) -> Result<()> {
    let (near, far) = (SocketAddr::new(address, 50_000), SocketAddr::new(Internet::facing(address), 443));
    let client = sockets::udp((&tenant.machine.host, near), Some(far))?;
    let origin = sockets::udp((&lab.internet.host, far), Some(near))?;
    origin.set_read_timeout(Some(sockets::PATIENCE))?;
    client.send(&[0xc0; 1200])?;
    origin.recv(&mut [0; 1200])?;
    thread::scope(|scope| {
        let receiver = scope.spawn(|| {
            let (mut buffer, mut received) = ([0; 1500], 0_u64);
            while client.recv(&mut buffer).is_ok() {
                received += 1;
                if received.is_multiple_of(16) {
                    client.send(&[0x40; 35])?;
                }
            }
            Ok(())
        });
        stream(lab, far, near, 1250, 150_000).and(join(receiver))
    })
}

fn one_way_stream(lab: &Lab, tenant: &Tenant, address: IpAddr) -> Result<()> {
    let (near, far) = (SocketAddr::new(address, 5004), SocketAddr::new(Internet::facing(address), 5004));
    // With a socket there, the machine sends nothing at all, not even an error.
    let _receiver = sockets::udp((&tenant.machine.host, near), Some(far))?;
    // A full frame takes 1,538 bytes of the line.
    stream(lab, far, near, if address.is_ipv4() { 1472 } else { 1452 }, 950_000_000 / 8 / 1538)
}

fn stream(
    lab: &Lab,
    from: SocketAddr,
    to: SocketAddr,
    payload: usize,
    packets_per_second: u32,
) -> Result<()> {
    let wire = lab.inbound_wire()?;
    let frame = wire.ethernet.frame(&Packet::udp(from, to, &vec![0x40; payload]));
    wire.flood(Pace { packets_per_second, duration: Duration::from_secs(2) }, iter::repeat(&frame)).map(drop)
}
