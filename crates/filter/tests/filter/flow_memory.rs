//! How many flows a machine can have, and what happens when it has more.

use glacis_filter::{Config, HostRun};
use glacis_lab::{Packet, Segment};
use glacis_packet::{Captured, Role};
use glacis_wire::filter_state::{FilterEntry, FilterKey, LeaseState};

use crate::{
    flows::{accept, connect, is_connected},
    rig::{ACK, Ends, FAMILIES, Router, SYN},
    site::{frame, lease, machine, site, stranger},
};

/// Long enough for the daemon to count the shared table twice.
fn let_the_daemon_count(router: &mut Router) {
    (0..130).for_each(|_| router.wait(100));
}

fn of_machine(number: u32, ends: Ends) -> Ends {
    Ends { near: (machine(number, ends.near.is_ipv6()), 443).into(), ..ends }
}

/// The share of 20,000 ACKs from strangers that the filter takes for known.
fn mistaken(router: &mut Router, number: u32) -> f64 {
    let forged = (0..20_000).map(|source| of_machine(number, Ends::new(3_000_000 + source, false)));
    forged.filter(|ends| is_connected(router, *ends)).count() as f64 / 20_000.0
}

#[test]
fn at_the_defaults_a_machine_keeps_a_million_connections_while_it_opens_100_000_flows_a_second() {
    let mut router = Router::with(Config::offline("ams"), site(2));
    let ends = Ends::new(0, false);
    // Building each frame anew would take most of the time, so the far end's address is written into these.
    let [mut data, mut reply, mut query, mut answer] =
        [ends.sent(ACK, 1, 1, b"x"), ends.received(ACK, 1, 1, b""), ends.udp_out(b"?"), ends.udp_in(b"!")]
            .map(|packet| frame(&packet));
    let run = |router: &Router, role, frame: &mut [u8], far: u32| {
        frame[if role == Role::Uplink { 26 } else { 30 }..][..4]
            .copy_from_slice(&(0x0a00_0000 + far).to_be_bytes());
        HostRun::judge(router.engine.tables(), role, &mut Captured::whole(frame)).known
    };
    (0..1_000_000).for_each(|far| _ = run(&router, Role::Customer, &mut data, far));
    // Each answer comes a second after its query.
    for far in 0..300_000 {
        run(&router, Role::Customer, &mut query, far);
        assert!(
            far < 100_000 || run(&router, Role::Uplink, &mut answer, far - 100_000),
            "the answer to query {far}"
        );
        router.skip(u64::from(far % 100 == 0));
    }
    assert!((0..1_000_000).all(|far| run(&router, Role::Uplink, &mut reply, far)));
    let flows = router.explain(ends.near.ip()).flows;
    assert_eq!((flows.unplaced, flows.unplaced_until), (0, None));
    assert_eq!(mistaken(&mut router, 0), 0.0);
}

#[test]
fn a_machine_that_outgrows_the_tables_is_not_taken_for_flooded_and_is_told_so() {
    for v6 in FAMILIES {
        let mut router = Router::new(1);
        (0..30_000).for_each(|number| accept(&mut router, Ends::new(number, v6)));
        // Three times the rate of a flood of ACKs, all from its real clients.
        let request = |number: u32| Ends::new(number % 30_000, v6).received(ACK, 9, 9, b"");
        assert_eq!(router.flood(Role::Uplink, 90_000, 1_000, request), 1.0);
        let explanation = router.explain(machine(0, v6));
        assert!(explanation.alarms.is_empty() && explanation.rules.is_empty(), "{explanation}");
        assert!(
            explanation.flows.unplaced > 15_000 && explanation.to_string().contains("OUTGROWN"),
            "{explanation}"
        );

        // Its other classes are still protected, and once those connections have expired all are.
        assert!(!router.knows(&Ends::new(40_000, v6).udp_in(b"")));
        router.skip(4 * 3_600_000);
        assert!(!is_connected(&mut router, Ends::new(1, v6)));
        assert_eq!(router.explain(machine(0, v6)).flows.unplaced_until, None);
    }
}

#[test]
fn a_machine_that_fills_the_shared_table_takes_neither_its_neighbours_own_share_nor_their_protection() {
    let mut router = Router::new(2);
    (0..30_000).for_each(|number| accept(&mut router, Ends::new(number, false)));
    let theirs = || (0..40).map(|number| of_machine(1, Ends::new(number, false)));
    theirs().for_each(|ends| connect(&mut router, ends));
    (30_000..40_000).for_each(|number| accept(&mut router, Ends::new(number, false)));
    assert!(theirs().all(|ends| is_connected(&mut router, ends)));
    assert_eq!((router.explain(machine(1, false)).flows.own, mistaken(&mut router, 1)), (40, 0.0));
}

#[test]
fn in_a_crowded_shared_table_only_the_largest_user_is_stopped() {
    let mut router = Router::new(2);
    (0..5_000).for_each(|number| accept(&mut router, Ends::new(number, false)));
    (0..600).for_each(|number| accept(&mut router, of_machine(1, Ends::new(number, false))));
    let_the_daemon_count(&mut router);
    let [large, small] = [0, 1].map(|number| router.explain(machine(number, false)).flows);
    assert!(large.at_quota && !small.at_quota && large.shared > 4_500, "{large:?} {small:?}");

    (5_000..15_000).for_each(|number| accept(&mut router, Ends::new(number, false)));
    (600..900).for_each(|number| accept(&mut router, of_machine(1, Ends::new(number, false))));
    let_the_daemon_count(&mut router);
    let [after, small] = [0, 1].map(|number| router.explain(machine(number, false)).flows);
    // It gains nothing, and gives back a little as the neighbour grows.
    assert!(
        (large.shared - 300..=large.shared).contains(&after.shared) && after.unplaced >= 10_000,
        "{after:?}"
    );
    assert!(small.own + small.shared as usize >= 895, "{small:?}");

    router.skip(4 * 3_600_000);
    let_the_daemon_count(&mut router);
    assert!(!router.explain(machine(0, false)).flows.at_quota);
}

#[test]
fn a_machine_that_fills_the_shared_table_between_two_counts_gives_back_the_excess_and_loses_no_connection() {
    let mut router = Router::new(2);
    let hogs = || (0..30_000).map(|number| Ends::new(number, false));
    hogs().for_each(|ends| _ = router.outbound(&ends.sent(ACK, 1, 1, b"x")));
    let_the_daemon_count(&mut router);
    let_the_daemon_count(&mut router);
    // The table has 12,288 ways for established flows, and is crowded at 4,096. Entries are taken back by chance,
    // so that 5,120 are left on average.
    assert!((4_700..=5_400).contains(&router.explain(machine(0, false)).flows.shared));
    assert!(hogs().all(|ends| is_connected(&mut router, ends)));

    let theirs = || (0..1_500).map(|number| of_machine(1, Ends::new(number, false)));
    theirs().for_each(|ends| connect(&mut router, ends));
    assert!(theirs().all(|ends| is_connected(&mut router, ends)));
    let (unplaced, mistaken) = (router.explain(machine(1, false)).flows.unplaced, mistaken(&mut router, 1));
    assert!(unplaced < 30 && mistaken < 0.02, "{unplaced} {mistaken}");
}

#[test]
fn one_machines_unplaced_flows_vouch_for_few_packets_of_another_that_has_some_too() {
    let mut router = Router::new(2);
    (0..30_000).for_each(|number| accept(&mut router, Ends::new(number, false)));
    let theirs = || (0..400).map(|number| of_machine(1, Ends::new(number, false)));
    theirs().for_each(|ends| connect(&mut router, ends));
    for _ in 0..2 {
        assert!(theirs().all(|ends| is_connected(&mut router, ends)));
        // Its own 90 or so unplaced flows mark a twelfth of the shared table, and the neighbour's all of it.
        let mistaken = mistaken(&mut router, 1);
        assert!(mistaken > 0.0 && mistaken < 0.15, "{mistaken}");
        let mut config = router.config.clone();
        config.max_machines += 50;
        router.grow(&config);
    }
}

#[test]
fn a_machine_that_has_outgrown_the_tables_keeps_its_connections_and_its_quota_in_new_maps() {
    for (own, shared) in [(512, 1 << 14), (2048, 1 << 16), (64, 1 << 14)] {
        let mut router = Router::new(2);
        let all = || (0..30_000).map(|number| Ends::new(number, false));
        all().take(5_000).for_each(|ends| accept(&mut router, ends));
        let_the_daemon_count(&mut router);
        all().skip(5_000).for_each(|ends| accept(&mut router, ends));

        let mut config = router.config.clone();
        (config.max_machines, config.flows_per_machine, config.shared_flows) = (150, Some(own), Some(shared));
        router.grow(&config);
        assert_eq!(all().filter(|ends| !is_connected(&mut router, *ends)).count(), 0, "{own}, {shared}");
        let flows = router.explain(machine(0, false)).flows;
        assert!(flows.at_quota && flows.shared > 4_500 && flows.unplaced_until.is_some(), "{flows:?}");
        assert!(!router.knows(&Ends::new(40_000, false).udp_in(b"")));
        assert_eq!(mistaken(&mut router, 1), 0.0);

        router.skip(4 * 3_600_000);
        let_the_daemon_count(&mut router);
        let flows = router.explain(machine(0, false)).flows;
        assert!(!flows.at_quota && flows.unplaced_until.is_none(), "{flows:?}");
    }
}

#[test]
fn a_flood_and_its_victims_answers_leave_nothing_in_the_shared_table() {
    let mut router = Router::new(1);
    let target = (machine(0, false), 443).into();
    let random = |number: u32| {
        Packet::udp((stranger(number, false), number as u16 | 0x8000).into(), target, &number.to_le_bytes())
    };
    router.flood(Role::Uplink, 80_000, 600, random);
    assert!(!router.explain(machine(0, false)).alarms.is_empty());
    for number in 0..5_000 {
        let ends = Ends::new(number, false);
        router.skip(1);
        assert_eq!(router.inbound(&ends.udp_in(b"?")), None);
        for answer in
            [ends.udp_out(b"!"), ends.sent(SYN | ACK, 5, 1, b""), ends.sent(Segment::RST, 1, 0, b"")]
        {
            router.outbound(&answer);
        }
    }
    assert!(!router.engine.tables().has_spilled(router.now));
}

#[test]
fn the_next_lease_of_an_address_inherits_no_flow_from_the_shared_table() {
    let mut router = Router::new(1);
    let all = || (0..2_000).map(|number| Ends::new(number, false));
    all().for_each(|ends| accept(&mut router, ends));
    router.desired.delete(&FilterKey::Lease("l0".into()));
    router.put(FilterEntry::Lease(LeaseState { id: "next".into(), ..lease(0) }));
    (2_000..4_000).for_each(|number| accept(&mut router, Ends::new(number, false)));
    assert!(!all().any(|ends| is_connected(&mut router, ends)));
}

#[test]
#[ignore = "needs root"]
fn the_kernel_spills_and_outgrows_as_the_host_does() {
    let mut router = Router::new(1).twinned();
    for number in 0..16_000 {
        let ends = Ends::new(number, number % 2 == 1);
        if number % 3 == 0 {
            connect(&mut router, ends)
        } else {
            accept(&mut router, ends)
        }
        router.outbound(&ends.udp_out(b"?"));
        if number % 7 == 0 {
            router.inbound(&ends.received(Segment::RST, 1, 0, b""));
        }
        router.skip(1);
    }
    router.assert_twins_have_the_same_flows(machine(0, false));
    // Only strangers meet the ceiling, so the twins' verdicts differ if one knows a flow that the other does not.
    let share =
        router.flood(Role::Uplink, 400_000, 150, |number| Ends::new(number % 60_000, false).udp_in(b"!"));
    assert!(share < 0.9, "{share}");
    router.assert_twins_counted_alike(1);
}

#[test]
fn a_machine_that_has_outgrown_the_tables_leaves_its_neighbour_room_for_flows_that_are_being_opened() {
    // Either way, two thirds of the shared table's 15,360 ways end up with no established flow.
    let forgotten = [5_300, 30_000].map(|connections| {
        let mut router = Router::new(2);
        (0..connections)
            .for_each(|number| _ = router.outbound(&Ends::new(number, false).sent(ACK, 1, 1, b"x")));
        (0..260).for_each(|_| router.wait(100));
        assert!(router.explain(machine(0, false)).flows.shared <= 5_400);

        let near = (machine(1, false), 40_000).into();
        let queries =
            || (0..1_500).map(|number| Ends { near, far: (crate::site::stranger(number, false), 53).into() });
        queries().for_each(|ends| _ = router.outbound(&ends.udp_out(b"?")));
        queries().filter(|ends| !router.knows(&ends.udp_in(b"an answer"))).count()
    });
    assert!(forgotten.iter().all(|count| *count < 30), "{forgotten:?} of 1,500 queries");
}
