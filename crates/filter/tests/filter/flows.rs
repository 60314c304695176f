//! What makes a flow known, and what cannot take that away.

use glacis_lab::{Packet, Segment};
use glacis_packet::Role;

use crate::{
    rig::{ACK, Ends, FAMILIES, Router, SYN},
    site::machine,
};

const HOUR: u64 = 3_600_000;

pub(crate) fn connect(router: &mut Router, ends: Ends) {
    router.outbound(&ends.sent(SYN, 0, 0, b""));
    assert!(router.knows(&ends.received(SYN | ACK, 0, 1, b"")));
    router.outbound(&ends.sent(ACK, 1, 1, b""));
}

pub(crate) fn accept(router: &mut Router, ends: Ends) {
    router.inbound(&ends.received(SYN, 0, 0, b""));
    router.outbound(&ends.sent(SYN | ACK, 500, 1, b""));
    assert!(router.knows(&ends.received(ACK, 1, 501, b"")));
}

/// It asks with a bare ACK, because that is always looked up and a download's data is not.
pub(crate) fn is_connected(router: &mut Router, ends: Ends) -> bool {
    router.knows(&ends.received(ACK, 9, 9, b""))
}

#[test]
fn a_connection_idle_for_three_hours_is_still_known() {
    for v6 in FAMILIES {
        let mut router = Router::new(1);
        let (opened, accepted) = (Ends::new(1, v6), Ends::new(2, v6));
        connect(&mut router, opened);
        accept(&mut router, accepted);
        // The last packet comes too soon to renew the entry, which is the worst case.
        router.skip(600_000);
        router.outbound(&opened.sent(ACK, 1, 1, b"x"));
        router.skip(3 * HOUR);
        assert!(is_connected(&mut router, opened) && is_connected(&mut router, accepted));
        router.skip(HOUR);
        assert!(!is_connected(&mut router, opened));
    }
}

#[test]
fn a_victims_answers_make_nothing_known() {
    for v6 in FAMILIES {
        let mut router = Router::new(1);
        let ends = Ends::new(1, v6);
        let (protocol, kind) = if v6 { (58, 1) } else { (1, 3) };
        let unreachable = [&[kind, 3, 0, 0, 0, 0, 0, 0][..], &ends.udp_in(b"").bytes()].concat();
        for answer in [
            ends.sent(SYN | ACK, 500, 1, b""),
            ends.sent(Segment::RST, 1, 0, b""),
            ends.sent(ACK, 7, 7, b""),
            ends.sent(ACK, 7, 7, b""),
            Packet::new(ends.near.ip(), ends.far.ip(), protocol, unreachable),
        ] {
            assert_eq!(router.outbound(&answer), None);
            assert!(!is_connected(&mut router, ends) && !router.knows(&ends.udp_in(b"")), "{answer:?}");
        }
    }
}

#[test]
fn a_download_older_than_the_filter_is_learnt_from_its_acks() {
    let (mut router, ends) = (Router::new(1), Ends::new(1, false));
    router.outbound(&ends.sent(ACK, 7, 1_000, b""));
    router.outbound(&ends.sent(ACK, 7, 3_896, b""));
    assert!(is_connected(&mut router, ends));
}

#[test]
fn fragments_and_errors_of_a_known_flow_are_known() {
    for v6 in FAMILIES {
        let (mut router, ends) = (Router::new(1), Ends::new(1, v6));
        router.outbound(&ends.udp_out(b"query"));
        let (reply, other) = (ends.udp_in(&[0; 3000]), Ends::new(2, v6));
        assert!(reply.fragments(7, &[1000, 2000]).iter().all(|fragment| router.knows(fragment)));
        assert!(!router.knows(&reply.fragments(8, &[1000])[1]));
        // Strangers' stray fragments use up their ceiling, and one from a partner still gets in.
        let stray = |from: Ends| from.udp_in(&[0; 1100]).fragments(9, &[1000]).remove(1);
        assert!((0..200).any(|_| router.inbound(&stray(other)).is_some()));
        assert_eq!(router.inbound(&stray(ends)), None);
        router.skip(3_000);
        assert!(!router.knows(&reply.fragments(7, &[1000])[1]));

        let (protocol, kind) = if v6 { (58, [2, 0]) } else { (1, [3, 4]) };
        let too_big = |about: Ends| {
            let message = [&kind[..], &[0, 0, 0, 0, 5, 0], &about.udp_out(b"").bytes()].concat();
            Packet::new(Ends::new(3, v6).far.ip(), ends.near.ip(), protocol, message)
        };
        assert!(router.knows(&too_big(ends)) && !router.knows(&too_big(other)));
    }
}

/// Sets up flows of every kind, runs `stress`, and expects all of them and new outbound ones to be known.
fn assert_survives(stress: impl Fn(&mut Router, bool)) {
    for v6 in FAMILIES {
        let mut router = Router::new(2);
        let ends = |number: u32| Ends::new(1_000_000 + number, v6);
        let neighbour = Ends { near: (machine(1, v6), 443).into(), ..ends(0) };
        connect(&mut router, neighbour);
        for number in 0..100 {
            connect(&mut router, ends(number));
            accept(&mut router, ends(100 + number));
            router.outbound(&ends(number).udp_out(b""));
            router.inbound(&ends(number).udp_in(b""));
            router.outbound(&ends(number).udp_out(b""));
        }
        stress(&mut router, v6);
        assert!(is_connected(&mut router, neighbour));
        assert!((0..200).all(|number| is_connected(&mut router, ends(number))));
        assert!((0..100).all(|number| router.knows(&ends(number).udp_in(b""))));
        for number in 200..400 {
            router.outbound(&ends(number).udp_out(b"query"));
            assert!(router.knows(&ends(number).udp_in(b"reply")));
            connect(&mut router, ends(number));
            assert!(is_connected(&mut router, ends(number)));
        }
    }
}

#[test]
fn a_full_table_costs_established_and_new_outbound_flows_nothing() {
    assert_survives(|router, v6| {
        (0..20_000).for_each(|number| accept(router, Ends::new(number, v6)));
        assert!((0..20_000).all(|number| is_connected(router, Ends::new(number, v6))));
    });
}

#[test]
fn a_service_that_answers_forged_sources_costs_them_nothing_either() {
    assert_survives(|router, v6| {
        for number in 0..20_000 {
            let ends = Ends::new(number, v6);
            if router.judge(Role::Uplink, &mut crate::site::frame(&ends.udp_in(b"?"))).reasons.is_empty() {
                router.outbound(&ends.udp_out(b"!"));
            }
            assert!(number % 100 != 0 || !router.knows(&ends.udp_in(b"?")));
            router.skip(u64::from(number % 50 == 0));
        }
    });
}

#[test]
fn a_flow_from_outside_settles_once_it_has_lasted() {
    let (mut router, ends) = (Router::new(1), Ends::new(1, false));
    let exchange = |router: &mut Router| {
        let known = router.knows(&ends.udp_in(b"?"));
        router.outbound(&ends.udp_out(b"!"));
        router.wait(500);
        known
    };
    let known: Vec<bool> = (0..6).map(|_| exchange(&mut router)).collect();
    assert_eq!((&known[..3], known[5]), (&[false; 3][..], true));
}
