//! The operations' examples. In the order of `examples.json` they all work on an empty database, and a test runs them so.

use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Example {
    operation: String,
    /// The values of parameters, by name.
    #[serde(default)]
    with: Map<String, Value>,
    body: Option<Value>,
}

pub(super) fn load() -> Vec<Example> {
    serde_json::from_str(include_str!("examples.json")).expect("the tests read the same file")
}

/// An operation that the file has more than once shows the first.
pub(super) fn add(examples: &[Example], operation: &mut Value) {
    let Some(example) = examples.iter().find(|example| operation["operationId"] == example.operation) else {
        return;
    };
    for parameter in operation["parameters"].as_array_mut().into_iter().flatten() {
        if let Some(value) = parameter["name"].as_str().and_then(|name| example.with.get(name)) {
            parameter["example"] = value.clone();
        }
    }
    if let Some(body) = &example.body {
        operation["requestBody"]["content"]["application/json"]["example"] = body.clone();
    }
}
