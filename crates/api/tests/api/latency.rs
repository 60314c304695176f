//! The latency matrix, from routers' reports.

use serde_json::{Value, json};

use crate::{
    database::Backend,
    rig::{Answer, Rig},
};

both!(the_median_covers_thirty_days_and_shows_only_while_the_target_answers);

const LONDON: &str = "PUT /v1/latency/targets/london";

async fn report(rig: &Rig, router: &str, lost: u16, micros: &[u32]) -> Value {
    let target = json!({"kind": "city", "id": "london", "address": "192.0.2.7"});
    let report = json!({"router": router, "results": [{"target": target, "lost": lost, "micros": micros}]});
    rig.operator.ok("POST /v1/sites/ams/probes", report).await
}

/// The state, the median to a millisecond, the loss and the samples. Setting the target again drops the cached matrix.
async fn figures(rig: &Rig) -> Value {
    rig.operator.ok(LONDON, json!({"ipv4": "192.0.2.7"})).await;
    let item = rig.operator.get("/v1/latency").await["items"][0].take();
    json!([item["state"], item["median_ms"].as_f64().map(f64::round), item["loss"], item["samples"]])
}

async fn the_median_covers_thirty_days_and_shows_only_while_the_target_answers(backend: Backend) {
    let rig = Rig::new(backend).await;
    assert_eq!(figures(&rig).await, json!(["unknown", null, null, 0]));
    assert_eq!(
        report(&rig, "r1", 0, &[9_000, 10_000, 11_000, 900_000]).await["targets"][0]["address"],
        "192.0.2.7"
    );
    report(&rig, "r2", 4, &[]).await;
    assert_eq!(figures(&rig).await, json!(["reachable", 10.0, 0.5, 8]));
    report(&rig, "r1", 8, &[]).await;
    assert_eq!(figures(&rig).await, json!(["unreachable", null, 0.75, 16]));

    let age =
        |days: u64| format!("UPDATE latency_days SET day = day - {days}, probed_at = probed_at - 86400000");
    let rig = rig.restart_after(age(28)).await;
    assert_eq!(figures(&rig).await, json!(["unknown", null, 0.75, 16]));
    report(&rig, "r1", 0, &[50_000; 4]).await;
    assert_eq!(figures(&rig).await, json!(["reachable", 50.0, 0.6, 20]));
    let rig = rig.restart_after(age(2)).await;
    assert_eq!(figures(&rig).await, json!(["unknown", null, 0.0, 4]));

    rig.operator.ok(LONDON, json!({"ipv4": "192.0.2.8"})).await;
    report(&rig, "r1", 0, &[1_000]).await;
    assert_eq!(rig.operator.get("/v1/latency").await["items"][0]["samples"], 0);
    rig.operator.ask(LONDON, json!({"ipv4": "127.0.0.1"})).await.refused(422, "invalid");
}

#[tokio::test]
async fn the_matrix_needs_a_token_unless_it_is_public() {
    for (config, status) in [("", 401), ("[latency]\npublic = true", 200)] {
        let rig = Rig::empty(Backend::Sqlite, config).await;
        let (http, request) = rig.operator.request("GET /v1/latency").build_split();
        let answer = Answer::to(http.get(request.unwrap().url().clone())).await;
        assert_eq!(
            (answer.status, answer.headers.contains_key("access-control-allow-origin")),
            (status, status == 200)
        );
    }
}

#[tokio::test]
async fn a_site_is_probed_at_the_routers_that_offer_an_address() {
    let rig = Rig::new(Backend::Sqlite).await;
    rig.site("fra", &[]).await;
    for number in 1..=5 {
        let report = json!({"router": format!("r{number}"), "ipv4": (number == 5).then_some("192.0.2.5"), "results": []});
        rig.operator.ok("POST /v1/sites/fra/probes", report).await;
    }
    assert_eq!(
        report(&rig, "r1", 0, &[]).await["targets"],
        json!([{"kind": "site", "id": "fra", "address": "192.0.2.5"}])
    );
}
