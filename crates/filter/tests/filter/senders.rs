//! Machines that flood or scan, whether the internet or a neighbour.

use glacis_lab::Packet;
use glacis_model::rule::{Direction, LeasePolicy};
use glacis_packet::{Role, reason::Reason};
use glacis_wire::filter_state::{FilterEntry, SiteState};
use serde_json::json;

use crate::{
    flows::connect,
    rig::{ACK, Ends, FAMILIES, Router, SYN, noise},
    rules::rule,
    silent_peer::alone,
    site::machine,
};

/// From machine 0 to machine 1.
fn between_machines(port: u16, v6: bool) -> Ends {
    Ends { near: (machine(0, v6), port).into(), far: (machine(1, v6), 443).into() }
}

fn reports(router: &Router) -> Vec<(String, Direction, Vec<String>)> {
    let reports = router.engine.attack_reports(router.now).into_iter();
    reports.map(|report| (report.lease.unwrap(), report.direction, report.vectors)).collect()
}

#[test]
fn a_scan_or_flood_from_a_machine_is_limited_until_it_stops_and_its_real_flows_go_on() {
    for v6 in FAMILIES {
        let scan = |number| Ends::new(number, v6).sent(SYN, 0, 0, b"");
        let sweep = |number| Ends::new(number, v6).udp_out(b"?");
        let syn_flood = |number| {
            Ends { near: (machine(0, v6), number as u16).into(), ..Ends::new(1, v6) }.sent(SYN, 0, 0, b"")
        };
        let shapes: [(_, &dyn Fn(u32) -> Packet, _); 3] =
            [(3_000, &scan, "scan"), (3_000, &sweep, "scan"), (12_000, &syn_flood, "syn")];
        for (rate, packet, vector) in shapes {
            let (mut router, real) = (Router::new(1), Ends::new(4_000_000, v6));
            connect(&mut router, real);
            router.outbound(&real.udp_out(b"one way"));
            router.flood(Role::Customer, rate, 3_000, packet);
            let left = router.flood(Role::Customer, rate, 1_000, packet) * f64::from(rate);
            assert!((950.0..1_050.0).contains(&left), "{vector}: {left}");
            assert_eq!(reports(&router), [("l0".into(), Direction::Outbound, vec![vector.into()])]);

            assert!(router.engine.attack_reports(router.now)[0].dropped_packets >= u64::from(rate) - 1_050);
            assert!((0..200).any(|number| router.outbound(&packet(number)) == Some(Reason::OutboundFlood)));
            assert_eq!(router.outbound(&real.sent(ACK, 1, 1, b"data")), None);
            assert_eq!(router.outbound(&real.udp_out(b"one way")), None);
            router.skip(31_000);
            assert!((0..2_000).all(|number| router.outbound(&packet(number)).is_none()));
        }
    }
}

#[test]
fn the_limit_is_the_leases_own_or_else_the_sites() {
    for (of_lease, expected) in [(None, 300.0), (Some(2_000), 2_000.0), (Some(20_000), 5_000.0)] {
        let mut router = Router::new(1);
        let site = SiteState { flow_salt: [1, 2, 3, 4], ..SiteState::default() };
        router.put(FilterEntry::Site(SiteState { outbound_openings_per_second: Some(300), ..site }));
        router.put(FilterEntry::Policy(LeasePolicy {
            lease: "l0".into(),
            suspended: false,
            ceilings: Default::default(),
            outbound_openings_per_second: of_lease,
        }));
        let scan = |number| Ends::new(number, false).sent(SYN, 0, 0, b"");
        router.flood(Role::Customer, 5_000, 3_000, scan);
        let left = router.flood(Role::Customer, 5_000, 1_000, scan) * 5_000.0;
        assert!((left / expected - 1.0).abs() < 0.05, "{of_lease:?}: {left}");
        assert_eq!(reports(&router).is_empty(), expected == 5_000.0);
    }
}

/// Opens 5,000 connections a second to as many servers, of which a fifth are dead. Returns how many SYNs were dropped.
fn crawl(router: &mut Router, first: u32, seconds: u32) -> usize {
    let is_refused = |number: &u32| {
        let ends = Ends::new(*number, false);
        let is_refused = router.outbound(&ends.sent(SYN, 0, 0, b"")).is_some();
        if !is_refused && !noise(*number).is_multiple_of(5) {
            router.inbound(&ends.received(SYN | ACK, 0, 1, b""));
            router.outbound(&ends.sent(ACK, 1, 1, b""));
            router.outbound(&ends.sent(glacis_lab::Segment::RST, 1, 1, b""));
        }
        if number.is_multiple_of(5) {
            router.wait(1);
        }
        is_refused
    };
    (first..first + seconds * 5_000).filter(is_refused).count()
}

#[test]
fn a_crawler_is_left_alone_and_one_that_has_been_limited_is_let_go() {
    let mut config = crate::rig::config();
    (config.stand_down_seconds, config.shared_flows) = (2, Some(1 << 20));
    let mut router = Router::with(config, crate::site::site(1));
    assert_eq!((crawl(&mut router, 0, 4), reports(&router)), (0, vec![]));

    router.flood(Role::Customer, 5_000, 3_000, |number| Ends::new(number, true).sent(SYN, 0, 0, b""));
    assert!(crawl(&mut router, 100_000, 3) > 0);
    assert_eq!(crawl(&mut router, 200_000, 1), 0);
}

#[test]
fn a_udp_service_is_no_scan_under_an_allow_rule_or_with_a_silent_peer() {
    let mut allowed = Router::new(1);
    allowed.put(FilterEntry::Rule(rule("a", Some("l0"), json!({"action": "allow", "protocol": 17}))));
    for (mut router, sees_requests) in [(allowed, true), (alone(), false)] {
        for ends in (0..16_000).map(|number| Ends::new(number, false)) {
            assert!(!sees_requests || router.inbound(&ends.udp_in(b"?")).is_none());
            assert_eq!(router.outbound(&ends.udp_out(b"!")), None);
            router.wait(u64::from(ends.far.port().is_multiple_of(4)));
        }
        assert_eq!(reports(&router), []);
    }
}

#[test]
fn a_fast_one_way_stream_from_a_machine_is_reported_and_limits_nothing() {
    let mut router = Router::new(1);
    let packet = Ends::new(0, false).udp_out(&[7; 200]);
    assert_eq!(router.flood(Role::Customer, 60_000, 2_600, |_| packet.clone()), 1.0);
    assert_eq!(reports(&router).len(), 1);
    assert!((1..2_000).all(|number| router.outbound(&Ends::new(number, false).udp_out(b"?")).is_none()));
}

#[test]
fn a_flood_from_a_neighbour_is_dropped_and_both_machines_are_reported() {
    for v6 in FAMILIES {
        let datagram =
            |number| between_machines(noise(number) as u16 | 0xe000, v6).udp_out(b"a flood of these");
        let ack = |number| between_machines(noise(number) as u16, v6).sent(ACK, number, 1, b"");
        let shapes: [(&dyn Fn(u32) -> Packet, _, _); 2] = [(&datagram, "udp", 0.0), (&ack, "ack", 0.1)];
        for (packet, vector, allowed) in shapes {
            let mut router = Router::new(2);
            router.flood(Role::Customer, 100_000, 500, packet);
            assert!(router.flood(Role::Customer, 100_000, 200, packet) <= allowed, "{vector}");
            let report = |lease: &str, direction| (lease.to_owned(), direction, vec![vector.to_owned()]);
            assert_eq!(
                reports(&router),
                [report("l0", Direction::Outbound), report("l1", Direction::Inbound)]
            );
        }
    }
}

#[test]
fn a_transfer_between_two_machines_is_never_limited() {
    for v6 in FAMILIES {
        let (mut router, ends) = (Router::new(3), between_machines(40_000, v6));
        for packet in
            [ends.sent(SYN, 0, 0, b""), ends.received(SYN | ACK, 0, 1, b""), ends.sent(ACK, 1, 1, b"")]
        {
            assert_eq!(router.outbound(&packet), None);
        }
        // A third machine floods the receiver meanwhile, and the transfer runs at several times the port's speed.
        let third =
            |number| Ends { near: (machine(2, v6), number as u16).into(), ..ends }.sent(ACK, number, 1, b"");
        router.flood(Role::Customer, 60_000, 500, third);
        assert!(!router.explain(machine(1, v6)).alarms.is_empty());
        let transfer = [ends.sent(ACK, 1, 1, &[0; 1400]), ends.received(ACK, 1, 1401, b"")];
        assert_eq!(
            router.flood(Role::Customer, 600_000, 150, |number| transfer[number as usize % 2].clone()),
            1.0
        );
        assert!(reports(&router).iter().all(|(lease, ..)| lease != "l0"));
    }
}
