//! Floods at the router's own addresses.

use std::net::IpAddr;

use glacis_lab::{Packet, Segment};
use glacis_packet::{Role, reason::Reason};

use crate::{
    rig::{ACK, FAMILIES, Router, SYN, noise, reflection},
    site::{frame, stranger},
};

fn address(number: u8, v6: bool) -> IpAddr {
    if v6 { format!("2001:db8::{number}") } else { format!("192.0.2.{number}") }.parse().unwrap()
}

fn protected(v6: bool) -> Router {
    let mut router = Router::new(1);
    router.engine.protect_own(&[address(2, v6)]).unwrap();
    router
}

#[test]
fn a_flood_at_the_router_is_dropped_and_reported_and_one_that_it_only_forwards_is_not() {
    for v6 in FAMILIES {
        let mut router = protected(v6);
        assert_eq!(
            router.flood(Role::Uplink, 100_000, 400, |number| reflection(number, address(3, v6))),
            1.0
        );
        router.flood(Role::Uplink, 100_000, 400, |number| reflection(number, address(2, v6)));
        assert_eq!(router.inbound(&reflection(1, address(2, v6))), Some(Reason::Fingerprint));
        let [report] = &router.engine.attack_reports(router.now)[..] else { panic!("not one report") };
        assert_eq!((&report.lease, &report.vectors[..]), (&None, &["ntp_reflection".to_owned()][..]));

        router.config.own_gbps = 0;
        router.engine.configure(&router.config, router.now).unwrap();
        router.engine.protect_own(&[address(2, v6)]).unwrap();
        assert_eq!(router.inbound(&reflection(1, address(2, v6))), None);
    }
}

#[test]
fn routing_sessions_tunnels_and_queries_get_through_floods_at_the_router() {
    for v6 in FAMILIES {
        let (mut router, own, peer) = (protected(v6), address(2, v6), address(1, v6));
        let tcp = |from, ports: (u16, u16), segment| {
            Packet::tcp((from, ports.0).into(), (own, ports.1).into(), segment)
        };
        let tunnel = Packet::udp((peer, 51_820).into(), (own, 51_820).into(), &[4; 1400]);
        assert_eq!(router.flood(Role::Uplink, 500_000, 100, |_| tunnel.clone()), 1.0);
        let feed = tcp(stranger(4_000_000, v6), (8443, 40_000), Segment::new(ACK));
        assert_eq!(router.inbound(&feed), None);

        let flood = |number: u32| {
            let (from, bits) = (stranger(number, v6), noise(number));
            match number % 4 {
                0 => Packet::udp((from, bits as u16 | 0xe000).into(), (own, 53).into(), &bits.to_be_bytes()),
                1 => tcp(from, (bits as u16 | 0xe000, 53), Segment::new(SYN)),
                2 => tcp(
                    from,
                    (bits as u16 | 0xe000, 53),
                    Segment { window: (bits >> 16) as u16, ..Segment::new(ACK) },
                ),
                _ => Packet::echo(from, own, b""),
            }
        };
        router.flood(Role::Uplink, 400_000, 300, flood);
        assert!(router.flood(Role::Uplink, 400_000, 100, flood) < 0.1);

        let udp = |port, payload: &[u8]| Packet::udp((peer, 49_152).into(), (own, port).into(), payload);
        let on_link = {
            let mut frame = frame(&Packet::echo(peer, own, b""));
            frame[if v6 { 21 } else { 22 }] = 255;
            frame
        };
        let real = [
            tcp(peer, (40_000, 179), Segment::new(SYN)),
            tcp(peer, (179, 40_001), Segment::new(ACK)),
            udp(3784, &[0x20; 24]),
            udp(4784, &[0x20; 24]),
            udp(53, b"\x12\x34\x01\0\0\x01\0\0\0\0\0\0\x07example\0\0\x01\0\x01"),
            tunnel,
            feed,
        ];
        for frame in real.iter().map(frame).chain([on_link]) {
            assert!((0..100).all(|_| router.reason(Role::Uplink, &frame).is_none()), "{frame:02x?}");
        }
    }
}

#[test]
fn a_hub_of_many_tunnels_loses_nothing() {
    let mut router = protected(false);
    let tunnel = |number| {
        Packet::udp(
            (stranger(number % 500, false), 51_820).into(),
            (address(2, false), 51_820).into(),
            &[4; 200],
        )
    };
    assert_eq!(router.flood(Role::Uplink, 100_000, 600, tunnel), 1.0);
}
