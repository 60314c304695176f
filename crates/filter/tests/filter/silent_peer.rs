//! A router whose peer is silent, so that the replies to what left through that peer look unsolicited.

use glacis_lab::{Packet, Segment};
use glacis_packet::Role;

use crate::{
    rig::{ACK, Ends, FAMILIES, Router, SYN, config, noise},
    site::{machine, site, stranger},
};

pub(crate) fn alone() -> Router {
    let mut config = config();
    config.peers = vec!["10.0.0.1:7946".parse().unwrap()];
    let mut router = Router::with(config.clone(), site(1));
    router.engine.configure(&config, router.now).unwrap();
    router
}

fn ack_flood(number: u32, v6: bool) -> Packet {
    let Ends { near, far } = Ends::new(number, v6);
    Packet::tcp(far, near, Segment { window: noise(number) as u16, ..Segment::new(ACK) })
}

#[test]
fn a_flood_that_looks_like_replies_has_a_ceiling_and_real_replies_still_pass() {
    for (v6, has_daemon) in [(false, true), (true, false)] {
        let mut router = alone();
        router.has_daemon = has_daemon;
        let download = Ends::new(4_000_000, v6).received(ACK, 1, 1, &[0; 1400]);
        assert_eq!(router.flood(Role::Uplink, 80_000, 300, |_| download.clone()), 1.0);
        assert!(router.explain(machine(0, v6)).alarms.is_empty());

        router.flood(Role::Uplink, 100_000, 400, |number| ack_flood(number, v6));
        let mut passed = 0;
        for ms in 0..300 {
            passed +=
                (0..100).filter(|number| router.inbound(&ack_flood(ms * 100 + number, v6)).is_none()).count();
            assert!((0..80).all(|_| router.inbound(&download).is_none()));
            // A connection that the machine opens during the flood.
            let new = Ends::new(4_100_000 + ms, v6);
            assert_eq!(router.inbound(&new.received(SYN | ACK, 0, 1, b"")), None);
            assert_eq!(router.inbound(&new.received(ACK, 1, 1, b"HTTP/1.1 200 OK")), None);
            // And one that it accepts.
            let client = Ends::new(4_150_000 + ms, v6);
            assert_eq!(router.inbound(&client.received(SYN, 0, 0, b"")), None);
            assert_eq!(router.inbound(&client.received(ACK, 1, 1, b"GET /")), None);
            router.wait(1);
        }
        assert!((2_900..3_300).contains(&passed), "{passed}");
    }
}

#[test]
fn the_machines_resolver_is_still_heard_during_a_reflection_flood() {
    for v6 in FAMILIES {
        let mut router = alone();
        let reply = |source: u32, number: u32| {
            let payload = noise(number).to_be_bytes().repeat(2 + number as usize % 9);
            Packet::udp(
                (stranger(source, v6), 53).into(),
                (machine(0, v6), noise(!number) as u16).into(),
                &payload,
            )
        };
        router.outbound(&Packet::udp((machine(0, v6), 9).into(), (stranger(0, v6), 53).into(), b"?"));
        router.skip(600_000);
        router.flood(Role::Uplink, 100_000, 400, |number| reply(number | 1, number));
        assert!(router.flood(Role::Uplink, 100_000, 200, |number| reply(number | 1, number)) < 0.055);
        assert!((0..1_000).all(|number| router.inbound(&reply(0, number)).is_none()));
    }
}

#[test]
fn a_flood_from_one_source_has_a_ceiling_too() {
    let mut router = alone();
    let packet = Ends::new(0, false).received(ACK, 1, 1, &[0; 9_000]);
    router.flood(Role::Uplink, 200_000, 100, |_| packet.clone());
    let gbits = router.flood(Role::Uplink, 200_000, 100, |_| packet.clone()) * 200_000.0 * 9_054.0 * 8e-9;
    assert!((4.0..5.5).contains(&gbits), "{gbits}");
}
