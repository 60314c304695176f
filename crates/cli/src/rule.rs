//! `glacis rule`.

use clap::{ArgGroup, Args, Subcommand};
use glacis_model::{
    names::{Id, Text},
    rule::{Action, Direction, Limit, Span},
};
use glacis_wire::api::rule::{NewLift, NewRule, Prefix};
use jiff::Timestamp;

use super::{
    Plan,
    input::{future, one_of},
    rule_input::{PrefixList, both_units, prefix_file, protocol, rate, span},
};

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis rule list --site ams
  glacis rule list --lease LEASE
  glacis rule show RULE
  glacis rule prefixes RULE
  glacis rule create drop --site ams --prefix 192.0.2.0/24 --expires 7d
  glacis rule create limit --lease LEASE --outbound --protocol udp --rate 20kpps
  glacis rule create allow --lease LEASE --protocol udp --destination-ports 27000-27100
  glacis rule delete RULE
  glacis rule lift auto-5f0c2a91d7e3 --for 30m
  glacis rule lifts
  glacis rule restore auto-5f0c2a91d7e3")]
pub(crate) enum Verb {
    /// List the rules that people wrote; a customer names its lease
    List {
        #[arg(long)]
        lease: Option<String>,
        /// The site's own rules, and those of its leases
        #[arg(long, conflicts_with = "lease")]
        site: Option<String>,
    },
    /// Show a rule
    Show { id: String },
    /// Print all of a rule's prefixes, one to a line
    Prefixes { id: String },
    /// Add a rule, which matches the packets that have all that it names
    Create(Box<New>),
    /// Delete a rule
    Delete { id: String },
    /// Lift an automatic rule for a time, on all the routers of its site
    Lift {
        /// The rule's id, as `glacis attack show` gives it
        id: String,
        /// For how long, up to 24h
        #[arg(long = "for", value_parser = future, value_name = "TIME", default_value = "10m")]
        until: Timestamp,
    },
    /// List the automatic rules that are lifted
    Lifts,
    /// End a lift early
    Restore { id: String },
}

#[derive(Args)]
#[command(group(ArgGroup::new("scope").required(true).args(["site", "lease"])))]
pub(crate) struct New {
    #[arg(value_parser = one_of::<Action>(&["drop", "limit", "allow"]))]
    action: Action,
    /// For every pool address of this site
    #[arg(long)]
    site: Option<String>,
    /// For this lease's addresses
    #[arg(long)]
    lease: Option<String>,
    /// For what machines send, in place of what they receive
    #[arg(long)]
    outbound: bool,
    /// A name such as tcp, udp, icmp, icmpv6 or gre, or a number
    #[arg(long, value_parser = protocol)]
    protocol: Option<u8>,
    /// Such as 53 or 1000-2000
    #[arg(long, value_parser = span, value_name = "PORTS")]
    source_ports: Option<Span>,
    /// Such as 53 or 1000-2000
    #[arg(long, value_parser = span, value_name = "PORTS")]
    destination_ports: Option<Span>,
    /// Of the IP packet, such as 468 or 1000-1500
    #[arg(long, value_parser = span, value_name = "BYTES")]
    lengths: Option<Span>,
    /// The far end: sources, or with --outbound, destinations
    #[arg(long, value_delimiter = ',')]
    prefix: Vec<Prefix>,
    /// A file of more, one to a line; - is standard input
    #[arg(long, value_parser = prefix_file, value_name = "FILE")]
    prefix_file: Option<PrefixList>,
    /// For limit: such as 500pps or 10mbps, or one of each
    #[arg(long, value_parser = rate, value_delimiter = ',', required_if_eq("action", "limit"))]
    rate: Vec<Limit>,
    /// A time, or a span such as 2h
    #[arg(long, value_parser = future, value_name = "TIME")]
    expires: Option<Timestamp>,
    /// What the rule is for
    #[arg(long)]
    note: Option<Text>,
    /// A rule that goes at the same moment
    #[arg(long, value_name = "RULE")]
    replaces: Option<Id>,
}

impl From<New> for Plan {
    fn from(mut new: New) -> Self {
        new.prefix.extend(new.prefix_file.into_iter().flat_map(|list| list.0));
        let body = NewRule {
            action: new.action,
            direction: if new.outbound { Direction::Outbound } else { Direction::Inbound },
            protocol: new.protocol,
            source_ports: new.source_ports,
            destination_ports: new.destination_ports,
            lengths: new.lengths,
            prefixes: Some(new.prefix).filter(|prefixes| !prefixes.is_empty()),
            limit: new.rate.into_iter().reduce(both_units),
            expires_at: new.expires,
            note: new.note,
            replaces: new.replaces,
        };
        let noun = if new.site.is_some() { "sites" } else { "leases" };
        Self::post(&[noun, &new.site.or(new.lease).unwrap_or_default(), "rules"], &body)
    }
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::List { lease, site } => Self::list(
                &lease.as_ref().map_or(vec!["rules"], |lease| vec!["leases", lease, "rules"]),
                &["id", "site", "lease", "by_customer", "expires_at", "text", "note"],
            )
            .query("site", site),
            Verb::Show { id } => Self::get(&["rules", &id]),
            Verb::Prefixes { id } => Self::lines(&["rules", &id, "prefixes"]),
            Verb::Create(new) => (*new).into(),
            Verb::Delete { id } => {
                Self::delete(&["rules", &id], format!("Deleted {id}.")).ask(format!("Delete the rule {id}?"))
            }
            Verb::Lift { id, until } => Self::put(&["lifts", &id], &NewLift { until }),
            Verb::Lifts => Self::list(&["lifts"], &["rule", "site", "lease", "until"]),
            Verb::Restore { id } => Self::delete(&["lifts", &id], format!("{id} is not lifted any more.")),
        }
    }
}
