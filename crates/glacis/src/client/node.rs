//! `glacis node`.

use clap::Subcommand;

use super::Plan;

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis node list
  glacis node reached --wait 10
  glacis node forget filter:ams:router2")]
pub(crate) enum Verb {
    /// List the nodes, and how many changes each is behind
    List,
    /// Whether a change has reached every node; fails if it has not
    Reached {
        /// The Glacis-State header of the change's answer
        #[arg(default_value = "latest")]
        state: String,
        /// Give the nodes this long
        #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(..=15))]
        wait: Option<u32>,
    },
    /// Forget a node that is gone for good, so that no address waits for it
    Forget { id: String },
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::List => Self::list(&["nodes"], &["id", "version", "number", "behind", "lag_ms", "seen_at"]),
            Verb::Reached { state, wait } => Self::get(&["changes", &state])
                .query("wait", wait)
                .require("reached", "a node lacks the change"),
            Verb::Forget { id } => Self::delete(&["nodes", &id], format!("Forgot {id}.")).ask(format!(
                "Forget {id}? If it still forwards, it may keep port 25 open for an address's next holder."
            )),
        }
    }
}
