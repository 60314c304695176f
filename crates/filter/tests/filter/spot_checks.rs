//! A busy machine's packets are looked up only now and then. That must hide no flood, signature, rule or reply.

use glacis_lab::{Packet, Segment};
use glacis_model::rule::Action;
use glacis_packet::{Role, class::Class, reason::Reason};
use glacis_wire::filter_state::FilterEntry;
use serde_json::json;

use crate::{
    ceilings::set_ceilings,
    flows::{connect, is_connected},
    rig::{ACK, Ends, FAMILIES, Router, SYN},
    rules::rule,
    site::{machine, stranger},
};

/// The most packets from one spot check to the next.
const LONGEST_GAP: u32 = 89;
const CLASSES: [Class; 2] = [Class::Tcp, Class::Udp];

/// A flow of which the machine is the client.
fn client(number: u32, v6: bool) -> Ends {
    Ends { near: (machine(0, v6), 40_000).into(), ..Ends::new(number, v6) }
}

fn data(ends: Ends, class: Class) -> Packet {
    if class == Class::Tcp { ends.received(ACK, 9, 9, b"data") } else { ends.udp_in(b"eight bytes") }
}

/// Sends 6 s of a download at 2,000 packets a second, and returns how many of the last 1,000 were looked up.
fn download(router: &mut Router, v6: bool, class: Class) -> usize {
    let ends = client(0, v6);
    if class == Class::Tcp {
        connect(router, ends);
    } else {
        router.outbound(&ends.udp_out(b"?"));
    }
    assert_eq!(router.flood(Role::Uplink, 2_000, 6_000, |_| data(ends, class)), 1.0);
    (0..1_000).filter(|_| router.knows(&data(ends, class))).count()
}

fn offered(router: &Router, class: Class) -> u32 {
    router.engine.offered("l0").unwrap().packets[class as usize]
}

#[test]
fn one_packet_in_64_of_a_download_is_looked_up_and_all_are_counted() {
    for (v6, class) in FAMILIES.into_iter().flat_map(|v6| CLASSES.map(|class| (v6, class))) {
        let mut router = Router::new(1);
        assert!((14..=17).contains(&download(&mut router, v6, class)), "{class:?}");
        let passed = router.engine.counts(Some("l0")).unwrap().traffic[usize::from(v6)].inbound.packets;
        assert_eq!((passed, offered(&router, class)), (13_000 + u64::from(class == Class::Tcp), 0));
    }
}

#[test]
fn unsolicited_packets_beside_a_download_are_estimated() {
    for class in CLASSES {
        let mut router = Router::new(1);
        download(&mut router, false, class);
        // Every fourth packet is a stranger's: 20,000 in all, at a twentieth of the ceiling.
        let mut number = 0;
        router.flood(Role::Uplink, 20_000, 4_000, |_| {
            number += 1;
            data(client(if number % 4 == 0 { number } else { 0 }, false), class)
        });
        assert!(
            (17_000..23_000).contains(&offered(&router, class)),
            "{class:?}: {}",
            offered(&router, class)
        );
        assert!((0..LONGEST_GAP).any(|_| !router.knows(&data(client(0, false), class))));
    }
}

#[test]
fn a_flood_that_begins_during_a_download_meets_its_ceiling_and_raises_an_alarm() {
    for (v6, class) in FAMILIES.into_iter().flat_map(|v6| CLASSES.map(|class| (v6, class))) {
        let mut router = Router::new(1);
        download(&mut router, v6, class);
        // The ceiling allows a burst of 10,000, and one source raises no alarm in the kernel.
        let burst = (1..=20_000).filter(|_| router.inbound(&data(client(1, v6), class)).is_none());
        assert!((10_000..10_600).contains(&burst.count()), "{class:?}");

        router.flood(Role::Uplink, 60_000, 500, |number| data(client(1 + number % 5_000, v6), class));
        assert!(router.explain(machine(0, v6)).alarms.iter().any(|alarm| alarm.class == class.name()));
        assert_eq!(download(&mut router, v6, class), 1_000, "under an alarm every packet is looked up");
    }
}

#[test]
fn a_ceiling_that_is_set_low_is_exact_at_once() {
    for class in CLASSES {
        let mut router = Router::new(1);
        download(&mut router, false, class);
        set_ceilings(&mut router, 0, 100);
        let passed =
            (1..=1_000).filter(|number| router.inbound(&data(client(*number, false), class)).is_none());
        assert_eq!(passed.count(), 10);
        assert_eq!(download(&mut router, false, class), 1_000);
    }
}

#[test]
fn the_reply_to_a_datagram_is_noticed_during_a_download() {
    for v6 in FAMILIES {
        let mut router = Router::new(1);
        download(&mut router, v6, Class::Udp);
        let queries = || (1..=200).map(|number| client(number, v6));
        queries().for_each(|ends| _ = router.outbound(&ends.udp_out(b"?")));
        router.flood(Role::Uplink, 2_000, 2_000, |_| data(client(0, v6), Class::Udp));
        assert!(queries().all(|ends| router.knows(&data(ends, Class::Udp))));
        // A flow that has gone both ways outlasts one that was only opened.
        queries().for_each(|ends| _ = router.outbound(&ends.udp_out(b"?")));
        router.skip(120_000);
        assert!(queries().all(|ends| router.knows(&ends.udp_in(b""))));
    }
}

#[test]
fn a_service_that_answers_has_each_request_looked_up_so_that_a_flood_cannot_become_known() {
    let mut router = Router::new(1);
    download(&mut router, false, Class::Udp);
    let clients = || (1..=3_000).map(|number| client(number, false));
    for ends in clients() {
        router.inbound(&data(ends, Class::Udp));
        router.outbound(&ends.udp_out(b"!"));
        router.skip(10);
    }
    // Only the first request went unseen, so only its answer is taken for a flow that the machine opened.
    assert!(clients().filter(|ends| router.knows(&ends.udp_in(b""))).count() <= 1);
}

/// A handshake whose last packet carries the request, as with HAProxy's `tcp-smart-connect`, or after a lost ACK.
/// Says whether the SYN passed.
fn accept_with_data(router: &mut Router, ends: Ends) -> bool {
    let syn = Segment { sequence: 7, window: 64_240, options: &[2, 4, 5, 180], ..Segment::new(SYN) };
    let passed = router.inbound(&Packet::tcp(ends.far, ends.near, syn)).is_none();
    if passed {
        router.outbound(&ends.sent(SYN | ACK, 500, 8, b""));
        router.inbound(&ends.received(ACK, 8, 501, b"request"));
    }
    passed
}

#[test]
fn a_handshake_that_ends_with_data_makes_a_known_connection_at_any_port() {
    for port in [443, 40_000] {
        let mut router = Router::new(1);
        download(&mut router, false, Class::Tcp);
        let clients = || {
            (1..=200).map(|number| Ends { near: (machine(0, false), port).into(), ..client(number, false) })
        };
        for ends in clients() {
            assert!(accept_with_data(&mut router, ends));
            // The server acknowledges the request, and has nothing to say yet.
            router.outbound(&ends.sent(ACK, 501, 15, b""));
            router.wait(5);
        }
        router.skip(70_000);
        assert!(clients().all(|ends| is_connected(&mut router, ends)), "{port}");
    }
}

#[test]
fn handshakes_that_end_with_data_are_no_syn_flood() {
    let mut router = Router::new(1);
    // 7,000 connections a second, each with a request and one segment that answers and closes.
    for number in 1..=10_000 {
        let ends = Ends::new(number, false);
        assert!(accept_with_data(&mut router, ends));
        router.outbound(&ends.sent(Segment::FIN | ACK, 501, 15, b"answer"));
        router.inbound(&ends.received(Segment::FIN | ACK, 15, 508, b""));
        router.outbound(&ends.sent(ACK, 508, 16, b""));
        router.wait(u64::from(number % 7 == 0));
    }
    assert!(router.engine.attack_reports(router.now).is_empty());
}

#[test]
fn rare_traffic_beside_a_download_is_seen_in_peace_and_so_not_dropped() {
    let report = |number: u32| {
        let from = (stranger(number, false), number as u16 | 0xc000).into();
        Packet::udp(from, (machine(0, false), 7777).into(), b"HELLO v1")
    };
    let (mut router, ends) = (Router::new(1), client(0, false));
    router.outbound(&ends.udp_out(b"?"));
    // A real client sends a report every 10 s, for a minute.
    for number in 1..=6 {
        router.flood(Role::Uplink, 500, 6_000, |_| ends.udp_in(b"eight bytes"));
        router.outbound(&ends.udp_out(b"ack"));
        router.inbound(&report(number));
        router.flood(Role::Uplink, 500, 4_000, |_| ends.udp_in(b"eight bytes"));
    }
    router.flood(Role::Uplink, 100_000, 500, report);
    assert_eq!(router.explain(machine(0, false)).rules[0].action, Action::Limit);
}

#[test]
fn signatures_port_25_and_rules_apply_to_every_segment_of_a_download() {
    for v6 in FAMILIES {
        let (mut router, Ends { near, far }) = (Router::new(2), client(0, v6));
        let from = |source| Packet::tcp(source, near, Segment { payload: b"data", ..Segment::new(ACK) });
        let loopback = if v6 { "[::1]:80" } else { "127.0.0.1:80" }.parse().unwrap();
        download(&mut router, v6, Class::Tcp);
        for (source, reason) in [
            (loopback, Reason::MartianSource),
            (near, Reason::SameAddress),
            ((machine(1, v6), 80).into(), Reason::OwnSource),
            ((far.ip(), 25).into(), Reason::Smtp),
        ] {
            for _ in 0..LONGEST_GAP {
                assert_eq!(router.inbound(&from(source)), Some(reason));
                assert_eq!(router.inbound(&from(far)), None);
            }
        }
        let spec = json!({"action": "drop", "prefixes": [ipnet::IpNet::from(far.ip())]});
        router.put(FilterEntry::Rule(rule("block", None, spec)));
        assert!((0..LONGEST_GAP).all(|_| router.inbound(&from(far)) == Some(Reason::OperatorRule)));
    }
}

#[test]
#[ignore = "needs root"]
fn the_kernel_skips_look_ups_and_estimates_as_the_host_does() {
    let mut router = Router::new(1).twinned();
    for (v6, class) in [(false, Class::Tcp), (true, Class::Udp)] {
        download(&mut router, v6, class);
        let passed =
            (1..=12_000).filter(|number| router.inbound(&data(client(*number, v6), class)).is_none());
        assert!(passed.count() < 11_000);
    }
    router.assert_twins_counted_alike(1);
}
