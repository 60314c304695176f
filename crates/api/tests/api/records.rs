//! PTRs and forward records.

use serde_json::{Value, json};

use crate::{database::Backend, rig::Rig};

both!(ptrs_take_any_spelling, names_in_the_domain_have_owners, records_point_at_what_the_customer_holds);

async fn ptrs_take_any_spelling(backend: Backend) {
    let rig = Rig::new(backend).await;
    rig.lease("n1", "acme").await;
    let acme = rig.customer("acme").await;
    for (spelling, address, name, stored) in [
        ("::ffff:203.0.113.1", "203.0.113.1", "Mail.Example.ORG.", "mail.example.org"),
        ("2001:0DB8:0:0:0:0:0:0", "2001:db8::", "bücher.example", "xn--bcher-kva.example"),
        ("2001:db8:0:0:FFFF:ffff:255.255.255.255", "2001:db8::ffff:ffff:ffff:ffff", "a.example", "a.example"),
    ] {
        let ptr = acme.ok(format!("PUT /v1/addresses/{spelling}/ptr"), json!({"name": name})).await;
        assert_eq!([&ptr["address"], &ptr["name"]], [address, stored]);
        assert_eq!(acme.address(address).await["ptr"], stored);
        assert!(
            rig.operator
                .feed("dns")
                .await
                .contains(&json!({"put": {"ptr": {"address": address, "name": stored}}}))
        );
    }
    assert_eq!(acme.items("/v1/addresses/2001:db8::%2F64/ptrs").await.len(), 2);
    for name in ["", "mail", "a..b", "a b.org", "203.0.113.1", "x.org\n@ NS evil"] {
        let detail = acme
            .ask("PUT /v1/addresses/203.0.113.1/ptr", json!({"name": name}))
            .await
            .refused(422, "invalid");
        assert!(detail.starts_with("name: "), "{detail}");
    }
    for (address, after) in [("203.0.113.1", json!("203-0-113-1.gpu.test")), ("2001:db8::", Value::Null)] {
        for _ in 0..2 {
            acme.delete(format!("/v1/addresses/{address}/ptr")).await.success();
        }
        assert_eq!(acme.address(address).await["ptr"], after);
    }
}

async fn names_in_the_domain_have_owners(backend: Backend) {
    let rig = Rig::new(backend).await;
    rig.lease("n1", "acme").await;
    let (acme, api) = (rig.customer("acme").await, &rig.operator);
    let put = "PUT /v1/addresses/203.0.113.1/ptr";
    for name in [
        "www.rival.gpu.test",
        "RIVAL.gpu.test.",
        "acme.rival.gpu.test",
        "ns1.gpu.test",
        "gpu.test",
        "203-0-113-2.gpu.test",
    ] {
        acme.ask(put, json!({"name": name})).await.refused(422, "foreign_name");
    }
    for name in ["www.acme.gpu.test", "203-0-113-1.gpu.test", "rival.notgpu.test"] {
        acme.ok(put, json!({"name": name})).await;
    }
    for id in ["ns1", "203-0-113-9"] {
        api.ask("POST /v1/customers", json!({"id": id})).await.refused(422, "foreign_name");
    }

    let put = "PUT /v1/addresses/203.0.113.9/ptr";
    api.ask(put, json!({"name": "gw.gpu.test"})).await.refused(409, "not_leased");
    api.ok("PUT /v1/addresses/203.0.113.9/reservation", json!({"reason": "router"})).await;
    api.ask(put, json!({"name": "gw.acme.gpu.test"})).await.refused(422, "foreign_name");
    api.ok(put, json!({"name": "gw.gpu.test"})).await;
    api.delete("/v1/addresses/203.0.113.9/reservation").await.success();
    assert_eq!(api.address("203.0.113.9").await["ptr"], "203-0-113-9.gpu.test");
}

async fn records_point_at_what_the_customer_holds(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (own, other) = (rig.lease("n1", "acme").await, rig.lease("n2", "rival").await);
    let (acme, put) = (rig.customer("acme").await, "PUT /v1/customers/acme/records/B%C3%BCcher");
    let record = acme.ok(put, json!({"addresses": ["2001:DB8::7", own.ipv4, own.ipv4]})).await;
    assert_eq!(record["name"], "xn--bcher-kva.acme.gpu.test");
    assert_eq!(record["addresses"], json!([own.ipv4, "2001:db8::7"]));

    for address in [&*other.ipv4, &other.ipv6, "192.0.2.1"] {
        acme.ask(put, json!({"addresses": [own.ipv4, address]})).await.refused(422, "foreign_address");
    }
    acme.ask(put, json!({"addresses": []})).await.refused(422, "invalid");
    acme.ask("PUT /v1/customers/acme/records/-a", json!({"addresses": [own.ipv4]}))
        .await
        .refused(422, "invalid");
    assert_eq!(acme.items("/v1/customers/acme/records").await, [record]);
    for _ in 0..2 {
        acme.delete("/v1/customers/acme/records/xn--bcher-kva").await.success();
    }
    assert!(acme.items("/v1/customers/acme/records").await.is_empty());
}
