//! Every route against every role, and against another's objects.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    database::Backend,
    rig::{Caller, Rig, text},
};

/// Each route, and who besides the operator may call it: provisioner, customer, node, attester.
/// With a `-`, not the operator.
const ROUTES: &[(&str, &str)] = &[
    ("GET /v1/whoami", "pcna"),
    ("GET /v1/events", "pc"),
    ("GET /v1/sites", "p"),
    ("POST /v1/sites", ""),
    ("GET /v1/sites/{id}", "p"),
    ("PATCH /v1/sites/{id}", ""),
    ("DELETE /v1/sites/{id}", ""),
    ("PUT /v1/sites/{id}/modes", ""),
    ("PATCH /v1/sites/{id}/modes", ""),
    ("POST /v1/sites/{id}/counters", "n"),
    ("POST /v1/sites/{id}/status", "n"),
    ("GET /v1/feeds/dns", "n"),
    ("GET /v1/feeds/sites/{id}", "n"),
    ("POST /v1/feeds/sites/{id}", "n"),
    ("POST /v1/sites/{id}/confirm", ""),
    ("GET /v1/changes/{state}", "p"),
    ("GET /v1/nodes", ""),
    ("GET /v1/nodes/{id}", ""),
    ("DELETE /v1/nodes/{id}", ""),
    ("GET /v1/pools", "p"),
    ("POST /v1/pools", ""),
    ("GET /v1/pools/{id}", "p"),
    ("PATCH /v1/pools/{id}", ""),
    ("DELETE /v1/pools/{id}", ""),
    ("GET /v1/machines", "p"),
    ("POST /v1/machines", ""),
    ("GET /v1/machines/{id}", "pa"),
    ("PATCH /v1/machines/{id}", ""),
    ("DELETE /v1/machines/{id}", ""),
    ("GET /v1/customers", "p"),
    ("POST /v1/customers", "p"),
    ("GET /v1/customers/{id}", "pc"),
    ("PATCH /v1/customers/{id}", "p"),
    ("DELETE /v1/customers/{id}", "p"),
    ("POST /v1/customers/{id}/tokens", "pc"),
    ("GET /v1/customers/{id}/records", "c"),
    ("PUT /v1/customers/{id}/records/{label}", "c"),
    ("GET /v1/customers/{id}/records/{label}", "c"),
    ("DELETE /v1/customers/{id}/records/{label}", "c"),
    ("GET /v1/records", ""),
    ("GET /v1/records/{label}", ""),
    ("PUT /v1/records/{label}", ""),
    ("DELETE /v1/records/{label}", ""),
    ("GET /v1/customers/{id}/dns-keys", "pc"),
    ("POST /v1/customers/{id}/dns-keys", "pc"),
    ("DELETE /v1/customers/{id}/dns-keys/{key}", "pc"),
    ("POST /v1/dns-messages", "n"),
    ("GET /v1/tokens", "pc"),
    ("POST /v1/tokens", ""),
    ("GET /v1/tokens/{id}", "pc"),
    ("DELETE /v1/tokens/{id}", "pc"),
    ("GET /v1/addresses", "pc"),
    ("GET /v1/addresses/{ip}", "pc"),
    ("DELETE /v1/addresses/{ip}", "pc"),
    ("GET /v1/addresses/{ip}/ptr", "pc"),
    ("PUT /v1/addresses/{ip}/ptr", "pc"),
    ("DELETE /v1/addresses/{ip}/ptr", "pc"),
    ("GET /v1/addresses/{ip}/ptrs", "pc"),
    ("GET /v1/addresses/{ip}/delegation", "c"),
    ("PUT /v1/addresses/{ip}/delegation", "c"),
    ("DELETE /v1/addresses/{ip}/delegation", "c"),
    ("GET /v1/zones", ""),
    ("GET /v1/domain", "pc"),
    ("GET /v1/networks", "pc"),
    ("POST /v1/networks", "pc"),
    ("GET /v1/networks/{id}", "pc"),
    ("DELETE /v1/networks/{id}", "pc"),
    ("PUT /v1/networks/{id}/members/{lease}", "pc"),
    ("DELETE /v1/networks/{id}/members/{lease}", "pc"),
    ("GET /v1/sites/{id}/switch-ports", "n"),
    ("POST /v1/sites/{id}/switch-ports/applied", "n"),
    ("GET /v1/latency", "pc"),
    ("GET /v1/latency/targets", ""),
    ("PUT /v1/latency/targets/{id}", ""),
    ("DELETE /v1/latency/targets/{id}", ""),
    ("POST /v1/sites/{id}/probes", "n"),
    ("GET /v1/leases/{id}/addresses", "pc"),
    ("POST /v1/customers/{id}/sign-in-links", "p"),
    ("PUT /v1/addresses/{ip}/reservation", ""),
    ("DELETE /v1/addresses/{ip}/reservation", ""),
    ("POST /v1/addresses/{ip}/smtp/request", "pc"),
    ("PUT /v1/addresses/{ip}/smtp", ""),
    ("GET /v1/leases", "pc"),
    ("POST /v1/leases", "p"),
    ("GET /v1/leases/{id}", "pc"),
    ("GET /v1/leases/{id}/network", "pc"),
    ("PATCH /v1/leases/{id}", "p"),
    ("POST /v1/leases/{id}/move", "p"),
    ("PUT /v1/leases/{id}/modes", ""),
    ("PATCH /v1/leases/{id}/modes", ""),
    ("POST /v1/leases/{id}/addresses", "pc"),
    ("GET /v1/leases/{id}/traffic", "pc"),
    ("GET /v1/sites/{id}/traffic", ""),
    ("GET /v1/blocklists", ""),
    ("GET /v1/blocklists/{name}", ""),
    ("PATCH /v1/blocklists/{name}", ""),
    ("POST /v1/blocklists/{name}/sweep", ""),
    ("POST /v1/addresses/{ip}/check", ""),
    ("PUT /v1/addresses/{ip}/hold", ""),
    ("DELETE /v1/addresses/{ip}/hold", ""),
    ("GET /v1/addresses/{ip}/holders", ""),
    ("GET /v1/skus", "pcna"),
    ("GET /v1/skus/{name}", "pcna"),
    ("GET /v1/certificate-key", "pcna"),
    ("POST /v1/certificate-key/rotate", ""),
    ("POST /v1/machines/{id}/tokens", ""),
    ("POST /v1/machines/{id}/nonce", "a-"),
    ("POST /v1/machines/{id}/attest", "a-"),
    ("POST /v1/machines/{id}/enrol", "a-"),
    ("GET /v1/attestations", "pc"),
    ("GET /v1/attestations/{id}", "pc"),
    ("GET /v1/attestations/{id}/hardware", "pc"),
    ("GET /v1/attestations/{id}/certificate", "pc"),
    ("GET /v1/leases/{id}/certificate", "pc"),
    ("POST /v1/sites/{id}/attacks", "n"),
    ("GET /v1/rules", ""),
    ("POST /v1/sites/{id}/rules", ""),
    ("GET /v1/leases/{id}/rules", "c"),
    ("POST /v1/leases/{id}/rules", "c"),
    ("GET /v1/rules/{id}", "c"),
    ("GET /v1/rules/{id}/prefixes", "c"),
    ("DELETE /v1/rules/{id}", "c"),
    ("PUT /v1/leases/{id}/ceilings", ""),
    ("PUT /v1/leases/{id}/outbound-limit", ""),
    ("DELETE /v1/leases/{id}/outbound-limit", ""),
    ("PUT /v1/sites/{id}/outbound-limit", ""),
    ("DELETE /v1/sites/{id}/outbound-limit", ""),
    ("PUT /v1/leases/{id}/suspension", "p"),
    ("DELETE /v1/leases/{id}/suspension", "p"),
    ("GET /v1/lifts", ""),
    ("PUT /v1/lifts/{rule}", ""),
    ("DELETE /v1/lifts/{rule}", ""),
    ("GET /v1/attacks", "pc"),
    ("GET /v1/attacks/{id}", "pc"),
    ("GET /v1/attacks/{id}/sample", "c"),
    ("GET /v1/leases/{id}/attacks", "pc"),
    ("POST /v1/import", ""),
    ("GET /v1/export", ""),
    ("POST /v1/sites/{id}/secret/rotate", ""),
    ("PUT /v1/addresses/{ip}/primary", "pc"),
    ("GET /v1/traffic", "p"),
    ("GET /v1/search", "pc"),
    ("GET /v1/webhooks", "pc"),
    ("POST /v1/webhooks", "pc"),
    ("GET /v1/webhooks/{id}", "pc"),
    ("DELETE /v1/webhooks/{id}", "pc"),
    // Last, since these take the other routes' objects away.
    ("POST /v1/addresses/{ip}/swap", "p"),
    ("DELETE /v1/leases/{id}", "p"),
];

/// The routes that need no token.
const OPEN: [&str; 5] =
    ["POST /v1/sign-in", "GET /healthz", "GET /readyz", "GET /metrics", "GET /geofeed.csv"];

/// A body that gets as far as the check of ownership.
fn body(route: &str) -> Value {
    match route {
        "PUT /v1/customers/{id}/records/{label}" => json!({"addresses": ["203.0.113.1"]}),
        "PUT /v1/addresses/{ip}/delegation" => json!({"nameservers": ["ns.example"]}),
        "PUT /v1/addresses/{ip}/ptr" => json!({"name": "a.example"}),
        "POST /v1/addresses/{ip}/smtp/request" => json!({"reason": "mail"}),
        "POST /v1/sites/{id}/counters" => {
            json!({"router": "r", "instance": "i", "at": "2026-01-01T00:00:00Z", "leases": []})
        }
        "POST /v1/sites/{id}/status" => crate::effective::status("r"),
        "POST /v1/sites/{id}/attacks" => crate::attacks::report(json!({"pool": "203.0.113.0/24"})),
        "POST /v1/leases/{id}/rules" => json!({"action": "allow", "prefixes": ["192.0.2.1"]}),
        "POST /v1/machines/{id}/attest" => json!({"payload": "", "signature": ""}),
        "POST /v1/machines/{id}/enrol" => json!({"public_key": format!("58{}", "66".repeat(31))}),
        _ => Value::Null,
    }
}

/// A caller for each letter of [`ROUTES`].
async fn callers(rig: &Rig, customer: &str, site: &str, machine: &str) -> [(char, Caller); 3] {
    [
        ('c', rig.customer(customer).await),
        ('n', rig.caller(json!({"role": "node", "site": site})).await),
        ('a', rig.caller(json!({"role": "attester", "machine": machine})).await),
    ]
}

#[tokio::test]
async fn every_route_is_in_the_table_and_states_its_roles() {
    let document = Rig::empty(Backend::Sqlite, "").await.operator.get("/openapi.json").await;
    let mut routes = BTreeSet::new();
    for (path, item) in document["paths"].as_object().unwrap() {
        routes.extend(
            item.as_object().unwrap().keys().map(|method| format!("{} {path}", method.to_uppercase())),
        );
    }
    let listed: BTreeSet<String> =
        ROUTES.iter().map(|(route, _)| *route).chain(OPEN).map(str::to_owned).collect();
    assert_eq!(Vec::from_iter(routes.symmetric_difference(&listed)), [""; 0]);
    for (route, others) in ROUTES {
        let (method, path) = route.split_once(' ').unwrap();
        let stated = document["paths"][path][method.to_lowercase()]["x-roles"].as_array().unwrap();
        let letters = if others.contains('-') { others.replace('-', "") } else { format!("o{others}") };
        assert_eq!(String::from_iter(stated.iter().map(|role| &text(role)[..1])), letters, "{route}");
    }
}

both!(each_role_reaches_its_routes_and_only_its_own_objects, a_list_shows_a_customer_only_its_own);

async fn each_role_reaches_its_routes_and_only_its_own_objects(backend: Backend) {
    let rig = Rig::new(backend).await;
    let lease = rig.lease("n1", "acme").await;
    rig.lease("n2", "rival").await;
    let token = rig.customer("acme").await.get("/v1/whoami").await;
    let others = callers(&rig, "rival", "fra", "n2").await;
    let reader = rig.caller(json!({"role": "customer", "customer": "acme", "read_only": true})).await;

    for &(route, roles) in ROUTES {
        let mut line = route.replace("{ip}", &lease.ipv4).replace("{label}", "www");
        let ids = [
            ("sites", "ams"),
            ("machines", "n1"),
            ("customers", "acme"),
            ("leases", &lease.id),
            ("pools", "203.0.113.0_24"),
            ("tokens", text(&token["id"])),
        ];
        for (noun, id) in ids {
            line = line.replace(&format!("{noun}/{{id}}"), &format!("{noun}/{id}"));
        }
        let status = async |caller: &Caller| caller.ask(&line, body(route)).await.status;

        assert_eq!(status(&reader.with_token("glacis_0")).await, 401, "{route}");
        assert_eq!(status(&reader).await != 403, roles.contains('c') && route.starts_with("GET"), "{route}");
        for (role, other) in others.iter().filter(|(role, _)| roles.contains(*role) && route.contains("/{i"))
        {
            assert_eq!(status(other).await, 404, "{route} as another {role}");
        }
        // New ones each time, since some routes use a token up.
        let mut owners = Vec::from(callers(&rig, "acme", "ams", "n1").await);
        owners.extend([('p', rig.caller(json!({"role": "provisioner"})).await), ('o', rig.operator.clone())]);
        for (role, owner) in &owners {
            let status = status(owner).await;
            assert_eq!(
                status != 403,
                *role == 'o' && !roles.contains('-') || roles.contains(*role),
                "{route} as {role}"
            );
            assert!(status != 401 && status < 500, "{route} as {role}: {status}");
        }
    }
}

async fn a_list_shows_a_customer_only_its_own(backend: Backend) {
    let rig = Rig::new(backend).await;
    rig.lease("n1", "acme").await;
    rig.lease("n2", "rival").await;
    let (acme, _rival) = (rig.customer("acme").await, rig.customer("rival").await);
    for (list, count) in [("leases", 1), ("addresses", 2), ("tokens", 1)] {
        let owners: Vec<Value> =
            acme.items(format!("/v1/{list}")).await.iter().map(|item| item["customer"].clone()).collect();
        assert_eq!(owners, vec!["acme"; count]);
        acme.ask(format!("GET /v1/{list}?customer=rival"), Value::Null).await.refused(404, "not_found");
    }
    let billing = rig.caller(json!({"role": "provisioner"})).await;
    assert_eq!(billing.items("/v1/tokens").await.len(), 2);
    let operator = rig.operator.get("/v1/whoami").await;
    billing.delete(format!("/v1/tokens/{}", text(&operator["id"]))).await.refused(404, "not_found");
}
