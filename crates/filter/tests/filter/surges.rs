//! The alarm that the kernel raises by itself, and the rule that follows it between two ticks.

use glacis_lab::Packet;
use glacis_packet::{Role, reason::Reason};

use crate::{
    detection::linux_syn,
    rig::{ACK, Ends, FAMILIES, Router, SYN, noise, reflection},
    site::{machine, stranger},
};

fn random_udp(number: u32, v6: bool) -> Packet {
    Packet::udp(
        Ends::new(number, v6).far,
        (machine(0, v6), noise(number) as u16).into(),
        &noise(number).to_be_bytes(),
    )
}

fn has_alarm(router: &Router, class: &str) -> bool {
    router.explain(machine(0, false)).alarms.iter().any(|alarm| alarm.class == class)
}

#[test]
fn with_no_daemon_a_flood_is_held_to_the_alarms_ceiling_within_10_ms_and_let_go_after_it() {
    for v6 in FAMILIES {
        let ack = |number| Ends::new(number, v6).received(ACK, number, 1, b"");
        let floods: [(_, &dyn Fn(u32) -> Packet, _); 4] = [
            ("udp", &|number| random_udp(number, v6), 20_000.0),
            ("tcp", &ack, 10_000.0),
            ("syn", &|number| linux_syn(number, v6), 20_000.0),
            ("icmp", &|number| Packet::echo(stranger(number, v6), machine(0, v6), b""), 2_000.0),
        ];
        for (class, packet, ceiling) in floods {
            let mut router = Router::new(2);
            router.has_daemon = false;
            router.flood(Role::Uplink, 200_000, 10, packet);
            assert!(has_alarm(&router, class) && router.explain(machine(1, v6)).alarms.is_empty(), "{class}");
            router.flood(Role::Uplink, 200_000, 50, packet);
            let passed = router.flood(Role::Uplink, 200_000, 80, packet) * 200_000.0;
            assert!((passed / ceiling - 1.0).abs() < 0.05, "{class}: {passed}");
            router.skip(60);
            assert!(!has_alarm(&router, class));
        }
    }
}

#[test]
fn syns_below_the_ceiling_raise_the_kernels_alarm_only_if_they_have_no_options() {
    let mut router = Router::new(1);
    router.has_daemon = false;
    assert_eq!(router.flood(Role::Uplink, 35_000, 2_000, |number| linux_syn(number, false)), 1.0);
    assert!(!has_alarm(&router, "syn"));
    router.flood(Role::Uplink, 35_000, 15, |number| Ends::new(number, false).received(SYN, number, 0, b""));
    assert!(has_alarm(&router, "syn"));
}

#[test]
fn with_no_daemon_a_lasting_syn_flood_brings_the_retry_test() {
    let mut router = Router::new(1);
    router.has_daemon = false;
    router.flood(Role::Uplink, 100_000, 200, |number| linux_syn(number, false));
    assert_eq!(router.inbound(&linux_syn(7, false)), Some(Reason::SynRetry));
    assert_eq!(router.flood(Role::Uplink, 100_000, 1_000, |number| linux_syn(number, false)), 0.0);
    assert_eq!(router.inbound(&linux_syn(7, false)), None);
}

#[test]
fn a_flood_has_its_rule_within_100_ms_wherever_it_falls_between_two_ticks() {
    for (v6, offset) in FAMILIES.into_iter().flat_map(|v6| [1, 33, 99].map(|offset| (v6, offset))) {
        let mut router = Router::new(1);
        router.wait(offset);
        router.flood(Role::Uplink, 150_000, 80, |number| reflection(number, machine(0, v6)));
        assert_eq!(router.inbound(&reflection(1, machine(0, v6))), Some(Reason::Fingerprint), "{offset}");
        assert_eq!(router.flood(Role::Uplink, 50_000, 700, |number| reflection(number, machine(0, v6))), 0.0);
        assert_eq!(router.engine.attack_reports(router.now)[0].vectors, ["ntp_reflection"]);
    }
}

#[test]
fn a_flood_over_a_pool_is_held_at_its_free_addresses_and_has_its_rule_as_fast() {
    for v6 in FAMILIES {
        let mut router = Router::new(50);
        let flood = |number| reflection(number, machine(number % 200, v6));
        router.flood(Role::Uplink, 200_000, 10, flood);
        assert_eq!(router.explain(machine(199, v6)).alarms[0].class, "amplifier");
        assert!(router.explain(machine(0, v6)).alarms.is_empty());
        router.flood(Role::Uplink, 200_000, 70, flood);
        assert_eq!(router.inbound(&reflection(1, machine(0, v6))), Some(Reason::Fingerprint));
    }
}

#[test]
fn a_passing_crowd_loses_nothing_and_is_not_reported() {
    for packet in [linux_syn, random_udp] {
        let mut router = Router::new(1);
        for _ in 0..5 {
            assert_eq!(router.flood(Role::Uplink, 200_000, 10, |number| packet(number, false)), 1.0);
            (0..500).for_each(|_| router.wait(1));
        }
        assert!(router.engine.attack_reports(router.now).is_empty());
    }
}

#[test]
fn a_rule_against_what_was_only_a_burst_is_gone_in_half_a_second_and_not_reported() {
    for offset in [1, 50, 90] {
        let mut router = Router::new(1);
        let flush = |number| Ends::new(number % 1_000, false).udp_in(b"counters of an agent");
        router.wait(offset);
        router.flood(Role::Uplink, 100_000, 80, flush);
        (0..600).for_each(|_| router.wait(1));
        assert_eq!((router.inbound(&flush(1)), router.engine.attack_reports(router.now).len()), (None, 0));
    }
}

#[test]
fn streams_in_bursts_raise_no_alarm_even_beside_many_clients() {
    let mut router = Router::new(1);
    let cameras: Vec<_> = (0..16).map(|source| Ends::new(source, false).udp_in(&[7; 1400])).collect();
    for frame in 0..30 {
        // 60,000 packets a second that come every 40 ms, and 10,000 from strangers.
        assert!((0..2_400).all(|number| router.inbound(&cameras[number % 16]).is_none()), "{frame}");
        assert_eq!(router.flood(Role::Uplink, 10_000, 40, |number| random_udp(number, false)), 1.0);
        assert!(!has_alarm(&router, "udp"));
    }
}

#[test]
#[ignore = "needs root"]
fn the_kernel_raises_its_alarm_as_the_host_does() {
    let mut router = Router::new(1).twinned();
    router.has_daemon = false;
    assert!(router.flood(Role::Uplink, 200_000, 25, |number| random_udp(number, true)) < 0.7);
    let hello = Ends::new(1, true).udp_in(&crate::openings::wireguard());
    assert!((0..100).all(|_| router.inbound(&hello).is_none()));
    router.assert_twins_counted_alike(1);
}
