//! `glacis site modes` and `glacis lease modes`.

use clap::Args;
use serde_json::json;

use super::{Plan, effective};

const MODES: [&str; 2] = ["enforce", "monitor"];

/// The jobs whose modes are to change.
#[derive(Args)]
#[group(skip)]
pub(crate) struct Modes {
    /// Flood filtering
    #[arg(long, value_parser = MODES)]
    ddos: Option<String>,
    /// The block on port 25
    #[arg(long, value_parser = MODES)]
    smtp: Option<String>,
    /// Source validation
    #[arg(long, value_parser = MODES)]
    source: Option<String>,
    /// Unset a job: a lease then follows its site, and a site enforces
    #[arg(long, value_name = "JOB", value_parser = effective::JOBS)]
    clear: Vec<String>,
    /// Unset every job that is not named
    #[arg(long, conflicts_with = "clear")]
    reset: bool,
}

impl Modes {
    /// For the site or lease `id` in the API's list `noun`. With no option, it only reads.
    pub(super) fn plan(self, noun: &str, id: &str) -> Plan {
        let Self { ddos, smtp, source, clear, reset } = self;
        let names_none = ddos.is_none() && smtp.is_none() && source.is_none() && clear.is_empty();
        let (path, body) = ([noun, id, "modes"], json!({"ddos": ddos, "smtp": smtp, "source": source}));
        let plan = match (reset, names_none) {
            (true, _) => Plan::put(&path, body),
            (false, true) => Plan::get(&[noun, id]),
            (false, false) => Plan::patch(&path, body, &clear),
        };
        plan.shown_by(effective::modes)
    }
}
