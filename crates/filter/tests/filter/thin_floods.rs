//! Floods that are spread so thinly over a pool's machines that none of them has one.

use glacis_lab::{Packet, Segment};
use glacis_packet::{Role, reason::Reason};

use crate::{
    detection::linux_syn_between,
    rig::{ACK, Ends, FAMILIES, Router, SYN, noise},
    site::{machine, stranger},
};

const TARGETS: u32 = 60;

fn ends(number: u32, target: u32, v6: bool) -> Ends {
    let far = (stranger(number, v6), noise(number) as u16 | 0xe000).into();
    Ends { far, near: (machine(target, v6), 443).into() }
}

/// A packet of one of three kinds.
fn packet(kind: u32, number: u32, target: u32, v6: bool) -> Packet {
    let Ends { far, near } = ends(number, target, v6);
    let any_port = (near.ip(), (noise(number) >> 16) as u16).into();
    match kind {
        0 => linux_syn_between(number, Ends { far, near }),
        1 => Packet::udp(far, any_port, &noise(!number).to_be_bytes().repeat(1 + number as usize % 13)),
        _ => {
            let segment = Segment {
                sequence: number,
                window: 65_160,
                options: &[2, 4, 5, 180],
                ..Segment::new(SYN | ACK)
            };
            Packet::tcp((far.ip(), 443).into(), any_port, segment)
        }
    }
}

#[test]
fn a_thin_flood_that_looks_real_is_reported_and_held_and_the_pools_other_machines_are_not_touched() {
    for (v6, kinds) in FAMILIES
        .into_iter()
        .zip([[0..1, 1..2], [2..3, 0..3]])
        .flat_map(|(v6, kinds)| kinds.map(|kinds| (v6, kinds)))
    {
        let mut router = Router::new(TARGETS + 1);
        let flood = |number: u32| {
            let kind = kinds.start + number / TARGETS % kinds.len() as u32;
            packet(kind, number, number % TARGETS, v6)
        };
        router.flood(Role::Uplink, 180_000, 1_200, flood);
        let passed = router.flood(Role::Uplink, 180_000, 200, flood);
        assert!(passed < 0.15, "{kinds:?}: {passed}");
        let [report] = &router.engine.attack_reports(router.now)[..] else { panic!("not one report") };
        assert_eq!(
            (report.pool.map(|pool| pool.addr().is_ipv6()), report.vectors.len()),
            (Some(v6), kinds.len())
        );
        assert!(report.dropped_packets > 50_000, "{}", report.dropped_packets);
        assert!(report.peak_packets_per_second > 140_000, "{}", report.peak_packets_per_second);

        for kind in kinds.clone() {
            assert!((0..100).all(|number| router.inbound(&packet(kind, number, TARGETS, v6)).is_none()));
        }
        if kinds.contains(&0) {
            let client = packet(0, 7, 5, v6);
            assert_eq!(router.inbound(&client), Some(Reason::SynRetry));
            router.skip(1_000);
            assert_eq!(router.inbound(&client), None);
        }
        (0..320).for_each(|_| router.wait(100));
        let after = router.explain(machine(5, v6));
        assert!(after.alarms.is_empty() && after.rules.is_empty());
    }
}

#[test]
fn the_real_clients_of_many_machines_are_no_thin_flood() {
    let mut router = Router::new(TARGETS);
    // Each machine accepts 1,000 connections a second, and gets 1,000 one-way datagrams at a service's port.
    for number in 0..60_000 {
        let ends = ends(number, number % TARGETS, false);
        assert_eq!(router.inbound(&linux_syn_between(number, ends)), None);
        router.outbound(&ends.sent(SYN | ACK, 500, number + 1, b""));
        router.inbound(&ends.received(ACK, number + 1, 501, b""));
        assert_eq!(router.inbound(&ends.udp_in(&noise(number).to_be_bytes())), None);
        if number % 60 == 0 {
            router.wait(1);
        }
    }
    assert!(router.engine.attack_reports(router.now).is_empty());
}

#[test]
fn neither_is_the_internets_background_noise_at_a_large_pool() {
    let mut config = crate::rig::config();
    config.max_machines = 1_000;
    let mut router = Router::with(config, crate::site::site(1_000));
    assert_eq!(
        router.flood(Role::Uplink, 50_000, 2_000, |number| packet(0, number, number % 1_000, false)),
        1.0
    );
    assert!(router.engine.attack_reports(router.now).is_empty());
}
