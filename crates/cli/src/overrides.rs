//! The verbs of `glacis lease` that overrule the filter.

use std::collections::BTreeMap;

use clap::Subcommand;
use glacis_model::{
    names::Text,
    rule::{Limit, TrafficClass},
};
use glacis_wire::api::rule::{Ceilings, NewSuspension};

use super::{
    Plan,
    outbound_limit::OutboundLimit,
    rule_input::{both_units, ceiling},
};

#[derive(Subcommand)]
pub(crate) enum Verb {
    /// Set a lease's own ceilings on unsolicited traffic; a class that is left out gets its default
    Ceilings {
        id: String,
        /// Such as udp=400kpps or syn=100kpps,100mbps. The classes are syn, tcp, amplifier, udp, fragment,
        /// icmp_error, icmp, other and answered
        #[arg(value_parser = ceiling, value_name = "CLASS=RATE", required_unless_present = "defaults")]
        ceilings: Vec<(TrafficClass, Limit)>,
        /// Go back to the default for every class
        #[arg(long, conflicts_with = "ceilings")]
        defaults: bool,
    },
    /// Set what a lease's machine is held to if it floods or scans
    OutboundLimit(OutboundLimit),
    /// Drop all that a lease's machine sends, and keep all else
    Suspend {
        id: String,
        /// The customer can read it
        #[arg(long)]
        reason: Text,
    },
    /// End a suspension
    Resume { id: String },
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::Ceilings { id, ceilings, .. } => {
                let mut body = BTreeMap::<_, Limit>::new();
                for (class, limit) in ceilings {
                    body.entry(class).and_modify(|known| *known = both_units(*known, limit)).or_insert(limit);
                }
                Self::put(&["leases", &id, "ceilings"], &Ceilings(body))
            }
            Verb::OutboundLimit(limit) => limit.plan("leases"),
            Verb::Suspend { id, reason } => {
                Self::put(&["leases", &id, "suspension"], &NewSuspension { reason })
                    .ask(format!("Suspend {id}? Its machine loses every connection to the outside."))
            }
            Verb::Resume { id } => {
                Self::delete(&["leases", &id, "suspension"], format!("{id} can send again."))
            }
        }
    }
}
