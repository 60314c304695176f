//! `check`, `show` and `collect`.

use std::path::PathBuf;

use anyhow::Result;
use glacis_evidence::{Evidence, Matrix, Scope, Verdict, judge, render};
use serde_json::json;

use crate::{
    Outcome,
    input::{self, Input},
    nvml::NoDriver,
};

#[derive(clap::Args)]
pub(crate) struct Check {
    /// What was sold, such as 8x-h100-sxm5
    #[arg(long)]
    sku: String,
    /// Leave out RAM, drives and port, which nvidia-smi does not show
    #[arg(long)]
    gpus_only: bool,
    #[command(flatten)]
    show: Show,
}

#[derive(clap::Args)]
pub(crate) struct Show {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Cards and chassis to add to the built-in catalogue
    #[arg(long, value_name = "FILE", env = "GLACIS_CATALOGUE")]
    catalogue: Option<PathBuf>,
    #[command(flatten)]
    input: Input,
}

pub(crate) fn check(args: &Check) -> Result<Outcome> {
    let catalogue = input::catalogue(args.show.catalogue.as_deref())?;
    let sku = catalogue.sku(&args.sku)?;
    let evidence = match args.show.input.evidence() {
        // A program that asked for a report gets one, with everything unknown.
        Err(error) if args.show.json && error.is::<NoDriver>() => {
            crate::complain(&error);
            Evidence::default()
        }
        result => result?,
    };
    let report = judge(&evidence, sku, &catalogue, if args.gpus_only { Scope::Gpus } else { Scope::Machine });
    if args.show.json {
        let mut document = json!(report);
        document["notes"] = json!(evidence.notes);
        return Outcome::json(&document, report.verdict);
    }
    let mut text =
        format!("{}\n{}", render::machine(&evidence, &catalogue, Some(sku)), render::report(&report));
    if report.verdict == Verdict::Unknown && args.show.input.is_given() {
        text += "Saved output is complete with `nvidia-smi -q -x`, `topo -m` and `nvlink -s` together, and --gpus-only.\n";
    }
    Ok(Outcome { text, verdict: report.verdict })
}

pub(crate) fn show(args: &Show) -> Result<Outcome> {
    let catalogue = input::catalogue(args.catalogue.as_deref())?;
    let mut evidence = args.input.evidence()?;
    evidence.notes.append(&mut evidence.doubts);
    if !args.json {
        return Ok(Outcome { text: render::machine(&evidence, &catalogue, None), verdict: Verdict::Pass });
    }
    let gpus = evidence.gpus.iter().map(
        |gpu| json!({"index": gpu.index, "name": gpu.name, "memory_mib": gpu.memory_mib, "uuid": gpu.uuid}),
    );
    let said = evidence.gpu_count.is_some() || !evidence.gpus.is_empty();
    let document = json!({
        "gpu_count": evidence.gpu_count,
        "gpus": said.then(|| gpus.collect::<Vec<_>>()),
        "nvlink_groups": Matrix(&evidence).groups(),
        "notes": evidence.notes,
    });
    Outcome::json(&document, Verdict::Pass)
}

pub(crate) fn collect(input: &Input) -> Result<Outcome> {
    Outcome::json(&input.evidence()?, Verdict::Pass)
}

pub(crate) fn skus(catalogue: Option<PathBuf>) -> Result<Outcome> {
    Ok(Outcome { text: render::skus(input::catalogue(catalogue.as_deref())?.skus()), verdict: Verdict::Pass })
}
