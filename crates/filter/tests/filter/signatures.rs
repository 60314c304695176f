//! The static signatures drop what is never valid, and nothing that is only unusual.

use std::net::IpAddr;

use etherparse::{SlicedPacket, TransportSlice};
use glacis_filter::Desired;
use glacis_lab::{Extension, Packet, Segment};
use glacis_packet::{Role, Verdict, reason::Reason};

use crate::{
    rig::{ACK, Ends, FAMILIES, Router, SYN, config},
    site::{ethernet, frame, machine, site, stranger},
};

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

fn patched(packet: &Packet, at: usize, bytes: &[u8]) -> Vec<u8> {
    let mut frame = frame(packet);
    frame[14 + at..][..bytes.len()].copy_from_slice(bytes);
    frame
}

#[test]
fn what_is_never_valid_is_dropped_with_its_reason() {
    let mut router = Router::new(2);
    for v6 in FAMILIES {
        let (ends, header) = (Ends::new(1, v6), if v6 { 40 } else { 20 });
        let from = |source: IpAddr| frame(&Packet::udp((source, 9).into(), ends.near, b"x"));
        let (segment, datagram) = (ends.received(ACK, 1, 1, &[0; 40]), ends.udp_in(&[0; 40]));
        let mut cases = vec![
            (frame(&ends.received(0, 1, 1, b"")), Reason::TcpFlags),
            (frame(&ends.received(SYN | Segment::FIN, 1, 1, b"")), Reason::TcpFlags),
            (frame(&ends.received(SYN | Segment::RST, 1, 1, b"")), Reason::TcpFlags),
            (frame(&ends.received(0x29, 1, 1, b"")), Reason::TcpFlags),
            (patched(&segment, if v6 { 4 } else { 2 }, &[9, 0]), Reason::Malformed),
            (patched(&segment, header + 12, &[0x40]), Reason::Malformed),
            (patched(&datagram, header + 4, &[0, 7]), Reason::Malformed),
            (patched(&datagram, header + 4, &[0, 49]), Reason::Malformed),
            (frame(&segment.fragments(1, &[8])[0]), Reason::BadFragment),
            (frame(&segment.fragments(1, &[8])[1]), Reason::BadFragment),
            (from(ends.near.ip()), Reason::SameAddress),
            (from(ip(if v6 { "::1" } else { "127.0.0.1" })), Reason::MartianSource),
            (from(ip(if v6 { "ff02::1" } else { "224.0.0.1" })), Reason::MartianSource),
            (from(machine(1, v6)), Reason::OwnSource),
            (from(machine(500, v6)), Reason::OwnSource),
        ];
        if v6 {
            let chain = datagram.behind(Extension::DestinationOptions, 16);
            cases.push((frame(&chain.fragments(1, &[8])[0]), Reason::BadFragment));
        } else {
            cases.push((patched(&datagram, 0, &[0x44]), Reason::Malformed));
            cases.push((patched(&datagram, 6, &[0x1f, 0xff]), Reason::BadFragment));
        }
        for (frame, reason) in cases {
            let mut expected = router.engine.counts(Some("l0")).unwrap();
            assert_eq!(router.reason(Role::Uplink, &frame), Some(reason), "{frame:02x?}");
            expected.dropped[reason as usize] += 1;
            expected.filtered.packets += 1;
            expected.filtered.bytes += frame.len() as u64;
            assert_eq!(router.engine.counts(Some("l0")), Some(expected));
        }
    }
}

#[test]
fn what_is_only_unusual_passes() {
    let mut router = Router::new(1);
    for v6 in FAMILIES {
        let ends = Ends::new(1, v6);
        let datagram = ends.udp_in(&[0; 3001]);
        let mut frames = vec![
            frame(&ends.received(SYN | 0xc0, 1, 0, b"fast open")),
            frame(&ends.received(Segment::RST | Segment::FIN | ACK, 1, 1, b"")),
            frame(&ends.udp_in(&[0; 9000])),
            frame(&Packet::udp((ends.far.ip(), 0).into(), ends.near, b"")),
            frame(&Packet::new(ends.far.ip(), ends.near.ip(), 59, Vec::new())),
            [frame(&ends.udp_in(b"")), vec![0xaa; 30]].concat(),
            ethernet().tagged(1).tagged(2).service_tagged(3).frame(&ends.udp_in(b"x")),
        ];
        frames.extend(datagram.fragments(7, &[1480, 3008]).iter().rev().map(frame));
        frames.push(frame(&if v6 {
            ends.udp_in(b"x").behind(Extension::DestinationOptions, 8).behind(Extension::Routing, 24)
        } else {
            Packet::udp((ip("240.1.2.3"), 9).into(), ends.near, b"x").with_options(&[1; 40])
        }));
        for frame in frames {
            assert_eq!(router.reason(Role::Uplink, &frame), None, "{frame:02x?}");
        }
    }
}

#[test]
fn the_routers_own_protocols_pass_whatever_the_config() {
    let mut config = config();
    config.bogons =
        vec!["10.0.0.0/8".parse().unwrap(), "fc00::/7".parse().unwrap(), "8000::/1".parse().unwrap()];
    config.infrastructure = vec!["192.0.2.0/30".parse().unwrap()];
    let mut router = Router::with(config, site(1));
    let udp = |from, to, port| Packet::udp((ip(from), 49_152).into(), (ip(to), port).into(), b"x");
    for packet in [
        udp("0.0.0.0", "255.255.255.255", 67),
        udp("fe80::2", "ff02::1:2", 547),
        udp("192.0.2.1", "192.0.2.1", 3785),
        udp("169.254.0.1", "169.254.0.2", 3784),
        Packet::syn((ip("fe80::2"), 40_000).into(), (ip("fe80::1"), 179).into()),
        Packet::new(ip("10.0.0.2"), ip("224.0.0.18"), 112, vec![0; 20]),
    ] {
        assert_eq!((router.inbound(&packet), router.outbound(&packet)), (None, None), "{packet:?}");
    }
    // A carrier's private transfer network is a bogon for the machines, and not for the router.
    assert_eq!(router.inbound(&udp("10.0.0.1", "192.0.2.2", 3784)), None);
    assert_eq!(router.inbound(&udp("10.0.0.1", "198.18.0.1", 9)), Some(Reason::MartianSource));
    assert_eq!(router.inbound(&udp("fd00::1", "2001:db8:100:1::1", 9)), Some(Reason::MartianSource));
    assert_eq!(router.inbound(&udp("200.0.0.1", "198.18.0.1", 9)), None);
}

#[test]
fn with_no_state_port_25_is_closed_and_the_signatures_apply() {
    let mut router = Router::with(config(), Desired::default());
    for v6 in FAMILIES {
        let ends = Ends::new(1, v6);
        assert_eq!(router.outbound(&Packet::syn(ends.near, (ends.far.ip(), 25).into())), Some(Reason::Smtp));
        assert_eq!(router.outbound(&ends.udp_out(b"x")), None);
        assert_eq!(router.inbound(&ends.received(0, 1, 1, b"")), Some(Reason::TcpFlags));
        assert_eq!(router.flood(Role::Uplink, 100_000, 200, |_| ends.udp_in(b"x")), 1.0);
    }
}

#[test]
fn the_reset_is_one_that_the_sender_accepts() {
    let mut router = Router::new(1);
    for v6 in FAMILIES {
        let ends = Ends { far: (stranger(1, v6), 25).into(), ..Ends::new(1, v6) };
        for (segment, expected) in
            [(ends.sent(SYN, 7, 0, b"abc"), (0, Some(11))), (ends.sent(ACK, 7, 99, b"abc"), (99, None))]
        {
            let segment = if v6 {
                segment.behind(Extension::DestinationOptions, 8)
            } else {
                segment.with_options(&[1; 4])
            };
            let mut frame = ethernet().tagged(5).frame(&segment);
            assert_eq!(router.judge(Role::Customer, &mut frame).verdict, Verdict::Reset);
            assert_eq!(frame[..16], [2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2, 0x81, 0, 0, 5]);
            let reset = SlicedPacket::from_ethernet(&frame).unwrap();
            let Some(TransportSlice::Tcp(tcp)) = reset.transport else { panic!("{reset:?}") };
            assert!(tcp.rst());
            assert_eq!((tcp.source_port(), tcp.destination_port()), (25, 443));
            assert_eq!((tcp.sequence_number(), tcp.ack().then(|| tcp.acknowledgment_number())), expected);
            let checksum = match (ends.far.ip(), ends.near.ip()) {
                (IpAddr::V4(from), IpAddr::V4(to)) => tcp.calc_checksum_ipv4(from.octets(), to.octets()),
                (IpAddr::V6(from), IpAddr::V6(to)) => tcp.calc_checksum_ipv6(from.octets(), to.octets()),
                _ => unreachable!(),
            };
            assert_eq!(tcp.checksum(), checksum.unwrap());
        }
    }
}
