//! From a flood's first packet to standing down. The lab's drills cover every kind of flood on real packets.

use glacis_filter::Engine;
use glacis_lab::{Packet, Segment};
use glacis_model::rule::{Action, Lift};
use glacis_packet::{Role, reason::Reason};
use glacis_wire::filter_state::FilterEntry;

use crate::{
    rig::{ACK, Ends, Router, SYN, reflection},
    site::{machine, stranger},
};

fn attacked() -> Router {
    let mut router = Router::new(2);
    reflect(&mut router, 600);
    router
}

fn reflect(router: &mut Router, ms: u32) -> f64 {
    router.flood(Role::Uplink, 50_000, ms, |number| reflection(number, machine(0, false)))
}

pub(crate) fn linux_syn(number: u32, v6: bool) -> Packet {
    linux_syn_between(number, Ends::new(number, v6))
}

pub(crate) fn linux_syn_between(number: u32, Ends { near, far }: Ends) -> Packet {
    let segment = Segment { sequence: number, window: 64_240, options: &[2, 4, 5, 180], ..Segment::new(SYN) };
    Packet::tcp(far, near, segment)
}

#[test]
fn a_flood_is_fingerprinted_reported_and_forgotten() {
    let mut router = attacked();
    assert_eq!(reflect(&mut router, 400), 0.0);
    let [report] = &router.engine.attack_reports(router.now)[..] else { panic!("not one report") };
    assert_eq!((report.lease.as_deref(), report.ended_at), (Some("l0"), None));
    assert_eq!(report.vectors, ["ntp_reflection"]);
    assert!((49_000..=51_000).contains(&report.peak_packets_per_second), "{report:?}");
    assert_eq!(
        report.rules[0].text,
        "drop unsolicited UDP from port 123 to 198.18.0.1, 36 bytes long, TTL 64, payload starting d700 032a 0006 0048"
    );
    assert!(router.explain(machine(1, false)).alarms.is_empty());

    let flood_ended = router.now.wall;
    (0..320).for_each(|_| router.wait(100));
    let ended = router.engine.attack_reports(router.now)[0].ended_at.unwrap();
    assert!(ended.duration_since(flood_ended).abs().as_millis() <= 200);
    let explanation = router.explain(machine(0, false));
    assert!(explanation.alarms.is_empty() && explanation.rules.is_empty());
}

#[test]
fn with_the_daemon_dead_the_kernel_stands_down_by_itself() {
    let (mut router, packet) = (attacked(), reflection(1, machine(0, false)));
    router.skip(29_000);
    assert_eq!(router.inbound(&packet), Some(Reason::Fingerprint));
    router.skip(2_000);
    assert_eq!(router.inbound(&packet), None);
}

#[test]
fn a_new_daemon_goes_on_with_the_same_rule_and_report() {
    let mut router = attacked();
    let before = router.engine.attack_reports(router.now).remove(0);
    router.engine = Engine::new(router.engine.into_tables(), &router.config, router.now);
    assert_eq!(reflect(&mut router, 500), 0.0);
    let after = router.engine.attack_reports(router.now).remove(0);
    assert_eq!(
        (after.id, after.started_at, &after.rules[0].id),
        (before.id, before.started_at, &before.rules[0].id)
    );
    assert_eq!((after.rules.len(), after.dropped_packets), (1, before.dropped_packets + 25_000));
}

#[test]
fn a_lifted_rule_is_not_replaced_and_comes_back() {
    let mut router = attacked();
    let rule = router.explain(machine(0, false)).rules.remove(0).id;
    router.put(FilterEntry::Lift(Lift { rule, until: router.now.plus(1_000).wall }));
    reflect(&mut router, 300);
    assert!((0.09..0.11).contains(&reflect(&mut router, 700)), "only the ceiling applies");
    assert_eq!(reflect(&mut router, 100), 0.0);
}

#[test]
fn what_the_site_sees_in_peace_is_limited_and_not_dropped() {
    let game = |number, target| {
        Packet::udp(
            (stranger(number, false), number as u16 | 0xc000).into(),
            (target, 7777).into(),
            b"HELLO v1",
        )
    };
    for (seen_before, action) in [(false, Action::Drop), (true, Action::Limit)] {
        let mut router = Router::new(1);
        router.flood(Role::Uplink, u32::from(seen_before) * 10, 4_000, |number| {
            game(number, machine(0, false))
        });
        router.flood(Role::Uplink, 100_000, 500, |number| game(number, machine(0, false)));
        assert_eq!(router.explain(machine(0, false)).rules[0].action, action);
    }
}

#[test]
fn in_a_lifelike_syn_flood_a_client_gets_in_with_its_retransmission_once() {
    let mut router = Router::new(1);
    router.flood(Role::Uplink, 20_000, 600, |number| linux_syn(number, false));
    assert!(router.explain(machine(0, false)).rules.is_empty());
    let client = linux_syn(7, false);
    assert_eq!([router.inbound(&client), router.inbound(&client)], [Some(Reason::SynRetry); 2]);
    assert_eq!(router.flood(Role::Uplink, 20_000, 1_000, |number| linux_syn(number, false)), 0.0);
    assert_eq!([router.inbound(&client), router.inbound(&client)], [None, Some(Reason::SynRetry)]);
}

#[test]
fn syns_that_complete_are_no_flood() {
    let mut router = Router::new(1);
    for number in 0..15_000 {
        let ends = Ends::new(number, false);
        assert_eq!(router.inbound(&linux_syn(number, false)), None);
        router.outbound(&ends.sent(SYN | ACK, 500, number + 1, b""));
        router.inbound(&ends.received(ACK, number + 1, 501, b""));
        router.wait(u64::from(number % 15 == 0));
    }
    assert!(router.engine.attack_reports(router.now).is_empty());
}

#[test]
fn a_one_way_stream_is_a_flood_only_above_the_ports_speed() {
    let packet = Ends::new(1, false).udp_in(&[7; 1472]);
    for (rate, attacks) in [(80_000, 0), (100_000, 1)] {
        let mut router = Router::new(1);
        let passed = router.flood(Role::Uplink, rate, 600, |_| packet.clone());
        assert_eq!((router.engine.attack_reports(router.now).len(), passed == 1.0), (attacks, attacks == 0));
    }
}

#[test]
fn a_stream_whose_fragments_arrive_out_of_order_is_no_flood() {
    for (v6, size, cuts) in
        [(false, 2048, &[1480][..]), (true, 4000, &[1448, 2896]), (false, 3000, &[1000, 2000])]
    {
        let (mut router, datagram) = (Router::new(1), Ends::new(1, v6).udp_in(&vec![7; size]));
        let (mut pieces, mut id) = (Vec::new(), 0u16);
        let last_first = |_| {
            if pieces.is_empty() {
                id = id.wrapping_add(1);
                pieces = datagram.fragments(id, cuts);
            }
            pieces.pop().unwrap()
        };
        assert_eq!(router.flood(Role::Uplink, 45_000, 700, last_first), 1.0, "{size}");
        assert!(router.engine.attack_reports(router.now).is_empty(), "{size}");
    }
}

#[test]
fn streams_of_other_shapes_are_no_flood_either() {
    let near = Ends::new(0, false).near;
    let stream = |source, size| Packet::udp((stranger(source, false), 5004).into(), near, &vec![7; size]);
    let cameras: Vec<_> = (0..16).map(|source| stream(source, 1400)).collect();
    let pieces = stream(1, 2048).fragments(1, &[1480]);
    for (rate, packets) in [(96_000, vec![stream(1, 1200)]), (48_000, cameras), (98_000, pieces)] {
        let (mut router, mut packets) = (Router::new(1), packets.iter().cycle());
        assert_eq!(
            router.flood(Role::Uplink, rate, 600, |_| packets.next().unwrap().clone()),
            1.0,
            "at {rate}"
        );
        assert!(router.engine.attack_reports(router.now).is_empty(), "at {rate}");
    }
}

#[test]
fn a_stream_from_an_ephemeral_amplifier_port_meets_the_ceiling_and_no_more() {
    let packet = Packet::udp((stranger(1, false), 41_794).into(), Ends::new(0, false).near, &[7; 1208]);
    let mut router = Router::new(1);
    router.flood(Role::Uplink, 4_000, 1_500, |_| packet.clone());
    assert!((0.49..0.51).contains(&router.flood(Role::Uplink, 4_000, 1_000, |_| packet.clone())));
    assert!(router.engine.attack_reports(router.now).is_empty());
}

#[test]
fn one_origin_that_sends_to_many_machines_is_no_flood_over_their_pool() {
    let origin = stranger(1, false);
    let mut router = Router::new(50);
    let feed =
        |number| Packet::udp((origin, 5004).into(), (machine(number % 10, false), 9).into(), &[7; 1472]);
    assert_eq!(router.flood(Role::Uplink, 50_000, 700, feed), 1.0);
    assert_eq!(
        router.flood(Role::Uplink, 8_000, 1_000, |number| Packet::echo(
            origin,
            machine(number % 50, false),
            &[7; 56]
        )),
        1.0
    );
    assert!(router.engine.attack_reports(router.now).is_empty());
    // Reflection from many sources over the same machines is one.
    router.flood(Role::Uplink, 20_000, 700, |number| reflection(number, machine(number % 50, false)));
    assert_eq!(router.inbound(&reflection(1, machine(7, false))), Some(Reason::Fingerprint));
}
