//! `glacis node`.

use clap::Subcommand;

use super::Plan;

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis node list
  glacis node forget filter:ams:router2")]
pub(crate) enum Verb {
    /// List the nodes, and how many changes each is behind
    List,
    /// Forget a node that is gone for good, so that no address waits for it
    Forget { id: String },
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::List => Self::list(&["nodes"], &["id", "version", "number", "behind", "seen_at"]),
            Verb::Forget { id } => Self::delete(&["nodes", &id], format!("Forgot {id}.")).ask(format!(
                "Forget {id}? If it still forwards, it may keep port 25 open for an address's next holder."
            )),
        }
    }
}
