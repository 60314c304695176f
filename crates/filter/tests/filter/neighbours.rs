//! Who may claim an address by ARP or neighbour discovery.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use glacis_lab::{Ethernet, Mac, Packet};
use glacis_packet::{Role, reason::Reason};
use glacis_wire::filter_state::{FilterEntry, LeaseState, Mode};

use crate::{
    rig::Router,
    site::{lease, machine},
};

const LINK_LOCAL: Ipv6Addr = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 7);
const ALL_NODES: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 1);
const SPOOFED: Option<Reason> = Some(Reason::SpoofedSource);

fn with_mac(number: u8) -> LeaseState {
    LeaseState { macs: vec![format!("02:00:00:00:01:{number:02x}").parse().unwrap()], ..lease(number.into()) }
}

/// Each message by which the machine `sender` can claim the address.
pub(crate) fn claims(sender: u8, address: IpAddr) -> Vec<Vec<u8>> {
    let mac = [2, 0, 0, 0, 1, sender];
    let ethernet = Ethernet::new(Mac(mac), Mac([0xff; 6]));
    match address {
        IpAddr::V4(address) => Vec::from([1, 2].map(|operation| {
            let arp = [&[0, 1, 8, 0, 6, 4, 0, operation][..], &mac, &address.octets(), &[0; 10]].concat();
            ethernet.raw(0x0806, &arp)
        })),
        IpAddr::V6(address) => {
            [(133, address, ALL_NODES), (135, address, LINK_LOCAL), (136, LINK_LOCAL, address)]
                .map(|(kind, source, target)| {
                    let message = [&[kind, 0, 0, 0, 0, 0, 0, 0][..], &target.octets()].concat();
                    ethernet.frame(&Packet::new(source.into(), ALL_NODES.into(), 58, message))
                })
                .into()
        }
    }
}

fn assert_claims(router: &mut Router, sender: u8, address: IpAddr, expected: Option<Reason>) {
    for frame in claims(sender, address) {
        assert_eq!(router.reason(Role::Customer, &frame), expected, "{sender} claims {address}: {frame:x?}");
    }
}

fn check(mut router: Router) {
    (0..2).for_each(|number| router.put(FilterEntry::Lease(with_mac(number))));
    for v6 in [false, true] {
        assert_claims(&mut router, 0, machine(0, v6), None);
        assert_claims(&mut router, 1, machine(0, v6), SPOOFED);
        // The third lease has no MAC address to check, and the last address is in the pool and not leased.
        assert_claims(&mut router, 9, machine(2, v6), None);
        assert_claims(&mut router, 1, machine(50, v6), None);
    }
    // Probes for duplicate addresses, and another router on the link.
    for address in [
        Ipv4Addr::UNSPECIFIED.into(),
        Ipv6Addr::UNSPECIFIED.into(),
        LINK_LOCAL.into(),
        [192, 0, 2, 130].into(),
    ] {
        assert_claims(&mut router, 9, address, None);
    }
    let blamed = [0, 1].map(|number| router.explain(machine(number, false)).drops.len());
    assert_eq!(blamed, [0, 1]);

    let mut monitored = with_mac(1);
    monitored.modes.source = Some(Mode::Monitor);
    router.put(FilterEntry::Lease(monitored));
    assert_claims(&mut router, 1, machine(0, false), None);
}

#[test]
fn only_its_holder_can_claim_a_leased_address() {
    check(Router::new(3));
}

#[test]
#[ignore = "needs root"]
fn the_kernel_judges_claims_as_the_host_does() {
    check(Router::new(3).twinned());
}
