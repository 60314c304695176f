//! Routers' reports, and what the operator and the customer see of them.

use serde_json::{Value, json};

use crate::{
    database::Backend,
    rig::{Rig, text},
};

both!(
    reports_merge_in_any_order,
    two_routers_see_one_attack,
    the_routers_breakdowns_add_up,
    a_customer_sees_only_floods_at_and_from_its_own_lease,
    a_bad_report_is_refused_so_that_it_is_not_sent_again,
);

/// So many seconds into 2026.
fn at(second: u32) -> String {
    format!("2026-01-01T00:{:02}:{:02}Z", second / 60, second % 60)
}

fn with(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

/// A report with these fields, and ordinary values in those that every release has.
pub(crate) fn report(fields: Value) -> Value {
    let ordinary = json!({
        "id": "a1", "router": "r1", "direction": "inbound", "started_at": at(0), "reported_at": at(1),
        "vectors": ["syn"], "peak_packets_per_second": 100, "peak_bits_per_second": 1000, "dropped_packets": 10,
        "rules": [], "sample": "",
    });
    with(ordinary, fields)
}

pub(crate) fn rule(id: &str, installed: u32, dropped: u64) -> Value {
    json!({"id": id, "action": "drop", "text": "drop it", "installed_at": at(installed), "dropped_packets": dropped})
}

pub(crate) async fn send(rig: &Rig, lease: &str, fields: Value) {
    rig.local_node.ok("POST /v1/sites/ams/attacks", with(report(json!({"lease": lease})), fields)).await;
}

async fn events(rig: &Rig, attack: &Value) -> Vec<Value> {
    let events = rig.operator.items(format!("/v1/events?subject={}", text(&attack["id"]))).await;
    events.iter().map(|event| event["action"].clone()).collect()
}

async fn reports_merge_in_any_order(backend: Backend) {
    let rig = Rig::new(backend).await;
    let lease = rig.lease("n1", "acme").await;
    let first = json!({});
    let peak = json!({"reported_at": at(4), "peak_packets_per_second": 900, "dropped_packets": 500,
        "rules": [rule("auto-1", 1, 400)], "sample": "4142"});
    let after_restart = json!({"reported_at": at(50), "ended_at": at(20), "vectors": ["gre"], "dropped_packets": 70,
        "rules": [rule("auto-2", 9, 5), rule("auto-1", 8, 60)], "sample": "434445"});
    for fields in [&first, &peak, &after_restart, &peak, &first, &after_restart] {
        send(&rig, &lease.id, fields.clone()).await;
    }
    let attacks = rig.operator.items(format!("{}/attacks", lease.path)).await;
    let id = text(&attacks[0]["id"]);
    let expected = json!({
        "id": id, "site": "ams", "lease": lease.id, "customer": "acme", "pool": null, "direction": "inbound",
        "started_at": at(0), "ended_at": at(20), "vectors": ["gre", "syn"], "peak_packets_per_second": 900,
        "peak_bits_per_second": 1000, "dropped_packets": 500, "rules": [rule("auto-1", 1, 400), rule("auto-2", 9, 5)],
        "routers": ["r1"], "has_sample": true, "external_ref": null, "mode": null, "dropped_bytes": null,
        "addresses": [], "top_networks": [], "top_source_ports": [], "top_destination_ports": [],
    });
    assert_eq!(attacks, [expected]);
    assert_eq!(events(&rig, &attacks[0]).await, ["attack.start", "attack.end"]);
    let sample = rig.operator.ask(format!("GET /v1/attacks/{id}/sample"), Value::Null).await;
    assert_eq!(sample.headers["content-type"], "application/vnd.tcpdump.pcap");
    assert_eq!(sample.body, "AB");
}

async fn two_routers_see_one_attack(backend: Backend) {
    let rig = Rig::new(backend).await;
    let lease = rig.lease("n1", "acme").await;
    let second = json!({"router": "r2", "id": "b1", "started_at": at(3), "reported_at": at(3), "rules": [rule("auto-1", 3, 2)]});
    send(&rig, &lease.id, second.clone()).await;
    send(&rig, &lease.id, json!({"rules": [rule("auto-1", 1, 7)]})).await;
    send(&rig, &lease.id, json!({"reported_at": at(40), "ended_at": at(10)})).await;
    let [attack] = &rig.operator.items("/v1/attacks?ongoing=true&site=ams").await[..] else { panic!() };
    assert_eq!((&attack["peak_packets_per_second"], &attack["dropped_packets"]), (&json!(200), &json!(20)));
    assert_eq!(
        (&attack["routers"], &attack["rules"]),
        (&json!(["r1", "r2"]), &json!([rule("auto-1", 1, 9)]))
    );
    assert_eq!(attack["started_at"], at(0));
    let shown = r#"glacis_api_attacks_ongoing{site="ams",direction="inbound"} 1"#;
    let metrics = rig.operator.until("/metrics", |metrics| text(metrics).contains(shown)).await;
    assert!(text(&metrics).contains(r#"glacis_api_attacks_total{site="ams",direction="inbound"} 1"#));

    send(&rig, &lease.id, with(second, json!({"reported_at": at(42), "ended_at": at(12)}))).await;
    assert_eq!(events(&rig, attack).await, ["attack.start", "attack.end"]);
    send(&rig, &lease.id, json!({"id": "a2", "started_at": at(60), "reported_at": at(60)})).await;
    let newest = rig.operator.get("/v1/attacks?limit=1").await;
    assert_eq!(newest["items"][0]["started_at"], at(60));
    for (query, count) in [
        (format!("cursor={}", text(&newest["next_cursor"])), 1),
        ("ongoing=false".to_owned(), 1),
        (format!("from={}", at(12)), 2),
        (format!("from={}", at(13)), 1),
        (format!("to={}", at(60)), 1),
        ("site=fra".to_owned(), 0),
        ("customer=acme".to_owned(), 2),
    ] {
        assert_eq!(rig.operator.items(format!("/v1/attacks?{query}")).await.len(), count, "{query}");
    }
}

async fn the_routers_breakdowns_add_up(backend: Backend) {
    let rig = Rig::new(backend).await;
    let lease = rig.lease("n1", "acme").await;
    rig.operator.ok(format!("PATCH {}", lease.path), json!({"external_ref": "order 17"})).await;
    let network =
        |third: u64, packets: u64| json!({"prefix": format!("100.64.{third}.0/24"), "packets": packets});
    let ntp = |packets: u64| json!([{"protocol": "udp", "port": 123, "packets": packets}]);
    let hit = |packets: u64| json!([{"prefix": format!("{}/32", lease.ipv4), "packets": packets}]);
    let early = json!({"mode": "enforce", "dropped_bytes": 100, "addresses": hit(10), "top_source_ports": ntp(10),
        "top_networks": [network(1, 4)]});
    let late = json!({"reported_at": at(5), "mode": "enforce", "dropped_bytes": 700, "addresses": hit(70),
        "top_source_ports": ntp(70), "top_networks": Vec::from_iter((1..=12).map(|third| network(third, 20 - third)))});
    for fields in [&early, &late, &early, &json!({"router": "older"})] {
        send(&rig, &lease.id, fields.clone()).await;
    }
    let attack = async || rig.operator.items("/v1/attacks").await.remove(0);
    assert_eq!(attack().await["mode"], "enforce");

    let other = json!({"router": "r2", "mode": "monitor", "dropped_bytes": 5, "addresses": hit(30),
        "top_source_ports": ntp(30), "top_networks": [network(9, 30)], "ended_at": at(9)});
    send(&rig, &lease.id, other).await;
    let top = [network(9, 41)]
        .into_iter()
        .chain([1, 2, 3, 4, 5, 6, 7, 8, 10].map(|third| network(third, 20 - third)));
    let expected = json!({"external_ref": "order 17", "mode": "mixed", "dropped_bytes": 705, "addresses": hit(100),
        "top_source_ports": ntp(100), "top_networks": Vec::from_iter(top)});
    let attack = attack().await;
    assert_eq!(with(attack.clone(), expected), attack);
    let start = rig.operator.items("/v1/events?action=attack.start").await.remove(0);
    assert_eq!(
        with(start["detail"].clone(), with(early, json!({"external_ref": "order 17"}))),
        start["detail"]
    );
}

async fn a_customer_sees_only_floods_at_and_from_its_own_lease(backend: Backend) {
    let rig = Rig::new(backend).await;
    let lease = rig.lease("n1", "acme").await;
    send(&rig, &lease.id, json!({"sample": "41"})).await;
    send(&rig, &lease.id, json!({"id": "out", "direction": "outbound", "sample": "41"})).await;
    send(&rig, "", json!({"id": "wide", "lease": null, "pool": "203.0.113.0/24", "sample": "41"})).await;
    rig.operator.delete(&lease.path).await.success();
    let next = crate::rig::Leased::from(rig.try_lease("n1", "rival").await.success());
    let (acme, rival) = (rig.customer("acme").await, rig.customer("rival").await);

    let own = acme.items(format!("{}/attacks", lease.path)).await;
    assert_eq!(own.len(), 2);
    assert_eq!(rival.items(format!("{}/attacks", next.path)).await, [Value::Null; 0]);
    assert_eq!(acme.items("/v1/attacks").await, own);
    assert_eq!(rival.items(format!("/v1/attacks?lease={}", lease.id)).await.len(), 0);
    let [inbound, outbound] = &acme.items("/v1/events").await[..] else { panic!() };
    for (event, action, direction) in
        [(inbound, "attack.start", "inbound"), (outbound, "outbound_flood.start", "outbound")]
    {
        let [attack] = &acme.items(format!("{}/attacks?direction={direction}", lease.path)).await[..] else {
            panic!()
        };
        assert_eq!(
            (&event["action"], &event["detail"], &attack["routers"]),
            (&json!(action), attack, &json!([]))
        );
        assert_eq!(rival.items(format!("/v1/events?subject={}", text(&attack["id"]))).await.len(), 0);
    }
    assert_eq!(rival.items("/v1/events").await.len(), 0);

    let all = rig.operator.items("/v1/attacks").await;
    assert_eq!(all.len(), 3);
    for (attack, tail) in all.iter().flat_map(|attack| [(attack, ""), (attack, "/sample")]) {
        let line = format!("GET /v1/attacks/{}{tail}", text(&attack["id"]));
        rig.operator.ok(&line, Value::Null).await;
        rival.ask(&line, Value::Null).await.refused(404, "not_found");
        assert_eq!(
            acme.ask(&line, Value::Null).await.status,
            if attack["customer"] == "acme" { 200 } else { 404 }
        );
    }
}

async fn a_bad_report_is_refused_so_that_it_is_not_sent_again(backend: Backend) {
    let rig = Rig::new(backend).await;
    let lease = rig.lease("n1", "acme").await;
    rig.site("fra", &[]).await;
    for (site, fields, cause) in [
        ("fra", json!({}), "has no lease"),
        ("ams", json!({"lease": "lease_0"}), "has no lease"),
        ("ams", json!({"lease": null}), "a lease or a pool"),
        ("osl", json!({"lease": null, "pool": "192.0.2.0/24"}), "no site"),
        ("ams", json!({"vectors": ["a\0b"]}), "not an id"),
        ("ams", json!({"sample": "xyz"}), "hexadecimal"),
        ("ams", json!({"sample": "00".repeat(65_537)}), "64 KiB"),
    ] {
        let body = with(report(json!({"lease": lease.id})), fields);
        let detail =
            rig.local_node.ask(format!("POST /v1/sites/{site}/attacks"), body).await.refused(422, "invalid");
        assert!(detail.contains(cause), "{detail}");
    }
    assert_eq!(rig.operator.items("/v1/attacks").await.len(), 0);
}
