//! Two routers at one site: the internet's packets come in by the first, and the machine's leave by the second.

use std::{
    net::{IpAddr, UdpSocket},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use glacis_lab::{
    Control, DEADLINE, Daemon, Download, Internet, Link, Pace, Packet, Segment, Site, Tenant, Version, Wire,
    create_site, wait_until,
};
use serde_json::{Value, json};

use crate::{
    floods::turn,
    last_release::{IdleFlows, drop_strangers},
};

const IN: usize = 0;
const OUT: usize = 1;

struct Pair {
    daemons: Vec<Daemon>,
    /// Each router's uplink for floods, so that every drop on `up0` is of real traffic, and its far end.
    flooded: Vec<(Link, Link)>,
    tenant: Tenant,
    control: Control,
    site: Site,
    internet: Internet,
}

impl Pair {
    fn start() -> Result<Self> {
        Self::running([Version::Current; 2])
    }

    fn running(versions: [Version; 2]) -> Result<Self> {
        let internet = Internet::new()?;
        let (site, control) = (Site::new(&internet, "ams", 0, 2)?, Control::start(&internet)?);
        let operator = &control.operator.0[0];
        let gateways = (site.routers[OUT].gateway4.into(), site.routers[OUT].gateway6.into());
        create_site(operator, "ams", gateways, &[site.pool4.to_string(), site.pool6.to_string()])?;
        site.routers[IN].host.link("peer").cable(&site.routers[OUT].host.link("peer"))?;
        let (mut daemons, mut flooded) = (Vec::new(), Vec::new());
        for (index, router) in site.routers.iter().enumerate() {
            router.host.link("peer").add_address(&format!("10.0.0.{index}/31"))?;
            let (uplink, carrier) = (router.host.link("up1"), internet.host.link(&format!("flood{index}")));
            uplink.cable(&carrier)?;
            uplink.shed("")?;
            let filter = format!(
                "[filter]\nsite = 'ams'\nuplinks = ['up0', 'up1']\ncustomer_ports = ['cust0']\nmax_machines = 10\n\
                 peers = ['10.0.0.{}:7946']",
                1 - index
            );
            daemons.push(control.node(&router.host, router.host.name(), "ams", 0, &filter)?);
            daemons[index].version = versions[index];
            daemons[index].start()?;
            flooded.push((uplink, carrier));
        }
        let (api, machine) = (operator.create_customer("acme")?, site.register(operator, "n1", json!({}))?);
        let lease = operator.create_lease("n1", "acme")?;
        site.configure(&machine, &lease)?;
        machine.switch_port.shape(200)?;
        control.operator.wait_for_nodes(2)?;
        let pair = Self { daemons, flooded, tenant: Tenant { machine, lease, api }, control, site, internet };
        pair.wait_for_peer(IN, true)?;
        pair.wait_for_peer(OUT, true)?;
        Ok(pair)
    }

    fn explain(&self, router: usize) -> Result<Value> {
        let command = format!("explain {} --json", self.tenant.lease.address4());
        Ok(serde_json::from_str(&self.daemons[router].run(&command)?.success()?)?)
    }

    fn wait_for_peer(&self, router: usize, heard: bool) -> Result<()> {
        wait_until("the routers' link to change", || Ok(self.explain(router)?["hears_peers"] == heard))
    }

    fn wait_for_alarm(&self, router: usize, class: &str) -> Result<()> {
        wait_until(&format!("an alarm for {class}"), || {
            Ok(self.explain(router)?["alarms"]
                .as_array()
                .into_iter()
                .flatten()
                .any(|alarm| alarm["class"] == class))
        })
    }

    /// Runs `during` while each of these routers is sent `rate` of the packets a second.
    fn flood(
        &self,
        routers: &[usize],
        rate: u32,
        packets: &[Packet],
        during: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let done = AtomicBool::new(false);
        let send = |router: usize| {
            let (uplink, carrier) = &self.flooded[router];
            let wire = Wire::new(carrier, uplink)?;
            let frames: Vec<_> = packets.iter().map(|packet| wire.ethernet.frame(packet)).collect();
            let pace = Pace { packets_per_second: rate, duration: DEADLINE * 2 };
            wire.flood(pace, frames.iter().cycle().take_while(|_| !done.load(Relaxed)))
        };
        thread::scope(|scope| {
            let senders: Vec<_> = routers.iter().map(|&router| scope.spawn(move || send(router))).collect();
            let outcome = during();
            done.store(true, Relaxed);
            senders.into_iter().try_for_each(|sender| sender.join().expect("a sender panicked").map(drop))?;
            outcome
        })
    }

    /// An ACK flood with no constant feature, and NTP reflection.
    fn attack(&self) -> Vec<Packet> {
        let victim = (self.tenant.lease.address4(), 443).into();
        let packets = (0..2000u16).map(|number| {
            let from = |port| ([198, 51, 100, 2 + (number % 250) as u8], port).into();
            if number % 5 == 0 {
                return Packet::udp(from(123), victim, &[0xd7; 48]);
            }
            let ack = Segment { sequence: number.into(), window: number, ..Segment::new(Segment::ACK) };
            Packet::tcp(from(1024 + number), victim, ack)
        });
        packets.collect()
    }

    fn download(&self, to: IpAddr, seconds: u32) -> Result<Download> {
        Download::start(&self.internet, 5201, &self.tenant.machine, to, &format!("--time {seconds}"))
    }

    /// Each query is from a new port, and each must be answered.
    fn look_up(&self, from: IpAddr) -> Result<()> {
        let server = self.internet.host.enter(|| Ok(UdpSocket::bind((Internet::facing(from), 53))?))?;
        server.set_read_timeout(Some(DEADLINE))?;
        self.tenant.machine.host.enter(|| {
            (0..200).try_for_each(|_| {
                let client = UdpSocket::bind((from, 0))?;
                client.set_read_timeout(Some(Duration::from_secs(10)))?;
                client.send_to(b"query", server.local_addr()?)?;
                server.send_to(&[1; 200], server.recv_from(&mut [0; 16])?.1)?;
                ensure!(client.recv(&mut [0; 512])? == 200);
                Ok(())
            })
        })
    }

    fn use_the_network(&self) -> Result<()> {
        for address in self.tenant.lease.addresses() {
            let download = self.download(address, 1)?;
            self.look_up(address)?;
            ensure!(download.finish()?.bytes > 0);
        }
        self.assert_nothing_real_was_dropped()
    }

    fn assert_nothing_real_was_dropped(&self) -> Result<()> {
        for router in &self.site.routers {
            assert_eq!(router.uplink.xdp_counts()?.dropped + router.customer_port.xdp_counts()?.dropped, 0);
        }
        Ok(())
    }
}

#[test]
#[ignore = "needs root"]
fn with_asymmetric_routing_real_traffic_loses_nothing() -> Result<()> {
    let _turn = turn();
    let mut pair = Pair::start()?;
    pair.use_the_network()?;
    assert_eq!(pair.explain(IN)?["alarms"], json!([]));
    let totals = |router| pair.explain(router).map(|mut explanation| explanation["ipv4"].take());
    assert_eq!(
        (&totals(IN)?["outbound"]["packets"], &totals(OUT)?["inbound"]["packets"]),
        (&json!(0), &json!(0))
    );
    wait_until("the API to add up both routers' counters", || {
        let reported = pair.control.operator.0[0].traffic(&pair.tenant.lease)?["totals"].take();
        let counted = |router, way: &str| -> Result<u64> {
            let explanation = pair.explain(router)?;
            Ok(["ipv4", "ipv6"].iter().filter_map(|family| explanation[family][way]["bytes"].as_u64()).sum())
        };
        Ok(reported["in_bytes"] == counted(IN, "inbound")?
            && reported["out_bytes"] == counted(OUT, "outbound")?)
    })?;

    for (dead, living) in [(IN, OUT), (OUT, IN)] {
        pair.daemons[dead].kill()?;
        pair.wait_for_peer(living, false)?;
        pair.use_the_network()?;
        assert_eq!(pair.explain(IN)?["alarms"], json!([]));
        pair.daemons[dead].start()?;
        pair.wait_for_peer(living, true)?;
    }
    pair.wait_for_peer(OUT, true)?;

    // A connection is known here a moment after it is opened there, so this one is opened before the flood.
    let download = pair.download(pair.tenant.lease.address4(), 4)?;
    wait_until("the download to run", || {
        Ok(pair.explain(IN)?["drops"] == json!([]) && download.is_under_way()?)
    })?;
    pair.flood(&[IN], 80_000, &pair.attack(), || {
        pair.wait_for_alarm(IN, "tcp")?;
        wait_until("a rule", || Ok(pair.explain(IN)?["rules"] != json!([])))?;
        pair.tenant.lease.addresses().into_iter().try_for_each(|address| pair.look_up(address))?;
        download.finish().map(drop)
    })?;
    assert!(pair.flooded[IN].0.xdp_counts()?.dropped > 0);
    pair.assert_nothing_real_was_dropped()
}

#[test]
#[ignore = "needs root"]
fn a_split_flood_is_seen_and_a_connection_outlives_a_router() -> Result<()> {
    let _turn = turn();
    let pair = Pair::start()?;
    let download = pair.download(pair.tenant.lease.address4(), 8)?;
    wait_until("the download to run", || download.is_under_way())?;
    // At each router that is 24,000 ACKs a second, and a flood begins at 30,000.
    pair.flood(&[IN, OUT], 30_000, &pair.attack(), || {
        [IN, OUT].into_iter().try_for_each(|router| pair.wait_for_alarm(router, "tcp"))?;
        wait_until("a rule", || Ok(pair.explain(IN)?["rules"] != json!([])))?;

        // The router that learnt of the connection fails, and the machine turns to the other.
        let failed = &pair.site.routers[OUT];
        failed.host.ip("link set dev peer down\nlink set dev cust0 down")?;
        pair.tenant.machine.route_outbound(&pair.site.routers[IN])?;
        pair.wait_for_peer(IN, false)?;
        let dropped = pair.flooded[IN].0.xdp_counts()?.dropped;
        wait_until("the rule to go on dropping", || {
            Ok(pair.flooded[IN].0.xdp_counts()?.dropped > dropped + 1000)
        })?;
        download.finish().map(drop)
    })?;
    pair.assert_nothing_real_was_dropped()
}

#[test]
#[ignore = "needs root and GLACIS_TEST_LAST_RELEASE"]
fn a_router_and_a_peer_of_the_last_release_know_each_others_flows() -> Result<()> {
    let mut pair = Pair::running([Version::LastRelease, Version::Current])?;
    let mut directions = Vec::new();
    // A router learns a flow from outbound packets alone, and all of these leave by its peer.
    for (learner, listener) in [(OUT, IN), (IN, OUT)] {
        pair.tenant.machine.route_outbound(&pair.site.routers[learner])?;
        pair.site.route_inbound(&pair.site.routers[listener])?;
        directions.push((learner, listener, IdleFlows::open(&pair.internet, &pair.tenant)?));
    }
    drop_strangers(&pair.control.operator.0[0], &pair.tenant.lease)?;
    pair.control.operator.wait_for_nodes(2)?;

    // First each router has the flows from its peer's updates, and then, with new maps, from a copy of its tables.
    for from_a_copy in [false, true] {
        for (learner, listener, flows) in &mut directions {
            if from_a_copy {
                pair.daemons[*listener].stop()?;
                pair.daemons[*listener].run("detach")?.success()?;
                pair.wait_for_peer(*learner, false)?;
                pair.daemons[*listener].start()?;
                pair.wait_for_peer(*learner, true)?;
                pair.wait_for_peer(*listener, true)?;
            }
            let router = &pair.site.routers[*listener];
            pair.tenant.machine.route_outbound(&pair.site.routers[*learner])?;
            pair.site.route_inbound(router)?;
            flows.assert_known(router)?;
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn no_flow_is_lost_when_the_sites_secret_is_rotated() -> Result<()> {
    let pair = Pair::start()?;
    let (operator, routers) = (&pair.control.operator.0[0], &pair.site.routers);
    let mut before = IdleFlows::open(&pair.internet, &pair.tenant)?;
    operator.post("/v1/sites/ams/secret/rotate", json!({}))?;
    pair.control.operator.wait_for_nodes(2)?;
    let again = operator.request("POST", "/v1/sites/ams/secret/rotate", json!({}))?;
    assert_eq!(again.problem(409)?, "rotated_lately");
    pair.wait_for_peer(IN, true)?;
    pair.wait_for_peer(OUT, true)?;

    let mut after = IdleFlows::open(&pair.internet, &pair.tenant)?;
    drop_strangers(operator, &pair.tenant.lease)?;
    pair.control.operator.wait_for_nodes(2)?;
    before.assert_known(&routers[IN])?;
    after.assert_known(&routers[IN])
}
