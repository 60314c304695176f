//! Zones, delegations, TXT records and the confirmation of PTRs.

use serde_json::{Value, json};
use sqlx::{Connection, Executor, SqliteConnection};

use crate::{
    database::Backend,
    rig::{Rig, text},
};

both!(
    zones_follow_pools_and_the_catalog_follows_zones,
    a_delegation_hides_ptrs_and_ends_with_its_lease,
    one_call_sets_a_name_and_its_ptrs_or_nothing,
    texts_are_bounded_and_go_with_the_leases,
);

/// The field of each zone, by name.
async fn zones(rig: &Rig, field: &str) -> Value {
    let zones = rig.operator.items("/v1/zones").await;
    zones.iter().map(|zone| (text(&zone["name"]), zone[field].clone())).collect()
}

async fn serial(rig: &Rig, zone: &str) -> u64 {
    zones(rig, "serial").await[zone].as_u64().unwrap()
}

async fn feed_has(rig: &Rig, words: &str) -> bool {
    rig.operator.feed("dns").await.iter().any(|line| line.to_string().contains(words))
}

async fn zones_follow_pools_and_the_catalog_follows_zones(backend: Backend) {
    let rig = Rig::empty(backend, "glue = { 'ns1.gpu.test' = ['192.0.2.53'] }").await;
    let (api, catalog) = (&rig.operator, "catalog.glacis.invalid");
    let (parent, child) = ("113.0.203.in-addr.arpa", "4/31.113.0.203.in-addr.arpa");
    rig.site("ams", &[]).await;
    let before = serial(&rig, catalog).await;
    let pool = |prefix: &str, zone: &str| json!({"site": "ams", "prefix": prefix, "reverse_zone": zone});
    api.ok("POST /v1/pools", pool("203.0.113.4/31", "4/31")).await;
    assert!(serial(&rig, catalog).await > before);
    let asked = json!({
        catalog: [],
        "gpu.test": ["gpu.test. IN NS ns1.gpu.test.", "ns1.gpu.test. IN A 192.0.2.53"],
        child: [
            format!("{child}. IN NS ns1.gpu.test."),
            format!("4.{parent}. IN CNAME 4.{child}."),
            format!("5.{parent}. IN CNAME 5.{child}."),
        ],
    });
    assert_eq!(zones(&rig, "delegation").await, asked);
    for name in ["4/31", "rev.gpu.test"] {
        api.ask("POST /v1/pools", pool("203.0.113.8/30", name)).await.refused(409, "already_exists");
    }
    api.ask("POST /v1/pools", pool("198.18.0.0/24", "a")).await.refused(422, "invalid");

    // With the /24's zone served too, a PTR is in both.
    api.ok("POST /v1/pools", json!({"site": "ams", "prefix": "203.0.113.128/25"})).await;
    assert_eq!(zones(&rig, "delegation").await[child], json!([]));
    let before = (serial(&rig, parent).await, serial(&rig, child).await);
    api.ok("PUT /v1/addresses/203.0.113.4/reservation", json!({"reason": "router"})).await;
    api.ok("PUT /v1/addresses/203.0.113.4/ptr", json!({"name": "gw.example"})).await;
    assert!(serial(&rig, parent).await > before.0 && serial(&rig, child).await > before.1);

    api.delete("/v1/pools/203.0.113.128_25").await.success();
    assert_eq!(
        zones(&rig, "kind").await,
        json!({catalog: "catalog", "gpu.test": "forward", child: "classless"})
    );
    api.ok("PATCH /v1/pools/203.0.113.4_31", json!({"reverse_zone": null})).await;
    assert!(serial(&rig, parent).await > before.0 + 1 && !feed_has(&rig, child).await);
}

async fn a_delegation_hides_ptrs_and_ends_with_its_lease(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (lease, acme) = (rig.lease("n1", "acme").await, rig.customer("acme").await);
    let (path, ptr) = ("/v1/addresses/2001:db8::9/delegation", "PUT /v1/addresses/2001:db8::1/ptr");
    let delegate = async |names: Value| acme.ask(format!("PUT {path}"), json!({"nameservers": names})).await;
    acme.ok(ptr, json!({"name": "a.example"})).await;
    for names in [json!([]), json!(["ns"]), json!(["ns1.gpu.test"]), json!(["ns.ip6.arpa"])] {
        delegate(names).await.refused(422, "invalid");
    }
    delegate(json!(["ns.rival.gpu.test"])).await.refused(422, "foreign_name");
    let ipv4 = format!("PUT /v1/addresses/{}/delegation", lease.ipv4);
    acme.ask(ipv4, json!({"nameservers": ["ns.example"]})).await.refused(422, "invalid");

    let delegation = delegate(json!(["NS.example.", "ns.acme.gpu.test", "ns.example"])).await.success();
    assert_eq!(delegation["nameservers"], json!(["ns.acme.gpu.test", "ns.example"]));
    assert_eq!(delegation["zone"], "0.0.0.0.0.0.0.0.8.b.d.0.1.0.0.2.ip6.arpa");
    assert_eq!((acme.get(path).await, &acme.address("2001:db8::1").await["ptr"]), (delegation, &Value::Null));
    acme.ask(ptr, json!({"name": "b.example"})).await.refused(409, "delegated");
    acme.delete(path).await.success();
    assert_eq!(acme.address("2001:db8::1").await["ptr"], "a.example");

    delegate(json!(["ns.example"])).await.success();
    assert!(feed_has(&rig, "delegation").await);
    rig.operator.delete(&lease.path).await.success();
    assert!(!feed_has(&rig, "delegation").await);
    rig.operator.ask(format!("GET {path}"), Value::Null).await.refused(404, "not_found");
}

async fn one_call_sets_a_name_and_its_ptrs_or_nothing(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (lease, acme) = (rig.lease("n1", "acme").await, rig.customer("acme").await);
    let (path, both) =
        ("/v1/customers/acme/records/mail", json!({"addresses": [lease.ipv4, "2001:db8::1"], "ptr": true}));
    let ptr4 = async || {
        let ptr = acme.get(format!("/v1/addresses/{}/ptr", lease.ipv4)).await;
        format!("{} {}", text(&ptr["name"]), text(&ptr["confirmation"]))
    };
    acme.ok("PUT /v1/addresses/2001:db8::/delegation", json!({"nameservers": ["ns.example"]})).await;
    acme.ask(format!("PUT {path}"), both.clone()).await.refused(409, "delegated");
    assert!(acme.items("/v1/customers/acme/records").await.is_empty());
    assert_eq!(ptr4().await, "203-0-113-1.gpu.test confirmed");

    acme.delete("/v1/addresses/2001:db8::/delegation").await.success();
    acme.ok(format!("PUT {path}"), both).await;
    assert_eq!(ptr4().await, "mail.acme.gpu.test confirmed");
    acme.ok("PUT /v1/addresses/2001:db8::2/ptr", json!({"name": "mail.acme.gpu.test"})).await;
    acme.ok("PUT /v1/addresses/2001:db8::3/ptr", json!({"name": "mail.example"})).await;
    let listed = acme.items("/v1/addresses/2001:db8::/ptrs").await;
    assert_eq!(
        Vec::from_iter(listed.iter().map(|ptr| &ptr["confirmation"])),
        ["confirmed", "unconfirmed", "unknown"]
    );
    acme.delete(path).await.success();
    assert_eq!(ptr4().await, "mail.acme.gpu.test unconfirmed");
}

async fn texts_are_bounded_and_go_with_the_leases(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (first, second) = (rig.lease("n1", "acme").await, rig.lease("n2", "acme").await);
    let acme = rig.customer("acme").await;
    let put =
        async |label: &str, body| acme.ask(format!("PUT /v1/customers/acme/records/{label}"), body).await;
    let labels = async || {
        Value::from_iter(acme.items("/v1/customers/acme/records").await.iter().map(|it| it["label"].clone()))
    };
    for (label, body) in [
        ("a", json!({"txt": ["x\ny"]})),
        ("a", json!({"txt": ["x".repeat(4097)]})),
        ("a", json!({"txt": vec!["x"; 17]})),
        ("a", json!({"txt": ["x"], "ptr": true})),
        ("_a", json!({"addresses": [first.ipv4]})),
        ("a..b", json!({"txt": ["x"]})),
        ("a.*", json!({"txt": ["x"]})),
    ] {
        put(label, body).await.refused(422, "invalid");
    }
    let record = put("S1._DomainKey", json!({"txt": ["k".repeat(4096)]})).await.success();
    assert_eq!(record["name"], "s1._domainkey.acme.gpu.test");
    put("t1", json!({"addresses": [first.ipv4, first.ipv6], "txt": ["spf-one"]})).await.success();
    put("t2", json!({"addresses": [first.ipv4, second.ipv4], "txt": ["spf-two"]})).await.success();

    rig.operator.delete(&first.path).await.success();
    assert_eq!(labels().await, json!(["s1._domainkey", "t2"]));
    assert!(feed_has(&rig, "spf-two").await && !feed_has(&rig, "spf-one").await);
    rig.operator.delete(&second.path).await.success();
    assert!(labels().await == json!([]) && !feed_has(&rig, "acme").await);
    put("a", json!({"txt": ["x"]})).await.refused(409, "not_leased");
}

#[tokio::test]
async fn past_the_limits_a_new_record_is_refused_and_an_old_one_can_change() {
    let rig = Rig::new(Backend::Sqlite).await;
    let acme = rig.customer("acme").await;
    rig.lease("n1", "acme").await;
    let many = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 9999)";
    let fill = format!(
        "{many} INSERT INTO names SELECT 'acme', 'n' || i, '[\"x\"]', '[]' FROM n;
         {many} INSERT INTO ptrs SELECT randomblob(16), X'20010db8000000000000000000000000', 'a.example' FROM n"
    );
    let mut database = SqliteConnection::connect(rig.path("glacis.db").to_str().unwrap()).await.unwrap();
    database.execute(sqlx::raw_sql(sqlx::AssertSqlSafe(fill))).await.unwrap();

    for (route, body) in [
        ("PUT /v1/customers/acme/records/{}", json!({"txt": ["x"]})),
        ("PUT /v1/addresses/2001:db8::{}/ptr", json!({"name": "a.example"})),
    ] {
        acme.ok(route.replace("{}", "a"), body.clone()).await;
        let detail = acme.ask(route.replace("{}", "b"), body.clone()).await.refused(409, "record_limit");
        assert!(detail.contains("10000"), "{detail}");
        acme.ok(route.replace("{}", "a"), body).await;
    }
}
