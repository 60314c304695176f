//! `glacis latency`.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{Ipv4Addr, Ipv6Addr},
};

use clap::Subcommand;
use glacis_model::names::{Label, Text};
use glacis_wire::api::latency::{Latency, Reachability, SetLatencyTarget};
use serde_json::Value;

use super::{
    Plan,
    table::{aligned, printable},
};

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis latency show
  glacis latency set-target london --city London --ipv4 192.0.2.7 --ipv6 2001:db8:7::7
  glacis latency targets
  glacis latency delete-target london")]
pub(crate) enum Verb {
    /// Show the median round trips and the loss of the last 30 days, with a column for each site
    Show,
    /// List the hosts that stand for cities
    Targets,
    /// Have every site ping a host that stands for a city
    SetTarget {
        id: Label,
        /// The city's name, for people
        #[arg(long)]
        city: Option<Text>,
        #[arg(long, required_unless_present = "ipv6")]
        ipv4: Option<Ipv4Addr>,
        #[arg(long)]
        ipv6: Option<Ipv6Addr>,
    },
    /// Stop probing a city, and forget its figures
    DeleteTarget { id: String },
}

fn cell(latency: &Latency) -> String {
    match (latency.median_ms, latency.state) {
        (Some(median), _) => format!("{median:.2} ms, {:.1}% lost", latency.loss.unwrap_or(0.0) * 100.0),
        (None, Reachability::Unreachable) => "unreachable".to_owned(),
        (None, _) => "unknown".to_owned(),
    }
}

fn matrix(answer: &Value) -> String {
    let items: Vec<Latency> = serde_json::from_value(answer["items"].clone()).unwrap_or_default();
    if items.is_empty() {
        return "Nothing is probed: that takes a second site with a router, or `glacis latency set-target`.\n".to_owned();
    }
    let sites = BTreeSet::from_iter(items.iter().map(|item| item.site.as_str()));
    let mut targets = BTreeMap::<_, BTreeMap<_, _>>::new();
    for item in &items {
        targets
            .entry((item.kind, &item.target, &item.city, item.family))
            .or_default()
            .insert(item.site.as_str(), cell(item));
    }
    let heads = ["TO", "CITY", "FAMILY"]
        .map(str::to_owned)
        .into_iter()
        .chain(sites.iter().map(|site| format!("FROM {site}")));
    let rows = targets.into_iter().map(|((_, target, city, family), mut cells)| {
        let cells = sites.iter().map(|site| cells.remove(site).unwrap_or_else(|| "-".to_owned()));
        [target.clone(), printable(city), format!("IPv{family}")].into_iter().chain(cells).collect()
    });
    aligned(&Vec::from_iter([heads.collect()].into_iter().chain(rows)))
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::Show => Self::get(&["latency"]).shown_by(matrix),
            Verb::Targets => Self::list(&["latency", "targets"], &["id", "city", "ipv4", "ipv6"]),
            Verb::SetTarget { id, city, ipv4, ipv6 } => {
                Self::put(&["latency", "targets", &id], &SetLatencyTarget { city, ipv4, ipv6 })
            }
            Verb::DeleteTarget { id } => Self::delete(&["latency", "targets", &id], format!("Deleted {id}."))
                .ask(format!("Delete {id} and its figures?")),
        }
    }
}
