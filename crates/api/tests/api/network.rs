//! What a lease's machine must configure, as data and as files.

use serde_json::{Value, json};

use crate::{
    database::Backend,
    rig::{Leased, Rig, text},
};

both!(
    the_network_has_all_that_a_machine_with_next_hops_needs,
    a_plain_machine_gets_one_plain_file,
    a_missing_gateway_is_named_with_its_remedy,
);

async fn with_gateways(backend: Backend) -> (Rig, Leased) {
    let rig = Rig::new(backend).await;
    rig.operator.ok("PATCH /v1/sites/ams", json!({"gateway4": "203.0.113.1", "gateway6": "fe80::1"})).await;
    let lease = rig.lease("n1", "acme").await;
    (rig, lease)
}

async fn file(rig: &Rig, lease: &Leased, query: &str) -> String {
    text(&rig.customer("acme").await.get(format!("{}/network?{query}", lease.path)).await).to_owned()
}

async fn the_network_has_all_that_a_machine_with_next_hops_needs(backend: Backend) {
    let (rig, lease) = with_gateways(backend).await;
    let macs = ["02:00:00:10:00:01", "02:00:00:10:00:02"];
    let link = json!({"vlan": 7, "macs": macs, "next_hop4": "10.1.0.2", "next_hop6": "fe80::7"});
    rig.operator.ok("PATCH /v1/machines/n1", link).await;
    rig.operator.ok(format!("POST {}/addresses", lease.path), json!({})).await;
    assert_eq!(
        rig.operator.get(&lease.path).await["network"],
        json!({
            "addresses": ["203.0.113.2/32", "203.0.113.3/32", "2001:db8::1/64"],
            "link_addresses": ["10.1.0.2/32", "fe80::7/64"],
            "routes": [
                {"to": "0.0.0.0/0", "via": "203.0.113.1", "on_link": true, "source": "203.0.113.2"},
                {"to": "::/0", "via": "fe80::1", "on_link": true, "source": "2001:db8::1"},
            ],
            "private": [],
            "gateway4": "203.0.113.1", "gateway6": "fe80::1", "next_hop4": "10.1.0.2", "next_hop6": "fe80::7",
            "vlan": 7, "macs": macs,
        })
    );
    for format in ["netplan", "cloud-init", "networkd"] {
        insta::assert_snapshot!(
            format!("vlan-{format}"),
            file(&rig, &lease, &format!("format={format}")).await
        );
        let untagged = file(&rig, &lease, &format!("format={format}&untagged=true&interface=eno2")).await;
        assert_eq!(untagged.matches("# File: ").count(), 1);
        assert!(untagged.contains("eno2") && untagged.contains("must add the tag of VLAN 7"), "{untagged}");
        assert!(!untagged.contains("vlan7") && !untagged.contains(macs[0]), "{untagged}");
    }
    for query in [
        "format=ifupdown",
        "interface=a%0Ab",
        "interface=e*",
        "interface=0123456789abcdef",
        "interface=vlan7",
    ] {
        let line = format!("GET {}/network?{query}", lease.path);
        rig.operator.ask(line, Value::Null).await.refused(400, "bad_parameter");
    }
}

async fn a_plain_machine_gets_one_plain_file(backend: Backend) {
    let (rig, lease) = with_gateways(backend).await;
    for format in ["netplan", "networkd"] {
        insta::assert_snapshot!(
            format!("plain-{format}"),
            file(&rig, &lease, &format!("format={format}")).await
        );
    }
    rig.operator.delete(&lease.path).await.success();
    rig.operator.ask(format!("GET {}/network", lease.path), Value::Null).await.refused(409, "lease_ended");
}

async fn a_missing_gateway_is_named_with_its_remedy(backend: Backend) {
    let (rig, lease) = with_gateways(backend).await;
    rig.operator.ok("PATCH /v1/sites/ams", json!({"gateway6": null})).await;
    let one_family = file(&rig, &lease, "").await;
    assert!(one_family.contains("# The operator sets one with `glacis site update ams --gateway6 IP`"));
    assert!(one_family.contains("0.0.0.0/0") && !one_family.contains("::/0"), "{one_family}");

    rig.operator.ok("PATCH /v1/sites/ams", json!({"gateway4": null})).await;
    let answer = rig.operator.ask(format!("GET {}/network", lease.path), Value::Null).await;
    assert!(answer.refused(409, "no_gateway").contains("glacis site update ams --gateway4"));
}
