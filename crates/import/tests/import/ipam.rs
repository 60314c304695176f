use glacis_import::Hints;
use serde_json::json;

use crate::{assert_faults, outline, parse, rows, shown};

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
fn containers_and_active_public_prefixes_become_pools() {
    let hints = Hints {
        site: "fra".parse().ok(),
        site_names: vec![("amsterdam dc 1".into(), "ams".parse().unwrap())],
        ..Hints::default()
    };
    for text in [PREFIXES.to_owned(), PREFIXES.replace("Scope", "Site")] {
        let parsed = glacis_import::read("", text.as_bytes(), &hints);
        let expected = [
            "10.0.0.0 10.0.255.255",
            "198.51.100.0/22 ams",
            "198.51.100.64 198.51.100.127",
            "2001:db8::/48 fra",
            "2001:db8:ffff:: 2001:db8:ffff::1",
        ];
        assert_eq!(outline(&parsed), expected);
        let notes = [
            "1:3 these columns are left out: \"Children\", \"Utilization\", \"VLAN\"",
            "3:1 pool: 198.51.100.64/26 is taken to be in use: it is a subnet of 198.51.100.0/24; remove its row to leave it free",
            "4:1 pool: 198.51.100.0/24 is part of 198.51.100.0/22",
            "5:1 pool: 10.0.0.0/16 is taken to be in use: it is in the VRF \"mgmt\"; if that faces the internet, name it with --vrf",
            "6:1 pool: 2001:db8:ffff::/127 is taken to be in use: it has the size of a single link",
        ];
        assert_eq!(shown(&parsed.notes), notes);
    }
}

#[test]
fn a_prefix_in_use_is_never_a_pool_and_never_free() {
    let parsed = parse(
        "prefix,status,tenant,site,role,is_pool,mark_utilized,description\n\
         192.0.2.0/24,container,,ams,,,,Bought with our transit\n\
         192.0.2.0/25,active,,ams,,true,,\n\
         192.0.2.0/29,active,Oak,ams,,true,,\n\
         192.0.2.4/30,deprecated,,ams,,,,\n\
         192.0.2.128/26,active,,ams,,true,true,\n\
         192.0.2.252/30,active,,fra,,,,\n\
         198.18.0.0/22,active,,ams,Peering,,,\n\
         198.51.100.0/29,active,,ams,,,,Transit: carrier A\n\
         172.16.0.0/24,active,,ams,,,,\n\
         2001:db8::/32,container,,,,,,\n\
         2001:db8:1::/48,container,,ams,,,,\n\
         2001:db8:1:5::/64,active,Oak,ams,,,,\n\
         2001:db8:2::/48,active,,fra,,,,\n",
    );
    let expected = [
        "192.0.2.0/24 ams",
        "192.0.2.0 192.0.2.7",
        "192.0.2.4 192.0.2.7 held",
        "192.0.2.128 192.0.2.191",
        "192.0.2.252 192.0.2.255",
        "198.18.0.0 198.18.3.255",
        "198.51.100.0 198.51.100.7",
        "2001:db8:1::/48 ams",
        "2001:db8:1:5:: 2001:db8:1:5:ffff:ffff:ffff:ffff",
        "2001:db8:2::/48 fra",
    ];
    assert_eq!(outline(&parsed), expected);
    let noted: Vec<_> = parsed.notes.iter().map(|note| note.line.unwrap()).collect();
    assert_eq!(noted, [3, 4, 5, 6, 7, 8, 9, 10, 11, 13]);
}

#[test]
fn the_operators_own_vrf_and_tenant_can_be_named() {
    let file = b"Prefix,Status,VRF,Tenant\n192.0.2.0/24,Active,Internet (65000:1),Us\n";
    let mut hints = Hints { vrfs: vec!["internet".into()], ..Hints::default() };
    assert_eq!(outline(&glacis_import::read("", file, &hints)), ["192.0.2.0 192.0.2.255"]);
    hints.own_tenants.push("us".into());
    assert_eq!(outline(&glacis_import::read("", file, &hints)), ["192.0.2.0/24"]);
}

#[test]
fn every_address_of_an_export_is_in_use() {
    let parsed = parse(
        "IP Address,VRF,Status,Role,Tenant,Assigned,DNS name,Description\n\
         203.0.113.2/30,Global,Active,,Acme Corp.,True,GW.example.net,Uplink\n\
         203.0.113.9/24,Global,Deprecated,,,False,,Spam\n\
         203.0.113.10/24,Global,Active,,,False,*.example.org,\n\
         203.0.113.11/24,Global,Active,,,False,sw1,\n\
         203.0.113.12/24,lab,Active,,,False,a.example.org,\n",
    );
    let expected = json!([
        {"address": "203.0.113.2", "ptr": "gw.example.net", "note": "Acme Corp., Uplink"},
        {"address": "203.0.113.9", "status": "held", "note": "deprecated, Spam"},
        {"address": "203.0.113.10"},
        {"address": "203.0.113.11"},
        {"address": "203.0.113.12", "last_address": "203.0.113.12"},
    ]);
    assert_eq!(rows(&parsed), expected);
    let notes = [
        "1:4 these columns are left out: \"Role\", \"Assigned\"",
        "4:7 ptr: 203.0.113.10 gets no PTR: \"*.example.org\" is not a host name",
        "5:7 ptr: 203.0.113.11 gets no PTR: \"sw1\" has no domain",
        "6:2 vrf: 203.0.113.12 gets no lease and no PTR: it is in the VRF \"lab\"; if that faces the internet, name it with --vrf",
    ];
    assert_eq!(shown(&parsed.notes), notes);
    assert!(parsed.rows.iter().all(|row| row.foreign));
}

#[test]
fn a_range_is_in_use() {
    let parsed =
        parse("Start address,End address,Size,Status,Tenant\n192.0.2.5/24,192.0.2.9/24,5,Active,Oak\n");
    assert_eq!(rows(&parsed), json!([{"address": "192.0.2.5", "last_address": "192.0.2.9", "note": "Oak"}]));
}

#[test]
fn the_exports_of_phpipam_are_read() {
    let header = "ip address,ip state,description,hostname,mac,owner,device,port,note";
    for text in [
        "Section,IP Address,Hostname,VRF,Subnet,MAC,Owner,Tag\nA,192.0.2.7,mx.example.org,default,192.0.2.0/24,,,Offline".to_owned(),
        format!("192.0.2.0/25 - East\n{header}\n192.0.2.7,,,mx.example.org\n\n192.0.2.128/25 - \n{header}\nNo hosts\n"),
    ] {
        assert_eq!(outline(&parse(&text)), ["192.0.2.7 mx.example.org"], "{text}");
    }
    for text in [
        "Section,Subnet,VLAN,Master Subnet\nA,East (folder),NA,/\nA,192.0.2.0/24,NA,East [folder]\nA,192.0.2.8/29,5,192.0.2.0/24",
        "Section,Subnet,Mask\nA,192.0.2.0,24\nA,192.0.2.8,29",
    ] {
        assert_eq!(outline(&parse(text)), ["192.0.2.0/24", "192.0.2.8 192.0.2.15"], "{text}");
    }
}

#[test]
fn a_tenant_on_a_device_is_a_lease() {
    let expected = json!([{
        "address": "2001:db8::5", "machine": "n1", "customer": "acme-corp", "customer_name": "Acme Corp.",
        "note": "Acme Corp., n1",
    }]);
    for device in ["device", "Parent", "Device/VM", "virtual_machine"] {
        let parsed = parse(&format!(
            "address|status|tenant|{device}|dns_name\n2001:db8::5/64|active|Acme Corp.|n1|\n"
        ));
        assert_eq!(rows(&parsed), expected, "{device}");
    }
}

#[test]
fn an_umlaut_gives_one_customer_however_it_is_saved() {
    let read =
        |tenant| rows(&parse(&format!("address,tenant,device\n192.0.2.1,{tenant},n1")))[0]["customer"].take();
    assert_eq!([read("Müller"), read("Mu\u{308}ller")], ["xn--mller-kva"; 2]);
}

#[test]
fn an_export_in_another_language_is_refused_with_the_remedy() {
    for text in [
        "Adresse IP,VRF,Statut\n192.0.2.1/24,Global,Actif",
        "IP-Adresse,VRF,Status\n192.0.2.1/24,Global,Aktiv",
    ] {
        assert!(parse(text).faults[0].detail.ends_with("export it again in English"), "{text}");
    }
}

#[test]
fn a_fault_has_its_line_and_column() {
    assert_faults(&[
        ("Status,Prefix,VRF\nActive,203.0.113/24,", "2:2 pool: \"203.0.113/24\" is not a prefix"),
        (
            "Start address,End address\n192.0.2.9,192.0.2.1",
            "2:2 last_address: 192.0.2.9 to 192.0.2.1 is not a range",
        ),
        ("IP Address,DNS name\n,a.example.org", "2:1 address: the cell is empty"),
        ("Name,Status,Tenant\nn1,Active,", "0:0 this looks like a NetBox export, but has no column"),
    ]);
}

#[test]
fn a_custom_field_with_one_of_our_names_makes_no_tenants_prefix_a_pool() {
    for field in ["Customer", "Country", "Machine", "PTR"] {
        let parsed = parse(&format!(
            "Prefix,Status,VRF,Tenant,Site,{field}\n198.51.100.0/29,Active,Global,Birch,ams,\n"
        ));
        assert_eq!(outline(&parsed), ["198.51.100.0 198.51.100.7"], "{field}");
    }
    let own_field =
        parse("Prefix,Status,VRF,Tenant,Site,Customer\n198.51.100.0/29,Active,Global,,ams,Birch\n");
    assert_eq!(outline(&own_field), ["198.51.100.0 198.51.100.7"]);
    assert_faults(&[(
        "site,prefix,customer\nams,198.51.100.0/29,birch\n",
        "2:3 customer: a pool is handed out to anyone",
    )]);
}

#[test]
fn a_description_that_starts_with_a_hash_is_no_comment() {
    let parsed = parse(
        "Description,IP Address,Status\n# by hand\n#4711 lb,203.0.113.51/24,Active\n#4712 db,203.0.113.52/24,Active\n",
    );
    assert_eq!(outline(&parsed), ["203.0.113.51", "203.0.113.52"]);
}
