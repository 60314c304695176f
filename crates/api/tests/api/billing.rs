//! What the billing system does on a provisioner's token.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    database::Backend,
    rig::{Rig, text},
    traffic,
};

both!(
    it_suspends_and_resumes_but_cannot_undo_an_operators_suspension,
    the_addresses_of_a_lease_that_ends_suspended_are_held,
    it_names_customers_addresses_and_not_the_operators,
    one_call_gives_the_month_of_every_port,
    a_machine_is_renumbered_with_an_overlap,
);

async fn it_suspends_and_resumes_but_cannot_undo_an_operators_suspension(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (billing, lease) = (rig.caller(json!({"role": "provisioner"})).await, rig.lease("n1", "acme").await);
    let (path, unpaid) = (format!("{}/suspension", lease.path), json!({"reason": "unpaid"}));
    assert_eq!(billing.ok(format!("PUT {path}"), unpaid.clone()).await["suspension"]["by"], "provisioner");
    billing.delete(&path).await.success();
    assert_eq!(billing.get(&lease.path).await["suspension"], Value::Null);

    billing.ok(format!("PUT {path}"), unpaid.clone()).await;
    rig.operator.ok(format!("PUT {path}"), json!({"reason": "spam"})).await;
    billing.ask(format!("PUT {path}"), unpaid).await.refused(403, "forbidden");
    billing.delete(&path).await.refused(403, "forbidden");
    assert_eq!(billing.get(&lease.path).await["suspension"]["reason"], "spam");
}

async fn the_addresses_of_a_lease_that_ends_suspended_are_held(backend: Backend) {
    let rig = Rig::with_pool(backend, "203.0.113.1/32", "rest = 0").await;
    let (api, lease) = (&rig.operator, rig.lease("n1", "acme").await);
    api.ok(format!("PUT {}/suspension", lease.path), json!({"reason": "spam"})).await;
    rig.customer("acme")
        .await
        .ask(format!("POST {}/addresses", lease.path), json!({}))
        .await
        .refused(403, "forbidden");
    api.delete(&lease.path).await.success();
    for ip in [&lease.ipv4, &lease.ipv6] {
        let address = api.address(ip).await;
        assert!(
            address["state"] == "held" && text(&address["note"]).ends_with("while suspended: spam"),
            "{address}"
        );
    }
    rig.try_lease("n1", "rival").await.refused(409, "pool_exhausted");
    api.delete("/v1/addresses/203.0.113.1/hold").await.success();
    rig.try_lease("n1", "rival").await.success();
}

async fn it_names_customers_addresses_and_not_the_operators(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (billing, name) = (rig.caller(json!({"role": "provisioner"})).await, json!({"name": "a.example"}));
    rig.lease("n1", "acme").await;
    billing.ok("PUT /v1/addresses/203.0.113.1/ptr", name.clone()).await;
    rig.operator.ok("PUT /v1/addresses/203.0.113.9/reservation", json!({"reason": "router"})).await;
    billing.ask("PUT /v1/addresses/203.0.113.9/ptr", name).await.refused(403, "forbidden");
    billing.delete("/v1/addresses/203.0.113.9/ptr").await.refused(403, "forbidden");
}

async fn one_call_gives_the_month_of_every_port(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (api, busy, idle) = (&rig.operator, rig.lease("n1", "acme").await, rig.lease("n2", "rival").await);
    api.ok(format!("PATCH {}", busy.path), json!({"external_ref": " =1+1, \"a\""})).await;
    traffic::send(&rig, "ams", &traffic::report("r1", "boot", &[(&busy.id, 1_000_000)])).await.success();
    api.delete(&idle.path).await.success();

    let (month, own) = (api.get("/v1/traffic").await, api.get(format!("{}/traffic", busy.path)).await);
    let [first, second] = &month["leases"].as_array().unwrap()[..] else { panic!("{month}") };
    assert_eq!(
        [&first["in_bytes"], &first["out_bytes"], &second["in_bytes"]],
        [1_500_000_000, 150_000_000, 0]
    );
    assert_eq!(
        [&first["in_p95_bps"], &first["out_p95_bps"]],
        [&own["p95"]["in_bps"], &own["p95"]["out_bps"]]
    );
    assert!(second["ended_at"].is_string());

    let csv = api
        .get(format!("/v1/traffic?format=csv&customer=acme&month={}", Timestamp::now().strftime("%Y-%m")))
        .await;
    let [header, row] = Vec::from_iter(text(&csv).lines())[..] else { panic!("{csv}") };
    let fields = first.as_object().unwrap();
    assert!(
        header.split(',').count() == fields.len() && header.split(',').all(|name| fields.contains_key(name))
    );
    assert!(row.starts_with(&format!("{},\"'", busy.id)) && row.contains(",,1500000000,150000000,"), "{row}");
    assert_eq!(api.get("/v1/traffic?month=2020-02").await["leases"], json!([]));
    api.ask("GET /v1/traffic?month=2020-13", Value::Null).await.refused(400, "bad_parameter");
}

async fn a_machine_is_renumbered_with_an_overlap(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (billing, lease) = (rig.caller(json!({"role": "provisioner"})).await, rig.lease("n1", "acme").await);
    let (add, taken) = (format!("POST {}/addresses", lease.path), rig.lease("n2", "rival").await.ipv4);
    let chosen = json!({"address": "203.0.113.200"});
    rig.customer("acme").await.ask(&add, chosen.clone()).await.refused(403, "forbidden");
    assert!(billing.ask(&add, json!({"address": taken})).await.refused(409, "not_free").contains("leased"));
    billing.ok(&add, chosen).await;

    billing.delete("/v1/addresses/203.0.113.1").await.refused(409, "primary_address");
    assert_eq!(billing.ok("PUT /v1/addresses/203.0.113.200/primary", Value::Null).await["primary"], true);
    assert_eq!(billing.get(&lease.path).await["ipv4"], json!(["203.0.113.200", "203.0.113.1"]));
    billing.delete("/v1/addresses/203.0.113.1").await.success();
    assert_eq!(billing.get(&lease.path).await["ipv4"], json!(["203.0.113.200"]));
    assert!(
        billing
            .ask(&add, json!({"address": "203.0.113.1"}))
            .await
            .refused(409, "not_free")
            .contains("resting until")
    );
}
