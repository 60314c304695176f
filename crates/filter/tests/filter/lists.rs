//! Rules' lists of prefixes, which are split between a hash table and the trie.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use glacis_lab::Packet;
use glacis_packet::reason::Reason;
use glacis_wire::filter_state::{FilterEntry, FilterKey};
use ipnet::IpNet;
use proptest::{collection::vec, prelude::*};
use serde_json::json;

use crate::{properties::check, rig::Router, rules::rule, site::machine};

/// An address in 64.0.0.0/6 or 2400::/6.
fn address(v6: bool, bits: u128) -> IpAddr {
    if v6 {
        Ipv6Addr::from_bits(0x2400 << 112 | bits >> 6).into()
    } else {
        Ipv4Addr::from_bits(64 << 24 | (bits >> 102) as u32).into()
    }
}

/// Each rule drops what a plain scan of its list finds, at both ends of each prefix and just beyond them.
fn compare_with_a_scan(router: Router) {
    let prefix = (any::<bool>(), any::<u128>(), 7..=128u8).prop_map(|(v6, bits, length)| {
        IpNet::new(address(v6, bits), if v6 { length } else { 7 + length % 26 }).unwrap().trunc()
    });
    // Prefixes that share their first 24 or 48 bits share a bucket, which then overflows.
    let neighbours =
        (any::<bool>(), any::<u128>(), vec((any::<u8>(), 0..3u8), 1..40)).prop_map(|(v6, bits, hosts)| {
            let host = |(last, host_bits): (u8, u8)| {
                let address = address(v6, bits ^ u128::from(last) << if v6 { 6 } else { 102 });
                IpNet::new(address, if v6 { 128 } else { 32 } - host_bits).unwrap().trunc()
            };
            hosts.into_iter().map(host).collect()
        });
    check(50, vec(prop_oneof![vec(prefix, 1..40), neighbours], 1..3), router, |router, lists| {
        for (number, list) in lists.iter().enumerate() {
            let spec = json!({"action": "drop", "prefixes": list});
            router.put(FilterEntry::Rule(rule(&format!("r{number}"), Some("l0"), spec)));
        }
        let step = |address, by: i8| match address {
            IpAddr::V4(address) => {
                IpAddr::V4(Ipv4Addr::from_bits(address.to_bits().wrapping_add_signed(by.into())))
            }
            IpAddr::V6(address) => {
                IpAddr::V6(Ipv6Addr::from_bits(address.to_bits().wrapping_add_signed(by.into())))
            }
        };
        let edges = |prefix: &IpNet| {
            [step(prefix.network(), -1), prefix.network(), prefix.broadcast(), step(prefix.broadcast(), 1)]
        };
        let probes: Vec<IpAddr> = lists.iter().flatten().flat_map(edges).collect();
        // The rules go one by one, and each takes only its own list with it.
        for gone in 0..=lists.len() {
            // The probes must stay under the machine's ceiling.
            router.skip(100);
            for &source in &probes {
                let is_listed = lists[gone..].iter().flatten().any(|prefix| prefix.contains(&source));
                let packet = Packet::udp((source, 9).into(), (machine(0, source.is_ipv6()), 9).into(), b"");
                assert_eq!(router.inbound(&packet), is_listed.then_some(Reason::OperatorRule), "{source}");
            }
            router.desired.delete(&FilterKey::Rule(format!("r{gone}")));
            router.apply();
        }
    });
}

#[test]
fn a_list_holds_what_a_plain_scan_finds() {
    compare_with_a_scan(Router::new(1));
}

#[test]
#[ignore = "needs root"]
fn a_list_in_the_kernel_holds_what_a_plain_scan_finds() {
    compare_with_a_scan(Router::new(1).twinned());
}
