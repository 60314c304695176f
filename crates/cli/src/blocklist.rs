//! `glacis blocklist`.

use clap::Subcommand;
use glacis_wire::api::{Empty, blocklist::BlocklistPatch};

use super::Plan;

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis blocklist list
  glacis blocklist show spamhaus-zen
  glacis blocklist sweep spamhaus-zen
  glacis blocklist suspend spamhaus-zen --why 'subscription lapsed'
  glacis blocklist resume spamhaus-zen
  glacis address list --listed --state leased")]
pub(crate) enum Verb {
    /// List the blocklists, with their health
    List,
    /// Show a blocklist
    Show { name: String },
    /// Ask about every address again, starting now
    Sweep { name: String },
    /// Deliver addresses without this list's check; its holds stay
    Suspend { name: String },
    /// Use a suspended list again, or accept a feed that has shrunk
    Resume { name: String },
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::List => Self::list(
                &["blocklists"],
                &["name", "action", "state", "entries", "listed", "due", "problem"],
            ),
            Verb::Show { name } => Self::get(&["blocklists", &name]),
            Verb::Sweep { name } => Self::post(&["blocklists", &name, "sweep"], &Empty {}),
            Verb::Suspend { name } => {
                Self::patch(&["blocklists", &name], &BlocklistPatch { suspended: true })
                    .ask(format!("Deliver addresses that {name} has not checked?"))
            }
            Verb::Resume { name } => {
                Self::patch(&["blocklists", &name], &BlocklistPatch { suspended: false })
            }
        }
    }
}
