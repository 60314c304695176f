//! Leases and their addresses.

use std::collections::HashSet;

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::{
    database::Backend,
    rig::{Answer, Leased, Rig, text},
};

both!(
    sixty_four_leases_at_once_get_different_addresses,
    an_empty_pool_is_a_clear_conflict_that_changes_nothing,
    a_lease_takes_eight_extra_addresses,
    a_customer_cannot_churn_through_the_pool,
    a_moved_lease_keeps_everything,
    an_ended_lease_leaves_nothing_behind,
    the_longest_rested_address_goes_first,
    only_the_two_smallest_ports_upgrade,
    a_repeated_key_gets_the_same_lease,
);

async fn sixty_four_leases_at_once_get_different_addresses(backend: Backend) {
    let rig = Rig::new(backend).await;
    let replicas = [&rig, &rig.replica().await];
    // One more than a pool's first stock of /64s.
    let machines: Vec<String> = (0..65).map(|n| format!("n{n}")).collect();
    join_all(machines.iter().map(|id| rig.machine(id))).await;
    let leasing = machines.iter().zip(replicas.iter().cycle()).map(|(id, api)| api.try_lease(id, "acme"));
    let leases = join_all(leasing).await.into_iter().map(|answer| Leased::from(answer.success()));
    assert_eq!(leases.flat_map(|lease| [lease.ipv4, lease.ipv6]).collect::<HashSet<_>>().len(), 130);

    rig.machine("wanted").await;
    let racing = join_all(replicas.iter().cycle().take(8).map(|api| api.try_lease("wanted", "acme"))).await;
    let losers = racing.into_iter().filter(|answer| answer.status != 201);
    assert_eq!(losers.map(|answer| answer.body["code"].clone()).collect::<Vec<_>>(), ["machine_leased"; 7]);
}

async fn an_empty_pool_is_a_clear_conflict_that_changes_nothing(backend: Backend) {
    let rig = Rig::with_pool(backend, "203.0.113.254/31", "").await;
    let lease = rig.lease("n1", "acme").await;
    assert_eq!(lease.ipv4, "203.0.113.254");
    rig.machine("n2").await;
    let events = rig.operator.items("/v1/events").await;
    let detail = rig.try_lease("n2", "acme").await.refused(409, "pool_exhausted");
    assert_eq!(detail, "site ams has no free IPv4 address: 1 leased, 1 reserved");
    assert_eq!(rig.operator.items("/v1/events").await, events);

    rig.operator.delete(&lease.path).await.success();
    assert!(rig.try_lease("n2", "acme").await.refused(409, "pool_exhausted").contains("1 resting"));

    rig.operator.ok("POST /v1/pools", json!({"site": "ams", "prefix": "198.51.100.0/30"})).await;
    rig.operator.ok("PATCH /v1/pools/2001:db8::_48", json!({"draining": true})).await;
    assert!(rig.try_lease("n2", "acme").await.refused(409, "pool_exhausted").contains("IPv6"));
    assert_eq!(rig.operator.address("198.51.100.1").await["state"], "free");
}

async fn a_lease_takes_eight_extra_addresses(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (lease, acme) = (rig.lease("n1", "acme").await, rig.customer("acme").await);
    let add = format!("POST {}/addresses", lease.path);
    let mut extras = Vec::new();
    for _ in 0..8 {
        extras.push(text(&acme.ok(&add, json!({})).await["address"]).to_owned());
    }
    acme.ask(&add, json!({})).await.refused(409, "address_limit");
    for ip in [&lease.ipv4, &lease.ipv6] {
        acme.delete(format!("/v1/addresses/{ip}")).await.refused(409, "primary_address");
    }
    acme.ok("PUT /v1/customers/acme/records/www", json!({"addresses": [lease.ipv4, extras[0]]})).await;
    acme.delete(format!("/v1/addresses/{}", extras[0])).await.success();
    assert_eq!(acme.get("/v1/customers/acme/records/www").await["addresses"], json!([lease.ipv4]));
    assert_ne!(acme.ok(&add, Value::Null).await["address"], extras[0]);
    let ipv4 = acme.get(&lease.path).await["ipv4"].clone();
    assert_eq!((text(&ipv4[0]), ipv4.as_array().unwrap().len()), (&*lease.ipv4, 9));
}

async fn a_customer_cannot_churn_through_the_pool(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (lease, acme) = (rig.lease("n1", "acme").await, rig.customer("acme").await);
    let add = format!("POST {}/addresses", lease.path);
    for _ in 0..16 {
        let extra = acme.ok(&add, json!({})).await;
        acme.delete(format!("/v1/addresses/{}", text(&extra["address"]))).await.success();
    }
    acme.ask(&add, json!({})).await.refused(409, "address_limit");
    rig.operator.ok(&add, json!({})).await;

    let strict = Rig::with_pool(backend, "203.0.113.0/28", "self_service_addresses = false").await;
    let add = format!("POST {}/addresses", strict.lease("n1", "acme").await.path);
    strict.customer("acme").await.ask(&add, json!({})).await.refused(403, "forbidden");
}

/// A lease with something of every kind, and its two addresses as they are.
async fn furnished(rig: &Rig) -> (Leased, [Value; 2]) {
    let (lease, api) = (rig.lease("n1", "acme").await, &rig.operator);
    let host = format!("{}25", lease.ipv6);
    for ip in [&lease.ipv4, &host] {
        api.ok(format!("PUT /v1/addresses/{ip}/ptr"), json!({"name": "secret.example.org"})).await;
        api.ok(format!("PUT /v1/addresses/{ip}/smtp"), json!({"open": true, "reason": "secret"})).await;
    }
    api.ok("PUT /v1/customers/acme/records/secret", json!({"addresses": [lease.ipv4, host]})).await;
    api.ok(format!("POST {}/addresses", lease.path), json!({})).await;
    api.ok(format!("PUT {}/modes", lease.path), json!({"ddos": "monitor"})).await;
    api.ok(format!("PATCH {}", lease.path), json!({"port_gbps": 10})).await;
    let addresses = [api.address(&lease.ipv4).await, api.address(&host).await];
    (lease, addresses)
}

async fn a_moved_lease_keeps_everything(backend: Backend) {
    let rig = Rig::new(backend).await;
    let ((lease, addresses), api) = (furnished(&rig).await, &rig.operator);
    let (mut expected, dns) = (api.get(&lease.path).await, api.feed("dns").await);
    api.ok("POST /v1/machines", json!({"id": "n2", "site": "ams", "sku": "1x-l40s", "vlan": 9})).await;
    rig.site("fra", &[]).await;
    api.ok("POST /v1/machines", json!({"id": "far", "site": "fra", "sku": "1x-l40s"})).await;
    rig.lease("busy", "rival").await;

    let move_to = |machine| api.ask(format!("POST {}/move", lease.path), json!({"machine": machine}));
    move_to("far").await.refused(409, "other_site");
    move_to("busy").await.refused(409, "machine_leased");
    (expected["machine"], expected["network"]["vlan"]) = (json!("n2"), json!(9));
    assert_eq!(move_to("n2").await.success(), expected);
    assert_eq!(move_to("n2").await.success(), expected);
    for address in addresses {
        assert_eq!(api.address(text(&address["address"])).await, address);
    }
    assert_eq!(api.feed("dns").await[1..], dns[1..]);
    let routers = api.feed("sites/ams").await;
    let state =
        routers.iter().map(|line| &line["put"]["lease"]).find(|state| state["id"] == lease.id).unwrap();
    assert_eq!(
        [&state["vlan"], &state["port_gbps"], &state["addresses"][0]["smtp_open"]],
        [&json!(9), &json!(10), &json!(true)]
    );
    let old = api.get("/v1/machines/n1").await;
    assert_eq!((&old["lease"], &old["port_gbps"]), (&Value::Null, &json!(1)));
}

async fn an_ended_lease_leaves_nothing_behind(backend: Backend) {
    let rig = Rig::with_pool(backend, "203.0.113.2/31", "rest = '0s'").await;
    let ((lease, _), api) = (furnished(&rig).await, &rig.operator);
    for _ in 0..2 {
        assert_eq!(api.delete(&lease.path).await.status, 204);
    }
    let ended = api.get(&lease.path).await;
    assert_eq!(
        [&ended["state"], &ended["ipv4"], &ended["ipv6"]],
        [&json!("ended"), &json!([]), &Value::Null]
    );
    api.ask(format!("POST {}/addresses", lease.path), json!({})).await.refused(409, "lease_ended");
    let feeds = json!([api.feed("dns").await, api.feed("sites/ams").await]).to_string();
    assert!(!feeds.contains("secret") && !feeds.contains(&lease.id), "{feeds}");
    assert!(api.items("/v1/customers/acme/records").await.is_empty());

    let next = rig.try_lease("n1", "rival").await.success();
    assert_eq!(
        [&next["ipv4"], &next["port_gbps"], &next["modes"]["ddos"]],
        [&json!([lease.ipv4]), &json!(1), &Value::Null]
    );
    let address = rig.customer("rival").await.address(&lease.ipv4).await;
    assert_eq!(address["ptr"], "203-0-113-2.gpu.test");
    assert_eq!((&address["smtp"]["state"], &address["smtp"]["reason"]), (&json!("closed"), &Value::Null));
    rig.customer("acme")
        .await
        .ask(format!("GET /v1/addresses/{}", lease.ipv4), Value::Null)
        .await
        .refused(404, "not_found");
}

async fn the_longest_rested_address_goes_first(backend: Backend) {
    let rig = Rig::with_pool(backend, "203.0.113.0/30", "rest = '0s'").await;
    let (first, second) = (rig.lease("n1", "acme").await, rig.lease("n2", "acme").await);
    rig.operator.delete(&second.path).await.success();
    tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    rig.operator.delete(&first.path).await.success();
    for (machine, expected) in [("n3", "203.0.113.3"), ("n4", &second.ipv4), ("n5", &first.ipv4)] {
        assert_eq!(rig.lease(machine, "rival").await.ipv4, expected);
    }
}

async fn only_the_two_smallest_ports_upgrade(backend: Backend) {
    let rig = Rig::new(backend).await;
    for (sku, gbps, upgradable) in [("1x-l40s", 1, true), ("2x-l40s", 2, true), ("8x-h100-sxm5", 25, false)] {
        let machine =
            rig.operator.ok("POST /v1/machines", json!({"id": sku, "site": "ams", "sku": sku})).await;
        assert_eq!(machine["port_gbps"], gbps);
        let patch = format!("PATCH {}", Leased::from(rig.try_lease(sku, "acme").await.success()).path);
        rig.operator.ask(&patch, json!({"port_gbps": 5})).await.refused(409, "not_upgradable");
        let upgrade = rig.operator.ask(&patch, json!({"port_gbps": 10})).await;
        assert_eq!(upgrade.body["port_gbps"] == 10, upgradable, "{upgrade:?}");
        assert_eq!(rig.operator.ok(&patch, json!({"port_gbps": gbps})).await["port_gbps"], gbps);
    }
}

async fn a_repeated_key_gets_the_same_lease(backend: Backend) {
    let mut rig = Rig::new(backend).await;
    rig.machine("n1").await;
    let send = |rig: &Rig, body: &'static str| {
        Answer::to(rig.operator.request("POST /v1/leases").header("Idempotency-Key", "order-1").body(body))
    };
    let answers = join_all([0; 4].map(|_| send(&rig, r#"{"machine": "n1", "customer": "acme"}"#))).await;
    assert!(
        answers.iter().all(|answer| answer.status == 201 && answer.body == answers[0].body),
        "{answers:?}"
    );

    rig = rig.restart().await;
    let again = send(&rig, r#"{"customer":"acme","machine":"n1"}"#).await;
    assert_eq!((&again.body, again.headers.contains_key("idempotent-replayed")), (&answers[0].body, true));
    send(&rig, r#"{"machine": "n1", "customer": "rival"}"#).await.refused(422, "idempotency_mismatch");
    assert_eq!(rig.operator.items("/v1/leases").await.len(), 1);
}
