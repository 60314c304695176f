//! `glacis site`.

use std::net::{Ipv4Addr, Ipv6Addr};

use clap::{Args, Subcommand};
use glacis_model::{
    names::{Country, Id, Region, Text},
    rule::Span,
};
use glacis_wire::api::{
    Empty,
    site::{NewSite, SitePatch},
};

use super::{Plan, modes::Modes, outbound_limit::OutboundLimit, rule_input::span};

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis site list
  glacis site show ams
  glacis site create ams --country NL --city Amsterdam --gateway4 203.0.113.1
  glacis site update ams --gateway6 fe80::1
  glacis site update ams --private-vlans 3000-3999
  glacis site modes ams
  glacis site modes ams --ddos monitor
  glacis site modes ams --reset
  glacis site outbound-limit ams 2000
  glacis site outbound-limit ams --default
  glacis site confirm ams
  glacis site rotate-secret ams
  glacis site delete ams")]
pub(crate) enum Verb {
    /// List the sites
    List,
    /// Show a site
    Show { id: String },
    /// Create a site
    Create {
        id: Id,
        /// Two letters, as in NL
        #[arg(long)]
        country: Country,
        #[arg(long)]
        city: Text,
        #[command(flatten)]
        details: Details,
    },
    /// Change a site
    Update {
        id: String,
        #[arg(long)]
        country: Option<Country>,
        #[arg(long)]
        city: Option<Text>,
        #[command(flatten)]
        details: Details,
        /// Unset a field
        #[arg(long, value_parser = ["region", "uplink-gbps", "gateway4", "gateway6", "private-vlans"])]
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
    /// Give a site's routers a new secret; no flow is lost
    RotateSecret { id: String },
    /// Delete a site that has no pools and no machines
    Delete { id: String },
}

#[derive(Args)]
pub(crate) struct Details {
    /// For the geofeed, as in NL-NH
    #[arg(long)]
    region: Option<Region>,
    /// What the uplinks carry together, for the traffic report
    #[arg(long)]
    uplink_gbps: Option<u32>,
    /// The machines' IPv4 default route; it is reserved if it lies in a pool
    #[arg(long, value_name = "IP")]
    gateway4: Option<Ipv4Addr>,
    /// The machines' IPv6 default route, such as fe80::1; its /64 is reserved if it lies in a pool
    #[arg(long, value_name = "IP")]
    gateway6: Option<Ipv6Addr>,
    /// The VLAN ids for private networks; nothing else at the site may use them
    #[arg(long, value_name = "FIRST-LAST", value_parser = span)]
    private_vlans: Option<Span>,
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::List => {
                Self::list(&["sites"], &["id", "country", "city", "gateway4", "gateway6", "modes", "filter"])
            }
            Verb::Show { id } => Self::get(&["sites", &id]),
            Verb::Create {
                id,
                country,
                city,
                details: Details { region, uplink_gbps, gateway4, gateway6, private_vlans },
            } => Self::post(
                &["sites"],
                &NewSite { id, country, region, city, uplink_gbps, gateway4, gateway6, private_vlans },
            ),
            Verb::Update { id, country, city, details, clear } => {
                Self::patch_clearing(&["sites", &id], clear, |clear| SitePatch {
                    country,
                    city,
                    region: clear.field("region", details.region),
                    uplink_gbps: clear.field("uplink-gbps", details.uplink_gbps),
                    gateway4: clear.field("gateway4", details.gateway4),
                    gateway6: clear.field("gateway6", details.gateway6),
                    private_vlans: clear.field("private-vlans", details.private_vlans),
                })
            }
            Verb::RotateSecret { id } => Self::post(&["sites", &id, "secret", "rotate"], &Empty {}),
            Verb::Modes { id, modes } => modes.plan("sites", &id),
            Verb::OutboundLimit(limit) => limit.plan("sites"),
            Verb::Confirm { id } => Self::post(&["sites", &id, "confirm"], &Empty {}).ask(format!(
                "Have you closed the ports and held the addresses of site {id} that changed after the backup?"
            )),
            Verb::Delete { id } => Self::delete(&["sites", &id], format!("Deleted site {id}."))
                .ask(format!("Delete site {id}, and revoke its nodes' tokens?")),
        }
    }
}
