//! Private networks, and what waits for the switches.

use serde_json::{Map, Value, json};

use crate::{
    database::Backend,
    rig::{Caller, Rig, text},
};

both!(
    a_network_takes_only_its_customers_leases_at_its_site,
    a_machine_and_a_vlan_wait_for_the_switch_to_let_go,
    no_public_vlan_is_ever_private,
);

/// The site has two private VLANs, and acme has n1 and a network.
async fn start(backend: Backend) -> (Rig, Caller, String) {
    let rig = Rig::new(backend).await;
    rig.lease("n1", "acme").await;
    let acme = rig.customer("acme").await;
    acme.ask("POST /v1/networks", json!({"site": "ams"})).await.refused(409, "no_vlan");
    rig.operator.ok("PATCH /v1/sites/ams", json!({"private_vlans": {"first": 3000, "last": 3001}})).await;
    let network = acme.ok("POST /v1/networks", json!({"site": "AMS"})).await;
    assert_eq!([&network["vlan"], &network["subnet"]], [&json!(3000), &json!("10.174.224.0/22")]);
    (rig, acme, format!("/v1/networks/{}", text(&network["id"])))
}

async fn ports(rig: &Rig) -> Value {
    rig.operator.get("/v1/sites/ams/switch-ports").await["glacis_machines"]["hosts"].take()
}

/// Gives the machines that are still pending.
async fn acknowledge(rig: &Rig, ports: &Value) -> Value {
    let versions = ports
        .as_object()
        .unwrap()
        .iter()
        .map(|(machine, port)| (machine.clone(), port["glacis_version"].clone()));
    let applied = json!({"ports": Map::from_iter(versions)});
    rig.operator.ok("POST /v1/sites/ams/switch-ports/applied", applied).await["pending"].take()
}

async fn a_network_takes_only_its_customers_leases_at_its_site(backend: Backend) {
    let (rig, acme, network) = start(backend).await;
    rig.lease("n2", "acme").await;
    rig.lease("r1", "rival").await;
    rig.site("fra", &["198.51.100.0/24", "2001:db8:f::/48"]).await;
    rig.operator.ok("POST /v1/machines", json!({"id": "far", "site": "fra", "sku": "1x-l40s"})).await;
    rig.operator.ok("POST /v1/leases", json!({"machine": "far", "customer": "acme"})).await;
    let rival = rig.customer("rival").await;
    let join = |lease: &str| format!("PUT {network}/members/{lease}");
    assert_eq!(acme.ok(join("n1"), json!({})).await["address"], "10.174.224.1");
    for (caller, lease, address, status, code) in [
        (&acme, "r1", None, 404, "not_found"),
        (&rival, "r1", None, 404, "not_found"),
        (&rig.operator, "r1", None, 422, "invalid"),
        (&acme, "far", None, 409, "other_site"),
        (&acme, "n2", Some("10.174.224.1"), 409, "in_use"),
        (&acme, "n2", Some("10.174.227.255"), 422, "invalid"),
    ] {
        caller.ask(join(lease), json!({"address": address})).await.refused(status, code);
    }
    for line in
        [format!("GET {network}"), format!("DELETE {network}"), format!("DELETE {network}/members/n1")]
    {
        rival.ask(line, Value::Null).await.refused(404, "not_found");
    }
    rival
        .ask("POST /v1/networks", json!({"site": "ams", "customer": "acme"}))
        .await
        .refused(404, "not_found");
    assert!(rival.items("/v1/networks").await.is_empty());
    for subnet in ["10.174.0.0/16", "203.0.113.0/24", "10.0.0.0/7", "10.1.0.1/24", "10.1.0.0/31"] {
        let refusal = acme
            .ask("POST /v1/networks", json!({"site": "ams", "subnet": subnet}))
            .await
            .refused(422, "invalid");
        assert!(refusal.starts_with("subnet: "), "{refusal}");
    }
    acme.ok(join("n2"), json!({"address": "10.174.225.9"})).await;
    assert_eq!(acme.ok(join("n2"), json!({})).await["address"], "10.174.225.9");
    assert_eq!(acme.get("/v1/leases/n2").await["network"]["private"][0]["vlan"], 3000);
    acme.delete(&network).await.refused(409, "in_use");
}

async fn a_machine_and_a_vlan_wait_for_the_switch_to_let_go(backend: Backend) {
    let (rig, acme, network) = start(backend).await;
    rig.machine("n2").await;
    let member = async || acme.get(&network).await["members"][0].take();
    acme.ok(format!("PUT {network}/members/n1"), json!({})).await;
    let joined = ports(&rig).await;
    assert_eq!(
        (&joined["n1"]["glacis_private"], member().await["state"].take()),
        (&json!([3000]), json!("pending"))
    );
    assert_eq!(acknowledge(&rig, &joined).await, json!([]));
    assert_eq!(member().await["state"], "active");

    rig.operator.ok("POST /v1/leases/n1/move", json!({"machine": "n2"})).await;
    let moved = member().await;
    assert_eq!([&moved["machine"], &moved["address"], &moved["state"]], ["n2", "10.174.224.1", "pending"]);
    assert_eq!(acknowledge(&rig, &joined).await, json!(["n1", "n2"]));
    let to_rival = json!({"machine": "n1", "customer": "rival"});
    rig.operator.ask("POST /v1/leases", to_rival.clone()).await.refused(409, "switch_pending");
    rig.lease("r1", "rival").await;
    rig.operator
        .ask("POST /v1/leases/r1/move", json!({"machine": "n1"}))
        .await
        .refused(409, "switch_pending");
    rig.operator.delete("/v1/machines/n1").await.refused(409, "switch_pending");
    let row = json!({"machine": "n1", "customer": "rival", "address": "203.0.113.99"});
    let report = rig.operator.ask("POST /v1/import", json!({"rows": [row]})).await.refused(422, "invalid");
    assert!(report.contains("switch port"), "{report}");

    rig.operator.delete("/v1/leases/n2").await.success();
    acme.delete(&network).await.success();
    assert_eq!(acme.ok("POST /v1/networks", json!({"site": "ams"})).await["vlan"], 3001);
    acme.ask("POST /v1/networks", json!({"site": "ams"})).await.refused(409, "no_vlan");
    let left = ports(&rig).await;
    assert_eq!([&left["n1"]["glacis_private"], &left["n2"]["glacis_private"]], [&json!([]); 2]);
    assert_eq!(acknowledge(&rig, &left).await, json!([]));
    assert_eq!(acme.ok("POST /v1/networks", json!({"site": "ams"})).await["vlan"], 3000);
    rig.operator.ok("POST /v1/leases", to_rival).await;
    assert_eq!(acknowledge(&rig, &left).await, json!([]));
    assert_eq!(acknowledge(&rig, &joined).await, json!(["n1"]), "an old inventory was applied");
    let events = rig.operator.items("/v1/events?action=switch_port.update").await;
    assert_eq!(
        Vec::from_iter(events.iter().map(|event| text(&event["subject"]))),
        ["n1", "n1", "n2", "n2", "n1"]
    );
}

async fn no_public_vlan_is_ever_private(backend: Backend) {
    let (rig, acme, network) = start(backend).await;
    acme.ok(format!("PUT {network}/members/n1"), json!({})).await;
    rig.operator.ask("PATCH /v1/machines/n1", json!({"vlan": 3001})).await.refused(422, "invalid");
    let report = rig
        .operator
        .ask("POST /v1/import", json!({"rows": [{"machine": "n1", "vlan": 3001}]}))
        .await
        .refused(422, "invalid");
    assert!(report.contains("private VLANs"), "{report}");
    rig.operator.ok("PATCH /v1/machines/n1", json!({"vlan": 2999})).await;
    for range in [json!({"first": 2999, "last": 3001}), json!({"first": 3001, "last": 3009}), Value::Null] {
        rig.operator.ask("PATCH /v1/sites/ams", json!({"private_vlans": range})).await.refused(409, "in_use");
    }
    let feed = json!(rig.operator.feed("sites/ams").await).to_string();
    assert!(
        feed.contains("\"vlan\":2999") && !feed.contains("\"vlan\":3000") && !feed.contains("10.174."),
        "{feed}"
    );
}
