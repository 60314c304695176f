//! `glacis site`.

use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::{Plan, modes::Modes, outbound_limit::OutboundLimit};

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis site list
  glacis site show ams
  glacis site create ams --country NL --city Amsterdam --gateway4 203.0.113.1
  glacis site update ams --gateway6 fe80::1
  glacis site modes ams
  glacis site modes ams --ddos monitor
  glacis site modes ams --reset
  glacis site outbound-limit ams 2000
  glacis site outbound-limit ams --default
  glacis site confirm ams
  glacis site delete ams")]
pub(crate) enum Verb {
    /// List the sites
    List,
    /// Show a site
    Show { id: String },
    /// Create a site
    Create {
        id: String,
        /// Two letters, as in NL
        #[arg(long)]
        country: String,
        #[arg(long)]
        city: String,
        #[command(flatten)]
        details: Details,
    },
    /// Change a site
    Update {
        id: String,
        #[arg(long)]
        country: Option<String>,
        #[arg(long)]
        city: Option<String>,
        #[command(flatten)]
        details: Details,
        /// Unset a field
        #[arg(long, value_parser = ["region", "uplink-gbps", "gateway4", "gateway6"])]
        clear: Vec<String>,
    },
    /// Show the modes of the filter's jobs and what is in effect, or change the jobs that are named
    Modes {
        id: String,
        #[command(flatten)]
        modes: Modes,
    },
    /// Set what a site's machines are held to if they flood or scan
    OutboundLimit(OutboundLimit),
    /// After a restore, let a site lease addresses and open port 25 as the backup has it
    Confirm { id: String },
    /// Delete a site that has no pools and no machines
    Delete { id: String },
}

#[derive(Args)]
pub(crate) struct Details {
    /// For the geofeed, as in NL-NH
    #[arg(long)]
    region: Option<String>,
    /// What the uplinks carry together, for the traffic report
    #[arg(long)]
    uplink_gbps: Option<u32>,
    /// The machines' IPv4 default route; it is reserved if it lies in a pool
    #[arg(long, value_name = "IP")]
    gateway4: Option<String>,
    /// The machines' IPv6 default route, such as fe80::1; its /64 is reserved if it lies in a pool
    #[arg(long, value_name = "IP")]
    gateway6: Option<String>,
}

impl Details {
    fn body(self, id: Option<String>, country: Option<String>, city: Option<String>) -> Value {
        let Self { region, uplink_gbps, gateway4, gateway6 } = self;
        json!({
            "id": id, "country": country, "city": city,
            "region": region, "uplink_gbps": uplink_gbps, "gateway4": gateway4, "gateway6": gateway6,
        })
    }
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::List => {
                Self::list(&["sites"], &["id", "country", "city", "gateway4", "gateway6", "modes", "filter"])
            }
            Verb::Show { id } => Self::get(&["sites", &id]),
            Verb::Create { id, country, city, details } => {
                Self::post(&["sites"], details.body(Some(id), Some(country), Some(city)))
            }
            Verb::Update { id, country, city, details, clear } => {
                Self::patch(&["sites", &id], details.body(None, country, city), &clear)
            }
            Verb::Modes { id, modes } => modes.plan("sites", &id),
            Verb::OutboundLimit(limit) => limit.plan("sites"),
            Verb::Confirm { id } => Self::post(&["sites", &id, "confirm"], json!({})).ask(format!(
                "Have you closed the ports and held the addresses of site {id} that changed after the backup?"
            )),
            Verb::Delete { id } => Self::delete(&["sites", &id], format!("Deleted site {id}."))
                .ask(format!("Delete site {id}, and revoke its nodes' tokens?")),
        }
    }
}
