//! Floods and real traffic through the real packet logic and detector, and the routes and diversions that come of them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use glacis_lab::{Ethernet, Mac, Packet};
use glacis_model::rule::{Lift, RuleState};
use glacis_packet::{Captured, Role};
use glacis_wire::filter_state::{FilterEntry, FilterKey, LeaseState, LeasedAddress, Mode, Modes, SiteState};
use ipnet::IpNet;
use serde_json::json;

use super::{
    exports::{Exports, Routes},
    safety::Site,
};
use crate::{
    Config, Desired, Engine, HostRun, MapSizes, Now, Tables,
    uplinks::{
        config::{DivertConfig, FlowSpecConfig},
        divert::Diversions,
    },
};

const MACHINES: u8 = 40;
const SATURATED: Option<u64> = Some(50_000_000);

fn machine(number: u8, v6: bool) -> IpAddr {
    match v6 {
        true => Ipv6Addr::new(0x2001, 0xdb8, 0x100, u16::from(number) + 1, 0, 0, 0, 1).into(),
        false => Ipv4Addr::new(203, 0, 113, number + 1).into(),
    }
}

fn stranger(number: u32, near: IpAddr) -> IpAddr {
    let scattered = number.wrapping_mul(0x9e37_79b1) & 0x3f_ffff;
    match near.is_ipv6() {
        true => Ipv6Addr::new(0x3fff, (scattered >> 16) as u16, scattered as u16, 0, 0, 0, 0, 9).into(),
        false => Ipv4Addr::from_bits(0x6440_0000 | scattered).into(),
    }
}

fn lease(number: u8, modes: Modes) -> FilterEntry {
    let addresses = [(false, 32), (true, 64)].map(|(v6, length)| LeasedAddress {
        prefix: IpNet::new(machine(number, v6), length).unwrap().trunc(),
        smtp_open: false,
    });
    FilterEntry::Lease(LeaseState {
        id: format!("l{number}"),
        machine: format!("n{number}"),
        port_gbps: 1,
        addresses: addresses.to_vec(),
        vlan: None,
        macs: Vec::new(),
        next_hop4: None,
        next_hop6: None,
        modes,
    })
}

fn reply(number: u32, port: u16, to: IpAddr, bytes: usize) -> Packet {
    Packet::udp(
        (stranger(number, to), port).into(),
        (to, 1024 + number as u16 % 50_000).into(),
        &vec![0xd7; bytes],
    )
}

/// A DNS reply in two fragments.
fn long_reply(number: u32, to: IpAddr) -> Vec<Packet> {
    reply(number, 53, to, 2000).fragments(number as u16, &[1400])
}

/// The request that [`reply`] answers.
fn request(number: u32, port: u16, from: IpAddr, bytes: usize) -> Packet {
    Packet::udp(
        (from, 1024 + number as u16).into(),
        (stranger(number, from), port).into(),
        &vec![0x23; bytes],
    )
}

struct Router {
    engine: Engine,
    desired: Desired,
    exports: Exports,
    now: Now,
}

impl Router {
    fn new() -> Self {
        let config = Config { max_machines: 100, shared_flows: Some(1 << 14), ..Config::offline("ams") };
        let now = Now { ms: 1_000_000, ..Now::read() };
        let flowspec =
            FlowSpecConfig { bird: ([127, 0, 0, 1], 1179).into(), max_routes: 3, hold_seconds: 300 };
        let mut router = Self {
            engine: Engine::new(Tables::in_memory(MapSizes::new(&config, 1)).unwrap(), &config, now),
            desired: Desired::default(),
            exports: Exports::new(&flowspec),
            now,
        };
        for prefix in ["203.0.113.0/24", "2001:db8:100::/48"] {
            router.desired.put(FilterEntry::Pool { prefix: prefix.parse().unwrap() });
        }
        (0..MACHINES).for_each(|number| router.desired.put(lease(number, Modes::default())));
        router.put(FilterEntry::Site(SiteState { flow_salt: [1, 2, 3, 4], ..SiteState::default() }));
        router.wait(0);
        router
    }

    fn put(&mut self, entry: FilterEntry) {
        self.desired.put(entry);
        self.engine.apply(&self.desired, self.now).unwrap();
    }

    fn wait(&mut self, ms: u64) {
        self.now = self.now.plus(ms);
        self.engine.tables.hold_clock(self.now.ms);
        if self.now.ms.is_multiple_of(100) {
            self.engine.tick(self.now).unwrap();
        }
    }

    fn judge(&mut self, role: Role, packet: &Packet) {
        let mut frame = Ethernet::new(Mac([2; 6]), Mac([4; 6])).frame(packet);
        let outcome = HostRun::judge(&self.engine.tables, role, &mut Captured::whole(&mut frame));
        outcome.sample.iter().for_each(|sample| self.engine.observe(sample));
    }

    fn routes(&mut self, saturated_bps: Option<u64>) -> Routes {
        let site = Site { engine: &self.engine, desired: &self.desired, now: self.now.ms };
        self.exports.update(&site, saturated_bps)
    }

    fn texts(&mut self) -> Vec<String> {
        self.routes(None).keys().map(ToString::to_string).collect()
    }

    /// Sends 10,000 times `packets` in a second, which must make a rule. Returns the routes that stand then.
    fn flood(&mut self, saturated_bps: Option<u64>, packets: impl Fn(u32) -> Vec<Packet>) -> Vec<String> {
        for number in 0..10_000 {
            packets(number + 100).iter().for_each(|packet| self.judge(Role::Uplink, packet));
            if number % 10 == 9 {
                self.wait(1);
            }
            if number % 1000 == 999 {
                self.routes(saturated_bps);
            }
        }
        assert!(self.engine.detector.attacks().any(|attack| !attack.fingerprints.is_empty()));
        self.texts()
    }

    fn reflect(&mut self, port: u16, to: IpAddr) -> Vec<String> {
        self.flood(SATURATED, |number| vec![reply(number, port, to, 440)])
    }
}

#[test]
fn a_route_needs_a_saturated_uplink_and_outlasts_its_rule() {
    let (mut router, victim) = (Router::new(), machine(0, false));
    let flood = |number| vec![reply(number, 123, victim, 440)];
    assert!(router.flood(None, flood).is_empty());
    assert!(router.flood(Some(100_000_000_000), flood).is_empty(), "it is too small a part of that uplink");
    let expected = ["UDP from port 123 to 203.0.113.1/32, 468 bytes long"];
    assert_eq!(router.flood(SATURATED, flood), expected);
    router.wait(299_000);
    assert_eq!(router.engine.detector.attacks().count(), 0);
    assert_eq!(router.texts(), expected);
    router.wait(1000);
    assert!(router.texts().is_empty());
}

#[test]
fn asking_for_names_and_the_time_does_not_hold_a_route_back() {
    for v6 in [false, true] {
        let (mut router, victim) = (Router::new(), machine(0, v6));
        for (port, bytes) in [(123, 48), (53, 1200)] {
            router.judge(Role::Customer, &request(1, port, victim, 48));
            router.judge(Role::Uplink, &reply(1, port, victim, bytes));
        }
        assert_eq!(router.reflect(123, victim).len(), 1);
        assert_eq!(router.reflect(53, victim).len(), 1, "a whole DNS reply could be a real one");
        let routes = router.flood(SATURATED, |number| long_reply(number, victim));
        assert!(routes[1].starts_with("first fragments of UDP from port 53"), "{routes:?}");
        assert!(routes[2].starts_with("later fragments of UDP"), "{routes:?}");
        assert_eq!(router.reflect(11_211, victim), routes, "there are max_routes already");
    }
}

#[test]
fn an_address_whose_real_traffic_could_match_gets_no_route_for_three_hours() {
    for v6 in [false, true] {
        let (mut router, victim) = (Router::new(), machine(0, v6));
        for port in [11_211, 123, 53] {
            router.judge(Role::Customer, &request(1, port, victim, 228));
        }
        long_reply(1, victim).iter().for_each(|fragment| router.judge(Role::Uplink, fragment));
        router.wait(10_000_000);
        assert!(router.reflect(11_211, victim).is_empty() && router.reflect(123, victim).is_empty());
        assert!(router.flood(SATURATED, |number| long_reply(number, victim)).is_empty());
        assert_eq!(router.reflect(11_211, machine(1, v6)).len(), 1, "its neighbour has no such traffic");
        router.wait(2_000_000);
        assert_eq!(router.reflect(11_211, victim).len(), 1);
    }
}

#[test]
fn what_arrived_unasked_in_peace_holds_a_route_back_even_if_its_payload_differs() {
    let (mut router, victim) = (Router::new(), machine(0, false));
    router.judge(
        Role::Uplink,
        &Packet::udp((stranger(1, victim), 10_001).into(), (victim, 9).into(), &[1; 440]),
    );
    [100, 4000].into_iter().for_each(|ms| router.wait(ms));
    assert!(router.reflect(10_001, victim).is_empty());
}

#[test]
fn a_router_that_lacks_its_peers_flows_exports_nothing() {
    let mut router = Router::new();
    router.engine.tables.settings().has_peers.set(1);
    assert!(router.reflect(123, machine(0, false)).is_empty());
}

#[test]
fn whatever_would_have_held_a_route_back_withdraws_it() {
    let victim = machine(0, false);
    let monitor = Modes { ddos: Some(Mode::Monitor), ..Modes::default() };
    let allow = |port: u16| {
        let spec = json!({"action": "allow", "source_ports": {"first": port, "last": port}, "prefixes": ["192.0.2.1/32"]});
        let spec = serde_json::from_value(spec).unwrap();
        FilterEntry::Rule(RuleState {
            id: "a".into(),
            lease: Some("l0".into()),
            by_customer: true,
            spec,
            expires_at: None,
        })
    };
    type Change<'a> = &'a dyn Fn(&mut Router, String);
    let changes: [(&str, Change<'_>); 7] = [
        ("the lease's monitor mode", &|router, _| router.put(lease(0, monitor))),
        ("the site's", &|router, _| {
            router.put(FilterEntry::Site(SiteState { modes: monitor, ..SiteState::default() }))
        }),
        ("the router's", &|router, _| {
            let config = Config { mode: Mode::Monitor, ..router.engine.config.clone() };
            router.engine.configure(&config, router.now).unwrap();
        }),
        ("a lift", &|router, rule| {
            router.put(FilterEntry::Lift(Lift { rule, until: router.now.plus(60_000).wall }))
        }),
        ("a rule that allows", &|router, _| router.put(allow(1900))),
        ("a real flow", &|router, _| router.judge(Role::Customer, &request(1, 1900, victim, 100))),
        ("the lease's end", &|router, _| {
            router.desired.delete(&FilterKey::Lease("l0".into()));
            router.put(allow(9));
        }),
    ];
    for (what, change) in changes {
        let mut router = Router::new();
        router.put(allow(9));
        assert_eq!(router.reflect(1900, victim).len(), 1, "before {what}");
        let (_, rule) = router.routes(None).pop_first().unwrap();
        change(&mut router, rule);
        assert!(router.texts().is_empty(), "after {what}");
        let routes = router.reflect(1900, victim);
        assert_eq!(routes.len(), usize::from(what == "the lease's end"), "{routes:?} after {what}");
    }
}

#[test]
fn a_route_for_a_pool_must_spare_everyone_in_it() {
    let spread = |number: u32| {
        Vec::from_iter((0..3).map(|part| {
            reply(number * 3 + part, 11_211, machine(((number * 3 + part) % 40) as u8, false), 440)
        }))
    };
    let mut router = Router::new();
    assert_eq!(router.flood(SATURATED, spread), ["UDP from port 11211 to 203.0.113.0/24, 468 bytes long"]);
    router.put(FilterEntry::Reserved { prefix: "203.0.113.200/32".parse().unwrap() });
    assert!(router.texts().is_empty());
    router.desired.delete(&FilterKey::Reserved("203.0.113.200/32".parse().unwrap()));
    assert_eq!(router.flood(SATURATED, spread).len(), 1);
    router.judge(Role::Customer, &request(1, 11_211, machine(17, false), 100));
    assert!(router.flood(SATURATED, spread).is_empty());
}

#[test]
fn a_pool_is_diverted_after_a_wait_and_only_for_a_large_flood_that_is_being_dropped() {
    let config = DivertConfig { command: Vec::new(), timeout_seconds: 1, after_seconds: 1, hold_seconds: 60 };
    let (mut router, mut diversions) = (Router::new(), Diversions::new(&config));
    let mut pools = |router: &mut Router, saturated_bps| {
        router.reflect(123, machine(0, true));
        let site = Site { engine: &router.engine, desired: &router.desired, now: router.now.ms };
        Vec::from_iter(diversions.update(&site, saturated_bps).iter().map(ToString::to_string))
    };
    for saturated_bps in [SATURATED, None, SATURATED, Some(100_000_000_000)] {
        assert!(pools(&mut router, saturated_bps).is_empty(), "{saturated_bps:?}");
    }
    for saturated_bps in [SATURATED, None] {
        assert_eq!(pools(&mut router, saturated_bps), ["2001:db8:100::/48"]);
    }
    router.put(lease(0, Modes { ddos: Some(Mode::Monitor), ..Modes::default() }));
    (0..3).for_each(|_| assert!(pools(&mut router, SATURATED).is_empty()));
}

#[test]
fn a_flood_from_a_neighbour_is_neither_exported_nor_diverted() {
    let config = DivertConfig { command: Vec::new(), timeout_seconds: 1, after_seconds: 0, hold_seconds: 60 };
    let (mut router, mut diversions) = (Router::new(), Diversions::new(&config));
    for number in 0..10_000_u16 {
        let (from, to) = ((machine(1, false), 1900).into(), (machine(0, false), 1024 + number).into());
        router.judge(Role::Customer, &Packet::udp(from, to, &[0xd7; 440]));
        if number % 10 == 9 {
            router.wait(1);
        }
        if number % 1000 == 999 {
            assert!(router.routes(SATURATED).is_empty());
        }
    }
    assert!(
        router.engine.detector.attacks().any(|attack| !attack.outbound && !attack.fingerprints.is_empty())
    );
    let site = Site { engine: &router.engine, desired: &router.desired, now: router.now.ms };
    assert!(diversions.update(&site, SATURATED).is_empty());
}
