//! Holds by hand, swaps, past holders and the geofeed.

use serde_json::{Value, json};

use crate::{
    database::Backend,
    rig::{Rig, text},
};

both!(a_held_address_waits_for_the_operator, a_swap_takes_the_records_along, a_holder_is_found_by_time);

async fn a_held_address_waits_for_the_operator(backend: Backend) {
    let rig = Rig::new(backend).await;
    let api = &rig.operator;
    for ip in ["203.0.113.1", "2001:db8::", "2001:db8:0:ffff::1"] {
        let held = api.ok(format!("PUT /v1/addresses/{ip}/hold"), json!({"reason": "located in Peru"})).await;
        assert_eq!([&held["state"], &held["note"]], ["held", "located in Peru"]);
    }
    let lease = rig.lease("n1", "acme").await;
    assert_eq!([&lease.ipv4, &lease.ipv6], ["203.0.113.2", "2001:db8:0:1::"]);
    api.ask("PUT /v1/addresses/203.0.113.2/hold", json!({"reason": "x"})).await.refused(409, "in_use");
    api.delete("/v1/addresses/203.0.113.1/hold").await.success();
    assert_eq!(rig.lease("n2", "acme").await.ipv4, "203.0.113.1");
    assert_eq!(api.get("/v1/pools/2001:db8::_48").await["usage"]["held"], 2);
}

async fn a_swap_takes_the_records_along(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (api, lease) = (&rig.operator, rig.lease("n1", "acme").await);
    api.ok(format!("POST {}/addresses", lease.path), json!({})).await;
    api.ok("PUT /v1/customers/acme/records/mail", json!({"addresses": ["203.0.113.1", "2001:db8::25"]}))
        .await;
    for (old, new) in [("203.0.113.1", "203.0.113.3"), ("2001:db8::25", "2001:db8:0:1::25")] {
        api.ok(format!("PUT /v1/addresses/{old}/ptr"), json!({"name": "mail.acme.gpu.test"})).await;
        api.ok(format!("PUT /v1/addresses/{old}/smtp"), json!({"open": true})).await;
        let given =
            api.ok(format!("POST /v1/addresses/{old}/swap"), json!({"hold": "blocked by a registry"})).await;
        assert_eq!(
            [&given["address"], &given["ptr"], &given["smtp"]["state"]],
            [new, "mail.acme.gpu.test", "closed"]
        );
        assert_eq!(api.address(old).await["state"], "held");
        let feeds = json!([api.feed("dns").await, api.feed("sites/ams").await]).to_string();
        assert!(
            !feeds.contains(&format!("\"{old}")) && feeds.contains(&format!("\"address\":\"{new}\"")),
            "{feeds}"
        );
    }
    assert_eq!(api.get(&lease.path).await["ipv4"], json!(["203.0.113.3", "203.0.113.2"]));
    let published = json!({"name": "mail.acme.gpu.test", "addresses": ["203.0.113.3", "2001:db8:0:1::25"]});
    assert!(api.feed("dns").await.contains(&json!({"put": {"record": published}})));
    api.ask("POST /v1/addresses/203.0.113.1/swap", Value::Null).await.refused(409, "not_leased");
}

async fn a_holder_is_found_by_time(backend: Backend) {
    let rig = Rig::with_pool(backend, "203.0.113.1/32", "rest = 0").await;
    let (api, mut ended) = (&rig.operator, Vec::new());
    for (machine, customer) in [("n1", "acme"), ("n2", "rival")] {
        let lease = rig.lease(machine, customer).await;
        api.delete(&lease.path).await.success();
        ended.push(api.get(&lease.path).await);
    }
    for path in ["/v1/customers/acme", "/v1/pools/203.0.113.1_32"] {
        api.delete(path).await.success();
    }
    let holders = async |query: String| {
        let items = api.items(format!("/v1/addresses/203.0.113.1/holders{query}")).await;
        items.iter().map(|holder| holder["customer"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(holders(String::new()).await, ["acme", "rival"]);
    for lease in &ended {
        assert_eq!(holders(format!("?at={}", text(&lease["started_at"]))).await, [lease["customer"].clone()]);
    }
    assert!(holders(format!("?at={}", text(&ended[1]["ended_at"]))).await.is_empty());
    let (first, last) = (&text(&ended[0]["started_at"])[..10], &text(&ended[1]["ended_at"])[..10]);
    assert_eq!(holders(format!("?from={first}&to={last}")).await, ["acme", "rival"]);
    assert_eq!(holders(format!("?at={first}")).await[0], "acme", "a date stands for its whole day");

    for (question, finding) in [
        ("203.0.113.1/holders?", "held"),
        ("203.0.113.1/holders?at=2001-01-01", "before_records"),
        ("203.0.113.1/holders?at=2999-01-01", "not_ours"),
        ("192.0.2.1/holders?", "not_ours"),
        ("2001:db8:0:9::/holders?", "nobody"),
        ("2001:db8:0:9::/holders?to=2001-01-01", "before_records"),
    ] {
        assert_eq!(api.get(format!("/v1/addresses/{question}")).await["finding"], finding, "{question}");
    }
}

#[tokio::test]
async fn the_geofeed_is_public_and_has_five_fields() {
    let rig = Rig::new(Backend::Sqlite).await;
    let site = json!({"id": "iad", "country": "us", "region": "us-va", "city": "=Ashburn, \"VA\"\n#1"});
    rig.operator.ok("POST /v1/sites", site).await;
    rig.operator.ok("POST /v1/pools", json!({"site": "iad", "prefix": "198.51.100.0/24"})).await;
    rig.operator.ask("PATCH /v1/sites/ams", json!({"region": "US-VA"})).await.refused(422, "invalid");
    assert_eq!(
        rig.operator.with_token("none").get("/geofeed.csv").await,
        "198.51.100.0/24,US,US-VA,Ashburn VA 1,\r\n203.0.113.0/24,NL,,Amsterdam,\r\n2001:db8::/48,NL,,Amsterdam,\r\n"
    );
}
