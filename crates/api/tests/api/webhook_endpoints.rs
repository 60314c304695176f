//! Webhooks that are registered through the API.

use axum::{
    Router,
    extract::Path,
    http::StatusCode,
    response::{IntoResponse, Redirect},
    routing::post,
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::mpsc, time::timeout};

use crate::{
    database::Backend,
    rig::{Caller, DEADLINE, Rig, leave_the_network, text},
};

both!(each_endpoint_gets_what_it_chose_whatever_another_does);

/// Takes any call, except that `/hangs` never answers and `/moved` redirects.
struct Receiver {
    port: u16,
    calls: mpsc::UnboundedReceiver<(String, Value)>,
}

impl Receiver {
    async fn on(address: &str) -> Self {
        let (listener, (sender, calls)) =
            (TcpListener::bind((address, 0)).await.unwrap(), mpsc::unbounded_channel());
        let port = listener.local_addr().unwrap().port();
        let receive = async move |Path(name): Path<String>, body: String| match &*name {
            "hangs" => std::future::pending().await,
            "moved" => Redirect::temporary(&format!("http://127.0.0.1:{port}/inside")).into_response(),
            _ => {
                sender.send((name, serde_json::from_str(&body).unwrap())).unwrap();
                StatusCode::OK.into_response()
            }
        };
        tokio::spawn(axum::serve(listener, Router::new().route("/{name}", post(receive))).into_future());
        Self { port, calls }
    }

    /// The next calls, sorted, each as its path and its type.
    async fn take(&mut self, count: usize) -> Vec<(String, Value)> {
        let mut calls = Vec::new();
        while calls.len() < count {
            let (name, body) = timeout(DEADLINE, self.calls.recv()).await.unwrap().unwrap();
            calls.push((format!("{name} {}", text(&body["type"])), body));
        }
        calls.sort_by(|a, b| a.0.cmp(&b.0));
        calls
    }
}

/// Gives the webhook's path in the API.
async fn register(caller: &Caller, url: String, events: &[&str]) -> String {
    format!(
        "/v1/webhooks/{}",
        text(&caller.ok("POST /v1/webhooks", json!({"url": url, "events": events})).await["id"])
    )
}

async fn each_endpoint_gets_what_it_chose_whatever_another_does(backend: Backend) {
    let (rig, mut receiver) = (Rig::new(backend).await, Receiver::on("127.0.0.1").await);
    let (api, billing, port) =
        (&rig.operator, rig.caller(json!({"role": "provisioner"})).await, receiver.port);
    let url = |name| format!("http://127.0.0.1:{port}/{name}");
    let hangs = register(api, url("hangs"), &["*"]).await;
    let leases = register(&billing, url("billing"), &["lease.*"]).await;
    register(api, url("abuse"), &["smtp.request", "smtp.open"]).await;
    let (_replica, lease) = (rig.replica().await, rig.lease("n1", "acme").await);
    api.ok("POST /v1/addresses/203.0.113.1/smtp/request", json!({"reason": "mail"})).await;
    api.ok("PUT /v1/addresses/203.0.113.1/smtp", json!({"open": true})).await;
    api.delete(&lease.path).await.success();

    let calls = receiver.take(4).await;
    let names = Vec::from_iter(calls.iter().map(|call| &call.0));
    assert_eq!(names, ["abuse smtp.open", "abuse smtp.request", "billing lease.end", "billing lease.start"]);
    assert_eq!(calls[2].1["subject"], lease.id);
    billing.until(&leases, |webhook| webhook["waiting"] == 0 && webhook["delivered_at"].is_string()).await;
    assert!(api.get(&hangs).await["waiting"].as_u64() > Some(0) && receiver.calls.is_empty());

    assert_eq!((billing.items("/v1/webhooks").await.len(), api.items("/v1/webhooks").await.len()), (1, 3));
    billing.delete(&hangs).await.refused(404, "not_found");
    api.delete(&hangs).await.success();
    let detail = api
        .ask("POST /v1/webhooks", json!({"url": url("a"), "events": ["leases.*"]}))
        .await
        .refused(422, "invalid");
    assert!(detail.contains("no type of event"), "{detail}");
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_customer_gets_its_own_events_and_reaches_nothing_of_the_operators() {
    leave_the_network();
    let own = std::process::Command::new("ip").args("address add 192.0.2.1/32 dev lo".split(' ')).status();
    assert!(own.unwrap().success());
    let rig =
        Rig::with_pool(Backend::Sqlite, "203.0.113.0/24", "operator_networks = ['192.0.2.128/25']").await;
    let (acme, mut receiver) = (rig.customer("acme").await, Receiver::on("0.0.0.0").await);
    let (port, rivals) = (receiver.port, rig.lease("n2", "rival").await.ipv4);
    let inside = "127.0.0.1 2130706433 0x7f.1 0.0.0.0 localhost A.LocalHost. [::1] [::] [::ffff:127.0.0.1] [64:ff9b::7f00:1] \
        [2002:7f00:1::] 10.0.0.1 172.31.0.1 192.168.1.1 100.64.0.1 169.254.0.1 [fe80::1] [fd00::1] 224.0.0.1 \
        192.0.2.1 192.0.2.200 203.0.113.200 [2001:db8:0:ffff::1]";
    for host in inside.split(' ').chain([&*rivals]) {
        let hook = json!({"url": format!("http://{host}:{port}/inside"), "events": ["*"]});
        assert!(
            acme.ask("POST /v1/webhooks", hook).await.refused(422, "invalid").contains("public address"),
            "{host}"
        );
    }
    let url = |name| format!("http://198.51.100.7:{port}/{name}");
    acme.ask("POST /v1/webhooks", json!({"url": url("a"), "events": ["token.*"]}))
        .await
        .refused(422, "invalid");
    acme.ask("POST /v1/webhooks", json!({"url": url("a"), "events": ["*"], "customer": "rival"}))
        .await
        .refused(404, "not_found");

    let good = register(&acme, url("acme"), &["*"]).await;
    let moved = register(&acme, url("moved"), &["lease.*"]).await;
    // A name is checked when it is called. This one is in /etc/hosts, with an address of this host, or in no DNS.
    let name =
        nix::unistd::gethostname().unwrap().into_string().unwrap().replace("localhost", "ip6-loopback");
    let by_name = register(&acme, format!("http://{name}:{port}/inside"), &["lease.*"]).await;
    rig.lease("n3", "rival").await;
    rig.machine("n1").await;
    let order = rig.operator.request("POST /v1/leases").header("glacis-reason", "a note for the staff");
    assert_eq!(order.json(&json!({"machine": "n1", "customer": "acme"})).send().await.unwrap().status(), 201);

    let (call, body) = receiver.take(1).await.remove(0);
    assert_eq!(
        (&*call, &body["data"]["machine"], &body["reason"]),
        ("acme lease.start", &json!("n1"), &Value::Null)
    );
    for (path, problem) in [(moved, "307"), (by_name, "public address")] {
        acme.until(path, |webhook| webhook["problem"].as_str().is_some_and(|said| said.contains(problem)))
            .await;
    }
    // The address is checked again for each event.
    acme.until(&good, |webhook| webhook["waiting"] == 0).await;
    rig.operator.ok("POST /v1/pools", json!({"site": "ams", "prefix": "198.51.100.0/24"})).await;
    rig.operator.delete("/v1/leases/n1").await.success();
    acme.until(&good, |webhook| webhook["problem"].is_string()).await;
    assert!(receiver.calls.is_empty());
    assert_eq!(rig.customer("rival").await.items("/v1/webhooks").await, [Value::Null; 0]);
}
