//! The OpenAPI document says all that a client needs, and what it says is so.

use std::collections::BTreeSet;

use reqwest::{Client, Method, Url};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::{
    database::Backend,
    rig::{Answer, Rig, text},
};

/// Each operation, with its method and path.
pub(crate) fn operations(document: &Value) -> impl Iterator<Item = (&str, &str, &Value)> {
    let paths = document["paths"].as_object().unwrap().iter();
    paths.flat_map(|(path, item)| {
        item.as_object().unwrap().iter().map(move |(method, about)| (&**method, &**path, about))
    })
}

/// Every problem that any test gets must be among those that its route states.
pub(crate) async fn assert_stated(http: &Client, method: &Method, url: &Url, code: &str) {
    static DOCUMENT: OnceCell<Value> = OnceCell::const_new();
    let fetch =
        async || http.get(url.join("/openapi.json").unwrap()).send().await.unwrap().json().await.unwrap();
    let document = DOCUMENT.get_or_init(fetch).await;
    let fits = |path: &str| {
        let (pattern, given) = (Vec::from_iter(path.split('/')), Vec::from_iter(url.path().split('/')));
        pattern.len() == given.len()
            && pattern.iter().zip(given).all(|(want, is)| want.starts_with('{') || *want == is)
    };
    let is_it = |(verb, path, _): &(&str, &str, _)| verb.eq_ignore_ascii_case(method.as_str()) && fits(path);
    let Some((_, path, operation)) = operations(document).find(is_it) else { return };
    let problems =
        operation["responses"].as_object().unwrap().values().filter_map(|answer| answer["$ref"].as_str());
    let mut codes =
        problems.flat_map(|place| document.pointer(&place[1..]).unwrap()["x-codes"].as_array().unwrap());
    assert!(codes.any(|stated| stated == code), "{method} {path} does not state {code}");
}

async fn document() -> Value {
    Rig::empty(Backend::Sqlite, "").await.operator.get("/openapi.json").await
}

#[tokio::test]
async fn it_is_unchanged() {
    let document = document().await;
    // A line for each operation and schema, so that a change reads and merges well.
    let mut lines = Vec::from_iter(
        operations(&document).map(|(method, path, about)| format!("{path} {method}\n  {about}")),
    );
    let schemas = document["components"]["schemas"].as_object().unwrap();
    lines.extend(schemas.iter().map(|(name, schema)| format!("{name}\n  {schema}")));
    insta::assert_snapshot!("document", lines.join("\n"));
}

fn undescribed(place: &str, schema: &Value, found: &mut BTreeSet<String>) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        found.extend(field["description"].is_null().then(|| format!("{place}.{name}")));
    }
    let parts = schema
        .as_object()
        .into_iter()
        .flat_map(|parts| parts.values())
        .chain(schema.as_array().into_iter().flatten());
    parts.for_each(|part| undescribed(place, part, found));
}

#[tokio::test]
async fn each_field_and_parameter_has_a_meaning() {
    let (document, mut found) = (document().await, BTreeSet::new());
    for (name, schema) in document["components"]["schemas"].as_object().unwrap() {
        undescribed(name, schema, &mut found);
    }
    for (_, path, operation) in operations(&document) {
        let bare = operation["parameters"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|parameter| parameter["description"].is_null());
        found.extend(bare.map(|parameter| format!("{path} {}", parameter["name"])));
    }
    assert_eq!(found, BTreeSet::new());
}

#[tokio::test]
async fn each_example_works() {
    let (rig, document) = (Rig::empty(Backend::Sqlite, "").await, document().await);
    let story: Vec<Value> = serde_json::from_str(include_str!("../../src/openapi/examples.json")).unwrap();
    let mut shown = BTreeSet::new();
    for step in &story {
        let (method, path, operation) =
            operations(&document).find(|(.., about)| about["operationId"] == step["operation"]).unwrap();
        let (mut path, mut query) = (path.to_owned(), Vec::new());
        let is_shown = shown.insert(text(&step["operation"]));
        for parameter in operation["parameters"].as_array().unwrap() {
            let name = text(&parameter["name"]);
            let example =
                [&parameter["example"], &parameter["schema"]["example"]].into_iter().find_map(Value::as_str);
            match (text(&parameter["in"]), example) {
                ("path", example) => path = path.replace(&format!("{{{name}}}"), example.expect(name)),
                (_, example) => query.extend(example.map(|example| (name, example))),
            }
        }
        assert_eq!(
            is_shown,
            operation["requestBody"]["content"]["application/json"]["example"] == step["body"]
        );
        let request = rig.operator.request(&format!("{} {path}", method.to_uppercase())).query(&query);
        let Answer { status, body, .. } =
            Answer::to(request.json(step.get("body").unwrap_or(&json!({})))).await;
        assert!((200..300).contains(&status), "{step}: {body}");
    }
    // What nodes and machines send is not for people to copy, and a blocklist or a lift needs more than a database.
    // A member and a sign-in need an id that is random.
    let takes_a_body = |about: &&Value| {
        about["requestBody"].is_object() && !["nodes", "hardware"].contains(&text(&about["tags"][0]))
    };
    let names = operations(&document)
        .map(|(.., about)| about)
        .filter(takes_a_body)
        .map(|about| text(&about["operationId"]));
    assert_eq!(
        Vec::from_iter(names.filter(|name| !shown.contains(name))),
        ["update_blocklist", "lift_rule", "join_network", "sign_in"]
    );
}
