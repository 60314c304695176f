//! Words an answer so that what was only asked for never reads as if it were in effect.

use serde_json::{Map, Value, json};

use super::table;

pub(super) const JOBS: [&str; 3] = ["ddos", "smtp", "source"];

/// Rewrites a site, a lease or an address for people. Any other object is left as it is.
pub(super) fn qualify(object: &mut Value) {
    if let Some(smtp) = object.get_mut("smtp").filter(|smtp| smtp.get("scope").is_some()) {
        qualify_port_25(smtp);
    }
    if object.get("modes").is_some_and(Value::is_object) {
        for job in JOBS {
            if let Some(wanted) = object["modes"][job].as_str() {
                object["modes"][job] = beside(wanted, wanted, &object["effective"][job]).into();
            }
        }
        if let Some(effects) = object.get_mut("effective").and_then(Value::as_object_mut) {
            effects.values_mut().for_each(spell_out);
        }
    }
}

/// [`qualify`] for a row of a table, which also gets the short columns `filter` and `routing`.
pub(super) fn qualify_row(row: &mut Value) {
    if let Some(effects) = row.get("effective").cloned() {
        row["filter"] = summary(&effects).into();
        row["routing"] = effects["routing"]["state"].clone();
    }
    qualify(row);
}

/// Only the modes of a site or a lease: those that are set, and those in effect.
pub(super) fn modes(answer: &Value) -> String {
    let of_jobs = |field: &str| Map::from_iter(JOBS.map(|job| (job.to_owned(), answer[field][job].clone())));
    let mut shown = json!({"id": answer["id"], "modes": of_jobs("modes"), "effective": of_jobs("effective")});
    qualify(&mut shown);
    for job in JOBS {
        if shown["modes"][job].is_null() {
            shown["modes"][job] = "unset".into();
        }
    }
    table::fields(&shown)
}

/// The jobs' effects in one cell: one word if they agree.
pub(super) fn summary(effects: &Value) -> String {
    let states = JOBS.map(|job| effects[job]["state"].as_str().unwrap_or("-"));
    if states.iter().all(|state| *state == states[0]) {
        return states[0].to_owned();
    }
    Vec::from_iter(JOBS.iter().zip(states).map(|(job, state)| format!("{job}={state}"))).join(" ")
}

/// Turns an effect into its word and its reasons.
pub(super) fn spell_out(effect: &mut Value) {
    let Some(state) = effect["state"].as_str() else { return };
    let reasons =
        Vec::from_iter(effect["reasons"].as_array().into_iter().flatten().filter_map(Value::as_str));
    *effect =
        if reasons.is_empty() { state.into() } else { format!("{state}: {}", reasons.join("; ")).into() };
}

fn qualify_port_25(smtp: &mut Value) {
    let Some(wanted) = smtp["state"].as_str() else { return };
    // A port that is only requested, or was refused, should be closed.
    let expected = if wanted == "open" { "open" } else { "closed" };
    smtp["state"] = beside(wanted, expected, &smtp["effective"]).into();
    if let Some(effect) = smtp.get_mut("effective") {
        spell_out(effect);
    }
}

/// `wanted`, and beside it the effect unless that is `expected`. The answer to a creation has no effect yet.
fn beside(wanted: &str, expected: &str, effect: &Value) -> String {
    match effect["state"].as_str() {
        Some(state) if state == expected => wanted.to_owned(),
        Some(state) => format!("{wanted} (in effect: {state})"),
        None => format!("{wanted} (not confirmed yet)"),
    }
}
