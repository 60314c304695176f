//! Port 25.

use serde_json::{Value, json};

use crate::{
    database::Backend,
    rig::{Rig, text},
};

both!(a_request_is_answered_for_one_address, an_address_waits_until_every_router_has_closed_it);

/// The prefixes that the site's routers are told to let mail out of.
async fn open_prefixes(rig: &Rig) -> Vec<Value> {
    let lines = rig.operator.feed("sites/ams").await;
    let addresses = lines.iter().filter_map(|line| line["put"]["lease"]["addresses"].as_array()).flatten();
    addresses
        .filter(|address| address["smtp_open"] == true)
        .map(|address| address["prefix"].clone())
        .collect()
}

async fn a_request_is_answered_for_one_address(backend: Backend) {
    let rig = Rig::new(backend).await;
    rig.lease("n1", "acme").await;
    let (acme, api) = (rig.customer("acme").await, &rig.operator);
    for (ip, scope) in [("203.0.113.1", "203.0.113.1/32"), ("2001:db8::25", "2001:db8::/64")] {
        let request =
            || acme.ok(format!("POST /v1/addresses/{ip}/smtp/request"), json!({"reason": "receipts"}));
        let decide = |open, reason| {
            api.ok(format!("PUT /v1/addresses/{ip}/smtp"), json!({"open": open, "reason": reason}))
        };
        let shows = async |state: &str, reason: &str| {
            let smtp = acme.address(ip).await["smtp"].clone();
            assert_eq!([&smtp["state"], &smtp["reason"], &smtp["scope"]], [state, reason, scope]);
            let queue = api.items("/v1/addresses?smtp=requested").await;
            assert_eq!(queue.len(), usize::from(state == "requested"));
            assert_eq!(open_prefixes(&rig).await, Vec::from_iter((state == "open").then_some(scope)));
        };
        request().await;
        acme.ask(format!("PUT /v1/addresses/{ip}/smtp"), json!({"open": true}))
            .await
            .refused(403, "forbidden");
        shows("requested", "receipts").await;
        decide(false, "no PTR").await;
        shows("refused", "no PTR").await;
        request().await;
        decide(true, "fine").await;
        request().await;
        shows("open", "fine").await;
        decide(false, "spam").await;
        shows("closed", "spam").await;
    }
    api.ask("PUT /v1/addresses/203.0.113.9/smtp", json!({"open": true})).await.refused(409, "not_leased");
}

async fn an_address_waits_until_every_router_has_closed_it(backend: Backend) {
    let rig = Rig::with_pool(backend, "203.0.113.1/32", "rest = '0s'").await;
    let catch_up = async |router: &str| {
        let batch = rig.local_node.feed(format!("sites/ams?node={router}")).await;
        rig.local_node
            .feed(format!("sites/ams?node={router}&after={}", text(&batch[0]["begin"]["cursor"])))
            .await;
    };
    let lease = rig.lease("n1", "acme").await;
    rig.operator.ok("PUT /v1/addresses/203.0.113.1/smtp", json!({"open": true})).await;
    for router in ["r1", "r2", "dead"] {
        catch_up(router).await;
    }
    rig.local_node.feed("dns?node=no-router").await;
    rig.operator.delete(&lease.path).await.success();

    for router in ["r1", "r2"] {
        catch_up(router).await;
        assert!(rig.try_lease("n1", "rival").await.refused(409, "pool_exhausted").contains("port 25"));
    }
    let nodes = rig.operator.items("/v1/nodes").await;
    let behind: Vec<_> =
        nodes[1..].iter().map(|node| (text(&node["name"]), node["behind"].as_u64().unwrap())).collect();
    assert_eq!(behind, [("dead", 1), ("r1", 0), ("r2", 0)]);
    rig.operator.delete("/v1/nodes/filter:ams:dead").await.success();
    let next = rig.try_lease("n1", "rival").await.success();

    // With port 25 closed all along, there is nothing to wait for.
    rig.operator.delete(format!("/v1/leases/{}", text(&next["id"]))).await.success();
    rig.try_lease("n1", "acme").await.success();
}
