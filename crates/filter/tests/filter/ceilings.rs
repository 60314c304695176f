//! The ceilings, which hold with no daemon.

use glacis_lab::Packet;
use glacis_model::rule::{LeasePolicy, Limit, TrafficClass};
use glacis_packet::reason::Reason;
use glacis_wire::filter_state::{FilterEntry, LeaseState, Mode, Modes};

use crate::{
    rig::{Router, reflection},
    site::{lease, machine, stranger},
};

/// How many packets pass in a second, after the burst is spent, out of 60,000.
fn passed_in_a_second(router: &mut Router, packet: &Packet) -> usize {
    let mut passed = |ms: u32| -> usize {
        let each_ms = |_| {
            router.skip(1);
            (0..60).filter(|_| router.inbound(packet).is_none()).count()
        };
        (0..ms).map(each_ms).sum()
    };
    passed(600);
    passed(1000)
}

#[track_caller]
fn assert_near(found: usize, expected: usize) {
    assert!(found.abs_diff(expected) * 100 <= expected, "{found} is not within 1% of {expected}");
}

#[test]
fn a_ceiling_is_in_packets_and_bytes_and_grows_with_the_port() {
    let mut router = Router::new(2);
    router.put(FilterEntry::Lease(LeaseState { port_gbps: 10, ..lease(1) }));
    assert_near(passed_in_a_second(&mut router, &reflection(1, machine(0, false))), 5_000);
    assert_near(passed_in_a_second(&mut router, &reflection(1, machine(1, true))), 50_000);
    // 20 Mbit/s of 1,000-byte frames.
    let large = Packet::udp((stranger(1, false), 53).into(), (machine(0, false), 9).into(), &[0; 958]);
    assert_near(passed_in_a_second(&mut router, &large), 2_500);
    assert_eq!(router.inbound(&large), Some(Reason::AmplifierCeiling));
    // Other classes, and the same machine's other family in them, are untouched.
    assert_eq!(router.inbound(&Packet::echo(stranger(1, true), machine(0, true), b"")), None);
}

/// Sets the ceilings of all of a machine's TCP and UDP to so many packets a second.
pub(crate) fn set_ceilings(router: &mut Router, number: u32, packets: u64) {
    let limit = Limit { packets_per_second: Some(packets), bits_per_second: None };
    let classes = [TrafficClass::Syn, TrafficClass::Tcp, TrafficClass::Amplifier, TrafficClass::Udp];
    let ceilings = classes.map(|class| (class, limit)).into();
    router.put(FilterEntry::Policy(LeasePolicy {
        lease: format!("l{number}"),
        ceilings,
        ..LeasePolicy::default()
    }));
}

#[test]
fn an_override_takes_the_ceilings_place() {
    let mut router = Router::new(1);
    let limit = Limit { packets_per_second: Some(30_000), bits_per_second: None };
    let ceilings = [(TrafficClass::Amplifier, limit)].into();
    router.put(FilterEntry::Policy(LeasePolicy { lease: "l0".into(), ceilings, ..LeasePolicy::default() }));
    assert_near(passed_in_a_second(&mut router, &reflection(1, machine(0, false))), 30_000);
}

#[test]
fn monitor_mode_counts_what_a_ceiling_would_drop() {
    let mut router = Router::new(1);
    let modes = Modes { ddos: Some(Mode::Monitor), ..Modes::default() };
    router.put(FilterEntry::Lease(LeaseState { modes, ..lease(0) }));
    assert_eq!(passed_in_a_second(&mut router, &reflection(1, machine(0, false))), 60_000);
    let counts = router.engine.counts(Some("l0")).unwrap();
    assert_eq!((counts.filtered.packets, counts.traffic[0].inbound.packets), (0, 96_000));
    assert_near(counts.monitored[Reason::AmplifierCeiling as usize] as usize, 96_000 - 8_500);
}
