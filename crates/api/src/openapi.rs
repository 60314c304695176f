//! The OpenAPI document: what the handlers declare, and what all of them share.

use glacis_wire::problem::Problem;
use serde_json::{Value, json};
use utoipa::{OpenApi, openapi};

use crate::{caller::REASON_HEADER, routes::changes::STATE_HEADER};

#[derive(OpenApi)]
#[openapi(
    info(title = "Glacis", description = "Addresses, DNS and packet filtering for rented GPU machines."),
    components(schemas(Problem))
)]
struct Base;

pub(crate) fn base() -> openapi::OpenApi {
    Base::openapi()
}

/// Adds the token, the path's parameters, the shared headers and the problems to each operation.
pub(crate) fn finish(document: &openapi::OpenApi) -> Value {
    let mut document = json!(document);
    document["components"]["securitySchemes"] = json!({"token": {"type": "http", "scheme": "bearer"}});
    let state = "A state that holds the change, for /v1/changes/{state}";
    document["components"]["headers"] =
        json!({"State": {"description": state, "schema": {"type": "string"}}});
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        for (method, operation) in item.as_object_mut().into_iter().flatten() {
            complete(path, method, operation);
        }
    }
    document.sort_all_objects();
    document
}

fn complete(path: &str, method: &str, operation: &mut Value) {
    let parameter = |name: &str, place: &str, about: &str| json!({"name": name, "in": place, "required": place == "path", "description": about, "schema": {"type": "string"}});
    let mut parameters = operation["parameters"].as_array().cloned().unwrap_or_default();
    for name in path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}')) {
        if !parameters.iter().any(|declared| declared["name"] == name) {
            let about =
                if name == "ip" { "An address in any spelling; for IPv6, any in the /64" } else { "" };
            parameters.push(parameter(name, "path", about));
        }
    }
    if path.starts_with("/v1/") {
        operation["security"] = json!([{"token": []}]);
        if method != "get" {
            parameters.push(parameter(REASON_HEADER, "header", "Why, for the audit log"));
        }
    }
    // A token's secret is not kept, so its reply cannot be given again.
    if operation["responses"].get("201").is_some() && !path.ends_with("/tokens") {
        parameters.push(parameter(
            "Idempotency-Key",
            "header",
            "For a day, the same key gets the same reply",
        ));
    }
    operation["parameters"] = parameters.into();
    let answers = operation["responses"].as_object_mut().into_iter().flatten();
    for (_, answer) in answers.filter(|(status, _)| method != "get" && status.starts_with('2')) {
        answer["headers"][STATE_HEADER] = json!({"$ref": "#/components/headers/State"});
    }
    let problem = json!({"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}});
    operation["responses"]["default"] = json!({"description": "A problem", "content": problem});
}
