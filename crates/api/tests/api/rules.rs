//! Rules, ceilings, suspensions and lifts, and what the routers are told of them.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{
    attacks,
    database::Backend,
    rig::{Rig, text},
};

both!(
    a_list_of_100_000_prefixes_reaches_the_feed,
    a_bad_rule_is_refused_with_its_cause,
    a_customer_can_allow_and_touches_only_its_own_rules,
    rules_have_limits_and_a_replacement_needs_no_room,
    a_rule_and_a_lift_run_out,
    outbound_limits_reach_the_feed_and_the_log,
    everything_follows_a_moved_lease_and_goes_with_an_ended_one,
);

/// The entries of one kind in the site's feed.
async fn published(rig: &Rig, kind: &str) -> Vec<Value> {
    let lines = rig.operator.feed("sites/ams").await;
    lines.into_iter().map(|mut line| line["put"][kind].take()).filter(|entry| !entry.is_null()).collect()
}

fn seconds_ahead(seconds: i64) -> Timestamp {
    Timestamp::now() + SignedDuration::from_secs(seconds)
}

fn hosts(count: u32) -> Vec<String> {
    (0..count)
        .map(|number| format!("{}/32", std::net::Ipv4Addr::from_bits(0x6440_0000 + 2 * number)))
        .collect()
}

fn path(rule: &Value) -> String {
    format!("/v1/rules/{}", text(&rule["id"]))
}

async fn a_list_of_100_000_prefixes_reaches_the_feed(backend: Backend) {
    let rig = Rig::new(backend).await;
    let prefixes = hosts(100_000);
    let rule =
        rig.operator.ok("POST /v1/sites/ams/rules", json!({"action": "drop", "prefixes": prefixes})).await;
    assert_eq!(rule["text"], "drop inbound traffic from 100.64.0.0/32 and 99999 more");
    assert_eq!((&rule["prefix_count"], &rule["first_prefixes"]), (&json!(100_000), &json!(prefixes[..4])));
    assert_eq!(rig.operator.items("/v1/rules?site=ams").await, std::slice::from_ref(&rule));
    assert!(rig.operator.get(format!("{}/prefixes", path(&rule))).await == prefixes.join("\n") + "\n");
    assert!(published(&rig, "rule").await[0]["spec"]["prefixes"] == json!(prefixes));
    assert!(rig.operator.get("/v1/events?action=rule.create").await.to_string().len() < 1000);

    rig.operator.delete(path(&rule)).await.success();
    assert_eq!(published(&rig, "rule").await.len(), 0);
}

async fn a_bad_rule_is_refused_with_its_cause(backend: Backend) {
    let rig = Rig::new(backend).await;
    for (rule, cause) in [
        (json!({"action": "drop"}), "would match every packet"),
        (json!({"action": "drop", "prefixes": ["0.0.0.0/1", "128.0.0.0/1"]}), "would match every packet"),
        (json!({"action": "drop", "protocol": 17, "prefixes": []}), "prefixes is empty"),
        (json!({"action": "drop", "prefixes": ["192.0.2.1", "192.0.2.300"]}), "prefixes[1]"),
        (json!({"action": "drop", "prefixes": hosts(100_001)}), "at most 100000 prefixes"),
        (json!({"action": "drop", "protocol": 17, "source_port": 53}), "unknown field"),
        (json!({"action": "limit", "protocol": 17}), "a limit needs"),
        (json!({"action": "drop", "protocol": 47, "expires_at": seconds_ahead(-1)}), "in the past"),
    ] {
        let detail = rig.operator.ask("POST /v1/sites/ams/rules", rule).await.refused(422, "invalid");
        assert!(detail.contains(cause), "{detail}");
    }
    assert_eq!(rig.operator.items("/v1/rules").await.len(), 0);
}

async fn a_customer_can_allow_and_touches_only_its_own_rules(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (lease, other) = (rig.lease("n1", "acme").await, rig.lease("n2", "rival").await);
    let (acme, rival) = (rig.customer("acme").await, rig.customer("rival").await);
    let create = format!("POST {}/rules", lease.path);
    let operators = rig.operator.ok(&create, json!({"action": "drop", "protocol": 47})).await;
    assert_eq!(operators["text"], "drop unsolicited inbound gre");
    let allow = json!({"action": "allow", "prefixes": ["192.0.2.7"]});
    let own = acme.ok(&create, allow.clone()).await;
    let rivals = rival.ok(format!("POST {}/rules", other.path), allow).await;
    assert_eq!(
        (&own["by_customer"], &own["text"]),
        (&json!(true), &json!("allow inbound traffic from 192.0.2.7/32"))
    );

    for rule in [
        json!({"action": "drop", "prefixes": ["192.0.2.7"]}),
        json!({"action": "allow", "direction": "outbound", "prefixes": ["192.0.2.7"]}),
        json!({"action": "allow", "prefixes": hosts(257)}),
    ] {
        acme.ask(&create, rule).await.refused(422, "invalid");
    }
    for foreign in [&operators, &rivals] {
        for tail in ["", "/prefixes"] {
            acme.ask(format!("GET {}{tail}", path(foreign)), Value::Null).await.refused(404, "not_found");
        }
        acme.delete(path(foreign)).await.refused(404, "not_found");
        let replacement = json!({"action": "allow", "prefixes": ["192.0.2.8"], "replaces": foreign["id"]});
        acme.ask(&create, replacement).await.refused(404, "not_found");
    }
    assert_eq!(acme.items(format!("{}/rules", lease.path)).await, std::slice::from_ref(&own));
    assert_eq!(rig.operator.items(format!("{}/rules", lease.path)).await.len(), 2);
    acme.delete(path(&own)).await.success();
    assert_eq!(published(&rig, "rule").await.len(), 2);
}

async fn rules_have_limits_and_a_replacement_needs_no_room(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (lease, acme) = (rig.lease("n1", "acme").await, rig.customer("acme").await);
    let mut last = Value::Null;
    for (caller, scope, most) in
        [(&acme, &*lease.path, 10), (&rig.operator, &lease.path, 10), (&rig.operator, "/v1/sites/ams", 12)]
    {
        let (create, mut rule) =
            (format!("POST {scope}/rules"), json!({"action": "allow", "prefixes": ["192.0.2.7"]}));
        for _ in 0..most {
            last = caller.ok(&create, rule.clone()).await;
        }
        assert!(
            caller.ask(&create, rule.clone()).await.refused(409, "rule_limit").contains(&most.to_string())
        );
        rule["replaces"] = last["id"].clone();
        caller.ok(&create, rule).await;
    }
    rig.operator.ask(format!("GET {}", path(&last)), Value::Null).await.refused(404, "not_found");
    let outbound = json!({"action": "limit", "direction": "outbound", "protocol": 17, "prefixes": ["192.0.2.0/24"],
        "destination_ports": {"first": 53, "last": 54}, "limit": {"packets_per_second": 100}});
    let outbound = rig.operator.ok("POST /v1/sites/ams/rules", outbound).await;
    assert_eq!(outbound["text"], "limit outbound udp to 192.0.2.0/24 port 53-54 to 100 packets a second");
    assert_eq!(published(&rig, "rule").await.len(), 33);
}

async fn a_rule_and_a_lift_run_out(backend: Backend) {
    let rig = Rig::new(backend).await;
    let lease = rig.lease("n1", "acme").await;
    attacks::send(&rig, &lease.id, json!({"rules": [attacks::rule("auto-1", 1, 1)]})).await;
    let lift = async |rule: &str, seconds| {
        rig.operator.ask(format!("PUT /v1/lifts/{rule}"), json!({"until": seconds_ahead(seconds)})).await
    };
    lift("auto-", 60).await.refused(404, "not_found");
    lift("auto-1", 90_000).await.refused(422, "invalid");
    assert_eq!(lift("auto-1", 600).await.success()["lease"], lease.id);
    assert_eq!(rig.operator.items("/v1/lifts").await[0]["site"], "ams");
    rig.operator.delete("/v1/lifts/auto-1").await.success();
    assert_eq!(published(&rig, "lift").await.len(), 0);

    lift("auto-1", 3).await.success();
    rig.operator
        .ok(
            "POST /v1/sites/ams/rules",
            json!({"action": "drop", "protocol": 47, "expires_at": seconds_ahead(3)}),
        )
        .await;
    rig.operator.until("/v1/events?action=rule.expire", |events| events["items"][0].is_object()).await;
    assert_eq!((published(&rig, "rule").await, published(&rig, "lift").await), (vec![], vec![]));
}

async fn outbound_limits_reach_the_feed_and_the_log(backend: Backend) {
    const FIELD: &str = "outbound_openings_per_second";
    let rig = Rig::new(backend).await;
    let lease = rig.lease("n1", "acme").await;
    let limits =
        async |kind| Vec::from_iter(published(&rig, kind).await.iter().filter_map(|of| of[FIELD].as_u64()));
    let put = async |path: &str, openings: i64| {
        rig.operator.ask(format!("PUT {path}/outbound-limit"), json!({"openings_per_second": openings})).await
    };
    for (path, kind, action) in
        [("/v1/sites/ams", "site", "site.outbound_limit"), (&lease.path, "policy", "lease.outbound_limit")]
    {
        for openings in [-1, 0, 9, 100_000_001] {
            put(path, openings).await.refused(422, "invalid");
        }
        assert_eq!(put(path, 5000).await.success()[FIELD], 5000);
        assert_eq!(limits(kind).await, [5000]);
        rig.operator.delete(format!("{path}/outbound-limit")).await.success();
        assert_eq!((limits(kind).await, &rig.operator.get(path).await[FIELD]), (vec![], &Value::Null));
        let events = rig.operator.items(format!("/v1/events?action={action}")).await;
        assert_eq!(
            Vec::from_iter(events.iter().map(|event| event["detail"][FIELD].as_u64())),
            [Some(5000), None]
        );
        put(path, 300).await.success();
    }
    put("/v1/sites/osl", 300).await.refused(404, "not_found");

    // Other changes leave the limits as they are, and a lease's ends with it.
    rig.operator.ok("PATCH /v1/sites/ams/modes", json!({"smtp": "monitor"})).await;
    rig.operator.ok(format!("PUT {}/ceilings", lease.path), json!({})).await;
    assert_eq!([limits("site").await, limits("policy").await], [[300]; 2]);
    rig.operator.delete(&lease.path).await.success();
    assert_eq!(published(&rig, "policy").await.len(), 0);
    put(&lease.path, 300).await.refused(409, "lease_ended");
}

async fn everything_follows_a_moved_lease_and_goes_with_an_ended_one(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (lease, acme) = (rig.lease("n1", "acme").await, rig.customer("acme").await);
    let ask = async |method: &str, tail: &str, body| {
        rig.operator.ask(format!("{method} {}/{tail}", lease.path), body).await
    };
    let (gre, until) = (json!({"action": "drop", "protocol": 47}), json!({"until": seconds_ahead(600)}));
    let ceilings = json!({"udp": {"packets_per_second": 400_000, "bits_per_second": null}});
    ask("PUT", "ceilings", json!({"udp": {}})).await.refused(422, "invalid");
    ask("PUT", "ceilings", json!({"quic": {"packets_per_second": 10}})).await.refused(422, "invalid");
    ask("PUT", "ceilings", ceilings.clone()).await.success();
    let suspension =
        ask("PUT", "suspension", json!({"reason": "scanning"})).await.success()["suspension"].take();
    ask("PUT", "suspension", json!({"reason": "scanning"})).await.success();
    assert_eq!(rig.operator.items("/v1/events?action=lease.suspend").await.len(), 1);
    ask("POST", "rules", gre.clone()).await.success();
    rig.operator.ok("POST /v1/sites/ams/rules", gre.clone()).await;
    attacks::send(&rig, &lease.id, json!({"rules": [attacks::rule("auto-1", 1, 1)]})).await;
    rig.operator.ok("PUT /v1/lifts/auto-1", until.clone()).await;
    let counts = async || {
        [
            published(&rig, "rule").await.len(),
            published(&rig, "policy").await.len(),
            published(&rig, "lift").await.len(),
        ]
    };

    rig.machine("n2").await;
    ask("POST", "move", json!({"machine": "n2"})).await.success();
    let moved = acme.get(&lease.path).await;
    assert_eq!((&moved["ceilings"], &moved["suspension"]), (&ceilings, &suspension));
    assert_eq!(
        published(&rig, "policy").await,
        [json!({"lease": lease.id, "suspended": true, "ceilings": ceilings})]
    );
    assert_eq!(counts().await, [2, 1, 1]);
    ask("DELETE", "suspension", Value::Null).await.success();
    assert_eq!(published(&rig, "policy").await[0]["suspended"], false);

    rig.operator.delete(&lease.path).await.success();
    assert_eq!(counts().await, [1, 0, 0]);
    ask("POST", "rules", gre.clone()).await.refused(409, "lease_ended");
    ask("PUT", "ceilings", ceilings).await.refused(409, "lease_ended");
    rig.operator.ask("PUT /v1/lifts/auto-1", until).await.refused(409, "lease_ended");
    let next = rig.try_lease("n2", "rival").await.success();
    assert_eq!((&next["ceilings"], &next["suspension"]), (&json!({}), &Value::Null));

    rig.site("fra", &[]).await;
    rig.operator.ok("POST /v1/sites/fra/rules", gre).await;
    rig.operator.delete("/v1/sites/fra").await.success();
    assert_eq!(rig.operator.items("/v1/rules").await.len(), 1);
}
