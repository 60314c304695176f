//! Drills that run on one router and on two: floods from inside the site, floods that look like real traffic, and real
//! traffic that looks like a flood.

use std::{
    net::{IpAddr, SocketAddr},
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};

use super::{
    Family,
    outcome::Window,
    routers::{Routers, flood, watch},
    senders,
    sockets::{self, carry},
};
use crate::{
    Connection, Flood, Greeter, Internet, Pace, Packet, Wire, connect,
    flood::{FLAT_OUT, Spread, Stamp, Stream, Vector, crowd_member, mix},
    wait_until,
};

/// The packets a second of a thin flood. A faster one would be a flood at each machine.
const THIN_RATE: u32 = 180_000;

pub struct Case {
    pub name: &'static str,
    /// It has no meaning on a single router.
    pub needs_a_peer: bool,
    /// Fails unless the filter does right, and says what it measured.
    run: fn(&mut Routers, Family) -> Result<String>,
}

const fn case(name: &'static str, run: fn(&mut Routers, Family) -> Result<String>) -> Case {
    Case { name, needs_a_peer: false, run }
}

pub static CASES: &[Case] = &[
    case("A machine floods its neighbour", from_a_neighbour),
    case("A machine scans the internet", senders::scan),
    case("A machine floods one host with SYNs", senders::syn_flood),
    case("A crawler whose connections are answered", senders::crawler),
    case("Lifelike SYNs over 60 machines", |routers, family| thin(routers, family, Vector::LifelikeSyn)),
    case("Random UDP over 60 machines", |routers, family| thin(routers, family, Vector::RandomUdp)),
    case("Reflected SYN-ACKs over 60 machines", |routers, family| thin(routers, family, Vector::SynAck)),
    case("One length and two constant bytes", two_bytes),
    case("New QUIC and WireGuard clients in a flood", new_clients),
    case("A stream's fragments out of order", reordered_fragments),
    case("A UDP service with 4,000 clients a second", udp_service),
    case("A flood at the router's own address", at_the_router),
    Case { needs_a_peer: true, ..case("An ACK flood while the peer is silent", silent_peer) },
];

impl Case {
    /// Builds a site of one router or two, and returns what was measured in it.
    pub fn drill(&self, family: Family, routers: u8) -> Result<String> {
        (self.run)(&mut Routers::start(routers)?, family)
    }
}

fn percent(window: Window) -> f64 {
    100.0 * window.passed as f64 / window.offered as f64
}

fn passed_of(window: Window) -> String {
    format!("{:.2}% of {:.0} kpps passed", percent(window), window.offered as f64 / window.seconds / 1000.0)
}

/// Runs `during` while the first `count` routers share a flood from the internet at these addresses.
fn from_outside<T>(
    routers: &Routers,
    count: usize,
    (vector, rate): (Vector, u32),
    targets: &[IpAddr],
    during: impl FnOnce() -> Result<T>,
) -> Result<T> {
    static AT_ONE: Flood = Flood::from_unique_sources(Spread::One);
    static OVER_A_SUBNET: Flood = Flood::from_unique_sources(Spread::Subnet);
    let shape = if vector == Vector::TwoBytes && targets[0].is_ipv6() { &OVER_A_SUBNET } else { &AT_ONE };
    let wires: Vec<&Wire> = routers.flooded[..count].iter().map(|(_, wire)| wire).collect();
    let streams: Vec<_> =
        wires.iter().map(|wire| Stream::new(shape, vector, &wire.ethernet, targets[0])).collect();
    let frame = |wire: usize, number| {
        let frame = streams[wire].frame(number);
        let [_, _, ..] = targets else { return frame };
        let mut stamp = Stamp::new(frame);
        stamp.set_destination(match targets[mix(number) as usize % targets.len()] {
            IpAddr::V4(address) => address.to_bits().into(),
            IpAddr::V6(address) => address.to_bits(),
        });
        stamp.into_frame()
    };
    flood(&wires, rate, frame, during)
}

/// Whether at most this percentage passed. A flood above `counted` packets a second counts as one of that rate, so that a faster
/// sender does not make the target easier.
fn is_held_to(window: Window, most: f64, counted: u32) -> bool {
    let offered = (window.offered as f64).min(f64::from(counted) * window.seconds);
    offered > 0.0 && window.passed as f64 <= offered * most / 100.0
}

/// Waits until the routers' uplinks for floods let at most this percentage through for a second.
fn held_to(routers: &Routers, most: f64, counted: u32) -> Result<Window> {
    let links: Vec<_> = routers.flooded.iter().map(|(link, _)| link).collect();
    let mut window = Window::default();
    wait_until(&format!("at most {most}% of the flood to pass"), || {
        window = watch(&links)?;
        Ok(is_held_to(window, most, counted))
    })
    .map(|()| window)
}

fn from_a_neighbour(routers: &mut Routers, family: Family) -> Result<String> {
    let Routers { victim, neighbour, .. } = &*routers;
    let (from, to) = (family.of(&neighbour.lease), family.of(&victim.lease));
    let (sender, receiver) =
        sockets::tcp((&neighbour.machine.host, (from, 0).into()), (&victim.machine.host, (to, 443).into()))?;
    let transfer = || (0..2_000).try_for_each(|_| carry(&sender, &receiver, 30_000));
    transfer()?;
    ensure!(routers.real_drops()? == 0, "the transfer between the machines lost packets");

    let port = &routers.gateway().customer_port;
    let wire = Wire::new(&neighbour.machine.port, port)?;
    let datagram =
        |number: u16| Packet::udp((from, 0xe000 | number).into(), (to, 27_015).into(), b"a flood of these");
    let frames: Vec<_> = (0..4096).map(|number| wire.ethernet.frame(&datagram(number))).collect();
    flood(
        &[&wire],
        FLAT_OUT,
        |_, number| frames[number as usize % frames.len()].clone(),
        || {
            for (tenant, direction) in [(victim, "inbound"), (neighbour, "outbound")] {
                routers.wait_for_report(&format!("an {direction} report"), |report| {
                    report["lease"] == tenant.lease.id.as_str() && report["direction"] == direction
                })?;
            }
            let window = watch(&[port])?;
            ensure!(is_held_to(window, 1.0, 100_000), passed_of(window));
            transfer().map(|()| passed_of(window))
        },
    )
}

fn thin(routers: &mut Routers, family: Family, vector: Vector) -> Result<String> {
    let targets = routers.lease_more(60, family)?;
    from_outside(routers, routers.flooded.len(), (vector, THIN_RATE), &targets, || {
        routers.wait_for_report("the pool's report", |report| report["pool"].is_string())?;
        let window = held_to(routers, 25.0, THIN_RATE)?;
        ensure!(
            routers.explain(0)?["alarms"] == serde_json::json!([]),
            "a machine that is not hit has an alarm"
        );
        Ok(passed_of(window))
    })
}

fn two_bytes(routers: &mut Routers, family: Family) -> Result<String> {
    let target = [family.of(&routers.victim.lease)];
    from_outside(routers, routers.flooded.len(), (Vector::TwoBytes, FLAT_OUT), &target, || {
        held_to(routers, 1.0, 120_000)
    })
    .map(passed_of)
}

fn new_clients(routers: &mut Routers, family: Family) -> Result<String> {
    const CLIENTS: u64 = 1_000;
    let (target, router) = (family.of(&routers.victim.lease), &routers.site.routers[0]);
    let wire = Wire::new(&router.carrier, &router.uplink)?;
    let hello = |number| {
        let (start, length): (&[u8], _) =
            if number % 2 == 0 { (&[0xc3, 0, 0, 0, 1], 1200) } else { (&[1, 0, 0, 0], 148) };
        let payload: Vec<u8> = start.iter().copied().chain([0x5a; 1200]).take(length).collect();
        let from = (crowd_member(target, 4_000_000 + number), 50_000).into();
        wire.ethernet.frame(&Packet::udp(from, (target, 443).into(), &payload))
    };
    from_outside(routers, routers.flooded.len(), (Vector::Udp443, FLAT_OUT), &[target], || {
        let window = held_to(routers, 25.0, 120_000)?;
        wire.flood(
            Pace { packets_per_second: 1_000, duration: Duration::from_secs(2) },
            (0..CLIENTS).map(hello),
        )?;
        let got_in = CLIENTS - routers.real_drops()?;
        ensure!(got_in * 100 >= CLIENTS * 95, "{got_in} of {CLIENTS} clients got in");
        Ok(format!("{got_in} of {CLIENTS} got in; {}", passed_of(window)))
    })
}

fn reordered_fragments(routers: &mut Routers, family: Family) -> Result<String> {
    let (target, router) = (family.of(&routers.victim.lease), &routers.site.routers[0]);
    let (near, far) = (SocketAddr::new(target, 5004), SocketAddr::new(Internet::facing(target), 5004));
    // With a socket there, the machine sends nothing at all, not even an error.
    let _receiver = sockets::udp((&routers.victim.machine.host, near), Some(far))?;
    let wire = Wire::new(&router.carrier, &router.uplink)?;
    let pieces = Packet::udp(far, near, &[7; 4000]).fragments(0, &[1448, 2896]);
    let stamps: Vec<_> = pieces.iter().rev().map(|piece| Stamp::new(wire.ethernet.frame(piece))).collect();
    let frames = (0..).map(|number: usize| {
        let mut stamp = stamps[number % 3].clone();
        stamp.set_id((number / 3) as u16);
        stamp.into_frame()
    });
    let sent = wire.flood(Pace { packets_per_second: 45_000, duration: Duration::from_secs(2) }, frames)?;
    // No alarm is no event to wait for. This is several of the detector's rounds.
    thread::sleep(Duration::from_millis(500));
    let (dropped, alarms) = (routers.real_drops()?, routers.explain(0)?["alarms"].take());
    ensure!(
        dropped == 0 && alarms == serde_json::json!([]),
        "{dropped} were dropped, with the alarms {alarms}"
    );
    Ok(format!("none of {} dropped, and no alarm", sent.packets))
}

/// Each client asks once, so with two routers the answers leave by one that has seen nothing of them.
fn udp_service(routers: &mut Routers, family: Family) -> Result<String> {
    let (machine, router) = (&routers.victim.machine, &routers.site.routers[0]);
    let service = SocketAddr::new(family.of(&routers.victim.lease), 123);
    let socket = sockets::udp((&machine.host, service), None)?;
    let wire = &Wire::new(&router.carrier, &router.uplink)?;
    let ask = |number| {
        wire.ethernet.frame(&Packet::udp(
            (crowd_member(service.ip(), number), 50_000).into(),
            service,
            &[0x23; 48],
        ))
    };
    let answered = thread::scope(|scope| {
        let pace = Pace { packets_per_second: 4_000, duration: Duration::from_secs(4) };
        let clients = scope.spawn(move || wire.flood(pace, (0..).map(ask)));
        let mut answered = 0;
        while !clients.is_finished() {
            if let Ok((_, client)) = socket.recv_from(&mut [0; 64]) {
                socket.send_to(&[0x24; 48], client)?;
                answered += 1;
            }
        }
        super::join(clients).map(|_| answered)
    })?;
    let (dropped, reports) = (routers.real_drops()?, routers.operator().get("/v1/attacks")?["items"].take());
    ensure!(answered > 12_000 && dropped == 0, "{answered} were answered, and {dropped} dropped");
    ensure!(reports == serde_json::json!([]), "it was reported: {reports}");
    Ok(format!("none of {answered} answers dropped, and no report"))
}

fn at_the_router(routers: &mut Routers, family: Family) -> Result<String> {
    const QUERY: &[u8] = b"\x12\x34\0\0\0\x01\0\0\0\0\0\0\x07example\x03org\0\0\x01\0\x01";
    let router = &routers.site.routers[0];
    let address = [router.address4.into(), router.address6.into()][family as usize];
    let carrier = |port| (&routers.internet.host, SocketAddr::new(Internet::facing(address), port));
    let (bfd, _bgp) =
        (sockets::udp((&router.host, (address, 3784).into()), None)?, Greeter::new(&router.host, 179)?);
    let hello = sockets::udp(carrier(49_152), Some(bfd.local_addr()?))?;
    let mut found = Vec::new();
    let name_server = sockets::udp((&router.host, (address, 53).into()), None)?;
    let resolver = sockets::udp(carrier(49_153), Some(name_server.local_addr()?))?;
    for (vector, name) in [(Vector::LifelikeSyn, "syn"), (Vector::RandomUdp, "udp")] {
        from_outside(routers, 1, (vector, FLAT_OUT), &[address], || {
            let window = held_to(routers, 25.0, 120_000)?;
            routers.wait_for_report("the router's report", |report| {
                report["pool"].is_string()
                    && report["vectors"].as_array().is_some_and(|all| all.contains(&name.into()))
            })?;
            for _ in 0..50 {
                let attempt =
                    connect(&routers.internet.host, Internet::facing(address), (address, 179).into())?;
                ensure!(attempt == Connection::Greeted, "a connection for BGP was {attempt:?}");
                for (from, to, datagram) in
                    [(&hello, &bfd, &[0x20; 24][..]), (&resolver, &name_server, QUERY)]
                {
                    let sender = from.send(datagram).and(from.local_addr())?;
                    wait_until(&format!("the datagram from {sender}"), || {
                        Ok(to.recv_from(&mut [0; 64]).is_ok_and(|(_, seen)| seen == sender))
                    })?;
                }
            }
            found.push(passed_of(window));
            Ok(())
        })?;
    }
    Ok(format!("SYNs: {}; UDP: {}; BGP, BFD and DNS got through", found[0], found[1]))
}

fn silent_peer(routers: &mut Routers, family: Family) -> Result<String> {
    routers.daemons[1].kill()?;
    let routers = &*routers;
    wait_until("the peer to be missed", || Ok(routers.explain(0)?["hears_peers"] == false))?;
    let target = family.of(&routers.victim.lease);
    routers.victim.machine.switch_port.shape(200)?;
    let download = |server| {
        let server = (&routers.internet.host, SocketAddr::new(Internet::server(target, server), 443));
        let (near, far) = sockets::tcp((&routers.victim.machine.host, (target, 0).into()), server)?;
        carry(&far, &near, 30_000).map(|()| (near, far))
    };
    let (near, far) = download(1)?;
    from_outside(routers, 1, (Vector::Ack, FLAT_OUT), &[target], || {
        let window = held_to(routers, 25.0, 120_000)?;
        (0..200).try_for_each(|_| carry(&far, &near, 30_000))?;
        (2..20).try_for_each(|server| download(server).map(drop))?;
        ensure!(routers.real_drops()? == 0, "real replies were dropped");
        Ok(format!("{}, and every real reply", passed_of(window)))
    })
}
