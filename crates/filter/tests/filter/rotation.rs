//! The site's secret is rotated, and no known flow is lost. The routers' link has its own tests, in `src/peers`.

use glacis_filter::{Engine, MapSizes, Tables, inherit_flows};
use glacis_lab::{Packet, Segment};
use glacis_packet::{Role, class::Class, maps::FlowUpdate};
use glacis_wire::filter_state::{FORMER_SALT_LASTS, FilterEntry, FormerSalt, SiteState};

use crate::{
    flows::{accept, connect, is_connected},
    rig::{ACK, Ends, FAMILIES, Router, SYN, config, noise},
    silent_peer::alone,
    site::{frame, machine, site, stranger},
};

const HOUR: u64 = 3_600_000;
/// The secret that [`site`] has, and two later ones.
const FIRST: [u32; 4] = [1, 2, 3, 4];
const SECOND: [u32; 4] = [5, 6, 7, 8];
const THIRD: [u32; 4] = [9, 10, 11, 12];

fn secrets(router: &Router, flow_salt: [u32; 4], former: Option<[u32; 4]>) -> FilterEntry {
    let former_salt = former.map(|salt| FormerSalt { salt, rotated_at: router.now.wall });
    FilterEntry::Site(SiteState { flow_salt, former_salt, ..SiteState::default() })
}

fn set_secrets(router: &mut Router, flow_salt: [u32; 4], former: Option<[u32; 4]>) {
    router.put(secrets(router, flow_salt, former));
}

fn rotate(router: &mut Router) {
    set_secrets(router, SECOND, Some(FIRST));
}

fn exchange_datagrams(router: &mut Router, ends: Ends) {
    router.outbound(&ends.udp_out(b"?"));
    assert!(router.knows(&ends.udp_in(b"!")));
    router.outbound(&ends.udp_out(b"?"));
}

/// Whether the packets all pass while a flood of their kind is being dropped. Unlike [`Router::knows`], this asks
/// the kernel twin too, since only its verdicts can be seen.
fn pass_in_a_flood(router: &mut Router, of: &[Ends], packet: impl Fn(Ends) -> Packet) -> bool {
    let v6 = of[0].near.is_ipv6();
    let mut flood = (2_000_000..2_100_000).map(|number| packet(Ends::new(number, v6)));
    let mut flood_is_dropped = |router: &mut Router| router.inbound(&flood.next().unwrap()).is_some();
    while !(0..100).all(|_| flood_is_dropped(router)) {}
    of.iter().all(|ends| router.inbound(&packet(*ends)).is_none() && flood_is_dropped(router))
}

fn segment(ends: Ends) -> Packet {
    ends.received(ACK, 9, 9, b"")
}

fn datagram(ends: Ends) -> Packet {
    ends.udp_in(b"!")
}

/// Has a peer that still uses `salt` tell the router of a connection.
fn hear_of_a_connection(router: &mut Router, salt: [u32; 4], ends: Ends) {
    let mut peer = alone();
    set_secrets(&mut peer, salt, None);
    let updates = peer.judge(Role::Customer, &mut frame(&ends.sent(ACK, 1, 1, b"x"))).updates;
    let [FlowUpdate { kind: FlowUpdate::FLOW, value, .. }] = updates[..] else { panic!("{updates:?}") };
    let (word, tag_end) = (1_000 << 32 | 6 << 29 | (value % (1 << 29)), value >> 29 & 0x7ff);
    let message =
        format!(r#"{{"flows":{{"lease":"l0","flows":[{word}],"tag_ends":[{tag_end}],"copy":true}}}}"#);
    assert!(router.engine.hear_text("peer", message.as_bytes(), router.now));
}

/// There are more flows than a machine's own table holds, and the daemon does nothing but take the feed.
fn assert_no_flow_is_lost(mut router: Router, v6: bool) {
    router.has_daemon = false;
    let group = |first: u32| Vec::from_iter((first..first + 200).map(|number| Ends::new(number, v6)));
    let [idle, active, streams, listening] = [0, 1_000, 2_000, 3_000].map(group);
    idle.iter().for_each(|ends| accept(&mut router, *ends));
    active.iter().for_each(|ends| connect(&mut router, *ends));
    streams.iter().chain(&listening).for_each(|ends| exchange_datagrams(&mut router, *ends));
    assert!(pass_in_a_flood(&mut router, &active, segment));

    rotate(&mut router);
    // The machine sends each minute, and the last round is three hours after the idle connections' last packet.
    for minute in 0..=180 {
        if [0, 1, 2, 180].contains(&minute) {
            assert!(pass_in_a_flood(&mut router, &[&idle[..], &active].concat(), segment), "{minute}");
            assert!(pass_in_a_flood(&mut router, &streams, datagram), "{minute}");
            assert_eq!(pass_in_a_flood(&mut router, &listening, datagram), minute < 3);
        }
        if minute == 1 {
            router.restart();
            assert!(pass_in_a_flood(&mut router, &idle, segment));
            router.apply();
        }
        active.iter().for_each(|ends| assert_eq!(router.outbound(&ends.sent(ACK, 1, 1, b"")), None));
        streams.iter().for_each(|ends| assert_eq!(router.outbound(&ends.udp_out(b"?")), None));
        router.skip(if minute < 180 { 60_000 } else { 0 });
    }

    // Half of the idle connections wake up at the last moment.
    let (woken, expired) = idle.split_at(100);
    woken.iter().for_each(|ends| _ = router.outbound(&ends.sent(ACK, 1, 1, b"")));
    router.skip(FORMER_SALT_LASTS.as_millis() as u64 - 3 * HOUR);
    set_secrets(&mut router, SECOND, None);
    assert!(pass_in_a_flood(&mut router, &[woken, &active].concat(), segment));
    assert!(expired.iter().all(|ends| router.inbound(&segment(*ends)).is_some()));
}

#[test]
fn no_flow_is_lost_whether_it_is_active_or_idle() {
    FAMILIES.into_iter().for_each(|v6| assert_no_flow_is_lost(Router::new(1), v6));
}

#[test]
#[ignore = "needs root"]
fn the_kernel_loses_no_flow_either() {
    FAMILIES.into_iter().for_each(|v6| assert_no_flow_is_lost(Router::new(1).twinned(), v6));
}

/// Each of these begins under the former secret, and ends under the new one.
fn assert_what_is_under_way_is_finished(mut router: Router, v6: bool) {
    let [accepted, opened, asked, fragmented, served] = [1, 2, 3, 4, 5].map(|number| Ends::new(number, v6));
    router.inbound(&accepted.received(SYN, 0, 0, b""));
    router.outbound(&accepted.sent(SYN | ACK, 500, 1, b""));
    router.outbound(&opened.sent(SYN, 0, 0, b""));
    router.outbound(&asked.udp_out(b"?"));
    router.outbound(&fragmented.udp_out(b"?"));
    let fragments = fragmented.udp_in(&[0; 3000]).fragments(7, &[1000, 2000]);
    assert!(router.knows(&fragments[0]));
    router.inbound(&served.udp_in(b"?"));

    rotate(&mut router);
    assert!(pass_in_a_flood(&mut router, &[accepted], |ends| ends.received(ACK, 1, 501, b"")));
    assert!(pass_in_a_flood(&mut router, &[opened], |ends| ends.received(SYN | ACK, 0, 1, b"")));
    // An answer is still not taken for a flow that the machine has opened.
    router.outbound(&served.udp_out(b"!"));
    assert!(!router.knows(&served.udp_in(b"?")));
    assert!(pass_in_a_flood(&mut router, &[asked], datagram));
    assert!(pass_in_a_flood(&mut router, &[fragmented], |ends| {
        ends.udp_in(&[0; 1100]).fragments(7, &[1000]).remove(1)
    }));
    assert!(router.knows(&fragments[2]));
    let (protocol, kind) = if v6 { (58, [2, 0]) } else { (1, [3, 4]) };
    assert!(pass_in_a_flood(&mut router, &[asked], |about| {
        let message = [&kind[..], &[0, 0, 0, 0, 5, 0], &about.udp_out(b"").bytes()].concat();
        Packet::new(stranger(9, v6), about.near.ip(), protocol, message)
    }));

    // A partner's stray fragment is in the class `udp`, whose ceiling has room again.
    router.skip(3_000);
    assert!(pass_in_a_flood(&mut router, &[asked], |ends| {
        ends.udp_in(&[0; 1100]).fragments(8, &[1000]).remove(1)
    }));
    // The handshake's event has expired, and the connection has not.
    router.skip(HOUR);
    assert!(pass_in_a_flood(&mut router, &[accepted], |ends| ends.received(ACK, 1, 501, b"")));
}

#[test]
fn handshakes_requests_and_fragments_that_are_under_way_are_finished() {
    FAMILIES.into_iter().for_each(|v6| assert_what_is_under_way_is_finished(Router::new(1), v6));
}

#[test]
#[ignore = "needs root"]
fn the_kernel_finishes_what_is_under_way_too() {
    FAMILIES.into_iter().for_each(|v6| assert_what_is_under_way_is_finished(Router::new(1).twinned(), v6));
}

#[test]
fn the_former_secret_is_of_no_use_once_the_feed_has_dropped_it() {
    let (mut router, ends) = (Router::new(1), [1, 2].map(|number| Ends::new(number, false)));
    rotate(&mut router);
    router.wait(FORMER_SALT_LASTS.as_millis() as u64);
    hear_of_a_connection(&mut router, FIRST, ends[0]);
    hear_of_a_connection(&mut router, SECOND, ends[1]);
    assert_eq!(ends.map(|ends| is_connected(&mut router, ends)), [true, true]);
    set_secrets(&mut router, SECOND, None);
    assert_eq!(ends.map(|ends| is_connected(&mut router, ends)), [false, true]);
}

#[test]
fn a_router_that_starts_during_a_rotation_knows_its_peers_idle_flows() {
    let (mut desired, ends) = (site(1), Ends::new(1, true));
    desired.put(secrets(&Router::new(1), SECOND, Some(FIRST)));
    let mut router = Router::with(config(), desired);
    hear_of_a_connection(&mut router, FIRST, ends);
    assert!(is_connected(&mut router, ends));
    set_secrets(&mut router, SECOND, None);
    assert!(!is_connected(&mut router, ends));
}

#[test]
fn a_daemon_that_was_dead_for_a_whole_rotation_keeps_the_flows_that_the_kernel_has_learnt() {
    for (salt, former) in [(SECOND, None), (THIRD, Some(SECOND))] {
        let (mut router, [idle, late]) = (Router::new(1), [1, 2].map(|number| Ends::new(number, false)));
        router.skip(5 * HOUR);
        connect(&mut router, idle);
        router.restart();
        set_secrets(&mut router, salt, former);
        router.wait(HOUR);
        router.restart();
        set_secrets(&mut router, salt, None);
        let mut larger = config();
        larger.max_machines += 50;
        router.grow(&larger);
        router.wait(2 * HOUR);
        assert!(is_connected(&mut router, idle));

        // The rotation then ends with no further word from the feed.
        router.skip(HOUR);
        hear_of_a_connection(&mut router, FIRST, late);
        assert!(is_connected(&mut router, late));
        router.wait(0);
        assert!(!is_connected(&mut router, late));
    }
}

#[test]
fn maps_that_are_built_anew_under_another_secret_keep_the_flows() {
    let (mut router, ends) = (Router::new(1), Ends::new(1, false));
    connect(&mut router, ends);
    let tables = Tables::in_memory(MapSizes::new(&router.config, 1)).unwrap();
    let former = std::mem::replace(&mut router.engine, Engine::new(tables, &router.config, router.now));
    set_secrets(&mut router, SECOND, None);
    inherit_flows(router.engine.tables(), former.tables(), router.now);
    router.wait(3 * HOUR);
    assert!(is_connected(&mut router, ends));
}

#[test]
fn a_flow_that_has_moved_takes_one_entry_and_the_peers_are_told_once() {
    let mut router = alone();
    let all = || (0..2_000).map(|number| Ends::new(number, false));
    all().for_each(|ends| connect(&mut router, ends));
    rotate(&mut router);
    for told in [2, 0] {
        for ends in all() {
            let outcome = router.judge(Role::Customer, &mut frame(&ends.sent(ACK, 1, 1, b"")));
            assert_eq!(outcome.updates.len(), told);
        }
    }
    (0..130).for_each(|_| router.wait(100));
    let flows = router.explain(machine(0, false)).flows;
    assert_eq!((flows.own + flows.shared as usize, flows.unplaced_until), (2_000, None));
    assert!(all().all(|ends| is_connected(&mut router, ends)));
}

#[test]
fn a_machine_that_has_outgrown_the_tables_loses_no_flow() {
    let mut router = Router::new(1);
    let all = || (0..20_000).map(|number| Ends::new(number, false));
    let streams = || all().take(300);
    streams().for_each(|ends| exchange_datagrams(&mut router, ends));
    all().for_each(|ends| accept(&mut router, ends));
    (0..130).for_each(|_| router.wait(100));
    assert!(router.explain(machine(0, false)).flows.at_quota);

    rotate(&mut router);
    assert!(all().all(|ends| is_connected(&mut router, ends)));
    all().for_each(|ends| _ = router.outbound(&ends.sent(ACK, 1, 1, b"")));
    router.skip(10_000);
    assert!(all().all(|ends| is_connected(&mut router, ends)));
    streams().for_each(|ends| _ = router.outbound(&ends.udp_out(b"?")));
    router.skip(100_000);
    assert!(streams().all(|ends| router.knows(&ends.udp_in(b"!"))));

    router.skip(2 * HOUR);
    all().for_each(|ends| _ = router.outbound(&ends.sent(ACK, 1, 1, b"x")));
    router.skip(2 * HOUR);
    set_secrets(&mut router, SECOND, None);
    assert!(all().all(|ends| is_connected(&mut router, ends)));
}

#[test]
fn a_download_that_has_only_spot_checks_is_not_taken_for_unsolicited() {
    let mut router = Router::new(1);
    let ends = Ends { near: (machine(0, false), 40_000).into(), ..Ends::new(1, false) };
    connect(&mut router, ends);
    let data = ends.received(ACK, 1, 1, &[0; 1400]);
    router.flood(Role::Uplink, 20_000, 600, |_| data.clone());
    assert!((0..3).any(|_| !router.knows(&data)), "the look-ups are not being skipped");
    rotate(&mut router);
    assert_eq!(router.flood(Role::Uplink, 200_000, 200, |_| data.clone()), 1.0);
    assert_eq!(router.engine.offered("l0").unwrap().packets[Class::Tcp as usize], 0);
}

#[test]
fn replies_that_were_familiar_while_a_peer_is_silent_stay_so() {
    let (mut router, download) = (alone(), Ends::new(4_000_000, false).received(ACK, 1, 1, b"x"));
    let flood = |number: u32| {
        let Ends { near, far } = Ends::new(number, false);
        Packet::tcp(far, near, Segment { window: noise(number) as u16, ..Segment::new(ACK) })
    };
    assert_eq!(router.inbound(&download), None);
    router.flood(Role::Uplink, 100_000, 400, flood);
    rotate(&mut router);
    assert!(router.flood(Role::Uplink, 100_000, 100, flood) < 0.15);
    assert!((0..1_000).all(|_| router.inbound(&download).is_none()));
}
