//! Real captures pass, in the kernel and on the host.

use glacis_lab::captures;
use glacis_packet::{Role, reason::Reason};

use crate::{
    rig::{FAMILIES, Router},
    site::{machine, stranger},
};

#[test]
#[ignore = "needs root and GLACIS_CORPUS"]
fn every_unicast_packet_of_the_corpus_passes_both_ways_but_for_port_25() {
    let mut router = Router::new(1).twinned();
    let (mut passed, mut mail) = (0, 0);
    for v6 in FAMILIES {
        let (near, far) = (machine(0, v6), stranger(1, v6));
        for (name, packets) in captures(!v6).unwrap() {
            for (number, packet) in packets.iter().enumerate() {
                for (role, from, to) in [(Role::Uplink, far, near), (Role::Customer, near, far)] {
                    let frame = [packet.link_header.clone(), packet.readdressed(from, to).unwrap()].concat();
                    let far_port = match etherparse::LaxSlicedPacket::from_ethernet(&frame).unwrap().transport
                    {
                        Some(etherparse::TransportSlice::Tcp(tcp)) if role == Role::Uplink => {
                            tcp.source_port()
                        }
                        Some(etherparse::TransportSlice::Tcp(tcp)) => tcp.destination_port(),
                        _ => 0,
                    };
                    let expected = (far_port == 25).then_some(Reason::Smtp);
                    assert_eq!(router.reason(role, &frame), expected, "{name}, packet {number}, {role:?}");
                    *if far_port == 25 { &mut mail } else { &mut passed } += 1;
                }
                router.wait(1);
            }
        }
    }
    println!("{passed} frames passed, and {mail} were for port 25");
    assert!(passed > 3_000 && mail > 50);
    router.assert_twins_counted_alike(1);
}
