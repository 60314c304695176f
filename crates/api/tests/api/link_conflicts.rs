//! MAC addresses and next hops that something else has.

use serde_json::{Value, json};

use crate::{
    database::Backend,
    rig::{Answer, Leased, Rig},
};

both!(
    what_something_else_has_is_refused_by_every_way_in,
    a_link_local_next_hop_can_repeat_on_another_vlan_and_anything_at_another_site,
    a_next_hop_that_no_machine_can_have_is_refused,
    an_import_is_judged_by_where_it_ends,
    stored_conflicts_can_be_edited_exported_and_imported_again,
);

const MACS: [&str; 4] = ["02:00:5e:10:00:01", "02:00:5e:10:00:02", "02:00:5e:10:00:03", "02:00:5e:10:00:04"];

fn with(mut object: Value, fields: &Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

async fn create(rig: &Rig, id: &str, link: &Value) -> Answer {
    rig.operator
        .ask("POST /v1/machines", with(json!({"id": id, "site": "ams", "sku": "1x-l40s"}), link))
        .await
}

fn row(machine: &str, fields: &Value) -> Value {
    with(json!({"machine": machine, "site": "ams", "sku": "1x-l40s"}), fields)
}

async fn import(rig: &Rig, rows: &[Value]) -> Answer {
    rig.operator.ask("POST /v1/import", json!({"rows": rows})).await
}

/// The faults of a refused import.
async fn fault(rig: &Rig, rows: &[Value]) -> String {
    import(rig, rows).await.refused(422, "invalid")
}

async fn what_something_else_has_is_refused_by_every_way_in(backend: Backend) {
    let rig = Rig::new(backend).await;
    let api = &rig.operator;
    api.ok("PATCH /v1/sites/ams", json!({"gateway4": "203.0.113.1", "gateway6": "fe80::1"})).await;
    let (other, own) = (rig.lease("n1", "rival").await, rig.lease("n2", "acme").await);
    let link = json!({"vlan": 7, "macs": MACS, "next_hop4": "10.1.0.2", "next_hop6": "fd00::2"});
    api.ok("PATCH /v1/machines/n1", link).await;
    let before = api.get("/v1/export").await;

    let mut cases =
        Vec::from(MACS.map(|mac| ("macs", json!([mac.to_uppercase()]), "a MAC address of machine n1")));
    cases.extend([
        ("next_hop4", json!("10.1.0.2"), "the next hop of machine n1"),
        ("next_hop6", json!("fd00::2"), "the next hop of machine n1"),
        ("next_hop4", json!(other.ipv4), "on machine n1"),
        ("next_hop6", json!(format!("{}7", other.ipv6)), "on machine n1"),
        ("next_hop4", json!("203.0.113.1"), "the gateway of ams"),
        ("next_hop6", json!("fe80::1"), "the gateway of ams"),
    ]);
    for (field, value, words) in cases {
        let link = json!({"vlan": 8, field: value});
        let detail = create(&rig, "n3", &link).await.refused(409, "in_use");
        assert!(detail.starts_with(field) && detail.contains(words), "{detail}");
        assert_eq!(api.ask("PATCH /v1/machines/n2", link.clone()).await.refused(409, "in_use"), detail);
        for machine in ["n2", "n3"] {
            assert_eq!(
                fault(&rig, &[row("n1", &json!({})), row(machine, &link)]).await,
                format!("rows[1].{detail}")
            );
        }
    }
    for link in [json!({"next_hop4": own.ipv4}), json!({"next_hop6": format!("{}7", own.ipv6)})] {
        let detail = api.ask("PATCH /v1/machines/n2", link.clone()).await.refused(409, "in_use");
        assert!(detail.contains("the machine's own lease"), "{detail}");
        assert_eq!(fault(&rig, &[row("n2", &link)]).await, format!("rows[0].{detail}"));
    }
    let detail = api.ask("PATCH /v1/sites/ams", json!({"gateway4": "10.1.0.2"})).await.refused(409, "in_use");
    assert_eq!(detail, "gateway4: 10.1.0.2 is the next hop of machine n1");
    assert_eq!(api.get("/v1/export").await, before);
}

async fn a_next_hop_that_no_machine_can_have_is_refused(backend: Backend) {
    let rig = Rig::new(backend).await;
    rig.lease("n1", "acme").await;
    for hop in ["0.0.0.0", "127.0.0.1", "224.0.0.1", "255.255.255.255", "::", "::1", "ff02::1"] {
        let field = if hop.contains(':') { "next_hop6" } else { "next_hop4" };
        let link = json!({field: hop});
        let detail = create(&rig, "n2", &link).await.refused(422, "invalid");
        assert!(detail.starts_with(&format!("{field}: {hop} cannot be")), "{detail}");
        let patched = rig.operator.ask("PATCH /v1/machines/n1", link.clone()).await;
        assert_eq!(patched.refused(422, "invalid"), detail);
        assert_eq!(fault(&rig, &[row("n1", &link)]).await, format!("rows[0].{detail}"));
    }
}

async fn a_link_local_next_hop_can_repeat_on_another_vlan_and_anything_at_another_site(backend: Backend) {
    let rig = Rig::new(backend).await;
    let link = json!({"vlan": 7, "macs": MACS, "next_hop4": "10.1.0.2", "next_hop6": "fe80::2"});
    create(&rig, "n1", &link).await.success();
    create(&rig, "n2", &json!({"vlan": 8, "next_hop6": "fe80::2"})).await.success();
    for vlan in [json!(7), Value::Null] {
        rig.operator.ask("PATCH /v1/machines/n2", json!({"vlan": vlan})).await.refused(409, "in_use");
    }
    rig.site("fra", &[]).await;
    create(&rig, "far", &with(link, &json!({"site": "fra"}))).await.success();
}

async fn an_import_is_judged_by_where_it_ends(backend: Backend) {
    let rig = Rig::new(backend).await;
    let links = [0, 1].map(|n| json!({"macs": [MACS[n]], "next_hop4": format!("203.0.113.1{n}")}));
    import(&rig, &[row("n1", &links[0]), row("n2", &links[1])]).await.success();
    import(&rig, &[row("n1", &links[1]), row("n2", &links[0])]).await.success();
    assert_eq!(rig.operator.get("/v1/machines/n1").await["macs"], links[1]["macs"]);

    let lease = json!({"customer": "acme", "address": "203.0.113.10"});
    let detail = fault(&rig, &[row("n1", &lease)]).await;
    assert_eq!(detail, "rows[0].address: 203.0.113.10 is the next hop of machine n2");
    let both = with(lease, &json!({"address": "203.0.113.20", "next_hop4": "203.0.113.20"}));
    assert!(fault(&rig, &[row("n3", &both)]).await.contains("the machine's own lease"));
}

async fn stored_conflicts_can_be_edited_exported_and_imported_again(backend: Backend) {
    let rig = Rig::new(backend).await;
    let api = &rig.operator;
    api.ok("PATCH /v1/sites/ams", json!({"gateway4": "203.0.113.1", "gateway6": "fe80::1"})).await;
    let lease = rig.lease("n1", "acme").await;
    let shared =
        json!({"macs": [MACS[0]], "next_hop4": lease.ipv4, "next_hop6": "fe80::1", "status": "conflicting"});
    let report = import(&rig, &[row("n1", &shared), row("n2", &shared)]).await.success();
    assert!(report["notes"].to_string().contains("n2 is taken with its conflict"), "{report}");
    assert_eq!(api.get(&lease.path).await["network"]["link_addresses"], json!([]));

    api.ok("PATCH /v1/machines/n1", json!({"vlan": 7, "macs": [MACS[1], MACS[0]], "next_hop4": lease.ipv4}))
        .await;
    api.ok("PATCH /v1/sites/ams", json!({"city": "Utrecht", "gateway6": "fe80::1"})).await;
    api.ask("PATCH /v1/machines/n2", json!({"macs": [MACS[1]]})).await.refused(409, "in_use");
    api.ask(format!("POST {}/move", lease.path), json!({"machine": "n2"})).await.refused(409, "in_use");

    let export = api.get("/v1/export").await;
    for target in [&rig, &Rig::empty(backend, "").await] {
        import(target, export["rows"].as_array().unwrap()).await.success();
        assert_eq!(target.operator.get("/v1/export").await, export);
    }

    // The lease gives the address back, and no other lease gets it while it is a next hop.
    api.delete(&lease.path).await.success();
    assert_eq!(api.address(&lease.ipv4).await["state"], "reserved");
    let cleared = json!({"macs": null, "next_hop4": null, "next_hop6": null});
    for machine in ["n1", "n2"] {
        api.ok(format!("PATCH /v1/machines/{machine}"), cleared.clone()).await;
    }
    assert!(!api.get("/v1/export").await.to_string().contains("conflicting"));

    // Also when the lease has left the machine before it ends.
    let lease = Leased::from(rig.try_lease("n2", "acme").await.success());
    let inside = row("n2", &json!({"next_hop6": format!("{}7", lease.ipv6), "status": "conflicting"}));
    api.ok("POST /v1/import", json!({"rows": [inside], "overwrite": true})).await;
    api.ok(format!("POST {}/move", lease.path), json!({"machine": "n1"})).await;
    api.delete(&lease.path).await.success();
    assert_eq!(api.address(&lease.ipv6).await["note"], "the next hop of n2");
}
