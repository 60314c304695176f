//! The webhook, against a receiver on loopback.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use ring::hmac;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::{net::TcpListener, sync::mpsc, time::timeout};

use crate::{
    attacks::send,
    database::Backend,
    rig::{DEADLINE, Rig, text},
};

const SECRET: &[u8] = b"twenty-four bytes or more";

both!(a_failed_call_is_made_again_after_a_restart, replicas_send_each_event_once, a_full_uplink_is_told_of);

struct Receiver {
    /// While this is set, it fails the events of inbound attacks.
    failing: Arc<AtomicBool>,
    calls: mpsc::UnboundedReceiver<(HeaderMap, String, bool)>,
    config: String,
    _secret: NamedTempFile,
}

impl Receiver {
    async fn start(failing: bool) -> Self {
        let (failing, (sender, calls)) = (Arc::new(AtomicBool::new(failing)), mpsc::unbounded_channel());
        let switch = failing.clone();
        let receive = async move |headers: HeaderMap, body: String| {
            let taken = !(switch.load(Ordering::SeqCst) && body.contains("\"attack."));
            let _ = sender.send((headers, body, taken));
            if taken { StatusCode::NO_CONTENT } else { StatusCode::BAD_GATEWAY }
        };
        let (listener, secret) =
            (TcpListener::bind("127.0.0.1:0").await.unwrap(), NamedTempFile::new().unwrap());
        fs::write(&secret, format!("whsec_{}\r\n", BASE64_STANDARD.encode(SECRET))).unwrap();
        let address = listener.local_addr().unwrap();
        let config = format!("[webhook]\nurl = 'http://{address}/hook'\nsecret_file = {:?}", secret.path());
        tokio::spawn(axum::serve(listener, Router::new().route("/hook", post(receive))).into_future());
        Self { failing, calls, config, _secret: secret }
    }

    /// The id and body of the next call that it took, or of the next that it failed. Checks each call's signature.
    async fn next(&mut self, wanted: bool) -> (String, Value) {
        loop {
            let (headers, body, taken) = timeout(DEADLINE, self.calls.recv()).await.unwrap().unwrap();
            let [id, time, signature] = ["id", "timestamp", "signature"]
                .map(|name| headers[format!("webhook-{name}")].to_str().unwrap());
            let signature = BASE64_STANDARD.decode(signature.strip_prefix("v1,").unwrap()).unwrap();
            let key = hmac::Key::new(hmac::HMAC_SHA256, SECRET);
            hmac::verify(&key, format!("{id}.{time}.{body}").as_bytes(), &signature).unwrap();
            assert!(jiff::Timestamp::now().as_second().abs_diff(time.parse().unwrap()) < 300);
            if taken == wanted {
                return (id.to_owned(), serde_json::from_str(&body).unwrap());
            }
        }
    }
}

async fn a_failed_call_is_made_again_after_a_restart(backend: Backend) {
    let mut receiver = Receiver::start(true).await;
    let rig = Rig::with_pool(backend, "203.0.113.0/24", &receiver.config).await;
    let lease = rig.lease("n1", "acme").await;
    send(&rig, &lease.id, json!({"ended_at": "2026-01-01T00:00:01Z"})).await;
    let first = receiver.next(false).await;
    assert_eq!((&first.1["type"], &first.1["data"]["customer"]), (&json!("attack.start"), &json!("acme")));
    assert_eq!(receiver.next(false).await, first, "the end waits for the start");

    send(&rig, &lease.id, json!({"id": "out", "direction": "outbound"})).await;
    assert_eq!(receiver.next(true).await.1["type"], "outbound_flood.start", "another flood does not wait");
    let delivered = r#"glacis_api_webhook_attempts_total{outcome="delivered"} 1"#;
    rig.operator.until("/metrics", |metrics| text(metrics).contains(delivered)).await;

    let _rig = rig.restart().await;
    receiver.failing.store(false, Ordering::SeqCst);
    assert_eq!(receiver.next(true).await, first);
    assert_eq!(receiver.next(true).await.1["type"], "attack.end");
}

async fn replicas_send_each_event_once(backend: Backend) {
    let mut receiver = Receiver::start(false).await;
    let rig = Rig::with_pool(backend, "203.0.113.0/24", &receiver.config).await;
    let (_replica, lease) = (rig.replica().await, rig.lease("n1", "acme").await);
    for minute in 10..30 {
        let at = format!("2026-01-01T00:{minute}:00Z");
        send(&rig, &lease.id, json!({"id": format!("a{minute}"), "started_at": at, "ended_at": at})).await;
    }
    let mut ids = std::collections::BTreeSet::new();
    while ids.len() < 40 {
        assert!(ids.insert(receiver.next(true).await.0));
    }
}

async fn a_full_uplink_is_told_of(backend: Backend) {
    let mut receiver = Receiver::start(false).await;
    let rig = Rig::with_pool(backend, "203.0.113.0/24", &receiver.config).await;
    let since = jiff::Timestamp::now();
    for level in ["normal", "near_capacity", "near_capacity", "saturated", "normal"] {
        crate::uplinks::send(&rig, "r1", json!([crate::uplinks::uplink("bond0:10", level, since, 0)]))
            .await
            .success();
    }
    for event in ["uplink.near_capacity", "uplink.saturated", "uplink.normal"] {
        let (_, call) = receiver.next(true).await;
        let data = &call["data"];
        assert_eq!(
            [&call["type"], &data["site"], &data["router"], &data["name"]],
            [event, "ams", "r1", "bond0:10"]
        );
    }
}

#[test]
fn a_webhook_that_cannot_work_is_refused_without_showing_its_secrets() {
    let secret = NamedTempFile::new().unwrap();
    fs::write(&secret, "hunter22").unwrap();
    for (url, cause) in
        [("ftp://127.0.0.1/hunter22", "webhook.url"), ("http://127.0.0.1/", "24 bytes or more")]
    {
        let config = format!(
            "domain = 'gpu.test'\nnameservers = ['ns.test']\n[webhook]\nurl = '{url}'\nsecret_file = {:?}",
            secret.path()
        );
        let said = toml::from_str::<glacis_api::Config>(&config).unwrap().validate().unwrap_err().to_string();
        assert!(said.contains(cause) && !said.contains("hunter22"), "{said}");
    }
}
