//! New clients of a UDP service during a flood, and floods that are only a little like real traffic.

use glacis_lab::Packet;
use glacis_packet::Role;

use crate::{
    rig::{Ends, FAMILIES, Router, noise},
    site::{machine, stranger},
};

fn padded(start: &[u8], length: usize) -> Vec<u8> {
    start.iter().copied().chain(std::iter::repeat(0x5a)).take(length).collect()
}

pub(crate) fn wireguard() -> Vec<u8> {
    padded(&[1, 0, 0, 0], 148)
}

fn quic() -> Vec<u8> {
    padded(&[0xc3, 0, 0, 0, 1, 8], 1200)
}

/// The share of a thousand new clients that get in, one each millisecond of a flood of 100,000 packets a second.
fn clients_let_in(router: &mut Router, v6: bool, hello: &[u8], flood: impl Fn(u32) -> Packet) -> f64 {
    let let_in = (0..1_000).filter(|client| {
        (0..100).for_each(|number| _ = router.inbound(&flood(client * 100 + number)));
        let reason = router.inbound(&Ends::new(3_000_000 + client, v6).udp_in(hello));
        router.wait(1);
        reason.is_none()
    });
    let_in.count() as f64 / 1_000.0
}

#[test]
fn well_formed_first_packets_get_past_a_flood_of_random_datagrams() {
    for (v6, hello, at_its_port) in [(false, quic(), true), (true, wireguard(), true), (true, quic(), false)]
    {
        let mut router = Router::new(1);
        let flood = |number| {
            let port = if at_its_port { 443 } else { noise(number) as u16 };
            let payload = padded(&noise(number).to_be_bytes(), 8 + number as usize % 200);
            Packet::udp(Ends::new(number, v6).far, (machine(0, v6), port).into(), &payload)
        };
        assert!(router.flood(Role::Uplink, 100_000, 400, flood) < 0.5);
        assert_eq!(clients_let_in(&mut router, v6, &hello, flood), 1.0);
        // The same start with a length that the protocol does not allow has no such budget.
        assert!(clients_let_in(&mut router, v6, &hello[..100], flood) < 0.3);
    }
}

#[test]
fn a_flood_of_well_formed_first_packets_gets_only_their_budget_more() {
    let mut router = Router::new(1);
    let hello = wireguard();
    let flood = |number| Ends::new(number, false).udp_in(&hello);
    router.flood(Role::Uplink, 100_000, 500, flood);
    assert!(router.flood(Role::Uplink, 100_000, 500, flood) <= 0.3);
}

#[test]
fn a_flood_with_one_length_and_two_constant_bytes_is_held_to_one_percent() {
    for (v6, port) in FAMILIES.into_iter().flat_map(|v6| [(v6, None), (v6, Some(7777))]) {
        let mut router = Router::new(1);
        let flood = |number| {
            let target = match machine(0, v6) {
                std::net::IpAddr::V6(first) => {
                    std::net::Ipv6Addr::from_bits(first.to_bits() ^ u128::from(noise(number))).into()
                }
                v4 => v4,
            };
            let payload = padded(&(0xbeef << 48 | noise(number) >> 16).to_be_bytes(), 90);
            let (from, to) = (noise(!number) as u16 | 0xe000, port.unwrap_or(noise(number) as u16));
            Packet::udp((stranger(number, v6), from).into(), (target, to).into(), &payload)
        };
        router.flood(Role::Uplink, 100_000, 400, flood);
        assert!(router.flood(Role::Uplink, 100_000, 400, flood) <= 0.01, "{port:?}");
    }
}
