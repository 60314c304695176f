//! Schemathesis, against this test's own API on loopback.

use std::fs;

use serde_json::{Value, json};

use super::{succeed, tool};
use crate::{
    database::Backend,
    openapi::operations,
    rig::{Rig, leave_the_network, text},
};

/// No 5xx, and no answer that breaks the OpenAPI document.
const CHECKS: &str = "not_a_server_error,status_code_conformance,content_type_conformance,\
                      response_headers_conformance,response_schema_conformance";

/// Tries the routes that the token's role may call, and tells how many changes that made.
async fn fuzz(backend: Backend, phases: &str, token: Value) -> usize {
    // It registers webhooks with made-up URLs.
    leave_the_network();
    let rig = Rig::new(backend).await;
    let lease = rig.lease("n1", "acme").await;
    rig.operator.ok(format!("PUT /v1/addresses/{}/ptr", lease.ipv4), json!({"name": "a.example"})).await;
    rig.operator.ok("PUT /v1/customers/acme/records/www", json!({"addresses": [lease.ipv4]})).await;
    let mut config = include_str!("schemathesis.toml").to_owned();
    for (noun, parameter, name) in [
        ("sites", "id", "ams"),
        ("pools", "id", "203.0.113.0_24"),
        ("machines", "id", "n1"),
        ("customers", "id", "acme"),
        ("leases", "id", &lease.id),
        ("addresses", "ip", &lease.ipv4),
    ] {
        // Only the random phase draws from a dictionary.
        let value = match phases {
            "coverage" => format!("'{name}'"),
            _ => format!("{{ dictionary = '{noun}', probability = 0.8 }}"),
        };
        config += &format!(
            "[dictionaries.{noun}]\nvalues = ['{name}']\n[[operations]]\ninclude-path-regex = '/{noun}/'\n\
             parameters = {{ 'path.{parameter}' = {value} }}\n"
        );
    }
    fs::write(rig.path("schemathesis.toml"), config).unwrap();

    let (caller, document) = (rig.caller(token.clone()).await, rig.operator.get("/openapi.json").await);
    let may_call =
        |about: &&Value| about["x-roles"].as_array().is_none_or(|roles| roles.contains(&token["role"]));
    let names = operations(&document)
        .map(|(.., about)| about)
        .filter(may_call)
        .map(|about| text(&about["operationId"]));
    let url = rig.operator.request("GET /openapi.json").build().unwrap().url().to_string();
    let before = rig.operator.items("/v1/events").await.len();
    // These can end the caller's own token, so they come last.
    let (last, first): (Vec<_>, Vec<_>) = names.partition(|name| ["enrol", "revoke_token"].contains(name));
    for names in [first, last].iter().filter(|names| !names.is_empty()) {
        succeed(
            tool(&rig, "schemathesis")
                .args(["run", &url, "--checks", CHECKS, "--phases", phases])
                .args(["--header", &format!("Authorization: Bearer {}", caller.token)])
                .args(names.iter().flat_map(|name| ["--include-operation-id", name])),
        )
        .await;
        if names.len() > 1 {
            caller.get("/v1/whoami").await;
        }
    }
    rig.operator.items("/v1/events?limit=1000").await.len() - before
}

#[tokio::test]
#[ignore = "needs root and GLACIS_TEST_PYTHON_TOOLS"]
async fn nothing_is_found_at_random_as_an_operator() {
    assert!(fuzz(Backend::Sqlite, "fuzzing", json!({"role": "operator"})).await > 20);
}

#[tokio::test]
#[ignore = "needs root, GLACIS_TEST_PYTHON_TOOLS and GLACIS_TEST_POSTGRES"]
async fn nothing_is_found_at_the_edges_on_postgres() {
    assert!(fuzz(Backend::Postgres, "coverage", json!({"role": "operator"})).await > 20);
}

#[tokio::test]
#[ignore = "needs root and GLACIS_TEST_PYTHON_TOOLS"]
async fn nothing_is_found_as_a_provisioner_or_a_customer() {
    for token in [json!({"role": "provisioner"}), json!({"role": "customer", "customer": "acme"})] {
        assert!(fuzz(Backend::Sqlite, "fuzzing", token).await > 3);
    }
}

#[tokio::test]
#[ignore = "needs root and GLACIS_TEST_PYTHON_TOOLS"]
async fn nothing_is_found_as_a_node_or_a_machine() {
    for token in [json!({"role": "node", "site": "ams"}), json!({"role": "attester", "machine": "n1"})] {
        fuzz(Backend::Sqlite, "fuzzing", token).await;
    }
}
