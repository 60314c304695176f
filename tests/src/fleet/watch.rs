//! The traffic that goes through one router all through a drill, and the counts of what became of it.

use std::{
    iter,
    net::{IpAddr, Ipv4Addr, UdpSocket},
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use super::{Fleet, Node};
use crate::{Counter, Internet, Pace, Packet, Tenant, Wire, wait_until};

const ONE_FLOOD: Duration = Duration::from_secs(600);
const FLOOD_PER_SECOND: u32 = 15_000;
const OUTBOUND_PER_SECOND: u32 = 400;
/// What the kernel lets through of the flood when no daemon does anything about it, with its burst and error.
const CEILING_PER_SECOND: f64 = 5000.0 * 1.05;
const BURST: Duration = Duration::from_millis(100);
/// As long as a resolver waits.
const ANSWER_WITHIN: Duration = Duration::from_secs(5);

pub(super) struct Watch {
    name: String,
    /// How long its traffic can go on.
    longest: Duration,
    /// Odd while the daemon is meant to be dead.
    pub life: AtomicU64,
    pub answered: AtomicU64,
    pub flooded: AtomicU64,
    resolver: UdpSocket,
    asked_about: Ipv4Addr,
    inbound: (Wire, Vec<u8>),
    outbound: (Wire, Vec<Vec<u8>>),
    flood_passed: Counter,
    /// Mail that reached the internet from the tenant whose port 25 opens and closes, by family.
    pub mail: [Counter; 2],
    /// Likewise, from the tenant that never has a grant.
    pub forbidden_mail: Counter,
    /// All else that this one sends.
    pub metered: Counter,
}

impl Watch {
    /// `quiet` is a second tenant of the node's site.
    pub(super) fn new(fleet: &Fleet, node: &Node, quiet: &Tenant, longest: Duration) -> Result<Self> {
        let (router, tenant) = (fleet.router(node), &fleet.tenants[node.site]);
        let resolver = fleet.internet.host.enter(|| Ok(UdpSocket::bind((Internet::V4, 0))?))?;
        resolver.connect((router.address4, 53))?;
        resolver.set_read_timeout(Some(ANSWER_WITHIN))?;

        let [own4, own6] = tenant.lease.addresses();
        let inbound = Wire::new(&router.carrier, &router.uplink)?;
        let ntp = Packet::udp((Internet::V4, 123).into(), (own4, 4000).into(), &[0xd7; 48]);
        let ntp = inbound.ethernet.frame(&ntp);

        let wire = |tenant: &Tenant| Wire::new(&tenant.machine.port, &router.customer_port);
        let (outbound, other, quiet4) = (wire(tenant)?, wire(quiet)?, quiet.lease.address4());
        let syn = |from: IpAddr| Packet::syn((from, 40000).into(), (Internet::facing(from), 25).into());
        let web = Packet::udp((quiet4, 40000).into(), (Internet::V4, 443).into(), &[0; 20]);
        let frames = [(&outbound, syn(own4)), (&outbound, syn(own6)), (&other, syn(quiet4)), (&other, web)];
        let frames = frames.iter().map(|(wire, packet)| wire.ethernet.frame(packet)).collect();
        let mail = |from: String| Counter::inbound(&router.carrier, &format!("{from} tcp dport 25"));
        Ok(Self {
            name: router.host.name().to_owned(),
            longest,
            life: AtomicU64::new(0),
            answered: AtomicU64::new(0),
            flooded: AtomicU64::new(0),
            resolver,
            asked_about: quiet.lease.ipv4[0],
            inbound: (inbound, ntp),
            outbound: (outbound, frames),
            flood_passed: Counter::inbound(&router.uplink, "udp sport 123")?,
            mail: [mail(format!("ip saddr {own4}"))?, mail(format!("ip6 saddr {own6}"))?],
            forbidden_mail: mail(format!("ip saddr {quiet4}"))?,
            metered: Counter::inbound(&router.customer_port, "udp dport 443")?,
        })
    }

    /// One flood after another, until `stop` or the drill's longest time.
    fn floods(&self, packets_per_second: u32, stop: &AtomicBool) -> impl Iterator<Item = Pace> {
        let count = self.longest.as_secs().div_ceil(ONE_FLOOD.as_secs()) as usize;
        iter::repeat_n(Pace { packets_per_second, duration: ONE_FLOOD }, count)
            .take_while(|_| !stop.load(Relaxed))
    }

    pub(super) fn flood(&self, stop: &AtomicBool) -> Result<()> {
        let (wire, frame) = &self.inbound;
        let frames = iter::repeat(frame)
            .take_while(|_| !stop.load(Relaxed))
            .inspect(|_| _ = self.flooded.fetch_add(1, Relaxed));
        self.floods(FLOOD_PER_SECOND, stop).try_for_each(|pace| wire.flood(pace, frames.clone()).map(drop))
    }

    pub(super) fn send_mail(&self, stop: &AtomicBool) -> Result<()> {
        let (wire, frames) = &self.outbound;
        let frames = iter::repeat(frames).take_while(|_| !stop.load(Relaxed)).flatten();
        self.floods(OUTBOUND_PER_SECOND, stop).try_for_each(|pace| wire.flood(pace, frames.clone()).map(drop))
    }

    /// Asks for a PTR fifty times a second. A living daemon must answer each, and none may answer wrongly.
    pub(super) fn query(&self, stop: &AtomicBool) -> Result<()> {
        let [a, b, c, d] = self.asked_about.octets();
        let label = format!("{a}-{b}-{c}-{d}");
        // A header with one question, its name, and type PTR in class IN (RFC 1035, section 4.1).
        let mut query = vec![0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0];
        for part in format!("{d}.{c}.{b}.{a}.in-addr.arpa.").split('.') {
            query.extend(iter::once(part.len() as u8).chain(part.bytes()));
        }
        query.extend([0, 12, 0, 1]);
        let mut answer = [0; 512];
        while !stop.load(Relaxed) {
            let life = self.life.load(Relaxed);
            match self.resolver.send(&query).and_then(|_| self.resolver.recv(&mut answer)) {
                Ok(size) => {
                    let right = String::from_utf8_lossy(&answer[..size]).contains(&label);
                    ensure!(right, "{} answered {:02x?}", self.name, &answer[..size]);
                    self.answered.fetch_add(1, Relaxed);
                }
                Err(error) => {
                    let dead = life % 2 == 1 || life != self.life.load(Relaxed);
                    ensure!(dead, "{} did not answer a query: {error}", self.name);
                }
            }
            thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    /// Returns once a rule drops the flood. It is a single flow, so until then a router whose peer is silent would take it
    /// for a possible reply, and rightly let it pass.
    pub(super) fn await_rule(&self) -> Result<()> {
        wait_until("a rule against the flood", || {
            let (passed, sent) = (self.flood_passed.read()?.packets, self.flooded.load(Relaxed));
            thread::sleep(BURST);
            Ok(self.flooded.load(Relaxed) > sent && self.flood_passed.read()?.packets == passed)
        })
    }

    /// Starts to measure what passes of the flood. The result checks it.
    pub(super) fn gauge_flood(&self) -> Result<impl FnOnce() -> Result<()>> {
        let (start, before) = (Instant::now(), self.flood_passed.read()?.packets);
        Ok(move || {
            let passed = self.flood_passed.read()?.packets - before;
            let ceiling = CEILING_PER_SECOND * (start.elapsed() + BURST).as_secs_f64();
            ensure!(
                passed as f64 <= ceiling,
                "{} passed {passed} packets of a flood, over {ceiling}",
                self.name
            );
            Ok(())
        })
    }
}
