//! Seeded properties of the parser and the verdicts, and the kernel's agreement with the host.

use std::{cell::RefCell, net::IpAddr, ops::Range};

use etherparse::{LaxSlicedPacket, TransportSlice};
use glacis_lab::{Extension, Packet, Segment};
use glacis_packet::{Captured, Link, Role, Verdict, packet, reason::Reason};
use glacis_wire::filter_state::{FilterEntry, LeaseState, Mode, Modes};
use ipnet::IpNet;
use proptest::{
    collection::vec,
    option,
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};
use serde_json::json;

use crate::{
    rig::{ACK, Ends, Router, config, reflection},
    rules::rule,
    site::{ethernet, frame, lease, machine, site, stranger},
};

pub(crate) fn check<S: Strategy>(
    cases: u32,
    strategy: S,
    mut router: Router,
    test: impl Fn(&mut Router, S::Value),
) -> Router {
    let config = Config { cases, failure_persistence: None, max_shrink_iters: 200, ..Config::default() };
    let shared = RefCell::new(&mut router);
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let run = |value| {
        test(&mut shared.borrow_mut(), value);
        Ok(())
    };
    runner.run(&strategy, run).unwrap();
    router
}

/// A valid frame between one of four machines and one of a few strangers.
#[derive(Clone, Debug)]
pub(crate) struct Case {
    pub role: Role,
    pub frame: Vec<u8>,
}

fn valid(ports: &'static [u16]) -> impl Strategy<Value = Case> {
    let wrapping = (
        vec(0..3u16, 0..=4),
        vec(1..4usize, 0..4),
        option::weighted(0.2, (any::<bool>(), 0..3u16)),
        0..8usize,
    );
    wrapped(ports, 0..5, wrapping)
}

/// TCP or UDP straight behind the IP header, which is what the fast path takes.
pub(crate) fn plain(ports: &'static [u16]) -> impl Strategy<Value = Case> {
    wrapped(ports, 0..3, (vec(1..2u16, 0..=1), Just(Vec::new()), Just(None), 0..8usize))
}

/// A frame's VLAN tags, the sizes of its extension headers, whether it is a first or a later fragment and with which
/// id, and the length of its padding.
type Wrapping = (Vec<u16>, Vec<usize>, Option<(bool, u16)>, usize);

fn wrapped(
    ports: &'static [u16],
    kinds: Range<u8>,
    wrapping: impl Strategy<Value = Wrapping>,
) -> impl Strategy<Value = Case> {
    let ends = (any::<bool>(), any::<bool>(), 0..4u32, 0..3u32, select(ports), select(ports));
    let flags = select(&[0x02u8, 0xc2, 0x12, 0x10, 0x18, 0x11, 0x04, 0x14][..]);
    let transport = (kinds, flags, 0..3u32, 0..3u32, vec(any::<u8>(), 0..80));
    (ends, transport, wrapping).prop_map(|(ends, transport, wrapping)| {
        let (v6, inbound, near, far, near_port, far_port) = ends;
        let (near, far) = ((machine(near, v6), near_port).into(), (stranger(far, v6), far_port).into());
        let (role, from, to) = if inbound { (Role::Uplink, far, near) } else { (Role::Customer, near, far) };
        let (kind, flags, sequence, acknowledgement, payload) = transport;
        let mut packet = match kind {
            0 | 1 => Packet::tcp(
                from,
                to,
                Segment { sequence, acknowledgement, payload: &payload, ..Segment::new(flags) },
            ),
            2 => Packet::udp(from, to, &payload),
            3 => Packet::echo(from.ip(), to.ip(), &payload),
            _ => Packet::new(from.ip(), to.ip(), 47, payload.clone()),
        };
        let (tags, headers, fragment, trailer) = wrapping;
        if let Some((first, id)) = fragment.filter(|_| payload.len() > 32) {
            packet = packet.fragments(id, &[32]).remove(usize::from(!first));
        } else if v6 {
            packet = headers
                .iter()
                .fold(packet, |packet, size| packet.behind(Extension::DestinationOptions, size * 8));
        }
        if !v6 {
            packet = packet.with_options(&vec![1; headers.len() * 4]);
        }
        let link = tags.into_iter().fold(ethernet(), |link, vlan| link.tagged(vlan));
        Case { role, frame: [link.frame(&packet), vec![0xee; trailer]].concat() }
    })
}

/// The same, with a few bytes changed and perhaps its end cut off.
pub(crate) fn mangled(ports: &'static [u16]) -> impl Strategy<Value = Case> {
    let byte = prop_oneof![any::<u8>(), select(&[0, 1, 3, 6, 8, 17, 25, 43, 44, 51, 58, 60, 0x81, 0xff][..])];
    (valid(ports), vec((12..100usize, byte), 0..4), option::weighted(0.2, any::<Index>())).prop_map(
        |(mut case, changes, cut)| {
            for (at, byte) in changes {
                if let Some(place) = case.frame.get_mut(at) {
                    *place = byte;
                }
            }
            if let Some(cut) = cut {
                case.frame.truncate(14 + cut.index(case.frame.len() - 13));
            }
            case
        },
    )
}

const ORDINARY: &[u16] = &[53, 123, 443, 587, 40_000];
pub(crate) const WITH_MAIL: &[u16] = &[25, 53, 443];

#[test]
fn a_valid_packet_passes_and_is_read_as_etherparse_reads_it() {
    check(4_000, valid(ORDINARY), Router::new(4), |router, Case { role, mut frame }| {
        router.wait(1);
        assert_eq!(router.reason(role, &frame), None);
        let reference =
            LaxSlicedPacket::from_ethernet(&frame).unwrap().transport.and_then(|transport| match transport {
                TransportSlice::Tcp(tcp) => {
                    Some((tcp.source_port(), tcp.destination_port(), tcp.payload().len()))
                }
                TransportSlice::Udp(udp) => {
                    Some((udp.source_port(), udp.destination_port(), udp.payload().len()))
                }
                _ => None,
            });
        let captured = Captured::whole(&mut frame);
        let packet = packet::Packet::parse(&captured, &Link::parse(&captured).unwrap()).unwrap();
        let read = (packet.source_port as u16, packet.destination_port as u16, packet.data_length as usize);
        assert!(reference.is_none_or(|reference| reference == read), "{reference:?} {packet:?}");
    });
}

#[test]
fn the_short_way_through_the_parser_reads_what_the_long_way_does() {
    let taken = std::cell::Cell::new(0);
    check(20_000, mangled(WITH_MAIL), Router::new(0), |_, Case { mut frame, .. }| {
        let captured = Captured::whole(&mut frame);
        let Some(link) = Link::parse(&captured) else { return };
        let Some(plain) = packet::Packet::parse_plain(&captured, &link) else { return };
        let mut general = packet::Packet::default();
        assert!(general.read(&captured, &link));
        assert_eq!(plain, general);
        taken.set(taken.get() + 1);
    });
    assert!(taken.get() > 1_000, "{taken:?}");
}

#[test]
fn no_frame_that_another_parser_takes_for_mail_gets_out() {
    let router = check(20_000, mangled(WITH_MAIL), Router::new(4), |router, Case { frame, .. }| {
        let Ok(sliced) = LaxSlicedPacket::from_ethernet(&frame) else { return };
        let forwardable = match &sliced.net {
            Some(etherparse::LaxNetSlice::Ipv4(ip)) => {
                sliced.ether_payload().is_some() && ip.header().destination()[0] < 224
            }
            Some(etherparse::LaxNetSlice::Ipv6(ip)) => ip.header().destination()[0] < 0xfe,
            _ => false,
        };
        let is_mail =
            matches!(sliced.transport, Some(TransportSlice::Tcp(tcp)) if tcp.destination_port() == 25);
        assert!(router.reason(Role::Customer, &frame).is_some() || !(is_mail && forwardable));
    });
    assert!(router.engine.counts(Some("l0")).unwrap().dropped[Reason::Smtp as usize] > 100);
}

#[test]
fn every_drop_has_one_reason_and_monitor_mode_drops_nothing() {
    for mode in [Mode::Enforce, Mode::Monitor] {
        let mut config = config();
        config.mode = mode;
        check(8_000, mangled(WITH_MAIL), Router::with(config, site(4)), |router, Case { role, frame }| {
            let mut judged = frame.clone();
            let outcome = router.judge(role, &mut judged);
            match mode {
                Mode::Enforce => {
                    assert_eq!(outcome.reasons.len(), usize::from(outcome.verdict != Verdict::Pass))
                }
                Mode::Monitor => assert_eq!(outcome.verdict, Verdict::Pass),
            }
            assert!(judged == frame || outcome.verdict == Verdict::Reset);
        });
    }
}

#[test]
fn an_addresss_holder_is_what_a_plain_scan_finds() {
    let address = || {
        (any::<bool>(), 0..40u32, any::<bool>())
            .prop_map(|(v6, n, near)| if near { machine(n, v6) } else { stranger(n, v6) })
    };
    let prefix = move || {
        (address(), 1..=32u8).prop_map(|(address, bits)| {
            IpNet::new(address, if address.is_ipv6() { bits * 4 } else { bits }).unwrap().trunc()
        })
    };
    let sites = (vec(prefix(), 0..3), vec(prefix(), 0..3), 0..20u32, vec(address(), 40));
    check(40, sites, Router::new(0), |_, (infrastructure, bogons, machines, probes)| {
        let mut config = config();
        (config.infrastructure, config.bogons) = (infrastructure.clone(), bogons.clone());
        let router = Router::with(config, site(machines));
        let leased: Vec<IpNet> =
            (0..machines).flat_map(|number| lease(number).addresses).map(|held| held.prefix).collect();
        let pools = vec!["198.18.0.0/16".parse().unwrap(), "2001:db8:100::/48".parse().unwrap()];
        let holders = [("lease", leased), ("operator", infrastructure), ("pool", pools), ("bogon", bogons)];
        let scan = |probe: IpAddr| {
            holders.iter().find(|(_, list)| list.iter().any(|prefix| prefix.contains(&probe)))
        };
        for probe in probes {
            assert_eq!(
                router.explain(probe).holder,
                scan(probe).map_or("stranger", |(holder, _)| holder),
                "{probe}"
            );
        }
    });
}

#[test]
#[ignore = "needs root"]
fn the_kernel_agrees_with_the_host() {
    compare_the_kernel_with_the_host(false);
}

#[test]
#[ignore = "needs root and Linux 6.18"]
fn the_kernel_agrees_with_the_host_on_frames_split_in_two_buffers() {
    compare_the_kernel_with_the_host(true);
}

fn compare_the_kernel_with_the_host(split_frames: bool) {
    let mut router = Router::new(4).twinned();
    let mut open = LeaseState { vlan: Some(1), macs: vec!["02:00:00:00:00:01".parse().unwrap()], ..lease(1) };
    open.addresses[1].smtp_open = true;
    router.put(FilterEntry::Lease(open));
    let modes = Modes { ddos: Some(Mode::Monitor), source: Some(Mode::Monitor), smtp: None };
    router.put(FilterEntry::Lease(LeaseState { modes, vlan: Some(2), ..lease(2) }));
    let listed = [false, true].map(|v6| IpNet::from(stranger(2, v6)));
    for (id, spec) in [
        ("a", json!({"action": "drop", "prefixes": listed, "lengths": {"first": 0, "last": 90}})),
        ("b", json!({"action": "allow", "protocol": 47})),
        (
            "c",
            json!({"action": "limit", "direction": "outbound", "protocol": 17, "limit": {"packets_per_second": 10}}),
        ),
    ] {
        router.put(FilterEntry::Rule(rule(id, Some("l3"), spec)));
    }
    // Machine 0 is under two alarms, with a fingerprint.
    router.split = split_frames.then_some(0);
    router.flood(Role::Uplink, 30_000, 700, |number| match number % 2 {
        0 => reflection(number, machine(0, false)),
        _ => Packet::tcp(
            (stranger(number, true), 9).into(),
            (machine(0, true), 9).into(),
            Segment {
                sequence: number,
                window: 64_800,
                options: &[2, 4, 5, 160],
                ..Segment::new(Segment::SYN)
            },
        ),
    });
    let split_header = (any::<bool>(), 0..2usize).prop_map(|(v6, part)| {
        let fragments = Ends::new(0, v6).received(ACK, 1, 1, &[0; 40]).fragments(1, &[8]);
        Case { role: Role::Uplink, frame: frame(&fragments[part]) }
    });
    let frames = prop_oneof![750 => mangled(WITH_MAIL), 250 => plain(ORDINARY), 1 => split_header];
    let cases = (frames, 0..3u64, any::<Index>());
    let router = check(40_000, cases, router, |router, (Case { role, mut frame }, pause, split)| {
        router.wait(pause);
        router.split = split_frames.then(|| split.index(frame.len() + 1) as u32);
        router.judge(role, &mut frame);
    });
    router.assert_twins_counted_alike(4);
    let dropped = |reason: Reason| {
        (0..4)
            .map(|n| router.engine.counts(Some(&format!("l{n}"))).unwrap().dropped[reason as usize])
            .sum::<u64>()
    };
    for reason in [
        Reason::Malformed,
        Reason::BadFragment,
        Reason::SpoofedSource,
        Reason::Smtp,
        Reason::OperatorRule,
        Reason::Fingerprint,
        Reason::SynRetry,
    ] {
        assert!(dropped(reason) > 0, "{reason:?} was not reached");
    }
}
