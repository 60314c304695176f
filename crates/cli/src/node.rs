//! `glacis node`.

use clap::Subcommand;
use serde_json::{Value, json};

use super::{
    Plan,
    chart::scaled,
    effective,
    table::{self, Columns},
};

const COLUMNS: Columns = &[
    "id",
    "version",
    "number",
    "behind",
    "lag_ms",
    "seen_at",
    "health",
    "filter",
    "interfaces",
    "routes",
    "problem",
];

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis node list
  glacis node show filter:ams:router1
  glacis node reached --wait 10
  glacis node forget filter:ams:router2")]
pub(crate) enum Verb {
    /// List the nodes, how many changes each is behind, and what each router does
    List,
    /// Show a node; for a router, its modes, interfaces, routes and problems
    Show { id: String },
    /// Whether a change has reached every node; fails if it has not
    Reached {
        /// The Glacis-State header of the change's answer
        #[arg(default_value = "latest")]
        state: String,
        /// Give the nodes this long
        #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(..=15))]
        wait: Option<u32>,
    },
    /// Forget a node that is gone for good, so that no address waits for it
    Forget { id: String },
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::List => Self::list(&["nodes"], COLUMNS).rows_by(summarize),
            Verb::Show { id } => Self::get(&["nodes", &id]).shown_by(describe),
            Verb::Reached { state, wait } => Self::get(&["changes", &state])
                .query("wait", wait)
                .require("reached", "a node lacks the change"),
            Verb::Forget { id } => Self::delete(&["nodes", &id], format!("Forgot {id}.")).ask(format!(
                "Forget {id}? If it still forwards, it may keep port 25 open for an address's next holder."
            )),
        }
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// An interface, with how the program is attached to it.
fn interface(attachment: &Value) -> String {
    let how = attachment["xdp"].as_str().filter(|_| attachment["problem"].is_null()).unwrap_or("unfiltered");
    format!("{}={how}", attachment["interface"].as_str().unwrap_or_default())
}

/// An uplink, with its rates and its capacity.
fn uplink(uplink: &Value) -> String {
    let [inbound, outbound, capacity] = ["in_bps", "out_bps", "capacity_bps"]
        .map(|field| uplink[field].as_u64().map_or("unknown".to_owned(), |bps| scaled(bps, "bit/s")));
    format!("{}: {inbound} in, {outbound} out, capacity {capacity}", table::cell(&uplink["name"]))
}

fn route_counts(status: &Value) -> Value {
    match &status["routes"] {
        _ if status.is_null() => Value::Null,
        Value::Null => "unmanaged".into(),
        routes => format!("{} installed, {} failed", routes["installed"], routes["failed"]).into(),
    }
}

/// Adds the short columns of the list.
fn summarize(node: &mut Value) {
    node["filter"] = effective::summary(&node["effective"]).into();
    node["interfaces"] = items(&node["status"]["attachments"]).iter().map(interface).collect();
    node["routes"] = route_counts(&node["status"]);
    node["problem"] = match items(&node["problems"]) {
        [] => Value::Null,
        [only] => only.clone(),
        [first, rest @ ..] => {
            format!("{} (and {} more)", first.as_str().unwrap_or_default(), rest.len()).into()
        }
    };
}

/// Each field on a line, and then one for each interface, uplink, FlowSpec route, failed route and problem.
fn describe(node: &Value) -> String {
    let (mut shown, status) = (node.clone(), &node["status"]);
    let Some(fields) = shown.as_object_mut() else { return String::new() };
    fields.retain(|name, _| !["status", "problems"].contains(&name.as_str()));
    fields
        .get_mut("effective")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(|jobs| jobs.values_mut())
        .for_each(effective::spell_out);
    let mut rows = table::field_rows(&shown);
    let mut add = |name: &str, value: &Value| rows.push(vec![name.to_owned(), table::cell(value)]);
    for attachment in items(&status["attachments"]) {
        let roles = ["uplink", "customer_port"].into_iter().filter(|role| attachment[role] == true);
        add("interface", &json!(format!("{} ({})", interface(attachment), Vec::from_iter(roles).join(", "))));
    }
    items(&status["uplinks"]).iter().for_each(|one| add("uplink", &uplink(one).into()));
    for route in items(&status["flowspec"]["routes"]) {
        add("flowspec", &json!(format!("{}: {}", table::cell(&route["rule"]), table::cell(&route["text"]))));
    }
    items(&status["diversion"]["pools"]).iter().for_each(|pool| add("diverted", pool));
    if !status.is_null() {
        add("routes", &route_counts(status));
    }
    items(&status["routes"]["missing_gateways"]).iter().for_each(|gateway| add("lacks_gateway", gateway));
    let vlans = items(&status["routes"]["vlans_without_gateway6"]);
    vlans.iter().for_each(|vlan| add("no_gateway6_on_vlan", vlan));
    items(&status["routes"]["failures"]).iter().for_each(|failure| add("failed_route", failure));
    items(&node["problems"]).iter().for_each(|problem| add("problem", problem));
    table::aligned(&rows)
}
