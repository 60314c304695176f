//! `glacis search`.

use clap::Args;
use serde_json::Value;

use super::{
    Options, Plan,
    table::{Columns, table},
};

#[derive(Args)]
#[command(after_help = "Examples:
  glacis search 203.0.113.10
  glacis search acme")]
pub(crate) struct Search {
    /// A part of an id, a name, a reference, a MAC address or an IP address; or a prefix
    text: String,
    #[command(flatten)]
    options: Options,
}

impl Search {
    pub(super) fn planned(self) -> (Plan, Options) {
        (Plan::get(&["search"]).query("q", Some(self.text)).shown_by(show), self.options)
    }
}

fn show(found: &Value) -> String {
    let kinds: [(&str, &str, Columns); 3] = [
        ("Leases", "leases", &["id", "state", "customer", "machine", "ipv4", "ipv6", "external_ref"]),
        ("Machines", "machines", &["id", "site", "sku", "macs", "lease"]),
        ("Customers", "customers", &["id", "name", "external_ref"]),
    ];
    let some = kinds.iter().filter(|(_, kind, _)| found[kind].get(0).is_some());
    let mut parts = Vec::from_iter(
        some.map(|(title, kind, columns)| format!("{title}\n{}", table(columns, &found[kind]))),
    );
    if parts.is_empty() {
        return "Nothing was found.\n".to_owned();
    }
    parts.extend((found["more"] == true).then(|| "There are more; search for a longer text.\n".to_owned()));
    parts.join("\n")
}
