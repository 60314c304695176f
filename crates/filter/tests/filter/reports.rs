//! What an attack's report says of the flood: its addresses, sources, ports, bytes, mode and sample.

use glacis_filter::Engine;
use glacis_lab::Packet;
use glacis_model::breakdown::{AttackMode, PortCount, PrefixCount, Transport};
use glacis_packet::Role;
use glacis_wire::{
    attack::AttackReport,
    filter_state::{FilterEntry, LeaseState, Mode, Modes},
};
use pcap_file::pcap::PcapReader;

use crate::{
    rig::{Ends, FAMILIES, Router, SYN, config, reflection},
    site::{frame, lease, machine, stranger},
};

fn the_report(router: &Router) -> AttackReport {
    let [report] = router.engine.attack_reports(router.now).try_into().unwrap();
    report
}

fn reflect(router: &mut Router, ms: u32) -> f64 {
    router.flood(Role::Uplink, 20_000, ms, |number| reflection(number, machine(0, false)))
}

fn prefixes(counts: &[PrefixCount]) -> Vec<String> {
    counts.iter().map(|count| count.prefix.to_string()).collect()
}

fn ports(counts: &[PortCount]) -> Vec<(Transport, u16)> {
    counts.iter().map(|count| (count.protocol, count.port)).collect()
}

#[test]
fn a_report_names_what_stands_out_and_not_what_is_random() {
    for (v6, heavy, network, own) in [
        (false, "192.0.2.77", "192.0.2.0/24", "198.18.0.1/32"),
        (true, "2001:db8:f:1::77", "2001:db8:f::/48", "2001:db8:100:1::/64"),
    ] {
        let mut router = Router::new(2);
        // Half comes from one host, and half from everywhere.
        router.flood(Role::Uplink, 30_000, 1_500, |number| {
            let source = if number % 2 == 0 { heavy.parse().unwrap() } else { stranger(number, v6) };
            Packet::udp((source, 123).into(), (machine(0, v6), number as u16).into(), &[7; 8])
        });
        let breakdown = the_report(&router).breakdown;
        assert_eq!(prefixes(&breakdown.addresses), [own]);
        assert_eq!(prefixes(&breakdown.top_networks), [network]);
        assert_eq!(ports(&breakdown.top_source_ports), [(Transport::Udp, 123)]);
        assert_eq!(breakdown.top_destination_ports, []);
        let (all, top) = (breakdown.addresses[0].packets, breakdown.top_networks[0].packets);
        assert!(
            (36_000..=45_000).contains(&all) && (all * 4..all * 6).contains(&(top * 10)),
            "{breakdown:?}"
        );
    }
}

#[test]
fn each_vector_has_frames_in_the_sample_however_late_or_small() {
    const PORTS: [u16; 8] = [19, 53, 123, 161, 389, 1900, 11_211, 111];
    let mut router = Router::new(1);
    for (earlier, late) in PORTS.into_iter().zip(PORTS.into_iter().skip(1)) {
        router.flood(Role::Uplink, 20_000, 600, |number| {
            let port = if number % 4 == 0 { late } else { earlier };
            Packet::udp((stranger(number, false), port).into(), (machine(0, false), 9).into(), &[7; 200])
        });
    }
    let report = the_report(&router);
    let file = hex::decode(&report.sample).unwrap();
    let (mut reader, mut sampled) = (PcapReader::new(&file[..]).unwrap(), Vec::new());
    while let Some(frame) = reader.next_packet() {
        sampled.push(u16::from_be_bytes(frame.unwrap().data()[34..36].try_into().unwrap()));
    }
    assert_eq!(report.vectors.len(), PORTS.len());
    assert_eq!(PORTS.map(|port| sampled.iter().filter(|seen| **seen == port).count()), [12; 8]);
}

#[test]
fn dropped_bytes_outlast_a_restart_and_new_maps() {
    let mut router = Router::new(1);
    let size = frame(&reflection(0, machine(0, false))).len() as u64;
    reflect(&mut router, 600);
    let before = the_report(&router).dropped_packets;
    router.engine = Engine::new(router.engine.into_tables(), &router.config, router.now);
    reflect(&mut router, 300);
    let mut larger = config();
    larger.max_machines *= 2;
    router.grow(&larger);
    reflect(&mut router, 300);
    let report = the_report(&router);
    assert_eq!(report.dropped_packets, before + 12_000);
    assert_eq!(report.breakdown.dropped_bytes, Some(report.dropped_packets * size));
    assert_eq!(report.breakdown.mode, Some(AttackMode::Enforce));
}

#[test]
fn a_monitored_flood_says_so_and_claims_no_drops() {
    let mut router = Router::new(1);
    let modes = Modes { ddos: Some(Mode::Monitor), ..Modes::default() };
    router.put(FilterEntry::Lease(LeaseState { modes, ..lease(0) }));
    assert_eq!(reflect(&mut router, 800), 1.0);
    let report = the_report(&router);
    assert_eq!((report.breakdown.mode, report.breakdown.dropped_bytes), (Some(AttackMode::Monitor), Some(0)));
    assert_eq!((report.dropped_packets, report.rules[0].dropped_packets), (0, 0));

    router.put(FilterEntry::Lease(lease(0)));
    assert_eq!(reflect(&mut router, 200), 0.0);
    let report = the_report(&router);
    assert_eq!(report.breakdown.mode, Some(AttackMode::Mixed));
    assert_eq!((report.dropped_packets, report.rules[0].dropped_packets), (4_000, 4_000));
}

#[test]
fn a_flood_over_a_pool_lists_the_addresses_hit() {
    let mut router = Router::new(20);
    router.flood(Role::Uplink, 20_000, 1_500, |number| reflection(number, machine(number % 20, false)));
    let report = the_report(&router);
    let mut hit: Vec<_> = report.breakdown.addresses.iter().map(|count| count.prefix.addr()).collect();
    hit.sort();
    assert_eq!((report.lease, hit), (None, Vec::from_iter((0..20).map(|number| machine(number, false)))));
    assert!(report.breakdown.dropped_bytes > Some(report.dropped_packets));
}

#[test]
fn a_scan_names_the_machines_address_and_the_port_that_it_tries() {
    for v6 in FAMILIES {
        let mut router = Router::new(1);
        router.flood(Role::Customer, 3_000, 3_500, |number| {
            Ends { far: (stranger(number, v6), 22).into(), ..Ends::new(number, v6) }.sent(SYN, 0, 0, b"")
        });
        let report = the_report(&router);
        assert!(report.breakdown.addresses[0].prefix.contains(&machine(0, v6)));
        assert_eq!(ports(&report.breakdown.top_destination_ports), [(Transport::Tcp, 22)]);
        assert!(report.breakdown.top_networks.is_empty() && !report.sample.is_empty(), "{report:?}");
    }
}
