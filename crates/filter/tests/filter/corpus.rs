//! Real captures pass, in the kernel and on the host.

use glacis_lab::captures;
use glacis_packet::{Role, reason::Reason};
use rand::{RngExt, SeedableRng, rngs::StdRng};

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

/// The kernel, given a frame in two buffers, must do what the host does with it whole: the rig compares the verdict
/// and the bytes of a reset after each frame.
#[test]
#[ignore = "needs root, GLACIS_CORPUS and Linux 6.18"]
fn a_frame_of_the_corpus_split_in_two_buffers_anywhere_gets_the_same_verdict_counts_and_reset() {
    /// The first frames of each capture are split at every byte, and the others at seeded points.
    const EXHAUSTIVE: usize = 6;
    let (mut router, mut random) = (Router::new(1).twinned(), StdRng::seed_from_u64(11));
    for v6 in FAMILIES {
        let (near, far) = (machine(0, v6), stranger(1, v6));
        for (number, packet) in
            captures(!v6).unwrap().iter().flat_map(|(_, packets)| packets.iter().enumerate())
        {
            for (role, from, to) in [(Role::Uplink, far, near), (Role::Customer, near, far)] {
                let frame = [packet.link_header.clone(), packet.readdressed(from, to).unwrap()].concat();
                let length = frame.len() as u32;
                let splits: Vec<u32> = if number < EXHAUSTIVE {
                    (0..=length).collect()
                } else {
                    let ends = [0, length.min(40), length.min(80), length.min(80), length.min(120), length];
                    ends.map(|end| random.random_range(0..=end)).into()
                };
                for split in splits {
                    router.split = Some(split);
                    router.reason(role, &frame);
                }
            }
            router.wait(1);
        }
    }
    router.assert_twins_counted_alike(1);
    let counts = router.engine.counts(Some("l0")).unwrap();
    assert!(counts.dropped[Reason::Smtp as usize] > 300, "{counts:?}");
    assert!(
        counts.traffic.iter().all(|family| family.inbound.packets.min(family.outbound.packets) > 300),
        "{counts:?}"
    );
}
