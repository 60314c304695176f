//! Schemathesis, against this test's own API on loopback.

use std::{env, fs};

use serde_json::json;
use tokio::process::Command;

use crate::{database::Backend, rig::Rig};

/// No 5xx, and no answer that breaks the OpenAPI document.
const CHECKS: &str = "not_a_server_error,status_code_conformance,content_type_conformance,\
                      response_headers_conformance,response_schema_conformance";

async fn fuzz(backend: Backend, phases: &str) {
    let program =
        env::var_os("GLACIS_TEST_SCHEMATHESIS").expect("GLACIS_TEST_SCHEMATHESIS is the program's path");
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

    let document = rig.operator.request("GET /openapi.json").build().unwrap();
    let output = Command::new(program)
        .current_dir(rig.path(""))
        .env("NO_PROXY", "*")
        .args(["run", document.url().as_str(), "--checks", CHECKS, "--phases", phases])
        .args(["--header", &format!("Authorization: Bearer {}", rig.operator.token)])
        .kill_on_drop(true)
        .output();
    let output = output.await.unwrap();
    println!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success());
    // Its token worked to the end, and it got past the checks of its input.
    let changes = rig.operator.items("/v1/events?limit=1000").await.len();
    println!("{changes} changes were made");
    assert!(changes > 30);
}

#[tokio::test]
#[ignore = "needs GLACIS_TEST_SCHEMATHESIS"]
async fn schemathesis_finds_nothing_at_random() {
    fuzz(Backend::Sqlite, "examples,fuzzing").await;
}

#[tokio::test]
#[ignore = "needs GLACIS_TEST_SCHEMATHESIS and GLACIS_TEST_POSTGRES"]
async fn schemathesis_finds_nothing_at_the_edges_on_postgres() {
    fuzz(Backend::Postgres, "coverage").await;
}
