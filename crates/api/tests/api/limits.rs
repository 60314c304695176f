//! Limits on how often, how long and how much, and stopping with requests under way.

use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::{
    database::Backend,
    rig::{Answer, Rig, rest_of},
};

#[tokio::test]
async fn a_customer_over_its_rate_is_refused_with_any_token_and_no_other_is() {
    let limits = "[limits]\ncustomer_requests_per_minute = 2\nstaff_requests_per_minute = 0";
    let rig = Rig::with_pool(Backend::Sqlite, "203.0.113.0/24", limits).await;
    let (eager, other) = (rig.customer("acme").await, rig.customer("rival").await);
    for (path, status, remaining) in [("whoami", 200, "1"), ("sites", 403, "0"), ("whoami", 429, "0")] {
        let Answer { status: got, headers, .. } = eager.ask(format!("GET /v1/{path}"), Value::Null).await;
        assert_eq!(got, status);
        assert_eq!([&headers["ratelimit-limit"], &headers["ratelimit-remaining"]], ["2", remaining]);
        assert_eq!(headers["ratelimit-policy"], "\"token\";q=2;w=60");
        let reset = headers["ratelimit-reset"].to_str().unwrap();
        assert_eq!(headers["ratelimit"], format!("\"token\";r={remaining};t={reset}"));
        assert_eq!(headers.get("retry-after"), headers.get("ratelimit-reset").filter(|_| status == 429));
    }
    let with_a_new_token = rig.customer("acme").await;
    with_a_new_token.ask("POST /v1/customers/acme/tokens", json!({})).await.refused(429, "rate_limited");
    assert_eq!(rig.operator.items("/v1/tokens?customer=acme").await.len(), 2);
    other.get("/v1/whoami").await;
    assert!(!rig.operator.ask("GET /v1/whoami", Value::Null).await.headers.contains_key("ratelimit"));
}

const BODY: &str = r#"{"id": "late"}"#;

/// A request to create a customer, whose handler is waiting for [`BODY`].
async fn begin(rig: &Rig) -> TcpStream {
    rig.operator.awaiting_body("POST /v1/customers", BODY.len()).await
}

#[tokio::test]
async fn a_request_that_takes_too_long_is_ended() {
    let rig = Rig::empty(Backend::Sqlite, "[limits]\nrequest_timeout = '2s'").await;
    let answer = rest_of(begin(&rig).await).await;
    assert!(answer.starts_with("HTTP/1.1 503") && answer.contains("took over 2 s"), "{answer}");
}

#[tokio::test]
async fn a_stop_takes_no_new_connection_and_finishes_the_requests_under_way() {
    let rig = Rig::empty(Backend::Sqlite, "").await;
    let mut stream = begin(&rig).await;
    let address = stream.peer_addr().unwrap();
    let finish = async {
        while TcpStream::connect(address).await.is_ok() {
            tokio::task::yield_now().await;
        }
        stream.write_all(BODY.as_bytes()).await.unwrap();
        rest_of(stream).await
    };
    let (rig, answer) = tokio::join!(rig.restart(), finish);
    assert!(answer.starts_with("HTTP/1.1 201"), "{answer}");
    rig.operator.get("/v1/customers/late").await;
}

#[tokio::test]
async fn an_address_over_its_rate_is_refused_only_without_a_valid_token() {
    let rig =
        Rig::with_pool(Backend::Sqlite, "203.0.113.0/24", "[limits]\naddress_requests_per_minute = 2").await;
    let stranger = rig.operator.with_token("none");
    for (path, status) in [
        ("/geofeed.csv", 200),
        ("/v1/sites", 401),
        ("/v1/sites", 429),
        ("/geofeed.csv", 429),
        ("/readyz", 200),
    ] {
        assert_eq!(stranger.ask(format!("GET {path}"), Value::Null).await.status, status, "{path}");
    }
    rig.customer("acme").await.get("/v1/whoami").await;
}
