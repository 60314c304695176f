//! `glacis site modes` and `glacis lease modes`.

use clap::Args;
use glacis_wire::filter_state::{self, Mode, ModesPatch};

use super::{Plan, effective, input::one_of};

const MODES: [&str; 2] = ["enforce", "monitor"];

/// The jobs whose modes are to change.
#[derive(Args)]
#[group(skip)]
pub(crate) struct Modes {
    /// Flood filtering
    #[arg(long, value_parser = one_of::<Mode>(&MODES))]
    ddos: Option<Mode>,
    /// The block on port 25
    #[arg(long, value_parser = one_of::<Mode>(&MODES))]
    smtp: Option<Mode>,
    /// Source validation
    #[arg(long, value_parser = one_of::<Mode>(&MODES))]
    source: Option<Mode>,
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
        let path = [noun, id, "modes"];
        let plan = match (reset, names_none) {
            (true, _) => Plan::put(&path, &filter_state::Modes { ddos, smtp, source }),
            (false, true) => Plan::get(&[noun, id]),
            (false, false) => Plan::patch_clearing(&path, clear, |clear| ModesPatch {
                ddos: clear.field("ddos", ddos),
                smtp: clear.field("smtp", smtp),
                source: clear.field("source", source),
            }),
        };
        plan.shown_by(effective::modes)
    }
}
