//! Desired state on its way into the maps.

use std::net::IpAddr;

use glacis_lab::{Ethernet, Mac, Packet};
use glacis_model::rule::LeasePolicy;
use glacis_packet::{Role, reason::Reason};
use glacis_wire::filter_state::{FilterEntry, FilterKey, LeaseState, Mode, Modes};

use crate::{
    rig::{Ends, Router, config},
    site::{ethernet, lease, machine, site, stranger},
};

fn from(source: IpAddr, port: u16) -> Packet {
    Packet::syn((source, 40_000).into(), (stranger(1, source.is_ipv6()), port).into())
}

#[test]
fn a_forged_packet_counts_against_its_sender_and_in_its_senders_mode() {
    let mut router = Router::new(2);
    let mut open = LeaseState { vlan: Some(101), ..lease(1) };
    open.addresses[0].smtp_open = true;
    router.put(FilterEntry::Lease(open));
    router.put(FilterEntry::Lease(LeaseState { vlan: Some(100), ..lease(0) }));
    let forged = |port| ethernet().tagged(100).frame(&from(machine(1, false), port));
    assert_eq!(router.reason(Role::Customer, &forged(80)), Some(Reason::SpoofedSource));
    let filtered = ["l0", "l1"].map(|lease| router.engine.counts(Some(lease)).unwrap().filtered.packets);
    assert_eq!(filtered, [1, 0]);

    let modes = Modes { source: Some(Mode::Monitor), ..Modes::default() };
    router.put(FilterEntry::Lease(LeaseState { vlan: Some(100), modes, ..lease(0) }));
    assert_eq!(router.reason(Role::Customer, &forged(80)), None);
    assert_eq!(router.reason(Role::Customer, &forged(25)), Some(Reason::Smtp));
}

#[test]
fn any_of_a_machines_macs_will_do() {
    let mut router = Router::new(1);
    let macs = ["02:00:00:00:00:07", "02:00:00:00:00:08"].map(|mac| mac.parse().unwrap()).to_vec();
    router.put(FilterEntry::Lease(LeaseState { macs, ..lease(0) }));
    let reasons = [[2, 0, 0, 0, 0, 7], [2, 0, 0, 0, 0, 8], [2, 0, 0, 0, 0, 9], [0; 6]].map(|mac| {
        router
            .reason(Role::Customer, &Ethernet::new(Mac(mac), Mac([2; 6])).frame(&from(machine(0, true), 80)))
    });
    assert_eq!(reasons, [None, None, Some(Reason::SpoofedSource), Some(Reason::SpoofedSource)]);
}

#[test]
fn the_operators_addresses_may_send_but_not_mail() {
    let mut config = config();
    config.infrastructure = vec!["192.0.2.0/30".parse().unwrap()];
    let mut router = Router::with(config, site(1));
    router.put(FilterEntry::Reserved { prefix: machine(50, false).into() });
    router.put(FilterEntry::Lease(LeaseState { next_hop4: "10.1.1.1".parse().ok(), ..lease(0) }));
    for source in ["192.0.2.3".parse().unwrap(), machine(50, false), "10.1.1.1".parse().unwrap()] {
        assert_eq!([80, 25].map(|port| router.outbound(&from(source, port))), [None, Some(Reason::Smtp)]);
    }
    for source in ["192.0.2.4".parse().unwrap(), machine(51, false)] {
        assert_eq!(router.outbound(&from(source, 80)), Some(Reason::SpoofedSource));
    }
}

#[test]
fn traffic_between_two_machines_counts_for_both() {
    let mut router = Router::new(2);
    router.outbound(&Packet::udp((machine(0, true), 9).into(), (machine(1, true), 9).into(), &[0; 38]));
    let [sender, recipient] = ["l0", "l1"].map(|lease| router.engine.counts(Some(lease)).unwrap().traffic[1]);
    assert_eq!((sender.outbound.bytes, sender.inbound.bytes, recipient.inbound.bytes), (100, 0, 100));
}

#[test]
fn the_next_lease_of_an_address_inherits_nothing() {
    let (mut router, ends) = (Router::new(1), Ends::new(1, false));
    router.outbound(&ends.udp_out(b""));
    router.desired.delete(&FilterKey::Lease("l0".into()));
    router.put(FilterEntry::Lease(LeaseState { id: "next".into(), ..lease(0) }));
    assert_eq!(router.engine.counts(Some("next")), Some(Default::default()));
    assert!(!router.knows(&ends.udp_in(b"")));
}

#[test]
fn a_lease_that_finds_no_room_is_not_cut_off() {
    let mut router = Router::new(400);
    let homeless =
        (0..400).find(|number| router.engine.counts(Some(&format!("l{number}"))).is_none()).unwrap();
    let source = machine(homeless, false);
    assert_eq!([80, 25].map(|port| router.outbound(&from(source, port))), [None, Some(Reason::Smtp)]);
}

#[test]
fn a_machine_with_a_new_nic_is_told_why_and_loses_nothing_in_monitor_mode() {
    let (mut router, ends) = (Router::new(1), Ends::new(1, false));
    let mut swapped = LeaseState { macs: vec!["02:00:00:00:00:77".parse().unwrap()], ..lease(0) };
    swapped.addresses[0].smtp_open = true;
    router.put(FilterEntry::Lease(swapped.clone()));
    assert_eq!(router.outbound(&ends.udp_out(b"")), Some(Reason::SpoofedSource));
    assert_eq!(router.explain(ends.near.ip()).drops[0].reason, "spoofed_source");

    swapped.modes.source = Some(Mode::Monitor);
    router.put(FilterEntry::Lease(swapped));
    assert_eq!([router.outbound(&ends.udp_out(b"")), router.outbound(&from(ends.near.ip(), 25))], [None; 2]);
    assert!(router.knows(&ends.udp_in(b"")));
}

#[test]
fn the_operators_addresses_are_no_way_round_port_25_or_a_suspension() {
    let json = serde_json::json!({"site": "ams", "max_machines": 9, "infrastructure_smtp": ["192.0.2.25"]});
    let mut router = Router::with(serde_json::from_value(json).unwrap(), site(1));
    router.put(FilterEntry::Lease(LeaseState { vlan: Some(100), ..lease(0) }));
    let on_vlan = |vlan, port| ethernet().tagged(vlan).frame(&from("192.0.2.25".parse().unwrap(), port));
    assert_eq!(
        [5, 100].map(|vlan| router.reason(Role::Customer, &on_vlan(vlan, 25))),
        [None, Some(Reason::Smtp)]
    );
    router.put(FilterEntry::Policy(LeasePolicy {
        lease: "l0".into(),
        suspended: true,
        ..LeasePolicy::default()
    }));
    assert_eq!(
        [5, 100].map(|vlan| router.reason(Role::Customer, &on_vlan(vlan, 80))),
        [None, Some(Reason::Suspended)]
    );
}
