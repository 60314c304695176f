//! Sites, pools, machines and customers.

use serde_json::{Value, json};

use crate::{
    database::Backend,
    rig::{Rig, text},
};

both!(
    pools_do_not_overlap_and_share_zones,
    gateways_are_never_handed_out,
    next_hops_are_never_handed_out,
    an_address_rests_though_its_pool_is_made_anew,
    what_is_in_use_is_not_deleted,
    a_machine_is_checked_and_patched,
    lists_come_in_pages,
);

async fn pools_do_not_overlap_and_share_zones(backend: Backend) {
    let rig = Rig::with_pool(backend, "203.0.113.0/25", "").await;
    let api = &rig.operator;
    rig.site("fra", &["203.0.113.128/25"]).await;
    for prefix in ["203.0.113.64/26", "203.0.0.0/16", "2001:db8:0:ff::/64"] {
        api.ask("POST /v1/pools", json!({"site": "fra", "prefix": prefix}))
            .await
            .refused(409, "pool_overlap");
    }
    api.ask("POST /v1/pools", json!({"site": "lon", "prefix": "192.0.2.0/24"}))
        .await
        .refused(404, "not_found");
    for (pool, still_served) in [("203.0.113.0_25", true), ("203.0.113.128%2F25", false)] {
        api.delete(format!("/v1/pools/{pool}")).await.success();
        assert_eq!(json!(api.feed("dns").await).to_string().contains("113.0.203.in-addr.arpa"), still_served);
    }
    assert_eq!(api.address("2001:db8:0:ffff::1").await["state"], "free");
}

async fn gateways_are_never_handed_out(backend: Backend) {
    let rig = Rig::new(backend).await;
    let api = &rig.operator;
    api.ok("PATCH /v1/sites/ams", json!({"gateway4": "203.0.113.1", "gateway6": "2001:db8::1"})).await;
    let lease = rig.lease("n1", "acme").await;
    assert_eq!([&lease.ipv4, &lease.ipv6], ["203.0.113.2", "2001:db8:0:1::"]);
    let network = api.get(&lease.path).await["network"].clone();
    assert_eq!(network["addresses"], json!(["203.0.113.2/32", "2001:db8:0:1::1/64"]));
    assert_eq!(network["gateway4"], "203.0.113.1");
    assert!(
        api.feed("sites/ams").await.contains(&json!({"put": {"reserved": {"prefix": "203.0.113.1/32"}}}))
    );

    api.delete("/v1/addresses/203.0.113.1/reservation").await.refused(409, "in_use");
    api.ask("PATCH /v1/sites/ams", json!({"gateway4": lease.ipv4})).await.refused(409, "in_use");
    let usage = api.get("/v1/pools/203.0.113.0_24").await["usage"].clone();
    assert_eq!([&usage["size"], &usage["leased"], &usage["reserved"], &usage["free"]], [256, 1, 3, 252]);
}

async fn next_hops_are_never_handed_out(backend: Backend) {
    let rig = Rig::new(backend).await;
    let api = &rig.operator;
    let spare = json!({"id": "spare", "site": "ams", "sku": "1x-l40s", "next_hop4": "203.0.113.1"});
    api.ok("POST /v1/machines", spare).await;
    api.ok("PATCH /v1/machines/spare", json!({"next_hop6": "2001:db8::7"})).await;
    let lease = rig.lease("n1", "acme").await;
    assert_eq!([&lease.ipv4, &lease.ipv6], ["203.0.113.2", "2001:db8:0:1::"]);

    api.delete("/v1/addresses/203.0.113.1/reservation").await.refused(409, "in_use");

    // Whichever of the pool and the machine comes second, and by either way.
    api.ok("PATCH /v1/machines/spare", json!({"next_hop4": "198.51.100.1"})).await;
    let pool = api.ok("POST /v1/pools", json!({"site": "ams", "prefix": "198.51.100.0/29"})).await;
    assert_eq!(pool["usage"]["reserved"], 2);
    let imported = json!({"site": "ams", "machine": "moved", "sku": "1x-l40s", "next_hop4": "198.51.100.2"});
    api.ok("POST /v1/import", json!({"rows": [imported]})).await;
    for hop in ["198.51.100.1", "198.51.100.2"] {
        assert_eq!(api.address(hop).await["state"], "reserved");
    }

    // An address that is no longer a next hop can go back to its pool, or by an import to the machine's lease.
    api.ok("PATCH /v1/machines/spare", json!({"next_hop4": null})).await;
    api.delete("/v1/addresses/198.51.100.1/reservation").await.success();
    let leased = json!({"rows": [{"machine": "moved", "customer": "acme", "address": "198.51.100.2"}]});
    assert_eq!(api.ask("POST /v1/import", leased.clone()).await.status, 422);
    api.ok("PATCH /v1/machines/moved", json!({"next_hop4": null})).await;
    api.ok("POST /v1/import", leased).await;
    assert_eq!(api.address("198.51.100.1").await["state"], "free");
    assert_eq!(api.address("198.51.100.2").await["state"], "leased");
}

async fn an_address_rests_though_its_pool_is_made_anew(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (api, first) = (&rig.operator, rig.lease("n1", "acme").await);
    rig.machine("far").await;
    let far = json!({"machine": "far", "customer": "acme", "address": "2001:db8:0:ffff::"});
    api.ok("POST /v1/import", json!({"rows": [far]})).await;
    for lease in api.items("/v1/leases").await {
        api.delete(format!("/v1/leases/{}", text(&lease["id"]))).await.success();
    }
    let rests_until = api.address(&first.ipv4).await["rests_until"].clone();
    for (old, new) in [("203.0.113.0_24", "203.0.113.0/25"), ("2001:db8::_48", "2001:db8::/48")] {
        api.delete(format!("/v1/pools/{old}")).await.success();
        api.ok("POST /v1/pools", json!({"site": "ams", "prefix": new})).await;
    }
    assert!(rests_until.is_string());
    assert_eq!(api.get("/v1/pools/2001:db8::_48").await["usage"]["resting"], 2);
    assert_eq!(api.address(&first.ipv4).await["rests_until"], rests_until);
    let second = rig.lease("n2", "rival").await;
    assert_eq!([&second.ipv4, &second.ipv6], ["203.0.113.2", "2001:db8:0:1::"]);
}

async fn what_is_in_use_is_not_deleted(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (api, lease, acme) = (&rig.operator, rig.lease("n1", "acme").await, rig.customer("acme").await);
    let paths = ["machines/n1", "customers/acme", "pools/203.0.113.0_24", "pools/2001:db8::_48", "sites/ams"];
    for path in paths {
        assert_eq!(api.delete(format!("/v1/{path}")).await.status, 409, "{path}");
    }
    api.delete(&lease.path).await.success();
    for path in paths {
        api.delete(format!("/v1/{path}")).await.success();
        api.ask(format!("GET /v1/{path}"), Value::Null).await.refused(404, "not_found");
    }
    acme.ask("GET /v1/whoami", Value::Null).await.refused(401, "unauthorized");
    api.ask("POST /v1/customers", json!({"id": "acme"})).await.refused(409, "already_exists");
    assert_eq!(api.get(&lease.path).await["customer"], "acme");
    assert_eq!(api.feed("sites/ams").await.len(), 2);
}

async fn a_machine_is_checked_and_patched(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (api, lease) = (&rig.operator, rig.lease("n1", "acme").await);
    let five = ["02:00:00:00:00:01"; 5];
    for (field, value) in
        [("sku", json!("1x-l41")), ("vlan", json!(4095)), ("macs", json!(five)), ("next_hop4", json!("::1"))]
    {
        let detail = api.ask("PATCH /v1/machines/n1", json!({field: value})).await.refused(422, "invalid");
        assert!(detail.starts_with(field), "{detail}");
    }
    api.ok("PATCH /v1/machines/n1", json!({"vlan": 7, "macs": ["0200.5E10.0001"], "sku": "4x-l40s"})).await;
    let machine = api.ok("PATCH /v1/machines/n1", json!({"vlan": null})).await;
    let lines = api.feed("sites/ams").await;
    for shown in [&machine, &lines[lines.len() - 2]["put"]["lease"]] {
        assert_eq!(
            [&shown["vlan"], &shown["macs"], &shown["port_gbps"]],
            [&Value::Null, &json!(["02:00:5e:10:00:01"]), &json!(10)]
        );
    }
    assert_eq!(api.get(&lease.path).await["sku"], "4x-l40s");
}

async fn lists_come_in_pages(backend: Backend) {
    let rig = Rig::new(backend).await;
    for n in 0..3 {
        rig.lease(&format!("n{n}"), "acme").await;
    }
    for list in [
        "sites?",
        "pools?",
        "customers?",
        "machines?leased=true&",
        "leases?",
        "tokens?",
        "addresses?state=leased&",
        "events?reverse=true&",
    ] {
        let (mut items, mut cursor) = (Vec::new(), String::new());
        loop {
            let page = rig.operator.get(format!("/v1/{list}limit=1{cursor}")).await;
            items.push(page["items"][0].clone());
            if page["next_cursor"].is_null() {
                break;
            }
            cursor = format!("&cursor={}", text(&page["next_cursor"]));
        }
        assert_eq!(items, rig.operator.items(format!("/v1/{list}")).await, "{list}");
    }
}
