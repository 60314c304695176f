//! The document is valid OpenAPI 3.1, and a client that is generated from it can run a customer's whole life.

use std::fs;

use serde_json::json;

use super::{succeed, tool};
use crate::{database::Backend, rig::Rig};

#[tokio::test]
#[ignore = "needs GLACIS_TEST_PYTHON_TOOLS"]
async fn a_billing_system_in_python_runs_a_customers_life() {
    let rig = Rig::new(Backend::Sqlite).await;
    let document = rig.operator.get("/openapi.json").await;
    assert_eq!(document["openapi"], "3.1.0");
    fs::write(rig.path("openapi.json"), document.to_string()).unwrap();
    succeed(tool(&rig, "openapi-spec-validator").args(["--schema", "3.1", "openapi.json"])).await;

    // The generator has to be told that these types are text or bytes.
    let settings = json!({"post_hooks": [], "content_type_overrides": {
        "application/x-ndjson": "text/plain",
        "application/geofeed+csv": "text/plain",
        "application/vnd.tcpdump.pcap": "application/octet-stream",
    }});
    fs::write(rig.path("generator.json"), settings.to_string()).unwrap();
    let generate = "generate --path openapi.json --config generator.json --meta none --output-path glacis --fail-on-warning";
    succeed(tool(&rig, "openapi-python-client").args(generate.split(' '))).await;

    fs::write(rig.path("life.py"), include_str!("life.py")).unwrap();
    succeed(tool(&rig, "mypy").args(["--strict", "--follow-imports=silent", "life.py"])).await;
    rig.machine("n1").await;
    let billing = rig.caller(json!({"role": "provisioner"})).await;
    let url = billing.request("GET /").build().unwrap().url().to_string();
    succeed(tool(&rig, "python").arg("life.py").env("GLACIS_URL", url).env("GLACIS_TOKEN", &billing.token))
        .await;
    assert_eq!(
        rig.operator.items("/v1/leases?customer=globex&state=ended").await[0]["external_ref"],
        "order-1"
    );
}
