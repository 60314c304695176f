//! What one customer, or a client with no token, can take from the others.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    database::Backend,
    rig::{Rig, rest_of, text},
};

both!(the_operators_change_passes_a_customers_queue, a_customer_adds_only_so_much_to_the_audit_log);

async fn the_operators_change_passes_a_customers_queue(backend: Backend) {
    const CHANGES: usize = 400;
    let rig = Rig::new(backend).await;
    let (lease, acme) = (rig.lease("n1", "acme").await, rig.customer("acme").await);
    let (body, mut waiting) = (r#"{"txt": ["a"]}"#, Vec::new());
    // These take all of the customer's turns, so the whole queue is there before any of it moves.
    let mut first = Vec::new();
    for _ in 0..8 {
        first.push(acme.awaiting_body("PUT /v1/customers/acme/records/first", body.len()).await);
    }
    for label in 0..CHANGES {
        let rest = format!("content-length: {}\r\n\r\n{body}", body.len());
        waiting.push(acme.send(&format!("PUT /v1/customers/acme/records/n{label}"), &rest).await);
    }
    for stream in &mut first {
        stream.write_all(body.as_bytes()).await.unwrap();
    }
    rig.operator
        .ok(format!("PUT /v1/addresses/{}/smtp", lease.ipv4), json!({"open": false, "reason": "spam"}))
        .await;
    for stream in waiting {
        let answer = rest_of(stream).await;
        assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
    }
    let closed = &rig.operator.items("/v1/events?action=smtp.close").await[0];
    let passed = rig.operator.items(format!("/v1/events?limit=1000&cursor={}", closed["id"])).await.len();
    assert!(passed > CHANGES / 4, "it passed only {passed}");
}

async fn a_customer_adds_only_so_much_to_the_audit_log(backend: Backend) {
    let rig = Rig::with_pool(backend, "203.0.113.0/24", "[limits]\ncustomer_audit_kib_per_day = 10").await;
    rig.lease("n1", "acme").await;
    rig.lease("n2", "rival").await;
    let (acme, rival) = (rig.customer("acme").await, rig.customer("rival").await);
    let (line, txt) =
        ("PUT /v1/customers/acme/records/a", |letter: &str| json!({"txt": [letter.repeat(4000)]}));
    acme.ok(line, txt("a")).await;
    acme.ok(line, txt("b")).await;

    let rig = rig.restart().await;
    let (acme, rival) = (rig.operator.with_token(&acme.token), rig.operator.with_token(&rival.token));
    let with_a_new_token = rig.customer("acme").await;
    assert!(with_a_new_token.ask(line, txt("c")).await.refused(409, "change_limit").contains("10 KiB a day"));
    assert_eq!(acme.get("/v1/customers/acme/records/a").await["txt"], txt("b")["txt"]);
    acme.delete(format!("/v1/tokens/{}", text(&with_a_new_token.get("/v1/whoami").await["id"])))
        .await
        .success();
    rival.ok("PUT /v1/customers/rival/records/a", txt("a")).await;
    rig.operator.ok(line, txt("d")).await;

    let next_day = rig.restart_after("UPDATE audit_usage SET day = day - 1".to_owned()).await;
    next_day.operator.with_token(&acme.token).ok(line, txt("e")).await;
}

#[tokio::test]
async fn no_body_is_read_for_what_is_not_the_callers_or_beyond_its_limit() {
    let rig = Rig::new(Backend::Sqlite).await;
    let (own, other) = (rig.lease("n1", "acme").await, rig.lease("n2", "rival").await);
    let (acme, node) = (rig.customer("acme").await, rig.caller(json!({"role": "node", "site": "fra"})).await);
    for (caller, line, length, status) in [
        (&acme, "POST /v1/leases/lease_0/rules", 100, 404),
        (&acme, &format!("POST {}/rules", other.path), 100, 404),
        (&acme, &format!("PUT /v1/addresses/{}/ptr", other.ipv4), 100, 404),
        (&acme, "PUT /v1/customers/rival/records/a", 100, 404),
        (&acme, &format!("POST {}/rules", own.path), 8 << 20, 413),
        (&node, "POST /v1/sites/ams/status", 100, 404),
    ] {
        let answer = rest_of(caller.announce(line, length).await).await;
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{line}: {answer}");
    }
    rig.operator.awaiting_body(&format!("POST {}/rules", own.path), 8 << 20).await;
}

#[tokio::test]
async fn answers_that_are_never_read_hold_up_only_their_own_customer() {
    let rig = Rig::new(Backend::Sqlite).await;
    let (lease, acme, rival) =
        (rig.lease("n1", "acme").await, rig.customer("acme").await, rig.customer("rival").await);
    let from = Timestamp::now() - SignedDuration::from_hours(34 * 24);
    let rig = rig.restart_after(format!("UPDATE leases SET started_at = {}", from.as_millisecond())).await;
    let (acme, rival) = (rig.operator.with_token(&acme.token), rig.operator.with_token(&rival.token));
    let mut unread = Vec::new();
    for _ in 0..24 {
        unread.push(acme.send(&format!("GET {}/traffic?from={from}&step=5m", lease.path), "\r\n").await);
    }
    let eight_made = |metrics: &Value| {
        text(metrics).lines().any(|line| line.ends_with(r#"/traffic",method="GET",status="200"} 8"#))
    };
    rig.operator.until("/metrics", eight_made).await;
    rival.get("/v1/leases").await;
    rig.local_node.feed("sites/ams").await;
    rig.operator.get("/readyz").await;
    assert!(eight_made(&rig.operator.get("/metrics").await));
    drop(unread);
    acme.get("/v1/whoami").await;
}

#[tokio::test]
async fn idle_connections_make_room_for_others() {
    let rig = Rig::new(Backend::Sqlite).await;
    let (body, acme) = ("{}", rig.customer("acme").await);
    let mut under_way = acme.awaiting_body("POST /v1/customers/acme/tokens", body.len()).await;
    let mut idle = Vec::new();
    for _ in 0..4100 {
        idle.push(rig.operator.connect().await);
    }
    assert!(rest_of(rig.operator.send("GET /v1/whoami", "\r\n").await).await.starts_with("HTTP/1.1 200"));
    assert_eq!(idle[0].read(&mut [0]).await.unwrap(), 0);
    assert!(!text(&rig.operator.get("/metrics").await).contains("connections_evicted_total 0"));
    under_way.write_all(body.as_bytes()).await.unwrap();
    assert!(rest_of(under_way).await.starts_with("HTTP/1.1 201"));
}
