use glacis_import::Hints;
use serde_json::json;

use crate::{assert_faults, parse, rows, shown};

pub(crate) const PREFIXES: &str = "\
Prefix,Status,Children,VRF,Utilization,Tenant,Scope,VLAN,Role,Pool,Description
198.51.100.0/22,Container,2,Global,50,,,,,False,
198.51.100.64/26,Active,0,Global,10,,Amsterdam DC 1,Customers (100),,False,
198.51.100.0/24,Active,1,Global,10,,Amsterdam DC 1,,,True,\"GPU hall, east\"
10.0.0.0/16,Active,0,mgmt,1,,Amsterdam DC 1,,,False,
2001:db8:ffff::/127,Active,0,Global,100,,Amsterdam DC 1,,,False,
2001:db8::/48,Active,0,Global,0,,—,,,False,
";

#[test]
fn active_public_prefixes_become_pools() {
    let hints = Hints {
        site: "fra".parse().ok(),
        site_names: vec![("amsterdam dc 1".into(), "ams".parse().unwrap())],
        origin: None,
    };
    for text in [PREFIXES.to_owned(), PREFIXES.replace("Scope", "Site")] {
        let parsed = glacis_import::read("", text.as_bytes(), &hints);
        assert_eq!(
            rows(&parsed),
            json!([{"site": "ams", "pool": "198.51.100.0/24"}, {"site": "fra", "pool": "2001:db8::/48"}])
        );
        let notes = [
            "2:1 pool: 198.51.100.0/22 is left out: its status is \"container\"",
            "5:1 pool: 10.0.0.0/16 is left out: it is private",
            "6:1 pool: 2001:db8:ffff::/127 is left out: an IPv6 pool is from /16 to /64, unlike 2001:db8:ffff::/127",
            "3:1 pool: 198.51.100.64/26 is part of 198.51.100.0/24",
        ];
        assert_eq!(shown(&parsed.notes), notes);
    }
}

#[test]
fn an_address_export_drops_masks_and_deprecated_rows() {
    let parsed = parse(
        "IP Address,VRF,Status,Role,Tenant,Assigned,DNS name,Description\n\
         203.0.113.2/30,Global,Active,,Acme Corp.,True,GW.example.net,Uplink\n\
         203.0.113.9/24,Global,Deprecated,,,False,,\n",
    );
    assert_eq!(
        rows(&parsed),
        json!([{"address": "203.0.113.2", "ptr": "gw.example.net", "note": "Acme Corp., Uplink"}])
    );
    assert_eq!(shown(&parsed.notes), ["3:3 status: 203.0.113.9 is deprecated, and is left out"]);
    assert!(parsed.rows[0].foreign);
}

#[test]
fn a_tenant_on_a_device_is_a_lease() {
    let parsed = parse("address|status|tenant|device|dns_name\n2001:db8::5/64|active|Acme Corp.|n1|\n");
    let expected = json!([{
        "address": "2001:db8::5", "machine": "n1", "customer": "acme-corp", "customer_name": "Acme Corp.",
        "note": "Acme Corp., n1",
    }]);
    assert_eq!(rows(&parsed), expected);
}

#[test]
fn a_fault_has_its_line_and_column() {
    assert_faults(&[
        ("Status,Prefix,VRF\nActive,203.0.113/24,", "2:2 pool: \"203.0.113/24\" is not a prefix"),
        ("IP Address,DNS name\n192.0.2.1/24,*.example.org", "2:2 ptr: \"*.example.org\" is not a host name"),
        ("IP Address,DNS name\n,a.example.org", "2:1 address: the cell is empty"),
        ("Name,Status,Tenant\nn1,Active,", "0:0 this looks like a NetBox export, but has no column"),
    ]);
}
