//! `glacis event`.

use clap::{Args, Subcommand};
use jiff::Timestamp;

use super::{Plan, input::past, table::Columns};

const COLUMNS: Columns = &["id", "at", "actor", "action", "subject", "reason"];

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis event list --subject 203.0.113.10
  glacis event list --action smtp.open --from 7d
  glacis event follow --after 1200 --json")]
pub(crate) enum Verb {
    /// List the latest changes, newest first
    List {
        #[command(flatten)]
        filter: Filter,
        #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
    },
    /// Print every change in order, a line each, and wait for more
    Follow {
        #[command(flatten)]
        filter: Filter,
        /// Start after this id
        #[arg(long, value_name = "ID")]
        after: Option<String>,
    },
}

#[derive(Args)]
pub(crate) struct Filter {
    /// A token's id
    #[arg(long)]
    actor: Option<String>,
    /// As in lease.start
    #[arg(long)]
    action: Option<String>,
    /// An id or address
    #[arg(long)]
    subject: Option<String>,
    /// A time, or a span such as 7d
    #[arg(long, value_parser = past, value_name = "WHEN")]
    from: Option<Timestamp>,
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        let (plan, Filter { actor, action, subject, from }) = match verb {
            Verb::List { filter, limit } => {
                (Self::first(limit, &["events"], COLUMNS).query("reverse", Some(true)), filter)
            }
            Verb::Follow { filter, after } => (Self::follow(after, &["events"], COLUMNS), filter),
        };
        plan.query("actor", actor).query("action", action).query("subject", subject).query("from", from)
    }
}
