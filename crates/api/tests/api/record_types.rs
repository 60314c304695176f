//! MX, CNAME, SRV and CAA, wildcards and apexes, for customers and for the operator.

use serde_json::{Value, json};

use crate::{database::Backend, rig::Rig};

both!(
    a_customer_has_every_type_under_the_rules_of_the_rfcs,
    the_operator_has_the_rest_of_the_domain,
    an_export_carries_them_all
);

async fn a_customer_has_every_type_under_the_rules_of_the_rfcs(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (first, second) = (rig.lease("n1", "acme").await, rig.lease("n2", "acme").await);
    let acme = rig.customer("acme").await;
    let put =
        async |label: &str, body| acme.ask(format!("PUT /v1/customers/acme/records/{label}"), body).await;
    let apex = json!({"addresses": [first.ipv4], "mx": ["10 Mail.example.org."], "caa": ["0 issue ca.example"], "ptr": true});
    let apex = put("@", apex).await.success();
    assert_eq!(
        [&apex["name"], &apex["mx"][0], &apex["caa"][0]],
        ["acme.gpu.test", "10 mail.example.org", "0 issue \"ca.example\""]
    );
    assert_eq!(
        put("api.EU", json!({"addresses": [second.ipv4]})).await.success()["name"],
        "api.eu.acme.gpu.test"
    );
    put("*", json!({"addresses": [first.ipv4]})).await.success();
    put("_sip._tcp", json!({"srv": ["0 5 5060 acme.gpu.test"]})).await.success();
    put("www", json!({"cname": "acme.gpu.test"})).await.success();
    for (label, body, field) in [
        ("x", json!({"cname": "a.example", "txt": ["t"]}), "cname"),
        ("x", json!({"cname": "x.acme.gpu.test"}), "cname"),
        ("x", json!({"cname": "www"}), "cname"),
        ("x", json!({"mx": ["mail.example.org"]}), "mx[0]"),
        ("x", json!({"mx": ["0 .", "10 mail.example.org"]}), "mx"),
        ("x", json!({"srv": Vec::from_iter((0..65).map(|port| format!("0 0 {port} a.example")))}), "srv"),
        ("*.x", json!({"addresses": [first.ipv4], "ptr": true}), "ptr"),
    ] {
        let detail = put(label, body).await.refused(422, "invalid");
        assert!(detail.starts_with(&format!("{field}: ")), "{detail}");
    }

    for (label, confirmation) in [
        ("", "confirmed"),
        ("a.b.", "confirmed"),
        ("www.", "unknown"),
        ("eu.", "unconfirmed"),
        ("other.eu.", "unconfirmed"),
    ] {
        let name = json!({"name": format!("{label}acme.gpu.test")});
        let ptr = acme.ok(format!("PUT /v1/addresses/{}/ptr", first.ipv4), name).await;
        assert_eq!(ptr["confirmation"], confirmation, "{label}");
    }

    rig.operator.delete(&first.path).await.success();
    let left = acme.get("/v1/customers/acme/records/@").await;
    assert_eq!([&left["addresses"], &left["mx"]], [&json!([]), &apex["mx"]]);
    assert_eq!(acme.items("/v1/customers/acme/records").await.len(), 4);
    rig.operator.delete(&second.path).await.success();
    assert!(acme.items("/v1/customers/acme/records").await.is_empty());
    assert!(!Value::from(rig.operator.feed("dns").await).to_string().contains("acme"));
}

async fn the_operator_has_the_rest_of_the_domain(backend: Backend) {
    let rig = Rig::new(backend).await;
    let api = &rig.operator;
    let put = async |label: &str, body| api.ask(format!("PUT /v1/records/{label}"), body).await;
    assert_eq!(put("@", json!({"mx": ["10 mx.mail.gpu.test"]})).await.success()["name"], "gpu.test");
    put("mx.mail", json!({"addresses": ["198.51.100.25"]})).await.success();
    put("@", json!({"cname": "a.example"})).await.refused(422, "invalid");
    for label in ["acme", "www.acme", "*.acme", "ns1", "203-0-113-9", "x.203-0-113-9"] {
        put(label, json!({"txt": ["x"]})).await.refused(422, "foreign_name");
    }
    api.ask("POST /v1/customers", json!({"id": "mail"})).await.refused(422, "foreign_name");
    api.ok("POST /v1/customers", json!({"id": "mx"})).await;

    // An address of a pool has a name only for as long as nobody else can get it.
    let own = json!({"addresses": ["203.0.113.9"], "txt": ["stays"], "ptr": true});
    put("gw", own.clone()).await.refused(409, "not_leased");
    api.ok("PUT /v1/addresses/203.0.113.9/reservation", json!({"reason": "router"})).await;
    put("gw", own).await.success();
    assert_eq!(api.get("/v1/addresses/203.0.113.9/ptr").await["confirmation"], "confirmed");
    api.delete("/v1/addresses/203.0.113.9/reservation").await.success();
    let left = api.get("/v1/records/gw").await;
    assert_eq!([&left["addresses"], &left["txt"]], [&json!([]), &json!(["stays"])]);
    api.ok("POST /v1/pools", json!({"site": "ams", "prefix": "198.51.100.0/24"})).await;
    assert_eq!(api.address("198.51.100.25").await["state"], "reserved");
    api.delete("/v1/pools/198.51.100.0_24").await.success();
    assert_eq!(api.get("/v1/records/mx.mail").await["addresses"], json!(["198.51.100.25"]));
    api.ok("POST /v1/import", json!({"rows": [{"site": "ams", "pool": "198.51.100.0/24"}]})).await;
    assert_eq!(api.address("198.51.100.25").await["state"], "reserved");
}

async fn an_export_carries_them_all(backend: Backend) {
    let (rig, copy) = (Rig::new(backend).await, Rig::empty(backend, "").await);
    let lease = rig.lease("n1", "acme").await;
    for (path, body) in [
        (
            "customers/acme/records/@",
            json!({"addresses": [lease.ipv4], "mx": ["1 a.example", "2 b.example"], "txt": ["t"]}),
        ),
        ("customers/acme/records/*.eu", json!({"cname": "a.example"})),
        ("customers/acme/records/_a._tcp", json!({"srv": ["0 0 0 ."], "caa": ["0 issue ;"]})),
        ("records/@", json!({"addresses": [lease.ipv4, "192.0.2.80"], "mx": ["1 a.example"], "txt": ["t"]})),
    ] {
        rig.operator.ok(format!("PUT /v1/{path}"), body).await;
    }
    let export = rig.operator.get("/v1/export").await;
    assert_eq!(copy.operator.ok("POST /v1/import", export).await["faults"], json!([]));
    for list in ["/v1/customers/acme/records", "/v1/records"] {
        assert_eq!(copy.operator.items(list).await, rig.operator.items(list).await);
    }
    let alias = json!({"rows": [{"customer": "acme", "records": ["@"], "rdata": "CNAME a.example"}]});
    assert!(
        copy.operator.ask("POST /v1/import", alias).await.refused(422, "invalid").contains("only record")
    );
    for (row, words) in [
        (json!({"records": ["x"], "rdata": "MX 1 a.example"}), "none is named"),
        (json!({"domain_records": ["x.acme"], "txt": "t"}), "customer's part"),
        (json!({"domain_records": ["x"], "rdata": "A 203.0.113.99"}), "reserve it first"),
    ] {
        let report =
            copy.operator.ask("POST /v1/import", json!({"rows": [row]})).await.refused(422, "invalid");
        assert!(report.contains(words), "{report}");
    }
}
