//! The feeds and the audit log, as followers see them.

use futures_util::future::{join, join_all};
use serde_json::json;

use crate::{
    database::Backend,
    rig::{Answer, Rig, text},
};

both!(
    a_held_request_is_answered_by_a_change_on_another_replica,
    a_site_has_modes_and_keeps_its_salt,
    the_audit_log_is_followed_with_no_gap,
);

async fn a_held_request_is_answered_by_a_change_on_another_replica(backend: Backend) {
    let rig = Rig::new(backend).await;
    let replica = rig.replica().await;
    rig.lease("n1", "acme").await;
    let cursor = rig.local_node.feed("dns").await[0]["begin"]["cursor"].clone();
    let after = format!("dns?after={}", text(&cursor));
    assert_eq!(rig.local_node.feed(&after).await[1], json!({"end": {"count": 0}}));

    let change = async {
        // The request is being held once its acknowledgement shows.
        replica.operator.until("/v1/nodes", |nodes| nodes["items"][0].is_object()).await;
        replica.operator.ok("PUT /v1/addresses/203.0.113.1/ptr", json!({"name": "a.example"})).await
    };
    let (batch, _) = join(rig.local_node.feed(format!("{after}&wait=60&node=ns1")), change).await;
    assert_eq!(batch[0]["begin"]["snapshot"], false);
    assert_eq!(batch[1]["put"]["ptr"]["name"], "a.example");
    assert_eq!(batch[2]["put"]["zone"]["name"], "113.0.203.in-addr.arpa");
    assert_eq!(batch[3]["end"]["count"], 2);
}

async fn a_site_has_modes_and_keeps_its_salt(backend: Backend) {
    let rig = Rig::empty(backend, "").await;
    assert_eq!(rig.local_node.feed("sites/ams").await[1], json!({"end": {"count": 0}}));
    let state =
        async |site: &str| rig.local_node.feed(format!("sites/{site}")).await[1]["put"]["site"].clone();
    rig.site("ams", &[]).await;
    rig.site("fra", &[]).await;
    let before = state("ams").await;
    rig.operator.ok("PUT /v1/sites/ams/modes", json!({"smtp": "monitor"})).await;
    let after = state("ams").await;
    assert_eq!((&after["modes"]["smtp"], &after["flow_salt"]), (&json!("monitor"), &before["flow_salt"]));
    assert_ne!(state("fra").await["flow_salt"], before["flow_salt"]);
}

async fn the_audit_log_is_followed_with_no_gap(backend: Backend) {
    let rig = Rig::empty(backend, "").await;
    let replicas = [&rig, &rig.replica().await];
    let start = rig.operator.items("/v1/events").await.len();
    let writers = join_all((0..30).map(|n| {
        let request =
            replicas[n % 2].operator.request("POST /v1/customers").header("Glacis-Reason", "import");
        Answer::to(request.json(&json!({"id": format!("c{n}")})))
    }));
    let follower = async {
        let mut seen = Vec::new();
        while seen.len() < 30 {
            for event in rig.operator.items(format!("/v1/events?limit=7&cursor={}", start + seen.len())).await
            {
                assert_eq!(event["id"], start + seen.len() + 1);
                seen.push(event);
            }
        }
        seen
    };
    let (_, events) = join(writers, follower).await;
    let me = rig.operator.get("/v1/whoami").await;
    for event in events {
        assert_eq!(
            [&event["action"], &event["reason"], &event["actor"]],
            ["customer.create", "import", text(&me["id"])]
        );
    }
    assert_eq!(rig.operator.items("/v1/events?subject=c7").await.len(), 1);
}
