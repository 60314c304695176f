//! What an operation has because of its shape: parameters, headers and the problems of any such route.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use glacis_wire::problem::{Code, Problem};
use serde_json::{Map, Value, json};

use super::declared::{CODES, ROLES};
use crate::{
    caller::REASON_HEADER,
    conditional::{gives_tag, takes_condition},
    routes::changes::STATE_HEADER,
};

pub(super) struct Operation<'a> {
    pub(super) path: &'a str,
    pub(super) method: &'a str,
    pub(super) about: &'a mut Value,
}

fn parameter(name: &str, place: &str, about: &str) -> Value {
    json!({"name": name, "in": place, "required": place == "path", "description": about, "schema": {"type": "string"}})
}

/// What the segment of a path after `collection` names.
fn meaning_after(collection: &str) -> String {
    match collection {
        "addresses" => "An address in any spelling; for IPv6, any in the /64".to_owned(),
        "leases" | "members" => {
            "The lease's id or, while it runs, its machine or one of its addresses".to_owned()
        }
        "pools" => "The pool's id, which is its prefix with _ in place of /".to_owned(),
        "records" => {
            "The part of the name before the customer's id, or before the domain; @ for none".to_owned()
        }
        "dns-keys" => "The key's id".to_owned(),
        "targets" => "A DNS label, such as london".to_owned(),
        "lifts" => "The id of an automatic rule".to_owned(),
        "skus" => "The SKU's name".to_owned(),
        "blocklists" => "The blocklist's name in the config".to_owned(),
        nouns => format!("The {}'s id", nouns.trim_end_matches('s')),
    }
}

impl Operation<'_> {
    /// `problems` collects the responses that operations share.
    pub(super) fn complete(mut self, problems: &mut Map<String, Value>) {
        self.add_parameters();
        self.add_roles();
        self.describe_successes();
        self.add_problems(problems);
    }

    fn writes(&self) -> bool {
        self.method != "get"
    }

    fn is_conditional(&self) -> bool {
        self.writes() && takes_condition(self.path)
    }

    /// A secret is not kept, so a reply that holds one cannot be given again.
    fn is_repeatable(&self) -> bool {
        self.about["responses"].get("201").is_some()
            && !["/dns-keys", "/sign-in", "/sign-in-links", "/tokens", "/webhooks"]
                .iter()
                .any(|last| self.path.ends_with(last))
    }

    fn roles(&self) -> Vec<&str> {
        self.about[ROLES].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
    }

    fn add_parameters(&mut self) {
        let mut parameters = self.about["parameters"].as_array().cloned().unwrap_or_default();
        for (before, segment) in self.path.split('/').zip(self.path.split('/').skip(1)) {
            let Some(name) = segment.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) else {
                continue;
            };
            if !parameters.iter().any(|declared| declared["name"] == name && declared["in"] == "path") {
                parameters.push(parameter(name, "path", &meaning_after(before)));
            }
        }
        let headers = [
            (self.writes(), REASON_HEADER, "Why, for the audit log; up to 1,000 characters"),
            (
                self.is_repeatable(),
                "Idempotency-Key",
                "For a day, the same key gets the same reply; up to 255 characters",
            ),
            (
                self.is_conditional(),
                "If-Match",
                "The ETag of the object that the path begins with. If that has changed since, nothing is done.",
            ),
            (
                self.method == "put" && self.path.ends_with("/records/{label}"),
                "If-None-Match",
                "With *, nothing is done if the name exists.",
            ),
        ];
        parameters.extend(
            headers.iter().filter(|header| header.0).map(|(_, name, about)| parameter(name, "header", about)),
        );
        self.about["parameters"] = parameters.into();
    }

    fn add_roles(&mut self) {
        let roles = self.roles().join(", ");
        if roles.is_empty() {
            return;
        }
        let before = self.about["description"].as_str().map(|text| format!("{text}\n\n")).unwrap_or_default();
        self.about["description"] = format!("{before}Roles: {roles}.").into();
        self.about["security"] = json!([{"token": []}]);
    }

    fn describe_successes(&mut self) {
        let (writes, has_tag) = (self.writes(), self.is_conditional() || gives_tag(self.path));
        for (status, answer) in self.about["responses"].as_object_mut().into_iter().flatten() {
            answer["description"] =
                status.parse().ok().and_then(|status: StatusCode| status.canonical_reason()).into();
            if writes {
                answer["headers"][STATE_HEADER] = json!({"$ref": "#/components/headers/State"});
            }
            if has_tag {
                answer["headers"]["etag"] = json!({"$ref": "#/components/headers/ETag"});
            }
        }
    }

    fn usual_codes(&self) -> Vec<Code> {
        let (has_token, has_body) = (!self.roles().is_empty(), self.about.get("requestBody").is_some());
        let names_something = self.path.contains('{') || has_body || self.about["parameters"] != json!([]);
        let groups: [(bool, &[Code]); 10] = [
            (self.path == "/v1/sign-in", &[Code::Unauthorized, Code::TokenLimit]),
            (self.path != "/healthz", &[Code::Internal, Code::Unavailable]),
            (
                has_token || self.path == "/metrics",
                &[Code::Unauthorized, Code::Forbidden, Code::BadParameter],
            ),
            (!["/healthz", "/readyz"].contains(&self.path), &[Code::RateLimited]),
            (names_something, &[Code::NotFound]),
            (has_body, &[Code::BadJson, Code::Timeout, Code::BodyTooLarge, Code::Invalid]),
            (self.is_repeatable(), &[Code::IdempotencyMismatch]),
            (self.is_conditional(), &[Code::Changed]),
            (self.writes() && self.roles().contains(&"customer"), &[Code::ChangeLimit]),
            (self.path.ends_with("/traffic"), &[Code::Invalid]),
        ];
        groups.iter().filter(|group| group.0).flat_map(|group| group.1).copied().collect()
    }

    fn add_problems(&mut self, shared: &mut Map<String, Value>) {
        let own = self.about.as_object_mut().and_then(|about| about.remove(CODES)).unwrap_or_default();
        let (own, usual) = (own.as_array().cloned().unwrap_or_default(), self.usual_codes());
        let mut by_status = BTreeMap::<u16, Vec<Problem>>::new();
        for code in Code::ALL.iter().filter(|code| usual.contains(code) || own.contains(&code.name().into()))
        {
            let problem = code.because("");
            by_status.entry(problem.status).or_default().push(problem);
        }
        for (status, problems) in by_status {
            let codes = Vec::from_iter(problems.iter().map(|problem| &*problem.code));
            let lines = Vec::from_iter(
                problems.iter().map(|problem| format!("- `{}`: {}", problem.code, problem.title)),
            );
            let content =
                json!({"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}});
            let name = codes.join("-");
            self.about["responses"][status.to_string()] =
                json!({"$ref": format!("#/components/responses/{name}")});
            shared.insert(name, json!({"description": lines.join("\n"), "content": content, CODES: codes}));
        }
    }
}
