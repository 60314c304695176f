//! Following a change on its way to the nodes.

use serde_json::{Value, json};

use crate::{
    database::Backend,
    rig::{Caller, Rig, text},
};

both!(a_change_has_reached_all_once_each_node_that_it_concerns_has_acknowledged_it);

/// Fetches a feed as a node does, and acknowledges it.
pub(crate) async fn catch_up(node: &Caller, feed: &str) {
    let lines = node.feed(format!("{feed}?node=r1")).await;
    node.feed(format!("{feed}?node=r1&after={}", text(&lines[0]["begin"]["cursor"]))).await;
}

async fn a_change_has_reached_all_once_each_node_that_it_concerns_has_acknowledged_it(backend: Backend) {
    let rig = Rig::new(backend).await;
    rig.site("fra", &[]).await;
    let (lease, replica, node) = (rig.lease("n1", "acme").await, rig.replica().await, &rig.local_node);
    for feed in ["dns", "sites/ams", "sites/fra"] {
        catch_up(node, feed).await;
    }
    let set = async |open| {
        let answer = rig
            .operator
            .ask(format!("PUT /v1/addresses/{}/smtp", lease.ipv4), json!({"open": open, "reason": "mail"}));
        format!("/v1/changes/{}", answer.await.headers["glacis-state"].to_str().unwrap())
    };
    // The second takes the place of the first in the feed.
    let (first, second) = (set(true).await, set(false).await);
    for path in [&first, &second, "/v1/changes/latest"] {
        let spread = replica.operator.get(path).await;
        assert_eq!((&spread["reached"], &spread["waiting_for"]), (&json!(false), &json!(["filter:ams:r1"])));
    }
    let nodes = rig.operator.until("/v1/nodes", |nodes| nodes["items"][1]["lag_ms"] != 0).await;
    assert_eq!([&nodes["items"][0]["lag_ms"], &nodes["items"][2]["lag_ms"]], [0, 0]);

    let (spread, ()) =
        tokio::join!(replica.operator.get(format!("{first}?wait=60")), catch_up(node, "sites/ams"));
    assert_eq!((&spread["reached"], &spread["waiting_for"]), (&json!(true), &json!([])));
    rig.operator.ask("GET /v1/changes/1-1", Value::Null).await.refused(404, "not_found");
    rig.operator.ask("GET /v1/changes/7", Value::Null).await.refused(400, "bad_parameter");
}
