//! Whatever a file shows to be in use is covered by a row, whatever else the file says of it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use glacis_model::net::reversed_labels;
use ipnet::IpNet;
use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use crate::parse;

/// Something in use, and what a file says of it.
#[derive(Clone, Debug)]
struct Item {
    /// An address in use, with the length of the prefix or range around it.
    net: IpNet,
    status: &'static str,
    vrf: &'static str,
    tenant: &'static str,
    device: &'static str,
    name: &'static str,
    /// Chooses between the ways in which a file can say it.
    style: usize,
}

fn item() -> impl Strategy<Value = Item> {
    let v4 = (any::<u8>(), 25..=32_u8)
        .prop_map(|(host, length)| IpNet::new_assert(Ipv4Addr::new(203, 0, 113, host).into(), length));
    let v6 =
        (0..512_u16, any::<u16>(), select(vec![56, 60, 64, 124, 128])).prop_map(|(subnet, host, length)| {
            IpNet::new_assert(Ipv6Addr::new(0x2001, 0xdb8, 0, subnet, 0, 0, 0, host).into(), length)
        });
    let cells = (
        select(vec!["Active", "Reserved", "Deprecated", "DHCP", "Container", "Aktiv", ""]),
        select(vec!["Global", "", "default", "mgmt"]),
        select(vec!["", "Birch Labs", "???"]),
        select(vec!["", "n7", "core switch"]),
        select(vec!["a.example.org", "*.example.org", "a_b.example.org", "gw1"]),
    );
    (prop_oneof![v4, v6], cells, 0..3_usize).prop_map(|(net, (status, vrf, tenant, device, name), style)| {
        Item { net, status, vrf, tenant, device, name, style }
    })
}

const HEADERS: [&str; 7] = [
    "address,note\n",
    "IP Address,VRF,Status,Tenant,Parent,DNS name\n",
    "ip address,ip state,hostname,owner,device\n",
    "Start address,End address,VRF,Status,Tenant\n",
    "Prefix,VRF,Status,Tenant,Marked Utilized\n203.0.113.0/24,,Container,,\n2001:db8::/48,,Active,,\n",
    "Section,Subnet,VRF\nA,203.0.113.0/24,\nA,2001:db8::/48,\n",
    "$ORIGIN arpa.\n",
];

/// The item's line in the kind of file that has this header, and the addresses that the line names.
fn line(kind: usize, item: &Item) -> (String, IpAddr, IpAddr) {
    let Item { net, status, vrf, tenant, device, name, style } = *item;
    let (address, first, last) = (net.addr(), net.network(), net.broadcast());
    let reverse =
        |net| format!("{}.{}", reversed_labels(net), if address.is_ipv4() { "in-addr" } else { "ip6" });
    let (single, whole) = (|text| (text, address, address), |text| (text, first, last));
    match (kind, style, first) {
        (0, ..) => single(format!("{address},{tenant}")),
        (1, ..) => single(format!("{net},{vrf},{status},{tenant},{device},{name}")),
        (2, ..) => single(format!("{address},{status},{name},{tenant},{device}")),
        (3, ..) => whole(format!("{first},{last},{vrf},{status},{tenant}")),
        // A container with no tenant says only that there is room, so it is marked as utilized.
        (4, ..) => whole(format!(
            "{},{vrf},{status},{tenant},{}",
            net.trunc(),
            status == "Container" && tenant.is_empty()
        )),
        (5, ..) => whole(format!("A,{},{vrf}", net.trunc())),
        (_, 0, _) => single(format!("{} PTR {name}.", reverse(address.into()))),
        (_, 1, _) => single(format!("{} CNAME {name}.", reverse(address.into()))),
        (.., IpAddr::V4(first)) => {
            whole(format!("{}/{}.113.0.203.in-addr NS ns.example.", first.octets()[3], net.prefix_len()))
        }
        _ => whole(format!("{} NS ns.example.", reverse(net.trunc()))),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(15), cases: 600, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_address_that_a_file_names_is_covered_by_a_row(kind in 0..HEADERS.len(), items in prop::collection::vec(item(), 1..12)) {
        let lines: Vec<_> = items.iter().map(|item| line(kind, item)).collect();
        let file = lines.iter().fold(HEADERS[kind].to_owned(), |file, (line, ..)| file + line + "\n");
        let parsed = parse(&file);
        prop_assert_eq!(&parsed.faults, &[], "{}", file);
        let ranges: Vec<_> = parsed.rows.iter().filter_map(|row| row.address.zip(row.last_address.or(row.address))).collect();
        for (line, first, last) in lines {
            prop_assert!(ranges.iter().any(|(from, to)| *from <= first && last <= *to), "{} is free in\n{}", line, file);
        }
    }
}
