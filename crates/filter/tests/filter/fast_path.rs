//! The fast path and its cache of connections must change nothing that the general path would decide or count.

use std::cell::RefCell;

use glacis_lab::Segment;
use glacis_packet::{Role, reason::Reason};
use glacis_wire::filter_state::{FilterEntry, FilterKey, LeaseState, Mode, Modes};
use ipnet::IpNet;
use proptest::prelude::*;
use serde_json::json;

use crate::{
    ceilings::set_ceilings,
    flows::{accept, connect, is_connected},
    properties::{Case, WITH_MAIL, check, mangled, plain},
    rig::{ACK, Ends, FAMILIES, Router, SYN, reflection},
    rules::rule,
    site::{lease, machine, stranger},
};

/// Four machines: one under attack, one bound to a VLAN, one in monitor mode, and one with rules. Their ceilings are so
/// low that packets meet them, and that no look-up is skipped.
fn varied_site(without_fast_path: bool) -> Router {
    let mut router = Router::new(4);
    router.without_fast_path = without_fast_path;
    router.put(FilterEntry::Lease(LeaseState { vlan: Some(1), ..lease(1) }));
    let modes = Modes { ddos: Some(Mode::Monitor), ..Modes::default() };
    router.put(FilterEntry::Lease(LeaseState { modes, ..lease(2) }));
    let listed = FAMILIES.map(|v6| IpNet::from(stranger(2, v6)));
    for (id, lease, spec) in [
        ("a", "l3", json!({"action": "drop", "prefixes": listed, "lengths": {"first": 0, "last": 90}})),
        ("b", "l3", json!({"action": "allow", "protocol": 17, "source_ports": {"first": 53, "last": 53}})),
        ("c", "l2", json!({"action": "drop", "prefixes": listed})),
    ] {
        router.put(FilterEntry::Rule(rule(id, Some(lease), spec)));
    }
    router.flood(Role::Uplink, 30_000, 700, |number| reflection(number, machine(0, false)));
    (0..4).for_each(|number| set_ceilings(&mut router, number, 4));
    router
}

#[test]
fn the_fast_path_decides_counts_and_learns_as_the_general_path_does() {
    let general = RefCell::new(varied_site(true));
    let frames = prop_oneof![4 => plain(&[53, 443]), 1 => plain(&[25, 123, 443]), 1 => mangled(WITH_MAIL)];
    // The rare long pauses let flows fall due and expire.
    let pauses = prop_oneof![5_000 => 0..2u64, 2 => 0..100_000u64, 1 => 0..3_000_000u64];
    let fast = check(60_000, (frames, pauses), varied_site(false), |fast, (Case { role, frame }, pause)| {
        let [ours, theirs] = [fast, &mut *general.borrow_mut()].map(|router| {
            router.wait(pause);
            let outcome = router.judge(role, &mut frame.clone());
            let sample = outcome.sample.map(|sample| (sample.class, sample.weight, sample.bytes));
            (outcome.verdict, outcome.reasons, sample)
        });
        assert_eq!(ours, theirs);
    });
    let general = general.into_inner();
    for number in 0..4 {
        let [ours, theirs] = [&fast, &general].map(|router| {
            let (lease, flows) = (format!("l{number}"), router.explain(machine(number, false)).flows);
            format!("{:?} {:?} {flows:?}", router.engine.counts(Some(&lease)), router.engine.offered(&lease))
        });
        assert_eq!(ours, theirs);
    }
    let dropped = |lease, reason: Reason| fast.engine.counts(Some(lease)).unwrap().dropped[reason as usize];
    for (lease, reason) in [
        ("l0", Reason::Fingerprint),
        ("l0", Reason::TcpCeiling),
        ("l1", Reason::SpoofedSource),
        ("l1", Reason::UdpCeiling),
        ("l3", Reason::OperatorRule),
    ] {
        assert!(dropped(lease, reason) > 0, "{reason:?} was not reached for {lease}");
    }
}

#[test]
fn a_busy_connection_is_renewed_and_then_lasts_three_idle_hours() {
    let mut router = Router::new(1);
    let all = || (0..200).map(|number| Ends::new(number, number % 2 == 1));
    all().for_each(|ends| connect(&mut router, ends));
    // The connections fall silent one after another, so one of them does at the worst moment before its renewal.
    for (step, last) in (0..).zip(all()) {
        all().skip(step).for_each(|ends| _ = router.outbound(&ends.sent(ACK, 1, 1, b"x")));
        router.skip(if step == 0 { 0 } else { 5_000 });
        assert!(is_connected(&mut router, last));
    }
    router.skip(3 * 3_600_000 - 199 * 5_000);
    for ends in all() {
        assert!(is_connected(&mut router, ends), "{}", ends.far);
        router.skip(if ends.far == Ends::new(0, false).far { 0 } else { 5_000 });
    }
}

#[test]
fn a_port_that_is_used_again_at_once_has_a_connection_that_lasts() {
    for (v6, open) in
        FAMILIES.into_iter().flat_map(|v6| [(v6, connect as fn(&mut Router, Ends)), (v6, accept)])
    {
        let (mut router, ends) = (Router::new(1), Ends::new(0, v6));
        for end in [Segment::FIN | ACK, Segment::RST] {
            open(&mut router, ends);
            router.outbound(&ends.sent(ACK, 1, 1, b"x"));
            router.outbound(&ends.sent(end, 2, 1, b""));
        }
        open(&mut router, ends);
        router.skip(3 * 3_600_000);
        assert!(is_connected(&mut router, ends));
    }
}

#[test]
fn a_forged_reset_does_not_shorten_a_busy_connections_life() {
    let (mut router, ends) = (Router::new(1), Ends::new(0, false));
    connect(&mut router, ends);
    router.outbound(&ends.sent(ACK, 1, 1, b"x"));
    router.inbound(&ends.received(Segment::RST, 7, 0, b""));
    router.outbound(&ends.sent(ACK, 2, 1, b"x"));
    assert_eq!(router.explain(ends.near.ip()).flows.own, 1);
}

#[test]
fn the_next_lease_of_an_address_inherits_no_cached_connection() {
    let (mut router, ends) = (Router::new(1), Ends::new(0, false));
    connect(&mut router, ends);
    router.outbound(&ends.sent(ACK, 1, 1, b"x"));
    router.desired.delete(&FilterKey::Lease("l0".into()));
    router.put(FilterEntry::Lease(LeaseState { id: "next".into(), ..lease(0) }));
    assert!(!is_connected(&mut router, ends) && !router.knows(&ends.received(SYN | ACK, 0, 1, b"")));
}
