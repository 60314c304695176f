//! Finding things by what an abuse ticket or an invoice says of them.

use serde_json::{Value, json};

use crate::{
    database::Backend,
    rig::{Caller, Rig, text},
};

both!(one_search_finds_leases_machines_and_customers, a_machine_or_an_address_stands_for_its_lease);

/// The machines of the leases, the machines, and the customers.
async fn found(caller: &Caller, query: &str) -> [String; 3] {
    let found = caller.get(format!("/v1/search?q={query}")).await;
    [("leases", "machine"), ("machines", "id"), ("customers", "id")].map(|(kind, field)| {
        Vec::from_iter(found[kind].as_array().unwrap().iter().map(|one| text(&one[field]))).join(" ")
    })
}

async fn one_search_finds_leases_machines_and_customers(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (api, lease) = (&rig.operator, rig.lease("gpu-one", "acme").await);
    rig.lease("gpu-two", "rival").await;
    api.ok(format!("PATCH {}", lease.path), json!({"external_ref": "Order 100%"})).await;
    api.ok("PATCH /v1/customers/rival", json!({"name": "Müller GmbH"})).await;
    api.ok("PATCH /v1/machines/gpu-two", json!({"macs": ["02:00:5e:10:00:aa"], "next_hop4": "192.0.2.77"}))
        .await;
    for (query, expected) in [
        ("203.0.113.1", ["gpu-one", "gpu-one", "acme"]),
        ("2001:DB8:0:1::abc", ["gpu-two", "gpu-two", "rival"]),
        ("113.2", ["gpu-two", "gpu-two", "rival"]),
        ("203.0.113.0/31", ["gpu-one", "gpu-one", "acme"]),
        ("U-ONE", ["gpu-one", "gpu-one", ""]),
        ("%25", ["gpu-one", "", ""]),
        ("MÜLL", ["", "", "rival"]),
        ("00:AA", ["", "gpu-two", ""]),
        ("192.0.2.77", ["", "gpu-two", ""]),
        ("gpu_one", ["", "", ""]),
    ] {
        assert_eq!(found(api, query).await, expected, "{query}");
    }
    let acme = rig.customer("acme").await;
    assert_eq!(found(&acme, "203.0.113.").await, ["gpu-one", "", "acme"]);
    assert_eq!(found(&acme, "rival").await, ["", "", ""]);
    api.ask("GET /v1/search?q=%20", Value::Null).await.refused(400, "bad_parameter");
}

async fn a_machine_or_an_address_stands_for_its_lease(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (api, lease, rival) = (&rig.operator, rig.lease("n1", "acme").await, rig.customer("rival").await);
    for name in ["n1", "N1", "203.0.113.1", "2001:db8::5"] {
        assert_eq!(api.get(format!("/v1/leases/{name}")).await["id"], lease.id);
        assert_eq!(api.items(format!("/v1/addresses?lease={name}")).await.len(), 2);
        let refusal =
            rival.ask(format!("GET /v1/leases/{name}/traffic"), Value::Null).await.refused(404, "not_found");
        assert_eq!(refusal, format!("there is no lease {name}"));
    }
    api.delete("/v1/leases/n1").await.success();
    api.delete("/v1/leases/n1").await.refused(404, "not_found");
    assert_eq!(api.get(&lease.path).await["state"], "ended");
}
