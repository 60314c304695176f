//! The OpenAPI document: what the handlers declare, and what all of them share.

mod declared;
mod examples;
mod operation;

use glacis_wire::problem::Problem;
use serde_json::{Map, Value, json};
use utoipa::{OpenApi, openapi};

pub(crate) use self::declared::{Arguments, declare};
use self::operation::Operation;

#[derive(OpenApi)]
#[openapi(
    info(title = "Glacis", description = "Addresses, DNS and packet filtering for rented GPU machines."),
    components(schemas(Problem))
)]
struct Base;

pub(crate) fn base() -> openapi::OpenApi {
    Base::openapi()
}

/// Adds the token, the path's parameters, the shared headers, the problems and the examples to each operation.
pub(crate) fn finish(document: &openapi::OpenApi) -> Value {
    let (mut document, mut problems, examples) = (json!(document), Map::new(), examples::load());
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        for (method, about) in item.as_object_mut().into_iter().flatten() {
            Operation { path, method, about }.complete(&mut problems);
            examples::add(&examples, about);
        }
    }
    let header = |about: &str| json!({"description": about, "schema": {"type": "string"}});
    let components = &mut document["components"];
    components["securitySchemes"] = json!({"token": {"type": "http", "scheme": "bearer"}});
    components["responses"] = problems.into();
    components["headers"] = json!({
        "State": header("A state that holds the change, for /v1/changes/{state}"),
        "ETag": header("The version of the object, for If-Match. A write gives it only if it had If-Match."),
    });
    for schema in components["schemas"].as_object_mut().into_iter().flat_map(Map::values_mut) {
        lift_descriptions(schema);
    }
    document.sort_all_objects();
    document
}

/// A field that is null or another schema has its description beside the reference. Tools look for it on the field.
fn lift_descriptions(schema: &mut Value) {
    let described = schema.get_mut("oneOf").and_then(Value::as_array_mut).into_iter().flatten();
    let about = described
        .filter(|choice| choice.get("$ref").is_some())
        .find_map(|choice| choice.as_object_mut()?.remove("description"));
    if let Some(about) = about {
        schema["description"] = about;
    }
    match schema {
        Value::Object(parts) => parts.values_mut().for_each(lift_descriptions),
        Value::Array(parts) => parts.iter_mut().for_each(lift_descriptions),
        _ => {}
    }
}
