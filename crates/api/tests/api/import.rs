//! Import and export.

use serde_json::{Value, json};

use crate::{
    database::Backend,
    rig::{Answer, Leased, Rig, text},
};

both!(
    a_running_site_moves_in_and_round_trips,
    a_fault_changes_nothing,
    an_old_file_gives_the_next_holder_nothing_of_the_last_ones,
    an_old_file_undoes_nothing_unless_it_is_told_to,
    a_range_is_kept_out_of_use_and_the_report_counts_what_is_left,
    a_zone_reserves_addresses_until_a_lease_claims_them
);

fn site() -> Value {
    json!([
        {"site": "ams", "country": "NL", "city": "Amsterdam", "gateway4": "203.0.113.1", "pool": "203.0.113.0/25"},
        {"site": "ams", "pool": "2001:db8::/48", "site_region": "NL-NH", "uplink_gbps": 300},
        {"site": "ams", "pool": "198.51.100.0/29", "status": "draining", "reverse_zone": "0/29"},
        {"customer": "acme", "records": ["www", "_acme-challenge.www"], "txt": "v=1; a"},
        {"machine": "n1", "address": "2001:db8:0:ffff::", "nameservers": ["ns.example.org"]},
        {"customer": "idle", "customer_name": "=Idle, Inc.", "customer_ref": "c-7"},
        {
            "site": "ams", "machine": "n1", "sku": "1X-L40S", "port_gbps": 10, "vlan": 101, "macs": ["02:00:5e:10:00:01"],
            "next_hop4": "192.0.2.7", "next_hop6": "fe80::7", "customer": "acme", "lease_start": "2025-03-01T00:00:00Z",
            "lease_ref": "order 9", "address": "203.0.113.77", "ptr": "mail.example.org", "smtp": "open", "records": ["www"],
        },
        {"machine": "n1", "address": "203.0.113.9", "smtp": "requested", "note": "receipts"},
        {"machine": "n1", "address": "2001:db8:0:ffff::25", "ptr": "v6.example.org", "records": ["www", "six"]},
        {"site": "ams", "machine": "n2", "sku": "8x-h100-sxm5"},
        {"address": "203.0.113.2", "ptr": "switch.example.net", "status": "reserved", "note": "switch"},
        {"address": "203.0.113.3", "status": "held", "note": "wrongly geolocated"},
    ])
}

async fn import(rig: &Rig, rows: Value) -> Answer {
    rig.operator.ask("POST /v1/import", json!({"rows": rows})).await
}

async fn events(rig: &Rig) -> usize {
    rig.operator.items("/v1/events?limit=1000").await.len()
}

async fn a_running_site_moves_in_and_round_trips(backend: Backend) {
    let rig = Rig::empty(backend, "").await;
    let rehearsal = rig.operator.ok("POST /v1/import", json!({"rows": site(), "dry_run": true})).await;
    assert_eq!((&rehearsal["applied"], rig.operator.items("/v1/sites").await.len()), (&json!(false), 0));
    let report = import(&rig, site()).await.success();
    assert_eq!((&report["applied"], &report["counts"]), (&json!(true), &rehearsal["counts"]));

    let lease = &rig.operator.items("/v1/leases").await[0];
    let expected = json!({
        "customer": "acme", "ipv4": ["203.0.113.77", "203.0.113.9"], "ipv6": "2001:db8:0:ffff::/64", "port_gbps": 10,
        "started_at": "2025-03-01T00:00:00Z", "external_ref": "order 9",
    });
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(field, value)| assert_eq!(&lease[field], value, "{field}"));
    let first = rig.operator.address("203.0.113.77").await;
    assert_eq!((&first["primary"], &first["ptr"]), (&json!(true), &json!("mail.example.org")));
    assert_eq!(rig.operator.address("2001:db8:0:ffff::").await["primary"], true);
    assert_eq!(
        rig.operator.get("/v1/customers/acme/records/www").await["addresses"],
        json!(["203.0.113.77", "2001:db8:0:ffff::25"])
    );
    assert_eq!(rig.operator.get("/v1/customers/acme/records/www").await["txt"], json!(["v=1; a"]));
    let feed = rig.operator.feed("sites/ams").await;
    let routed = feed.iter().find_map(|line| line["put"].get("lease")).unwrap();
    assert_eq!(routed["addresses"][0], json!({"prefix": "203.0.113.77/32", "smtp_open": true}));
    assert_eq!((&routed["vlan"], &routed["next_hop6"]), (&json!(101), &json!("fe80::7")));

    let (export, logged) = (rig.operator.get("/v1/export").await, events(&rig).await);
    for rows in [site(), export["rows"].clone()] {
        let again = import(&rig, rows).await.success();
        let counts = again["counts"].as_object().unwrap();
        assert!(counts.values().all(|counts| counts["created"] == 0 && counts["changed"] == 0), "{again}");
    }
    assert_eq!(events(&rig).await, logged);
    for kept in ["0/29.100.51.198.in-addr.arpa", "_acme-challenge.www", "ns.example.org", "v6.example.org"] {
        assert!(export.to_string().contains(kept), "{kept}");
    }
    let copy = Rig::empty(backend, "").await;
    import(&copy, export["rows"].clone()).await.success();
    assert_eq!(copy.operator.get("/v1/export").await, export);
    let copied = copy.operator.get("/v1/sites/ams").await;
    assert_eq!((&copied["region"], &copied["uplink_gbps"]), (&json!("NL-NH"), &json!(300)));
    assert_eq!(
        copy.operator.items("/v1/addresses?limit=1000").await.len(),
        rig.operator.items("/v1/addresses?limit=1000").await.len()
    );

    // The gateway, the reserved address and the held one are passed over.
    assert_eq!(Leased::from(copy.try_lease("n2", "idle").await.success()).ipv4, "203.0.113.4");
}

async fn a_fault_changes_nothing(backend: Backend) {
    let rig = Rig::empty(backend, "").await;
    import(&rig, site()).await.success();
    rig.site("fra", &["192.0.2.0/28"]).await;
    let (before, logged) = (rig.operator.get("/v1/export").await, events(&rig).await);
    let n2 = |address| json!({"machine": "n2", "customer": "new", "address": address});
    for (row, fault) in [
        (n2("203.0.113.77"), "address: 203.0.113.77 is leased to acme on n1"),
        (n2("203.0.113.2"), "address: 203.0.113.2 is reserved: switch"),
        (n2("203.0.113.200"), "address: 203.0.113.200 is in no pool"),
        (n2("192.0.2.5"), "address: 192.0.2.5 is in a pool at fra"),
        (json!({"machine": "n2", "customer": "new"}), "address: no row gives the lease of n2 one"),
        (json!({"machine": "n1", "customer": "new"}), "customer: n1 is leased to acme"),
        (json!({"machine": "n1", "address": "2001:db8::1"}), "address: a lease can have only 1 /64"),
        (json!({"machine": "n1", "port_gbps": 25}), "port_gbps: the port of n1 is 1 Gbit/s"),
        (json!({"machine": "n1", "site": "fra"}), "site: machine n1 is at ams"),
        (json!({"machine": "n1", "vlan": 5000}), "vlan: 5000 is not from 1 to 4094"),
        (json!({"machine": "n1", "lease_start": "2999-01-01T00:00:00Z"}), "lease_start: expected a time"),
        (json!({"machine": "n2", "address": "203.0.113.77"}), "address: 203.0.113.77 is leased to acme"),
        (json!({"machine": "n3", "sku": "1x-l40s"}), "sku: an earlier row gives n3 another value"),
        (json!({"machine": "n4", "site": "ams"}), "sku: there is no machine n4"),
        (json!({"machine": "n4", "site": "ams", "sku": "1x-l41"}), "sku: \"1x-l41\" is not a SKU"),
        (json!({"site": "lon"}), "site: there is no site lon"),
        (json!({"site": "ams", "pool": "203.0.113.0/24"}), "pool: 203.0.113.0/24 overlaps"),
        (
            json!({"site": "Amsterdam", "pool": "198.18.0.0/29", "foreign": true}),
            "site: no one site is \"Amsterdam\"",
        ),
        (json!({"address": "203.0.113.9", "ptr": "www.idle.gpu.test"}), "ptr: inside gpu.test"),
        (json!({"address": "203.0.113.50", "smtp": "open"}), "smtp: 203.0.113.50 is not leased"),
        (
            json!({"address": "203.0.113.50", "customer": "acme"}),
            "machine: a customer's address needs its machine",
        ),
        (json!({"ptr": "a.example"}), "address: none is named"),
        (json!({"customer": "ns1"}), "customer: ns1.gpu.test is one of the operator's names"),
    ] {
        let good = json!({"site": "ams", "machine": "n3", "sku": "2x-l4", "customer": "acme", "address": "203.0.113.30"});
        let detail = import(&rig, json!([good, row])).await.refused(422, "invalid");
        assert!(detail.starts_with(&format!("rows[1].{fault}")), "{detail}");
    }
    assert_eq!((rig.operator.get("/v1/export").await, events(&rig).await), (before, logged));
}

async fn a_zone_reserves_addresses_until_a_lease_claims_them(backend: Backend) {
    let rig = Rig::with_pool(backend, "203.0.113.0/25", "").await;
    let ptr = |address, name| json!({"address": address, "ptr": name, "foreign": true});
    let outside = ptr("203.0.113.200", "far.example");
    assert!(import(&rig, json!([outside])).await.refused(422, "invalid").contains("create the pool first"));

    let rows = [ptr("203.0.113.1", "first.example"), ptr("203.0.113.1", "second.example"), outside];
    let zone = json!({"rows": rows, "serials": [{"prefix": "203.0.113.0/24", "serial": 3_026_052_600_u32}]});
    for _ in 0..2 {
        let report = rig.operator.ok("POST /v1/import", zone.clone()).await;
        let notes: Vec<&str> =
            report["notes"].as_array().unwrap().iter().map(|note| text(&note["detail"])).collect();
        let expected = [
            "203.0.113.1 keeps its first PTR, first.example; second.example is left out",
            "203.0.113.200 is in no pool, and is left out",
        ];
        assert_eq!(notes, expected);
        let feed = rig.operator.feed("dns").await;
        let zone = feed
            .iter()
            .map(|line| &line["put"]["zone"])
            .find(|zone| zone["name"] == "113.0.203.in-addr.arpa");
        assert_eq!(zone.unwrap()["serial"], 3_026_052_601_u32);
    }
    assert_eq!(rig.operator.address("203.0.113.1").await["state"], "reserved");

    rig.machine("n1").await;
    let on = |machine, address| json!({"machine": machine, "customer": "acme", "address": address, "foreign": true});
    import(&rig, json!([on("n1", "203.0.113.1"), on("router", "203.0.113.5")])).await.success();
    let claimed = rig.operator.address("203.0.113.1").await;
    assert_eq!(
        [&claimed["state"], &claimed["ptr"], &claimed["note"]],
        [&json!("leased"), &json!("first.example"), &Value::Null]
    );
    let feed = rig.operator.feed("sites/ams").await;
    let reserved: Vec<&Value> =
        feed.iter().filter_map(|line| line["put"]["reserved"].get("prefix")).collect();
    assert_eq!(reserved, ["203.0.113.5/32"]);
}

async fn an_old_file_undoes_nothing_unless_it_is_told_to(backend: Backend) {
    for (line, body, field) in [
        ("PUT /v1/addresses/203.0.113.77/ptr", json!({"name": "new.example.org"}), "ptr"),
        ("DELETE /v1/addresses/203.0.113.77/ptr", Value::Null, "ptr"),
        ("PUT /v1/addresses/203.0.113.77/smtp", json!({"open": false}), "smtp"),
        ("DELETE /v1/customers/acme/records/six", Value::Null, "records"),
        ("PATCH /v1/customers/idle", json!({"external_ref": "c-8"}), "customer"),
        ("PATCH /v1/machines/n1", json!({"vlan": 202}), "machine"),
        ("DELETE /v1/leases/n1", Value::Null, "address"),
    ] {
        let rig = Rig::empty(backend, "").await;
        import(&rig, site()).await.success();
        let imported = rig.operator.get("/v1/export").await;
        rig.operator.ok(line, body).await;
        let changed = rig.operator.get("/v1/export").await;
        let detail = import(&rig, site()).await.refused(422, "invalid");
        assert!(
            detail.contains(&format!("].{field}: conflict: ")) && detail.contains("--overwrite"),
            "{line}: {detail}"
        );
        assert_eq!(rig.operator.get("/v1/export").await, changed);
        rig.operator.ok("POST /v1/import", json!({"rows": site(), "overwrite": true})).await;
        assert_eq!(rig.operator.get("/v1/export").await, imported, "{line}");
    }
}

async fn a_range_is_kept_out_of_use_and_the_report_counts_what_is_left(backend: Backend) {
    let rig = Rig::new(backend).await;
    let range = |first, last| json!({"address": first, "last_address": last, "foreign": true});
    let report =
        import(&rig, json!([range("203.0.112.250", "203.0.113.20"), range("2001:db8::", "2001:db8:0:3::")]))
            .await
            .success();
    let balances = report["pools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|pool| json!([pool["prefix"], pool["free_before"], pool["free_after"]]));
    assert_eq!(
        Value::from_iter(balances),
        json!([["203.0.113.0/24", 254, 234], ["2001:db8::/48", 65_536, 65_532]])
    );
    let lease = rig.lease("n1", "acme").await;
    assert_eq!([lease.ipv4, lease.ipv6], ["203.0.113.21", "2001:db8:0:4::"]);
}

async fn an_old_file_gives_the_next_holder_nothing_of_the_last_ones(backend: Backend) {
    let rig = Rig::with_pool(backend, "203.0.113.1/32", "rest = 0").await;
    let zone = json!([{"address": "203.0.113.1", "ptr": "mail.acme.example", "foreign": true}]);
    let ports = json!([{"address": "203.0.113.1", "smtp": "open"}]);
    rig.lease("n1", "acme").await;
    for rows in [&zone, &ports] {
        import(&rig, rows.clone()).await.success();
    }
    rig.operator.delete("/v1/leases/n1").await.success();
    assert!(import(&rig, zone.clone()).await.refused(422, "invalid").contains("earlier holder"));
    rig.lease("n2", "rival").await;
    for rows in [zone, ports] {
        assert!(import(&rig, rows).await.refused(422, "invalid").contains("earlier holder"));
    }
    import(&rig, json!([{"machine": "n2", "address": "203.0.113.1", "ptr": "mail.rival.example"}]))
        .await
        .success();
}
