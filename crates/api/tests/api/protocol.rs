//! What all routes share: problems, health and metrics.

use std::fs;

use serde_json::Value;
use tempfile::TempDir;

use crate::{
    database::Backend,
    rig::{Answer, Rig, text},
};

both!(bad_requests_get_a_problem_and_change_nothing);

async fn bad_requests_get_a_problem_and_change_nothing(backend: Backend) {
    let rig = Rig::new(backend).await;
    let events = rig.operator.items("/v1/events").await;
    let (oversized, deep) = (format!(r#"{{"id": "big"}}{}"#, " ".repeat(3 << 20)), "[".repeat(100_000));
    let create = "POST /v1/customers";
    for (line, body, status, code, words) in [
        (create, r#"{"id": "a""#, 400, "bad_json", "line 1"),
        (create, r#"{"id": "a"} x"#, 400, "bad_json", "trailing"),
        (create, &deep, 400, "bad_json", "EOF"),
        (create, r#"["a"]"#, 422, "invalid", "object"),
        (create, "", 422, "invalid", "`id`"),
        (create, r#"{"id": "a", "nmae": "A"}"#, 422, "invalid", "unknown field `nmae`"),
        (create, r#"{"id": 7}"#, 422, "invalid", "id: "),
        (create, r#"{"id": "a", "name": "\u0000"}"#, 422, "invalid", "name: "),
        (create, &oversized, 413, "body_too_large", "1024 KiB"),
        ("GET /v1/nothing", "", 404, "no_route", "/v1/nothing"),
        ("PUT /v1/customers", "", 405, "method_not_allowed", "PUT"),
        ("GET /v1/customers/a%00", "", 400, "bad_parameter", "NUL"),
        ("GET /v1/customers/%ff", "", 400, "bad_parameter", "UTF-8"),
        ("GET /v1/customers/'%20OR%201=1", "", 404, "not_found", "' OR 1=1"),
        ("GET /v1/addresses/203.0.113", "", 400, "bad_parameter", "not an IP address"),
        ("GET /v1/leases?custmer=a", "", 400, "bad_parameter", "custmer"),
        ("GET /v1/leases?limit=1001", "", 400, "bad_parameter", "1000"),
        ("GET /v1/events?cursor=x", "", 400, "bad_parameter", "cursor"),
        ("GET /v1/feeds/dns?after=7", "", 400, "bad_parameter", "cursor"),
    ] {
        let detail = Answer::to(rig.operator.request(line).body(body.to_owned())).await.refused(status, code);
        assert!(detail.contains(words), "{line}: {detail}");
    }
    assert_eq!(rig.operator.items("/v1/events").await, events);
}

#[tokio::test]
async fn health_and_metrics_need_no_token() {
    let rig = Rig::new(Backend::Sqlite).await.restart().await;
    let stranger = rig.operator.with_token("none");
    for path in ["/healthz", "/readyz"] {
        assert_eq!(stranger.get(path).await, "ok\n");
    }
    let refusal = stranger.ask("GET /v1/sites/ams", Value::Null).await;
    assert_eq!(refusal.headers["www-authenticate"], "Bearer");
    stranger
        .until("/metrics", |metrics| {
            [
                r#"glacis_api_requests_total{route="/v1/sites/{id}",method="GET",status="401"} 1"#,
                r#"glacis_api_pool_addresses{site="ams",pool="203.0.113.0/24",state="free"} 254"#,
            ]
            .iter()
            .all(|line| text(metrics).contains(line))
        })
        .await;
}

#[tokio::test]
async fn a_check_changes_nothing_and_shows_no_password() {
    let folder = TempDir::new().unwrap();
    let check = async |more: &str| {
        let config =
            toml::from_str(&format!("domain = 'gpu.test'\nnameservers = ['ns.test']\n{more}")).unwrap();
        glacis_api::check(&config, folder.path())
            .await
            .map_err(|error| format!("{error} {error:?} {config:?}"))
    };
    assert!(check("").await.unwrap().contains("will be set up"));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    assert!(check("rest = '400d'").await.unwrap_err().starts_with("[api] rest: "));
    let no_socket = format!("postgres://me:hunter2@localhost/glacis?host={}", folder.path().display());
    for url in ["mysql://me:hunter2@localhost", &no_socket] {
        let message = check(&format!("database = '{url}'")).await.unwrap_err();
        assert!(message.contains("database") && !message.contains("hunter2"), "{message}");
    }
}
