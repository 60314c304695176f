//! `glacis attack`.

use std::path::PathBuf;

use clap::Subcommand;
use jiff::Timestamp;

use super::{Plan, input::past};

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis attack list --lease LEASE
  glacis attack list --site ams --ongoing
  glacis attack list --direction outbound --from 7d
  glacis attack show ATTACK
  glacis attack sample ATTACK --output flood.pcap")]
pub(crate) enum Verb {
    /// List attacks, newest first
    List {
        #[arg(long)]
        lease: Option<String>,
        #[arg(long)]
        site: Option<String>,
        #[arg(long)]
        customer: Option<String>,
        /// Floods at a machine, or from it
        #[arg(long, value_parser = ["inbound", "outbound"])]
        direction: Option<String>,
        /// Only those under way
        #[arg(long)]
        ongoing: bool,
        /// Only those that had not ended by a time, or by a span ago such as 7d
        #[arg(long, value_parser = past, value_name = "TIME")]
        from: Option<Timestamp>,
        /// Only those that began before then
        #[arg(long, value_parser = past, value_name = "TIME")]
        to: Option<Timestamp>,
        /// The most to list
        #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
    },
    /// Show an attack, with its addresses, top networks and ports, and the rules that met it
    Show { id: String },
    /// Save some of an attack's packets as a pcap file
    Sample {
        id: String,
        /// Where to save it, in place of ATTACK.pcap; - is standard output
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::List { lease, site, customer, direction, ongoing, from, to, limit } => Self::first(
                limit,
                &lease.as_ref().map_or(vec!["attacks"], |lease| vec!["leases", lease, "attacks"]),
                &[
                    "id",
                    "lease",
                    "pool",
                    "direction",
                    "started_at",
                    "ended_at",
                    "vectors",
                    "peak_packets_per_second",
                    "dropped_packets",
                ],
            )
            .query("site", site)
            .query("customer", customer)
            .query("direction", direction)
            .query("ongoing", ongoing.then_some(true))
            .query("from", from)
            .query("to", to),
            Verb::Show { id } => Self::get(&["attacks", &id]),
            Verb::Sample { id, output } => {
                Self::save(&["attacks", &id, "sample"], output.unwrap_or_else(|| format!("{id}.pcap").into()))
            }
        }
    }
}
